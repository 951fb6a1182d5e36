//! What the tap and the monitor have missed in the whole run. Whether that casts doubt is for `coverage` to say.

use crate::model::{Note, Snapshot};

pub fn notes(Snapshot { capture, monitor, .. }: &Snapshot) -> Vec<Note> {
    let bad_icrc = capture.icrc.filter(|icrc| icrc.bad > 0);
    let notes = [
        (monitor.untracked_packets > 0, Note::TableOverflow),
        (monitor.signals_dropped > 0, Note::RingOverflow),
        (monitor.device_drops > 0, Note::DeviceDrops),
        (monitor.reordering_too_deep, Note::ReorderedTooDeep),
        (bad_icrc.is_some_and(|icrc| icrc.bad >= 9 * icrc.good), Note::HeadersRewritten),
        (bad_icrc.is_some_and(|icrc| icrc.bad < 9 * icrc.good), Note::CorruptPackets),
        (capture.unjudged_holes > 0 && capture.sampled_one_in.is_none(), Note::UnjudgedGaps),
        (capture.unmatched_naks > 0, Note::UnmatchedNaks(capture.unmatched_naks)),
        (!capture.one_way.is_empty() && !capture.hides_requests(), Note::OneDirection),
        (capture.clock_steps > 0, Note::ClockSteps(capture.clock_steps)),
        (capture.absurd_timestamps > 0, Note::AbsurdTimestamps(capture.absurd_timestamps)),
        (
            !capture.not_sequenced.is_empty(),
            Note::NotSequenced(capture.not_sequenced.clone(), capture.mrc.clone()),
        ),
        (capture.too_short() > 0, Note::ShortSnapLength(capture.too_short())),
        (
            !capture.unknown_encapsulations.is_empty(),
            Note::UnknownEncapsulation(capture.unknown_encapsulations.clone()),
        ),
    ];
    let notes = notes.into_iter().filter_map(|(holds, note)| holds.then_some(note));
    capture.filter.map(Note::Filtered).into_iter().chain(notes).collect()
}
