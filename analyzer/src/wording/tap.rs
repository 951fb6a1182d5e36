//! What the tap delivered, and how far that can be trusted.

use std::collections::BTreeMap;

use crate::model::{Capture, ErspanSession, Icrc, MirrorFilter, Snapshot};
use crate::text::{count, counted, known, listed, percent, plural, tallied};

pub fn completeness(capture: &Capture) -> String {
    known(capture.completeness, |share| format!("{} complete", percent(share)))
}

/// `thin (no-middle)`.
pub fn thin(capture: &Capture) -> String {
    known(capture.filter, |filter| format!("thin ({})", filter.name()))
}

/// What a thin mirror shows, and what it therefore cannot. No full stop ends it.
pub fn filter(filter: MirrorFilter) -> String {
    let (shows, hides) = match filter {
        MirrorFilter::NoMiddle => (
            "no Middle packets",
            "on which side of the tap most losses lie, some short timeouts, or the loss of UC's Middle packets",
        ),
        MirrorFilter::Acks => {
            ("only ACKs, NAKs and CNPs", "timeouts, dead or slow links, hung ranks, READs, UC or UD")
        }
        MirrorFilter::Naks => {
            ("only NAKs and CNPs", "rates, jobs, timeouts, dead links, READs, or whether anything is sent")
        }
    };
    format!("the mirror shows {shows} (`{}`), so rocemon cannot see {hides}", filter.name())
}

pub fn missed(capture: &Capture) -> String {
    counted(capture.missed_psns, "PSN", "missed by the mirror")
}

pub fn quality(Snapshot { capture, totals, .. }: &Snapshot) -> String {
    listed([
        thin(capture),
        completeness(capture),
        missed(capture),
        counted(capture.unjudged_holes, "PSN gap", "not judged"),
        counted(capture.truncated_packets, "packet", "truncated"),
        counted(totals.mirror_duplicates, "mirror duplicate", "removed"),
        counted(capture.filtered, "frame", "filtered out"),
    ])
}

/// `12 tcp, 3 udp`.
pub fn frames_by_kind(frames: &BTreeMap<String, u64>) -> String {
    listed(frames.iter().map(|(kind, &number)| tallied(number, kind)))
}

pub fn erspan(session: &ErspanSession) -> String {
    let frames = [plural(session.frames, "frame"), counted(session.missed, "frame", "lost on the way here")];
    format!("{} session {} ({})", session.source, session.session, listed(frames))
}

pub fn icrc(icrc: Icrc) -> String {
    let [good, bad, unverifiable] = [icrc.good, icrc.bad, icrc.unverifiable].map(count);
    format!("{good} good, {bad} bad, {unverifiable} unverifiable")
}

/// The pairs of hosts whose traffic is seen in one direction only.
pub fn one_way(capture: &Capture) -> impl Iterator<Item = String> {
    capture.one_way.iter().map(|[from, to]| format!("{from} -> {to}"))
}
