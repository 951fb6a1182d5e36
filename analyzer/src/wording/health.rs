//! The headline: the one line that says whether all is well, and if not, who and why.

use rocemon_engine::SILENCE;
use rocemon_engine::diagnose::coverage::Doubt;
use rocemon_engine::diagnose::health::Headline;
use rocemon_engine::model::{IncidentSummary, Note};

use super::{device, notes};
use crate::model::{Incident, Kind, Side, Snapshot};
use crate::text::{count, duration, known, listed_up_to, percent, plural, when};

pub fn headline(headline: &Headline, snapshot: &Snapshot) -> String {
    match headline {
        &Headline::NoRoce { is_live, is_final } => no_roce(snapshot, is_live, is_final),
        Headline::Healthy(period) => healthy(snapshot, period),
        Headline::Unsure(doubt) => unsure(doubt, snapshot),
        Headline::Devices(headline) => device::headline(headline, snapshot),
        Headline::Note(note) => notes::text(note),
        Headline::Idle => "No RoCE in the last minute, so nothing shows how the fabric is.".to_owned(),
        Headline::Diagnosis { costlier, has_traffic_stopped } => {
            let summary = known(snapshot.diagnoses.first(), |first| first.summary.clone());
            let costlier = known(costlier.as_deref(), |incident| format!(" {}.", in_brief(incident)));
            summary + &costlier + &when(*has_traffic_stopped, " Traffic has stopped.")
        }
        Headline::Incident { worst, period, has_traffic_stopped } => {
            let stop = if *has_traffic_stopped { "; traffic has stopped" } else { "" };
            format!("{}{}{stop}.", in_brief(worst), in_all(period))
        }
    }
}

fn no_roce(snapshot: &Snapshot, is_live: bool, is_final: bool) -> String {
    if let Some(collectors) = &snapshot.collectors {
        return super::fleet::no_roce(collectors);
    }
    let (capture, frames) = (&snapshot.capture, snapshot.totals.frames);
    let has = |name: &str| capture.other.contains_key(name);
    let unknown: u64 = capture.unknown_encapsulations.values().sum();
    let cause = match () {
        _ if snapshot.sflow.datagrams > 0 && frames <= snapshot.sflow.datagrams => {
            let (datagrams, bad) = (snapshot.sflow.datagrams, snapshot.sflow.bad_datagrams);
            let bad = when(bad > 0, &format!(", of which {} could not be read", count(bad)));
            return format!("No RoCE in the samples of {}{bad}.", plural(datagrams, "sFlow datagram"));
        }
        _ if frames == 0 && is_live => {
            return "No frames have arrived: check the mirror session and the cable, or run `rocemon doctor`.".to_owned();
        }
        _ if frames == 0 && !is_final => return "No frames yet.".to_owned(),
        _ if frames == 0 => return "No RoCE: the capture holds no frames.".to_owned(),
        // Set-up comes before the traffic.
        _ if !is_final && snapshot.time.since(snapshot.started.unwrap_or(snapshot.time)) < SILENCE => {
            return format!("No RoCE yet, in {}.", plural(frames, "frame"));
        }
        _ if capture.filtered > 0 => "the filters let none through",
        _ if !capture.not_sequenced.is_empty() => {
            return notes::not_sequenced(&capture.not_sequenced, None);
        }
        _ if unknown * 2 > frames => &format!(
            "rocemon does not look inside {}; mirror without that header, or with ERSPAN",
            notes::encapsulations(&capture.unknown_encapsulations)
        ),
        _ if snapshot.totals.pause_frames * 2 > frames => {
            "most are pause frames, so a pause storm may be holding the traffic"
        }
        _ if has("tcp-setup") => {
            "programs swapped QPNs over TCP, but the NIC's RDMA traffic bypassed the capture; use a mirror \
             port, or tcpdump on the RDMA device"
        }
        _ if has("sflow") => "this is sFlow, and none of its samples is RoCE",
        _ if capture.malformed.contains_key("cut-inside-headers") => {
            "frames are truncated before their transport header; keep at least 128 bytes"
        }
        _ if has("unknown-link") => "their link type is unknown",
        _ if has("udp") => {
            "if the fabric uses another UDP port for RoCE, give --port; on an endpoint, hardware RoCE bypasses the capture"
        }
        _ => "on an endpoint, hardware RoCE bypasses the capture; use a mirror port",
    };
    format!("No RoCE in {}: {cause}.", plural(frames, "frame"))
}

pub fn unsure(doubt: &Doubt, snapshot: &Snapshot) -> String {
    doubted("No network fault seen, but", doubt, snapshot)
}

/// `lead` goes before a reason that is no sentence by itself.
pub fn doubted(lead: &str, doubt: &Doubt, snapshot @ Snapshot { capture, .. }: &Snapshot) -> String {
    let but = match *doubt {
        Doubt::Unwatched { ref taps, is_over: false } => {
            return format!(
                "rocemon cannot see: {} down or gone.",
                listed_up_to(3, taps) + if taps.len() == 1 { " is" } else { " are" }
            );
        }
        Doubt::Unwatched { ref taps, .. } => {
            format!("part of the time rocemon could not watch {}", listed_up_to(3, taps))
        }
        Doubt::OfCollector(ref name, ref doubt) => {
            return format!("At {name}: {}", doubted(lead, doubt, snapshot));
        }
        Doubt::ClockOff => "its clock is far off, or its evidence is late".to_owned(),
        Doubt::Silent(ref collectors) => {
            format!("nothing has come from the collector {}", listed_up_to(3, collectors))
        }
        Doubt::NotSequenced(_) if !capture.not_sequenced.is_empty() => {
            return notes::not_sequenced(&capture.not_sequenced, capture.mrc.as_ref());
        }
        Doubt::NotSequenced(packets) => format!("{} cannot be sequenced", plural(packets, "packet")),
        Doubt::UnknownEncapsulation(_) if !capture.unknown_encapsulations.is_empty() => {
            return notes::text(&Note::UnknownEncapsulation(capture.unknown_encapsulations.clone()));
        }
        Doubt::UnknownEncapsulation(frames) => {
            format!("rocemon cannot look inside {}", plural(frames, "frame"))
        }
        Doubt::ShortSnapLength(frames) => return notes::text(&Note::ShortSnapLength(frames)),
        Doubt::UnmatchedNaks(naks) => return notes::text(&Note::UnmatchedNaks(naks)),
        Doubt::ReorderedTooDeep => return notes::text(&Note::ReorderedTooDeep),
        Doubt::NothingSequenced => "datagrams and CNPs have no sequence to judge".to_owned(),
        Doubt::NeverAcknowledged => "this tap has seen no request acknowledged".to_owned(),
        Doubt::NoRequests => "this tap has seen only responses".to_owned(),
        Doubt::Filtered(filter) => super::tap::filter(filter),
        Doubt::OnlySflow => {
            return "No switch reports a RoCE drop, but sFlow's samples allow no sequence analysis: rates are estimates.".to_owned();
        }
        Doubt::Sampled { one_in } => {
            return format!(
                "This tap is sampled, about 1 packet in {one_in}: no sequence analysis is possible."
            );
        }
        Doubt::UntrackedPackets(packets) => {
            format!("{} found no room in the flow table", plural(packets, "packet"))
        }
        Doubt::SignalsDropped(signals) => format!("rocemon lost {}", plural(signals, "signal")),
        Doubt::Incomplete { share } => format!("the mirror delivered only {} of the packets", percent(share)),
    };
    format!("{lead} {but}.")
}

fn healthy(snapshot: &Snapshot, period: &IncidentSummary) -> String {
    let total = |kind| period.kinds.get(&kind).map_or(0, |total| total.count());
    let extent = match period.is_whole_run {
        true => format!(
            "in {} of {}",
            plural(snapshot.totals.packets, "packet"),
            plural(snapshot.totals.flows, "flow")
        ),
        false => "in the last minute".to_owned(),
    };
    let gaps = total(Kind::CaptureLoss) + total(Kind::Gap);
    let asides = [
        snapshot.capture.filter.map(|filter| format!("the mirror is thin (`{}`)", filter.name())),
        (gaps > 0).then(|| format!("the mirror made {}", plural(gaps, "PSN gap"))),
        (total(Kind::Reorder) > 0).then(|| plural(total(Kind::Reorder), "harmless reordering")),
        (total(Kind::Rnr) > 0).then(|| plural(total(Kind::Rnr), "brief RNR wait")),
    ];
    let asides: String = asides.into_iter().flatten().map(|aside| format!("; {aside}")).collect();
    format!("Healthy: no network fault {extent}{asides}.")
}

fn in_brief(incident: &Incident) -> String {
    if let Some(port) = &incident.device {
        return device::in_brief(incident, port);
    }
    let (from, to, time_lost) = (&incident.worker, &incident.peer_worker, duration(incident.time_lost_s));
    match (incident.kind, incident.side) {
        (Kind::Loss, Some(Side::BeforeTap)) => format!("Loss from {from} to {to}, before the tap"),
        (Kind::Loss, Some(Side::AfterTap)) => format!("Loss from {from} to {to}, after the tap"),
        (Kind::Loss, None) => format!("Loss from {from} to {to}"),
        (Kind::Reorder, _) => format!("Reordering from {from} to {to} caused retransmissions"),
        (Kind::Gap | Kind::CaptureLoss, _) => format!("Unexplained gap from {from} to {to}"),
        (Kind::Timeout, _) => format!("A timeout from {from} to {to} cost {time_lost}"),
        (Kind::Stall, _) => format!("{from} is stalled: {to} does not acknowledge"),
        (Kind::Rnr, _) if incident.status.is_some() => {
            format!("{from} ran out of RNR retries: {to} had no receive buffer")
        }
        (Kind::Rnr, _) if incident.time_lost_s < 1.0 => {
            format!("{from} spends most of its time on RNR waits for {to}")
        }
        (Kind::ConnectTimeout, _) => format!("{to} does not answer connection requests from {from}"),
        (Kind::Hang, _) => format!("{from} kept its job waiting for {time_lost}"),
        (Kind::PauseStorm, _) => {
            format!("A pause storm has held the traffic from {from} to {to} for {time_lost}")
        }
        (Kind::Rnr, _) => format!("{to} had no receive buffer for {from} for {time_lost}"),
        (Kind::FatalNak, _) => {
            format!(
                "{to} ended a connection from {from} with {}",
                incident.status.as_deref().unwrap_or_default()
            )
        }
        (Kind::Rejected, _) => format!("A connection from {from} to {to} was rejected"),
        (Kind::PortDown | Kind::QpError | Kind::NicError, _) => incident.sentences.summary.clone(),
        (Kind::Protocol, _) => format!("{from} broke the protocol, sending to {to}"),
    }
}

/// Empty if the worst incident is the only one.
fn in_all(period: &IncidentSummary) -> String {
    let incidents: u64 = period.kinds.values().map(|total| total.warning + total.critical).sum();
    let lost = period.time_lost_s;
    let when = if period.is_whole_run { "" } else { " in the last minute" };
    let cost = if lost > 0.0 { format!(", {} lost", duration(lost)) } else { String::new() };
    if incidents > 1 { format!(" ({} incidents{when}{cost})", count(incidents)) } else { String::new() }
}
