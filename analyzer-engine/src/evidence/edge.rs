//! How far the data from one address to another has come, and when.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::sum::{Latest, Sum, Table, summed};
use crate::model::Timestamp;

summed! {
    /// All the QPs from one address to another, together.
    #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
    #[serde(default)]
    pub struct Edge {
        /// Oldest first.
        pub bursts: Vec<Burst>,
        pub state: Latest<EdgeState>,
        pub rates: MessageRates,
        /// When its latest QP was first seen. That tells a job that goes on from one that has been started again.
        pub newest_flow: Timestamp,
    }
}

/// Data that moved at one poll after another. A long burst comes in pieces with no pause between them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "StoredBurst", into = "StoredBurst")]
pub struct Burst {
    pub end: Timestamp,
    pub bytes: u64,
    pub length_us: u32,
    /// Before it. 0 for an edge's first.
    pub pause_us: u32,
    /// Since the burst before: for how long the receiver had a receive open.
    pub cleared_us: u32,
    /// Likewise: for how long the receiver had passed on more messages than it had got while its ring waited for
    /// one host alone, and for how long that could be told.
    pub behind_us: u32,
    pub compared_us: u32,
}

/// There are many, so they are stored without the names of their fields.
type StoredBurst = (u64, u64, [u32; 5]);

impl From<StoredBurst> for Burst {
    fn from((end, bytes, [length_us, pause_us, cleared_us, behind_us, compared_us]): StoredBurst) -> Self {
        Self { end: Timestamp(end), bytes, length_us, pause_us, cleared_us, behind_us, compared_us }
    }
}

impl From<Burst> for StoredBurst {
    fn from(it: Burst) -> Self {
        (it.end.0, it.bytes, [it.length_us, it.pause_us, it.cleared_us, it.behind_us, it.compared_us])
    }
}

impl Burst {
    pub fn start(&self) -> Timestamp {
        self.end.minus(Duration::from_micros(self.length_us.into()))
    }

    pub fn pause(&self) -> Duration {
        Duration::from_micros(self.pause_us.into())
    }
}

impl Sum for Vec<Burst> {
    fn add(&mut self, more: &Self) {
        let is_in_order = self.last().zip(more.first()).is_none_or(|(last, next)| last <= next);
        self.extend(more);
        if !is_in_order {
            self.sort_unstable();
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct EdgeState {
    pub receive: Receive,
    /// The receiver's clear-to-sends keep level with the messages that it acknowledges, as only NCCL's do. Then
    /// `receive` comes from those counts. Otherwise it only tells which of the two came last.
    pub is_counted: bool,
    /// The receiver has passed on more messages than it has got.
    pub is_behind: bool,
    /// Whether the receiver's NIC has acknowledged the last request, if the tap shows that.
    pub is_acknowledged: Option<bool>,
}

/// What the receiver's clear-to-sends say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Receive {
    /// It sends none.
    #[default]
    Unknown,
    Closed,
    /// It has asked for data that has not come.
    Open,
}

summed! {
    /// How many sampled messages passed the tap at each rate, from their First packet to their Last.
    #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
    #[serde(transparent)]
    pub struct MessageRates {
        by_step: Table<u16, u64>,
    }
}

impl MessageRates {
    /// That gives a rate to about one percent.
    const STEPS_PER_DOUBLING: f64 = 64.0;

    pub fn note(&mut self, bytes_per_s: f64) {
        *self.by_step.at((bytes_per_s.log2() * Self::STEPS_PER_DOUBLING).round() as u16) += 1;
    }

    pub fn count(&self) -> u64 {
        Sum::of(self.by_step.values())
    }

    /// The bytes a second that this share of the messages did not exceed.
    pub fn quantile(&self, share: f64) -> Option<f64> {
        let (rank, mut passed) = ((self.count() as f64 * share).ceil() as u64, 0u64);
        let (&step, _) = self.by_step.iter().find(|&(_, count)| {
            passed.add(count);
            passed >= rank
        })?;
        Some((f64::from(step) / Self::STEPS_PER_DOUBLING).exp2())
    }
}
