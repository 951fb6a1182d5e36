//! The one judge of whether finding no fault proves anything. It is given the coverage of the time in question, so
//! whatever it holds against a tap expires.

use serde::{Deserialize, Serialize};

use crate::evidence::Coverage;
use crate::model::{MirrorFilter, Name};

/// "Healthy" is not said when more than one in so many packets, or signals, could not be judged. Less than that hides
/// no fault that lasts, and is only noted.
const UNJUDGED_ONE_IN: u64 = 100;

/// Why finding no fault proves little.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Doubt {
    /// These interfaces are down or gone, or were for part of the time.
    Unwatched {
        taps: Vec<Name>,
        is_over: bool,
    },
    /// These collectors of a fleet have fallen silent.
    Silent(Vec<Name>),
    /// One collector of a fleet has this doubt.
    OfCollector(Name, Box<Doubt>),
    /// Its evidence cannot be set beside the others'.
    ClockOff,
    Sampled {
        one_in: u32,
    },
    /// The mirror leaves out what would show some faults.
    Filtered(MirrorFilter),
    UntrackedPackets(u64),
    SignalsDropped(u64),
    NotSequenced(u64),
    ShortSnapLength(u64),
    UnknownEncapsulation(u64),
    UnmatchedNaks(u64),
    ReorderedTooDeep,
    Incomplete {
        share: f64,
    },
    /// There is no mirror, and only samples of the traffic.
    OnlySflow,
    /// There were only datagrams or CNPs.
    NothingSequenced,
    NeverAcknowledged,
    /// There were only responses, and too few to tell a filter by.
    NoRequests,
}

/// `coverage` is of a time of `length_s`. Which kinds of packet the tap shows is judged by the `whole_run`, since an
/// idle minute shows none.
pub fn doubt(coverage: &Coverage, length_s: f64, whole_run: &Coverage) -> Option<Doubt> {
    let &Coverage {
        packets, untracked_packets, signals, signals_dropped, missed_psns, unmatched_naks, ..
    } = coverage;
    let is_much = |part: u64, all: u64| part.saturating_mul(UNJUDGED_ONE_IN) > all;
    let unwatched = |is_over: bool| {
        let holds = |tap: &crate::evidence::TapState| match is_over {
            true => is_much(tap.unwatched_ns, (length_s * 1e9) as u64),
            false => tap.is_unwatched.get() == Some(&true),
        };
        let taps =
            Vec::from_iter(coverage.taps.iter().filter(|(_, tap)| holds(tap)).map(|(name, _)| name.clone()));
        (!taps.is_empty()).then_some(Doubt::Unwatched { taps, is_over })
    };
    let delivered = packets as f64 / packets.saturating_add(missed_psns).max(1) as f64;
    let doubts = [
        unwatched(false),
        coverage.sampled_one_in.get().copied().flatten().map(|one_in| Doubt::Sampled { one_in }),
        coverage.hiding_filter().map(Doubt::Filtered),
        coverage.lacks_unreliable_middles.then_some(Doubt::Filtered(MirrorFilter::NoMiddle)),
        is_much(untracked_packets, packets).then_some(Doubt::UntrackedPackets(untracked_packets)),
        is_much(signals_dropped, signals).then_some(Doubt::SignalsDropped(signals_dropped)),
        is_much(coverage.not_sequenced, packets).then_some(Doubt::NotSequenced(coverage.not_sequenced)),
        is_much(coverage.too_short, packets).then_some(Doubt::ShortSnapLength(coverage.too_short)),
        // It may as well hold no RDMA at all.
        (coverage.unknown_encapsulation > packets)
            .then_some(Doubt::UnknownEncapsulation(coverage.unknown_encapsulation)),
        (unmatched_naks > 0).then_some(Doubt::UnmatchedNaks(unmatched_naks)),
        (coverage.reordered_too_deep > 0).then_some(Doubt::ReorderedTooDeep),
        (packets > 0 && delivered < 0.5).then_some(Doubt::Incomplete { share: delivered }),
        (whole_run.packets == 0 && whole_run.sflow_samples > 0).then_some(Doubt::OnlySflow),
        (whole_run.packets > 0 && !whole_run.has_requests && !whole_run.has_responses)
            .then_some(Doubt::NothingSequenced),
        (whole_run.has_reliable_requests && !whole_run.has_responses).then_some(Doubt::NeverAcknowledged),
        (whole_run.has_responses && !whole_run.has_requests).then_some(Doubt::NoRequests),
        unwatched(true),
    ];
    doubts.into_iter().flatten().next()
}
