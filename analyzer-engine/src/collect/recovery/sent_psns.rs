//! Holds the PSN of a signal against what its requester's slot shows to have been sent.

use rocemon_common::flow::{Event, Marks, Role, Signal};
use rocemon_common::wire::Operation;

use super::context::QpPair;
use crate::collect::view::View;

/// A mirror may miss this many PSNs at either end of what a young flow has sent.
pub const UNSEEN_PSNS: u32 = 4096;

/// Such a NAK shows no loss. If it is meant for this flow, the flow will stall, and the NAK explains that.
pub fn asks_for_what_was_never_sent(signal: &Signal, qps: QpPair, view: &View<'_>) -> bool {
    let young = qps
        .requester
        .and_then(|slot| view.table.read(slot))
        .filter(|it| it.flow.packets + it.flow.left_out.new < UNSEEN_PSNS.into());
    let sent = young.and_then(|it| it.flow.first_request().zip(it.flow.next_request()));
    sent.is_some_and(|(first, next)| {
        !signal.psn.within(first.minus(UNSEEN_PSNS), next.since(first) + 2 * UNSEEN_PSNS)
    })
}

/// What the signal alone shows, which saves reading two slots for most losses.
pub fn may_reuse_a_reads_psn(signal: &Signal) -> bool {
    let may_follow_a_read = signal.event == Event::Gap && !signal.marks.has(Marks::IN_MESSAGE);
    signal.role == Role::Request
        && (may_follow_a_read || signal.event == Event::OldPsn)
        && !signal.opcode.info().is(Operation::Read)
}

/// A READ takes one PSN for each packet of its response, and only the rest of that READ may be asked for with one.
pub fn reuses_a_reads_psn(signal: &Signal, qps: QpPair, view: &View<'_>) -> bool {
    let last_read = || {
        let (requester, responder) = (view.table.read(qps.requester?)?, view.table.read(qps.responder?)?);
        let set_up = Some(view.flows[qps.requester?].path_mtu.into()).filter(|&mtu| mtu != 0);
        requester.flow.last_read(responder.flow.path_mtu().or(set_up)?)
    };
    last_read().is_some_and(|(first, count)| {
        signal.psn.within(first, count) && signal.expected.since(first) <= count
    })
}
