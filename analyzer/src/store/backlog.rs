//! What is still to be written.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use rocemon_engine::evidence::{Evidence, Sum};
use rocemon_engine::track::Open;

use crate::model::{DiagnosisId, Incident, Job, Timestamp};

/// Past this, the oldest records are dropped.
const MAX_BYTES: usize = 64 << 20;
/// What is written at a time.
const BATCH_BYTES: usize = 4 << 20;
const MAX_DIAGNOSES: usize = 4096;

pub enum Record {
    Evidence(Box<Evidence>),
    Incident(Arc<Incident>),
    Steps(Box<Job>),
}

impl Record {
    /// About how much memory it holds.
    pub fn bytes(&self) -> usize {
        match self {
            Self::Evidence(it) => {
                let rows =
                    it.loads.len() + it.hosts.len() + it.faults.len() + it.congestion.len() + it.drops.len();
                let edges = it.edges.values().map(|edge| 128 + size_of_val(&edge.bursts[..]));
                let storage = it.storage.values().map(|served| 4096 + 128 * served.initiators.len());
                1024 + 160 * rows + edges.chain(storage).sum::<usize>()
            }
            Self::Incident(_) => 2048,
            Self::Steps(job) => 512 + 16 * job.workers.len(),
        }
    }
}

/// Of each diagnosis only the latest state matters, so they never wait behind other records or make room for them.
#[derive(Default)]
pub struct Backlog {
    records: VecDeque<Record>,
    bytes: usize,
    pub diagnoses: BTreeMap<DiagnosisId, Open>,
    /// The end of the latest evidence.
    pub until: Timestamp,
}

impl Backlog {
    pub fn len(&self) -> usize {
        self.records.len() + self.diagnoses.len()
    }

    pub fn has_a_batch(&self) -> bool {
        self.bytes >= BATCH_BYTES
    }

    pub fn push(&mut self, record: Record) {
        if let Record::Evidence(evidence) = &record {
            self.until.add(&evidence.until);
        }
        self.bytes += record.bytes();
        self.records.push_back(record);
    }

    pub fn pop(&mut self) -> Option<Record> {
        self.records.pop_front().inspect(|record| self.bytes -= record.bytes())
    }

    /// Returns how many records had to go. The newest stays, however large.
    pub fn trim(&mut self) -> usize {
        let before = self.len();
        while self.bytes > MAX_BYTES && self.records.len() > 1 {
            self.pop();
        }
        if self.diagnoses.len() > MAX_DIAGNOSES {
            let mut excess = self.diagnoses.len() - MAX_DIAGNOSES;
            self.diagnoses.retain(|_, it| {
                let goes = excess > 0 && !it.diagnosis().is_open();
                excess -= usize::from(goes);
                !goes
            });
        }
        before - self.len()
    }

    /// The oldest records.
    pub fn batch(&self) -> Vec<&Record> {
        let mut bytes = 0;
        let fits = |record: &&Record| {
            let had_room = bytes < BATCH_BYTES;
            bytes += record.bytes();
            had_room
        };
        self.records.iter().take_while(fits).collect()
    }
}

/// Adds the engine's slices of evidence up to intervals.
#[derive(Default)]
pub struct Intervals(Option<Box<Evidence>>);

impl Intervals {
    /// Returns the interval that this slice has ended.
    pub fn add(&mut self, slice: Box<Evidence>) -> Option<Box<Evidence>> {
        match &mut self.0 {
            Some(sum) if sum.interval() == slice.interval() => {
                Sum::add(&mut **sum, &slice);
                None
            }
            current => current.replace(slice),
        }
    }

    pub fn end(&mut self) -> Option<Box<Evidence>> {
        self.0.take()
    }
}
