//! The one immutable [`Snapshot`] that every output reads. Serialized, it is the JSON report.

mod charts;
mod connection;
mod device;
mod diagnosis;
mod feed;
mod flow;
mod health;
mod incident;
mod job;
mod latency;
mod location;
mod recording;
mod snapshot;
mod tap;
mod time;
mod worker;

pub use charts::*;
pub use connection::*;
pub use device::*;
pub use diagnosis::*;
pub use feed::*;
pub use flow::*;
pub use health::*;
pub use incident::*;
pub use job::*;
pub use latency::*;
pub use location::*;
pub use recording::*;
pub use rocemon_common::wire::{Address, Mac, Psn, Qpn};
pub use snapshot::*;
pub use tap::*;
pub use time::*;
pub use worker::*;
