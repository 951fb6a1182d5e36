//! What the tap and the monitor have missed, and whether that leaves room to call the fabric healthy.

use crate::collect::statistics::Sequenced;
use crate::findings::{Doubt, Finding};
use crate::model::{Capture, Snapshot};

/// "Healthy" is not said when more than one packet in this many could not be judged.
const UNJUDGED_ONE_IN: u64 = 100;

pub fn findings(Snapshot { capture, monitor, .. }: &Snapshot) -> Vec<Finding> {
    let bad_icrc = capture.icrc.filter(|icrc| icrc.bad > 0);
    let findings = [
        (monitor.untracked_packets > 0, Finding::TableOverflow),
        (monitor.signals_dropped > 0, Finding::RingOverflow),
        (monitor.device_drops > 0, Finding::DeviceDrops),
        (monitor.reordering_too_deep, Finding::ReorderedTooDeep),
        (bad_icrc.is_some_and(|icrc| icrc.bad >= 9 * icrc.good), Finding::HeadersRewritten),
        (bad_icrc.is_some_and(|icrc| icrc.bad < 9 * icrc.good), Finding::CorruptPackets),
        (capture.unjudged_holes > 0 && capture.sampled_one_in.is_none(), Finding::UnjudgedGaps),
        (capture.unmatched_naks > 0, Finding::UnmatchedNaks(capture.unmatched_naks)),
        (!capture.one_way.is_empty(), Finding::OneDirection),
        (capture.clock_steps > 0, Finding::ClockSteps(capture.clock_steps)),
        (capture.absurd_timestamps > 0, Finding::AbsurdTimestamps(capture.absurd_timestamps)),
    ];
    let findings = findings.into_iter().filter_map(|(holds, finding)| holds.then_some(finding));
    findings.chain(unjudged(capture).map(|(_, finding)| finding)).collect()
}

/// Each with its number of frames.
fn unjudged(capture: &Capture) -> impl Iterator<Item = (u64, Finding)> {
    let Capture { not_sequenced, mrc, unknown_encapsulations: unknown, .. } = capture;
    let too_short = capture.truncated_acks + capture.malformed.get("cut-inside-headers").unwrap_or(&0);
    let all = [
        (not_sequenced.values().sum(), Finding::NotSequenced(not_sequenced.clone(), mrc.clone())),
        (too_short, Finding::ShortSnapLength(too_short)),
        (unknown.values().sum(), Finding::UnknownEncapsulation(unknown.clone())),
    ];
    all.into_iter().filter(|&(frames, _)| frames > 0)
}

/// Why finding no fault proves little.
pub fn doubt(Snapshot { capture, monitor, totals, .. }: &Snapshot, sequenced: Sequenced) -> Option<Doubt> {
    let is_much = |(frames, finding): &(u64, Finding)| match finding {
        // It may as well hold no RDMA at all.
        Finding::UnknownEncapsulation(_) => *frames > totals.packets,
        _ => frames * UNJUDGED_ONE_IN > totals.packets,
    };
    let doubts = [
        capture.sampled_one_in.map(|one_in| Doubt::Sampled { one_in }),
        (monitor.untracked_packets > 0).then_some(Doubt::UntrackedPackets(monitor.untracked_packets)),
        (monitor.signals_dropped > 0).then_some(Doubt::SignalsDropped(monitor.signals_dropped)),
        unjudged(capture).find(is_much).map(|(_, finding)| Doubt::Unjudged(finding)),
        sequenced
            .has_unmatched_naks
            .then_some(Doubt::Unjudged(Finding::UnmatchedNaks(capture.unmatched_naks))),
        monitor.reordering_too_deep.then_some(Doubt::Unjudged(Finding::ReorderedTooDeep)),
        capture.completeness.filter(|&share| share < 0.5).map(|share| Doubt::Incomplete { share }),
        (!sequenced.has_requests && !sequenced.has_responses).then_some(Doubt::NothingSequenced),
        (sequenced.has_reliable_requests && !sequenced.has_responses).then_some(Doubt::NeverAcknowledged),
    ];
    doubts.into_iter().flatten().next()
}
