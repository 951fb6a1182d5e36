//! What this host's RDMA devices show: their incidents, health, counters and QPs.

use rocemon_engine::collect::devices::{DeviceVerdict, Meaning};
use rocemon_engine::model::{DeviceFinding, DeviceHeadline};

use super::incident::{RETRY_EXCEEDED, RNR_RETRY_EXCEEDED, TIMEOUT_CAUSES};
use crate::model::{
    Device, DeviceCounters, Evidence, Incident, IncidentDevice, Kind, PortName, PortTraffic, Process,
    Progress, QueuePair, Sentences, Severity, Snapshot,
};
use crate::text::{
    bit_rate, clock, compact, count, counted, duration, known, listed, listed_up_to, percent, plural,
    prefixed, qpn, when,
};

pub const LIMITS: &str = "Counters cover a whole port, and name no peer. A QP that does not move may be idle or \
                          stuck, PSNs wrap too fast to give a rate, and QPs made through DEVX (NVSHMEM, DeepEP, \
                          much of UCX) are not listed. A mirror shows all of these.";

const LOSS_CAUSES: &str =
    "congestion on a class without PFC, a bad cable or optic, a full NIC buffer, a path change";
const STALL_CAUSES: &str = "a dead peer or path, an MTU mismatch, a queue pair destroyed or not ready";
const RNR_CAUSES: &str = "the receiving application is slow or stuck, or posts too few receives";
const NAK_CAUSES: &str =
    "a wrong or revoked rkey, an address outside the region, a SEND larger than its buffer";
const CABLE_CAUSES: &str = "a bad cable, optic or switch port";

/// What it means when this counter rises. Empty for a counter of normal traffic.
pub fn explanation(counter: &str) -> &'static str {
    Meaning::of(counter).map_or("", |meaning| words(meaning).0)
}

/// What happened, and its usual causes.
fn words(meaning: Meaning) -> (&'static str, &'static str) {
    use Meaning::*;
    match meaning {
        RetryExceeded => ("a QP got no response, and its retries ran out", STALL_CAUSES),
        RnrRetryExceeded => ("a peer had no receive buffer, and the RNR retries ran out", RNR_CAUSES),
        FatalNakReceived => ("a peer refused a request, which ends the connection", NAK_CAUSES),
        FatalNakSent => ("this host refused a request, which ends the connection", NAK_CAUSES),
        LinkDowned => {
            ("the link went down", "a bad cable or optic, a switch that restarted, an administrator")
        }
        BadIcrc | BadCrc => ("packets arrived corrupt, and were dropped", CABLE_CAUSES),
        SequenceNakReceived => ("packets that this host sent or READ were lost or reordered", LOSS_CAUSES),
        OutOfSequence => ("packets on their way to this host were lost or reordered", LOSS_CAUSES),
        Discarded => {
            ("this NIC dropped packets that had reached it", "a full NIC buffer, PFC off on this class")
        }
        AckTimeout => ("this host got no response in time, and retransmitted", TIMEOUT_CAUSES),
        Retransmission => ("this host retransmitted, after a timeout or a NAK", TIMEOUT_CAUSES),
        DuplicateRequest => ("a peer retransmitted what this host already had", TIMEOUT_CAUSES),
        RnrNakReceived => ("a peer had no receive buffer; the network is not at fault", RNR_CAUSES),
        RnrNakSent => ("this host had no receive buffer; the network is not at fault", RNR_CAUSES),
        LinkError => ("the link had physical errors", CABLE_CAUSES),
        CompletionError => ("work requests failed, and not only by a flush", "see the application's log"),
        CompletionErrorOrFlush => ("work requests ended with an error or a flush", ""),
        EarlyRetransmission => ("this host retransmitted early, as it does on a healthy fabric too", ""),
        OtherError => ("the NIC counted an error", "see the driver's documentation of this counter"),
        Flush => ("work requests were flushed from a QP that had failed or was being closed", ""),
        EcnMarked => ("congestion: packets arrived with a CE mark", ""),
        CnpSent => ("congestion: this host told senders to slow down", ""),
        CnpReceived => ("congestion: this host was told to slow down", ""),
        OtherCongestion => ("congestion control was at work", ""),
        PauseReceived => ("pause: the switch told this port to stop or to resume", ""),
        PauseSent => ("pause: this port told the switch to stop or to resume", ""),
        MicrosecondsPaused => (
            "pause: microseconds for which the switch held this port paused",
            "a receiver elsewhere that pauses its switch, many senders to one port, a PFC deadlock",
        ),
        MicrosecondsPausing => (
            "pause: microseconds for which this port held the switch paused",
            "a slow or narrow PCIe link, memory on the far socket, a stuck NIC",
        ),
        TransmitWait => ("congestion: ticks in which this port had to wait to send", ""),
    }
}

/// `packet_seq_err +3, out_of_sequence +9`.
pub fn rises(counters: &DeviceCounters) -> String {
    listed_up_to(6, counters.iter().map(|(name, &rise)| format!("{name} +{}", count(rise))))
}

pub fn fill_in(incident: &mut Incident, verdict: &DeviceVerdict) {
    let (port, counted) =
        (&verdict.port, when(!verdict.counters.is_empty(), &format!(" ({})", rises(&verdict.counters))));
    let (mut summary, causes) = match (verdict.rule.meaning.map(words), incident.kind) {
        (Some((_, causes)), Kind::PauseStorm) => {
            let share = percent(verdict.paused_share);
            match verdict.rule.is_receiver {
                true => (format!("{port} holds its switch paused for {share} of the time{counted}."), causes),
                false => {
                    (format!("{port} is paused by its switch for {share} of the time{counted}."), causes)
                }
            }
        }
        (Some((what, causes)), _) => (format!("On {port}, {what}{counted}."), causes),
        (None, Kind::PortDown) => {
            let state = verdict.port_state.as_deref().unwrap_or_default();
            let now = match state {
                Device::ACTIVE => {
                    format!("was back {} later", duration(verdict.until.since(verdict.began).as_secs_f64()))
                }
                _ => format!("is {state}"),
            };
            (format!("{port} left the state ACTIVE, and {now}{counted}."), words(Meaning::LinkDowned).1)
        }
        (None, Kind::QpError) => {
            (qp_error(incident, verdict), "retries that ran out, a fatal NAK, a local error")
        }
        (None, _) => {
            (format!("{port} goes on retransmitting, and receives nothing at all{counted}."), STALL_CAUSES)
        }
    };
    summary += &when(verdict.is_sustained && verdict.rule.meaning.is_some(), " It is sustained.");
    let application_error = match (verdict.rule.meaning, incident.kind) {
        (Some(Meaning::RnrRetryExceeded), _) => Some(RNR_RETRY_EXCEEDED.to_owned()),
        (Some(Meaning::RetryExceeded), _) => Some(RETRY_EXCEEDED.to_owned()),
        (_, Kind::Stall | Kind::Timeout | Kind::PortDown) => Some(format!("{RETRY_EXCEEDED} if it lasts")),
        (_, Kind::QpError) => {
            Some("its first error, and then flushes (IBV_WC_WR_FLUSH_ERR, status 5)".to_owned())
        }
        _ => None,
    };
    incident.status =
        (verdict.rule.meaning == Some(Meaning::RnrRetryExceeded)).then(|| "RNR_RETRY_EXC_ERR".into());
    let evidence = verdict.counters.iter().take(8).map(|(name, &rise)| Evidence {
        time: verdict.until,
        frame: None,
        text: format!("{name} has risen by {}: {}", count(rise), explanation(name)),
    });
    let usual_causes = Some(causes.to_owned());
    incident.sentences =
        Sentences { summary, application_error, usual_causes, evidence: evidence.collect() }.into();
}

fn qp_error(incident: &Incident, verdict: &DeviceVerdict) -> String {
    let qpns = listed_up_to(3, verdict.queue_pairs.iter().map(|qp| qpn(qp.qpn)));
    let noun = if verdict.queue_pairs.len() == 1 { "QP" } else { "QPs" };
    let reason = match verdict.counters.is_empty() {
        true if verdict.severity == Severity::Info => {
            "No work request has failed but by a flush, as when a program closes a QP.".to_owned()
        }
        true => "No counter says why: the connection failed, or the program is slow to close it.".to_owned(),
        false => format!("The port counted a failure at that time ({}).", rises(&verdict.counters)),
    };
    format!("{noun} {qpns} of {} on {} entered the error state. {reason}", incident.worker, verdict.port)
}

/// For the headline.
pub fn in_brief(incident: &Incident, device: &IncidentDevice) -> String {
    let port = device.port_name();
    match incident.kind {
        Kind::Loss => format!("Loss or reordering on {port}: {}", rises(&device.counters)),
        Kind::Timeout => format!("Retransmissions on {port}: {}", rises(&device.counters)),
        Kind::Stall => format!("A connection on {port} is stalled: its peer does not acknowledge"),
        Kind::Rnr => format!("No receive buffer for traffic on {port}: {}", rises(&device.counters)),
        Kind::FatalNak => format!("A NAK ended a connection on {port}: {}", rises(&device.counters)),
        Kind::PauseStorm => format!("Long pauses on {port}: {}", rises(&device.counters)),
        Kind::PortDown => format!("{port} went down"),
        Kind::QpError => format!("A QP of {} on {port} entered the error state", incident.worker),
        _ => format!("Errors on {port}: {}", rises(&device.counters)),
    }
}

/// Where an incident of a device was: `mlx5_0:1 (10.0.0.2), used by train[812] rank 3`.
pub fn place(device: &IncidentDevice) -> String {
    let address = known(device.addresses.first(), |address| format!(" ({address})"));
    let users = listed_up_to(3, device.processes.iter().map(|it| process(it)));
    format!("{}{address}{}", device.port_name(), prefixed(", used by ", &users))
}

/// `train[812] rank 3 of job 4711`.
pub fn process(process: &Process) -> String {
    let job = known(process.job.as_ref(), |job| format!(" of job {job}"));
    format!("{}{job}{}", process.name(), known(process.pod.as_ref(), |pod| format!(" in pod {pod}")))
}

pub fn headline(headline: &DeviceHeadline, snapshot: &Snapshot) -> String {
    let ports = listed_up_to(3, snapshot.devices.iter().filter(|it| it.is_active()).map(Device::port_name));
    match headline {
        DeviceHeadline::Starting => format!("Reading the counters of {ports}."),
        DeviceHeadline::Unsure(doubt) => format!("No fault seen, but that proves little. {}", finding(doubt)),
        DeviceHeadline::NoTraffic { since } => format!(
            "No RDMA traffic counted on {ports}{}: idle or stuck, which one host cannot tell apart.",
            known(*since, |time| format!(" since {}", time.time_of_day()))
        ),
        DeviceHeadline::Stopped(time) => format!(
            "No fault counted on {ports}. Traffic stopped at {}: the job ended, or died of a cause that no counter shows.",
            time.time_of_day()
        ),
        &DeviceHeadline::Healthy { is_whole_run, has_rnr_waits } => format!(
            "Healthy: traffic on {ports}, and no fault counted {}{}.",
            if is_whole_run { "during the run" } else { "in the last minute" },
            when(has_rnr_waits, "; brief RNR waits")
        ),
    }
}

pub fn finding(finding: &DeviceFinding) -> String {
    let names = |ports: &[PortName]| listed_up_to(3, ports);
    match finding {
        DeviceFinding::Absent(ports) => format!("Absent, and so not watched: {}.", names(ports)),
        DeviceFinding::NotActive(ports) => format!("Not active: {}.", names(ports)),
        DeviceFinding::NoErrorCounters(ports) => format!("No error counter can be read on {}.", names(ports)),
        DeviceFinding::Saturated(port, counters) => {
            format!("At their maximum on {port}, and so counting no more: {}.", listed_up_to(3, counters))
        }
        DeviceFinding::Unreadable(port, counters) => {
            format!("Unreadable on {port}, and so not watched: {}.", listed_up_to(3, counters))
        }
        &DeviceFinding::Omitted { ref port, counters, addresses } => {
            let omitted = [counted(counters, "counter", ""), counted(addresses, "GID", "")];
            format!("Past the limit on {port}, and not watched: {}.", listed(omitted))
        }
        &DeviceFinding::QueuePairsInError(qps) => format!("In the error state: {}.", plural(qps, "QP")),
        DeviceFinding::QueuePairsUnknown { device, reason } => {
            format!("The QPs of {device} are unknown: {reason}.")
        }
        &DeviceFinding::QueuePairsOmitted(qps) => {
            format!("Past the limit, and not watched: {}.", plural(qps, "QP"))
        }
    }
}

pub fn state(device: &Device) -> &str {
    device.state.as_deref().unwrap_or("absent")
}

/// In bits if the driver counts bytes, and otherwise in packets. `?` if it is not known.
pub fn rate(traffic: PortTraffic) -> String {
    let packets = || Some(format!("{} packets/s", compact(traffic.packets_per_s?)));
    traffic.bytes_per_s.map(bit_rate).or_else(packets).unwrap_or_else(|| "?".to_owned())
}

/// A counter of errors, congestion or pauses that has risen.
pub struct Risen<'a> {
    pub port: PortName,
    pub name: &'a str,
    pub meaning: Meaning,
    pub rise: u64,
    pub per_s: f64,
}

/// The worst meaning first.
pub fn risen<'a>(devices: impl IntoIterator<Item = &'a Device>) -> Vec<Risen<'a>> {
    let mut rows = Vec::new();
    for device in devices {
        rows.extend(device.counters.iter().filter(|&(_, &rise)| rise > 0).filter_map(|(name, &rise)| {
            let per_s = device.counters_per_s.get(name).copied().unwrap_or(0.0);
            Some(Risen { port: device.port_name(), name, meaning: Meaning::of(name)?, rise, per_s })
        }));
    }
    rows.sort_by_key(|row| row.meaning);
    rows
}

/// Never shown as zero, since an error counter may rise only once an hour.
pub fn per_second(rate: f64) -> String {
    if rate < 10.0 { format!("{:.2}/s", rate.max(0.01)) } else { format!("{}/s", compact(rate)) }
}

pub fn progress(qp: &QueuePair) -> String {
    let last = known(qp.last_progress, |time| format!("last moved {}", clock(time)));
    match qp.progress {
        _ if qp.closed.is_some() => "closed".to_owned(),
        _ if qp.disconnected => "disconnected".to_owned(),
        Progress::Moving => "moving".to_owned(),
        Progress::Still => listed(["idle or stuck".to_owned(), last]),
        Progress::Unknown => last,
    }
}
