//! What is known of single hosts and switch ports.

use serde::{Deserialize, Serialize};

use super::sum::{Earliest, Latest, summed};
use crate::model::{Address, Mac, Timestamp};

summed! {
    #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
    #[serde(default)]
    pub struct Host {
        /// Its latest packet of any kind, and its latest response or new data.
        pub last_heard: Timestamp,
        pub last_progress: Timestamp,
        /// The source of its frames at the tap, which is a router's unless the tap is on its own link.
        pub mac: Latest<Mac>,
        /// Data packets sent to it, and the time of the latest packet of any kind.
        pub received: u64,
        pub last_addressed: Timestamp,
        /// How many ARP requests or neighbour solicitations for it have come in a row, and since when.
        pub solicitations: Latest<(u64, Timestamp)>,
        pub last_solicited: Timestamp,
        /// Present if the host watches its own port.
        pub port: PortErrors,
    }
}

summed! {
    /// What the counters of a host's own RDMA port rose by.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
    #[serde(default)]
    pub struct PortErrors {
        /// How often they were read.
        pub readings: u64,
        pub last_read: Timestamp,
        /// Frames that arrived damaged: a fault of its own cable.
        pub link_errors: u64,
        /// Sequence errors and timeouts: a fault anywhere on its paths.
        pub transport_errors: u64,
        pub is_down: Latest<bool>,
    }
}

summed! {
    /// Signs of a queue on the way from a sender to a receiver.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
    #[serde(default)]
    pub struct Congested {
        pub marks: u64,
        pub cnps: u64,
        pub first: Earliest,
        pub last: Timestamp,
    }
}

/// Whoever holds its neighbour paused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Pauser {
    /// The sender of pause frames that a tap saw.
    Mac(Mac),
    /// What is plugged into this switch port, which reports by sFlow that it was paused.
    Behind { switch: Address, port: u32 },
}

summed! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
    #[serde(default)]
    pub struct Paused {
        pub paused_ns: u64,
        pub frames: u64,
        /// Of a switch port: the pause frames that it sent itself.
        pub frames_back: u64,
        pub first: Earliest,
        pub last: Timestamp,
    }
}
