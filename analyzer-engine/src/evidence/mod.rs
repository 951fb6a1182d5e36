//! What one collector saw in some span of time. It is plain data: it names addresses, its size follows the active
//! routes, and any two pieces can be added up in either order.

mod coverage;
mod edge;
mod host;
mod route;
mod storage;
mod storage_history;
mod sum;
mod window;

use std::time::Duration;

pub use coverage::{Coverage, TapState};
pub use edge::{Burst, Edge, EdgeState, MessageRates, Receive};
pub use host::{Congested, Host, Paused, Pauser, PortErrors};
pub use route::{Faults, Load, Loads, Pair, Place, Route, Stall};
use serde::{Deserialize, Serialize};
pub use storage::{Durations, Initiator, Served, Service, Timings, UNANSWERED_AFTER, Waiting};
pub use storage_history::{Performance, Present, StorageHistory, TargetHistory};
pub use sum::{Earliest, Latest, Sum, Table};
pub(crate) use sum::{most_first, summed};
pub use window::{RECENT, View, Window};

use crate::model::{DropSite, Timestamp};

/// Of the stored form. Fields are added without changing it.
pub const VERSION: u32 = 1;

/// Evidence is stored in intervals of this length, aligned to the clock, so that those of all collectors coincide.
pub const INTERVAL: Duration = Duration::from_secs(10);

summed! {
    #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
    #[serde(default)]
    pub struct Evidence {
        pub from: Earliest,
        pub until: Timestamp,
        pub coverage: Coverage,
        /// The store keeps these as rows of their own.
        #[serde(skip)]
        pub loads: Loads,
        pub faults: Table<Route, Faults>,
        /// What the faults cost by the clock on the wall, so that what parallel QPs lose at once counts once.
        pub time_lost_ns: u64,
        /// The packets that switches say they dropped.
        pub drops: Table<(DropSite, Pair), Dropped>,
        pub congestion: Table<Pair, Congested>,
        pub hosts: Table<crate::model::Address, Host>,
        pub pauses: Table<Pauser, Paused>,
        pub edges: Table<Pair, Edge>,
        pub storage: Table<Service, Served>,
    }
}

summed! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
    #[serde(default)]
    pub struct Dropped {
        pub packets: u64,
        pub first: Earliest,
        pub last: Timestamp,
    }
}

impl Evidence {
    pub fn length(&self) -> Duration {
        self.from.get().map_or(Duration::ZERO, |from| self.until.since(from))
    }

    /// Puts it on another clock. `to` must keep times in order.
    pub fn convert_times(&mut self, to: impl Fn(Timestamp) -> Timestamp) {
        let last = |time: &mut Timestamp| *time = if *time == Timestamp(0) { *time } else { to(*time) };
        let span = |first: &mut Earliest, time: &mut Timestamp| {
            *first = first.get().map_or(*first, |first| to(first).into());
            last(time);
        };
        span(&mut self.from, &mut self.until);
        for faults in self.faults.values_mut() {
            span(&mut faults.first, &mut faults.last);
            if let Some(&Stall { since, until, is_over }) = faults.stall.get() {
                faults.stall = Latest::at(to(until), Stall { since: to(since), until: to(until), is_over });
            }
        }
        self.drops.values_mut().for_each(|it| span(&mut it.first, &mut it.last));
        self.congestion.values_mut().for_each(|it| span(&mut it.first, &mut it.last));
        self.pauses.values_mut().for_each(|it| span(&mut it.first, &mut it.last));
        self.storage.values_mut().for_each(|it| it.convert_times(&to));
        for host in self.hosts.values_mut() {
            let times = [
                &mut host.last_heard,
                &mut host.last_progress,
                &mut host.last_addressed,
                &mut host.last_solicited,
                &mut host.port.last_read,
            ];
            times.into_iter().for_each(last);
            if let Some(&(count, since)) = host.solicitations.get() {
                host.solicitations = Latest::at(host.last_solicited, (count, to(since)));
            }
        }
        for edge in self.edges.values_mut() {
            edge.bursts.iter_mut().map(|burst| &mut burst.end).chain([&mut edge.newest_flow]).for_each(last);
        }
    }

    /// The start of the [`INTERVAL`] in which it ends.
    pub fn interval(&self) -> Timestamp {
        Timestamp(self.until.0.saturating_sub(1)).floor(INTERVAL)
    }
}
