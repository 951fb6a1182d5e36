//! The traffic that crosses a suspect: where its recovery must show, and whose incidents it accounts for.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::evidence::{Evidence, Pair, Route, Sum, summed};
use crate::model::{Address, Timestamp};

/// What these hosts send, and what those receive.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Scope {
    pub senders: BTreeSet<Address>,
    pub receivers: BTreeSet<Address>,
    /// Only in this class.
    pub dscp: Option<u8>,
}

summed! {
    /// What some evidence shows of a scope.
    #[derive(Clone, Copy, Debug, Default)]
    pub struct Impact {
        pub packets: u64,
        pub faults: u64,
        pub time_lost_ns: u64,
        pub last_fault: Timestamp,
        /// The latest retransmission of a stall, and whether one has not ended.
        pub last_stall: Timestamp,
        pub is_stalled: bool,
    }
}

impl Scope {
    /// All their traffic.
    pub fn of_hosts(hosts: impl IntoIterator<Item = Address>) -> Self {
        let senders = BTreeSet::from_iter(hosts);
        Self { receivers: senders.clone(), senders, dscp: None }
    }

    /// The next job will pair its hosts differently, so it is all that these senders send.
    pub fn of_pairs(pairs: impl IntoIterator<Item = Pair>) -> Self {
        Self { senders: pairs.into_iter().map(|[sender, _]| sender).collect(), ..Self::default() }
    }

    pub fn hosts(&self) -> impl Iterator<Item = &Address> {
        self.senders.union(&self.receivers)
    }

    pub fn is_crossed_by(&self, &[sender, receiver]: &Pair) -> bool {
        self.senders.contains(&sender) || self.receivers.contains(&receiver)
    }

    /// Whether its data or its ACKs cross.
    pub fn is_touched_by(&self, &[sender, receiver]: &Pair) -> bool {
        self.is_crossed_by(&[sender, receiver]) || self.is_crossed_by(&[receiver, sender])
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.hosts().any(|host| other.senders.contains(host) || other.receivers.contains(host))
    }

    /// The faults for which `is_taken` holds belong to a narrower suspect.
    pub fn impact(&self, evidence: &Evidence, is_taken: impl Fn(&Pair) -> bool) -> Impact {
        let is_in_class = |route: &Route| self.dscp.is_none() || route.dscp == self.dscp;
        let loads = evidence.loads.iter().filter(|(route, load)| {
            load.carries_data() && is_in_class(route) && self.is_crossed_by(&route.ends)
        });
        let mut impact =
            Impact { packets: Sum::of(loads.map(|(_, load)| &load.packets)), ..Impact::default() };
        for (route, faults) in
            evidence.faults.iter().filter(|(route, _)| is_in_class(route) && !is_taken(&route.ends))
        {
            // A route whose ACKs alone cross has only timeouts to show for it.
            let count = match self.is_crossed_by(&route.ends) {
                true => faults.count(),
                false
                    if self.senders.len().max(self.receivers.len()) == 1
                        && self.is_touched_by(&route.ends)
                        && faults.losses == 0 =>
                {
                    faults.timeouts
                }
                false => continue,
            };
            let stall = faults.stall.get();
            impact.add(&Impact {
                packets: 0,
                faults: count,
                time_lost_ns: faults.time_lost_ns,
                last_fault: faults.last,
                last_stall: stall.map(|it| it.until).unwrap_or_default(),
                is_stalled: stall.is_some_and(|it| !it.is_over),
            });
        }
        impact.time_lost_ns = impact.time_lost_ns.min(evidence.time_lost_ns);
        impact
    }
}
