//! What went by each route, and what went wrong on it.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::sum::{Earliest, Latest, Sum, Table, summed};
use crate::model::{Address, Mac, Name, Timestamp};

/// A sender and a receiver.
pub type Pair = [Address; 2];

/// All that a tap shows of a flow's way through the fabric.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Route {
    pub ends: Pair,
    /// The UDP source port, by which ECMP chooses a path; 0 if unknown.
    pub port: u16,
    pub dscp: Option<u8>,
    pub next_hop: Option<Mac>,
}

impl Route {
    /// Of a flow that the tap does not show.
    pub fn between(ends: Pair) -> Self {
        Self { ends, ..Self::default() }
    }
}

summed! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Load {
        pub packets: u64,
        pub bytes: u64,
        /// Payload bytes that passed for the first time.
        pub goodput: u64,
        pub messages: u64,
    }
}

impl Load {
    /// Of the usual path MTU.
    pub const USUAL_PAYLOAD: u64 = 4096;

    /// Routes are compared by their bytes. Packets that only ACKs prove have none, and are given the usual number.
    pub fn with_bytes(self) -> Self {
        Self {
            bytes: if self.bytes == 0 {
                self.packets.saturating_mul(Self::USUAL_PAYLOAD)
            } else {
                self.bytes
            },
            ..self
        }
    }

    /// ACKs alone are not what a route's losses are weighed against.
    pub fn carries_data(&self) -> bool {
        self.goodput > 0
    }
}

/// In no order. It is the one large table, so it is hashed.
pub type Loads = HashMap<Route, Load>;

impl Sum for Loads {
    fn add(&mut self, more: &Self) {
        more.iter().for_each(|(&route, load)| self.entry(route).or_default().add(load));
    }
}

summed! {
    /// The incidents that show the network at fault. What a mirror dropped is never among them.
    #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
    #[serde(default)]
    pub struct Faults {
        /// The receiver lacked a packet of this route.
        pub losses: u64,
        /// Of those, the gaps that only a further tap shows, with no NAK to confirm them.
        pub gaps: u64,
        /// A packet of this route was lost, or its ACK on the way back.
        pub timeouts: u64,
        /// At least so many packets were lost in all of them.
        pub packets: u64,
        pub before_tap: u64,
        pub after_tap: u64,
        /// Where several taps place the losses.
        pub places: Table<Place, u64>,
        pub time_lost_ns: u64,
        pub first: Earliest,
        pub last: Timestamp,
        pub stall: Latest<Stall>,
        /// During a stall, the receiver was sending nothing to anyone.
        pub was_peer_silent: bool,
    }
}

impl Faults {
    pub fn count(&self) -> u64 {
        self.losses + self.timeouts
    }
}

/// One PSN was retransmitted again and again with no progress.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Stall {
    pub since: Timestamp,
    /// Its latest retransmission.
    pub until: Timestamp,
    pub is_over: bool,
}

/// Where a packet was lost, among the taps that its flow passes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Place {
    BeforeFirst(Name),
    Between([Name; 2]),
    AfterLast(Name),
}
