//! The rules of a workers file. Rules with the same masks share a hash table, so a look-up costs one probe
//! for each combination of masks, however many workers there are.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use foldhash::HashMap;

use super::Identity;
use super::pattern::{Bits, Endpoint, Fields, Pattern, specificity};
use crate::model::{Address, Mac, Name};

const MAX_RULES: usize = 250_000;
const MAX_TABLES: usize = 256;
const MAX_NAME_LEN: usize = 255;
/// The memory that labels may take: those of one worker, which go into each of its events, and all together.
const MAX_WORKER_LABEL_BYTES: usize = 64 << 10;
const MAX_LABEL_BYTES: usize = 224 << 20;
/// What a label takes beside its text.
const LABEL_OVERHEAD: usize = 96;

#[derive(Debug, Default)]
pub struct Directory {
    workers: Vec<Worker>,
    by_name: HashMap<Name, WorkerIndex>,
    /// Most specific first.
    tables: Vec<MaskTable>,
    /// `None` for a MAC with several names, as the switches of an MLAG pair or an anycast gateway have.
    by_mac: HashMap<Mac, Option<WorkerIndex>>,
    rules: usize,
    label_bytes: usize,
}

#[derive(Debug)]
struct Worker {
    name: Name,
    /// Sorted by key. A map would take 500 bytes even for one label.
    labels: Vec<(Box<str>, Box<str>)>,
    label_bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct WorkerIndex(usize);

#[derive(Debug)]
struct MaskTable {
    masks: Fields,
    /// The worker of each rule, and the line that the rule is on.
    rules: HashMap<Fields, (WorkerIndex, usize)>,
}

/// What to do when two workers have the very same rule.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnConflict {
    Refuse,
    KeepFirst,
}

impl Directory {
    pub fn is_empty(&self) -> bool {
        self.rules == 0
    }

    pub fn find(&self, end: &Endpoint) -> Option<Identity> {
        let (worker, _) = self.tables.iter().find_map(|table| table.rules.get(&end.masked(&table.masks)?))?;
        let Worker { name, labels, .. } = &self.workers[worker.0];
        let labels = labels.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
        Some(Identity { name: name.clone(), labels, switchml_id: None })
    }

    pub fn name_of_mac(&self, mac: Mac) -> Option<Name> {
        Some(self.workers[(*self.by_mac.get(&mac)?)?.0].name.clone())
    }

    /// Only by a rule for this one address with no further condition. A subnet's name is that of its workers.
    pub fn name_of_address(&self, address: Address) -> Option<Name> {
        let pattern = Pattern { address: Bits::host(address), ..Pattern::default() };
        let table = self.tables.iter().find(|table| table.masks == pattern.masks())?;
        let (worker, _) = table.rules.get(&pattern.values())?;
        Some(self.workers[worker.0].name.clone())
    }

    /// A name that is repeated means the same worker. Its labels keep their first values.
    pub fn add_worker(&mut self, name: &str, labels: BTreeMap<String, String>) -> Result<WorkerIndex> {
        ensure!(!name.trim().is_empty(), "the worker has no name");
        ensure!(name.len() <= MAX_NAME_LEN, "the name is longer than the limit of {MAX_NAME_LEN} bytes");
        let index = *self.by_name.entry(name.trim().into()).or_insert_with_key(|name| {
            self.workers.push(Worker { name: name.clone(), labels: Vec::new(), label_bytes: 0 });
            WorkerIndex(self.workers.len() - 1)
        });
        let worker = &mut self.workers[index.0];
        for (key, value) in labels {
            let Err(place) = worker.labels.binary_search_by(|(known, _)| (**known).cmp(&key)) else {
                continue;
            };
            let bytes = LABEL_OVERHEAD + key.len() + value.len();
            worker.label_bytes += bytes;
            self.label_bytes += bytes;
            ensure!(
                worker.label_bytes <= MAX_WORKER_LABEL_BYTES,
                "the worker's labels take more than the limit of 64 KiB; leave some out"
            );
            ensure!(
                self.label_bytes <= MAX_LABEL_BYTES,
                "the labels take more than the limit of 224 MiB, which is about two million; leave some out"
            );
            worker.labels.insert(place, (key.as_str().into(), value.as_str().into()));
        }
        worker.labels.shrink_to_fit();
        Ok(index)
    }

    pub fn add_rule(
        &mut self,
        worker: WorkerIndex,
        pattern: &Pattern,
        line: usize,
        conflict: OnConflict,
    ) -> Result<()> {
        self.count_rule()?;
        let table = self.table_for(pattern.masks())?;
        let (owner, first_line) = *table.rules.entry(pattern.values()).or_insert((worker, line));
        if owner != worker && conflict == OnConflict::Refuse {
            bail!(
                "{:?} matches the same packets as {:?} on line {first_line}; workers that share an address need a \
                 TOML file with a `qpn`, `local_qpn`, `peer` or `pkey` to tell them apart",
                self.workers[worker.0].name,
                self.workers[owner.0].name
            );
        }
        Ok(())
    }

    pub fn add_mac(&mut self, worker: WorkerIndex, mac: Mac) -> Result<()> {
        self.count_rule()?;
        self.by_mac.entry(mac).or_insert(Some(worker)).take_if(|known| *known != worker);
        Ok(())
    }

    fn count_rule(&mut self) -> Result<()> {
        self.rules += 1;
        ensure!(self.rules <= MAX_RULES, "more than the limit of 250,000 rules; use subnets");
        Ok(())
    }

    fn table_for(&mut self, masks: Fields) -> Result<&mut MaskTable> {
        if let Some(known) = self.tables.iter().position(|table| table.masks == masks) {
            return Ok(&mut self.tables[known]);
        }
        ensure!(self.tables.len() < MAX_TABLES, "more than the limit of {MAX_TABLES} combinations of masks");
        let position = self.tables.partition_point(|table| specificity(&table.masks) >= specificity(&masks));
        self.tables.insert(position, MaskTable { masks, rules: HashMap::default() });
        Ok(&mut self.tables[position])
    }
}
