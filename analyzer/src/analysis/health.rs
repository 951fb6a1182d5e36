//! The one-line verdict, and what else the reader should know.

use super::incidents::Digest;
use super::job::{SILENCE, Standing, find_stop, listed, mark_quiet, mark_stragglers, names, tell_stop};
use crate::model::{
    ConnectionState, Finding, Health, Incident, Kind, Severity, Side, Snapshot, Status, Stop, Timestamp,
    Topic, WorkerState,
};
use crate::text::{count, duration, percent, plural};

pub struct Situation {
    pub now: Timestamp,
    pub is_final: bool,
    pub is_live: bool,
    /// The incidents to judge by.
    pub digest: Digest,
}

/// Also marks the workers that are quiet or straggling.
pub fn assess(snapshot: &Snapshot, standings: &mut [Standing], situation: &Situation) -> Health {
    if snapshot.totals.packets == 0 {
        return Health { headline: without_roce(snapshot, situation), ..Health::default() };
    }
    let mut job = Vec::new();
    let stop = find_stop(standings, situation.now);
    let closed = |state| snapshot.connections.iter().filter(|connection| connection.state == state).count();
    let ended_in_order = closed(ConnectionState::Closed) > 0 && closed(ConnectionState::Established) == 0;
    job.extend(stop.as_ref().map(|stop| tell_stop(stop, ended_in_order)));
    let straggler = mark_stragglers(standings, situation.now, situation.is_final)
        .filter(|_| stop.is_none() || situation.is_final);
    job.extend(straggler.clone());
    job.extend(mark_quiet(standings, situation.now).filter(|_| stop.is_none()));
    let retrying = names(standings, |worker| worker.state == WorkerState::Retrying);
    if stop.is_none() && !retrying.is_empty() {
        job.insert(0, format!("Retrying into silence: {}.", listed(&retrying)));
    }

    let worst = situation.digest.worst.as_deref().filter(|worst| worst.severity > Severity::Info);
    let (status, headline) = match (worst, &stop) {
        (Some(worst), _) => {
            let status =
                if worst.severity == Severity::Critical { Status::Critical } else { Status::Degraded };
            (status, tell_trouble(worst, situation, stop.as_ref().filter(|_| !ended_in_order)))
        }
        (None, Some(_)) if !ended_in_order => (Status::Stopped, job.remove(0)),
        _ => match (doubt(snapshot), straggler) {
            (_, Some(straggler)) => {
                job.retain(|text| *text != straggler);
                (Status::Degraded, straggler)
            }
            (Some(doubt), None) => (Status::Unsure, doubt),
            (None, None) => (Status::Healthy, tell_health(snapshot, situation)),
        },
    };
    let findings = job.into_iter().map(|text| Finding { topic: Topic::Job, text }).collect();
    Health { status, headline, findings, stop }
}

/// Adds what the tap's numbers mean, and then the `congestion` findings.
pub fn add_findings(snapshot: &mut Snapshot, congestion: Vec<String>) {
    let (capture, monitor) = (&snapshot.capture, &snapshot.monitor);
    let mut findings = Vec::new();
    let mut add = |holds: bool, topic, text: &str| {
        findings.extend(holds.then(|| Finding { topic, text: text.to_owned() }))
    };
    add(
        monitor.untracked_packets > 0,
        Topic::Monitor,
        "The flow table overflowed, so some flows were not analysed: raise --max-flows, or filter.",
    );
    add(
        monitor.signals_dropped > 0,
        Topic::Monitor,
        "The ring buffer overflowed, so incidents may be missing; those it could have touched say so.",
    );
    add(
        monitor.device_drops > 0,
        Topic::Monitor,
        "The collector's own device dropped frames, which look like the mirror's losses.",
    );
    if let Some(icrc) = capture.icrc.filter(|icrc| icrc.bad > 0) {
        let nearly_all = icrc.bad >= 9 * icrc.good;
        add(
            nearly_all,
            Topic::Capture,
            "Nearly every ICRC fails, so something rewrote the headers (NAT, or an anonymiser); the packets were not corrupt.",
        );
        add(
            !nearly_all,
            Topic::Capture,
            "Some packets are corrupt: receivers drop them silently, so they act as loss after the tap.",
        );
    }
    let is_blind = capture.unjudged_holes > 0 && capture.sampled_one_in.is_none();
    add(
        is_blind,
        Topic::Monitor,
        "Holes from while an interface was down, or the mirror sampled, were not judged.",
    );
    add(
        !capture.one_way.is_empty(),
        Topic::Capture,
        "Where only one direction is seen, verdicts rest on resends alone and take longer.",
    );
    findings.extend(congestion.into_iter().map(|text| Finding { topic: Topic::Congestion, text }));
    snapshot.health.findings.extend(findings);
}

fn without_roce(snapshot: &Snapshot, situation: &Situation) -> String {
    let (capture, frames) = (&snapshot.capture, snapshot.totals.frames);
    let has = |name: &str| capture.other.contains_key(name);
    let cause = match () {
        _ if frames == 0 && situation.is_live => {
            return "No frames have arrived: check the mirror session and the cable, or run `rocemon doctor`."
                .to_owned();
        }
        _ if frames == 0 && !situation.is_final => return "No frames yet.".to_owned(),
        _ if frames == 0 => return "No RoCE: the capture holds no frames.".to_owned(),
        // Set-up comes before the traffic.
        _ if !situation.is_final
            && snapshot.time.since(snapshot.started.unwrap_or(snapshot.time)) < SILENCE =>
        {
            return format!("No RoCE yet, in {}.", plural(frames, "frame"));
        }
        _ if capture.filtered > 0 => "the filters let none through",
        _ if has("tcp-setup") => {
            "programs swapped QPNs on TCP port 18515, but the NIC's RDMA traffic bypassed the capture; use a mirror port, or tcpdump on the RDMA device"
        }
        _ if has("sflow") => "this is sFlow, whose samples allow no sequence analysis; use a mirror port",
        _ if capture.malformed.contains_key("cut-inside-headers") => {
            "frames are cut before their transport header; keep at least 128 bytes"
        }
        _ if has("unknown-link") => "their link type is unknown",
        _ if has("udp") => {
            "if the fabric does not use UDP port 4791, give --port; on an endpoint, hardware RoCE bypasses the capture"
        }
        _ => "on an endpoint, hardware RoCE bypasses the capture; use a mirror port",
    };
    format!("No RoCE in {}: {cause}.", plural(frames, "frame"))
}

/// Why finding no fault proves little.
fn doubt(snapshot: &Snapshot) -> Option<String> {
    let monitor = &snapshot.monitor;
    if let Some(one_in) = snapshot.capture.sampled_one_in {
        return Some(format!(
            "This tap is sampled, about 1 packet in {one_in}: no sequence analysis is possible."
        ));
    }
    let cause = match snapshot.capture.completeness {
        _ if monitor.untracked_packets > 0 => {
            format!("{} found no room in the flow table", plural(monitor.untracked_packets, "packet"))
        }
        _ if monitor.signals_dropped > 0 => {
            format!("rocemon lost {}", plural(monitor.signals_dropped, "signal"))
        }
        Some(share) if share < 0.5 => format!("the mirror delivered only {} of the packets", percent(share)),
        _ => return None,
    };
    Some(format!("No network fault seen, but {cause}."))
}

fn tell_health(snapshot: &Snapshot, situation: &Situation) -> String {
    let total = |kind| situation.digest.kinds.get(&kind).map_or(0, |total| total.count());
    let stretch = match situation.is_final {
        true => format!(
            "in {} of {}",
            plural(snapshot.totals.packets, "packet"),
            plural(snapshot.totals.flows, "flow")
        ),
        false => "in the last minute".to_owned(),
    };
    let holes = total(Kind::CaptureLoss) + total(Kind::Gap);
    let asides = [
        (holes > 0).then(|| format!("the mirror made {}", plural(holes, "hole"))),
        (total(Kind::Reorder) > 0).then(|| plural(total(Kind::Reorder), "harmless reordering")),
        (total(Kind::Rnr) > 0).then(|| plural(total(Kind::Rnr), "brief RNR wait")),
    ];
    let asides: String = asides.into_iter().flatten().map(|aside| format!("; {aside}")).collect();
    format!("Healthy: no network fault {stretch}{asides}.")
}

fn tell_trouble(worst: &Incident, situation: &Situation, stop: Option<&Stop>) -> String {
    let (from, to) = (&worst.worker, &worst.peer_worker);
    let what = match (worst.kind, worst.side) {
        (Kind::Loss, Some(Side::BeforeTap)) => format!("Loss from {from} to {to}, before the tap"),
        (Kind::Loss, Some(Side::AfterTap)) => format!("Loss from {from} to {to}, after the tap"),
        (Kind::Loss, None) => format!("Loss from {from} to {to}"),
        (Kind::Reorder, _) => format!("Reordering from {from} to {to} caused resends"),
        (Kind::Gap | Kind::CaptureLoss, _) => format!("Unexplained gap from {from} to {to}"),
        (Kind::Timeout, _) => format!("A timeout from {from} to {to} cost {}", duration(worst.time_lost_s)),
        (Kind::Stall, _) => format!("{from} is stalled: {to} does not answer"),
        (Kind::Rnr, _) => {
            format!("{to} had no receive buffer for {from} for {}", duration(worst.time_lost_s))
        }
        (Kind::FatalNak, _) => format!(
            "{to} ended a connection from {from} with {}",
            worst.status.as_deref().unwrap_or_default()
        ),
        (Kind::Rejected, _) => format!("A connection from {from} to {to} was rejected"),
        (Kind::Protocol, _) => format!("{from} broke the protocol, sending to {to}"),
    };
    let kinds = situation.digest.kinds.values();
    let (incidents, lost) = kinds.fold((0, 0.0), |(incidents, lost), it| {
        (incidents + it.warning + it.critical, lost + it.time_lost_s)
    });
    let stretch = if situation.is_final { "" } else { " in the last minute" };
    let cost = if lost > 0.0 { format!(", {} lost", duration(lost)) } else { String::new() };
    let in_all = if incidents > 1 {
        format!(" ({} incidents{stretch}{cost})", count(incidents))
    } else {
        String::new()
    };
    format!("{what}{in_all}{}.", if stop.is_some() { "; traffic has stopped" } else { "" })
}
