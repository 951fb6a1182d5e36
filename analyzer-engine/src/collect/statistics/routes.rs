//! What the flows' counters add to the evidence.

use rocemon_common::flow::{Role, Slot};

use super::counts::{Counts, RareCounts};
use crate::evidence::{Congested, Evidence, Latest, Load, Route, Sum};
use crate::model::{Mac, Timestamp};

pub fn route_of(Slot { key, origin, flow, .. }: &Slot) -> Route {
    Route {
        ends: [key.src, key.dst],
        port: flow.source_port,
        dscp: (flow.source_port != 0).then_some(flow.tos >> 2),
        next_hop: Some(origin.next_hop).filter(|&mac| mac != Mac::default()),
    }
}

/// Of the requests that a flow responds to. Linux gives both directions of a connection one UDP source port, and where
/// a NIC does not, the responses' port still tells one connection from another.
pub fn acknowledged_route(Slot { key, flow, .. }: &Slot) -> Route {
    Route { port: flow.source_port, ..Route::between([key.dst, key.src]) }
}

/// `new` and `rare` have been counted after `since`.
pub fn add(evidence: &mut Evidence, contents: &Slot, new: Counts, rare: RareCounts, since: Timestamp) {
    if new.packets == 0 {
        return;
    }
    let (route, flow, Counts { packets, bytes, goodput, messages }) =
        (route_of(contents), &contents.flow, new);
    let ([src, dst], last) = (route.ends, Timestamp(flow.last_seen()));
    evidence.loads.entry(route).or_default().add(&Load { packets, bytes, goodput, messages });

    let sender = evidence.hosts.at(src);
    let [requested, responded] =
        [Role::Request, Role::Response].map(|role| Timestamp(flow.last_seen[role as usize]));
    sender.last_heard.add(&last);
    sender.last_progress.add(&if goodput > 0 { requested.max(responded) } else { responded });
    if contents.origin.mac != Mac::default() {
        sender.mac.add(&Latest::at(Timestamp(contents.origin.first_seen), contents.origin.mac));
    }
    let receiver = evidence.hosts.at(dst);
    receiver.received += packets * u64::from(flow.carries_data());
    receiver.last_addressed.add(&last);

    // A CNP goes to the host that must slow down.
    let first = since.max(Timestamp(contents.origin.first_seen)).min(last).into();
    for (ends, marks, cnps) in [([src, dst], rare.congestion_marks, 0), ([dst, src], 0, rare.cnps)] {
        if marks + cnps > 0 {
            evidence.congestion.at(ends).add(&Congested { marks, cnps, first, last });
        }
    }
}
