//! What kind of tap delivered this traffic.

use serde::Serialize;

use super::link::Link;
use super::{Finding, Level};
use crate::host::Sniffer;
use crate::model::{Kind, Snapshot};
use crate::text::{count, counted, joined, plural, when};
use crate::wording::monitor;
use crate::wording::tap::{completeness, filter, frames_by_kind};

/// Most serious first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Tap {
    HardwareEndpoint,
    Sampled,
    NoTraffic,
    NoRoce,
    Dropping,
    Thin,
    OneDirection,
    Doubled,
    Truncated,
    Good,
}

impl Tap {
    pub fn description(self) -> &'static str {
        match self {
            Self::HardwareEndpoint => "a hardware endpoint: its RDMA traffic bypasses the interface",
            Self::Sampled => "sampled: no sequence analysis is possible",
            Self::NoTraffic => "silent: no traffic",
            Self::NoRoce => "carrying traffic, but no RoCE",
            Self::Dropping => "dropping packets",
            Self::Thin => "a thin mirror",
            Self::OneDirection => "seeing one direction only",
            Self::Doubled => "doubled",
            Self::Truncated => "truncated",
            Self::Good => "good",
        }
    }

    /// A finding that the tap is of this kind. Its check has the kind's name.
    fn finding(self, level: Level, text: impl Into<String>) -> Finding {
        Finding { tap: Some(self), ..level.finding(self.into(), text) }
    }
}

const TRUNCATED_INSIDE_HEADERS: &str = "cut-inside-headers";
const UNSAMPLED_MIRROR_ADVICE: &str =
    "use a SPAN or ERSPAN session without sampling, truncated to 128 bytes to save bandwidth";

pub fn judge(snapshot: &Snapshot, links: &[Link]) -> Vec<Finding> {
    if snapshot.totals.packets == 0 {
        let explained: Vec<_> = (hardware_endpoint(links).into_iter())
            .chain(sflow(snapshot))
            .chain(truncated_inside_headers(snapshot))
            .collect();
        return if explained.is_empty() { vec![without_roce(snapshot)] } else { explained };
    }

    // Sampling explains both the PSN gaps and the missing responses.
    let mut findings = match sampled(snapshot) {
        Some(sampled) => vec![sampled],
        None => dropping(snapshot).into_iter().chain(thin(snapshot)).chain(one_direction(snapshot)).collect(),
    };
    findings
        .extend([doubled, truncated_inside_headers, truncated].iter().filter_map(|check| check(snapshot)));
    if findings.is_empty() {
        let (packets, flows) = (plural(snapshot.totals.packets, "RoCE packet"), snapshot.totals.flows);
        let text = format!("{packets} in {}, and no sign that the tap missed any", plural(flows, "flow"));
        findings.push(Tap::Good.finding(Level::Ok, text));
    }
    let others = [unexplained_gaps(snapshot), malformed(snapshot), overflow(snapshot)].into_iter().flatten();
    findings.extend(others.chain(idle_links(snapshot, links)));
    findings
}

/// Only when every interface is bypassed: otherwise the silence of the others needs its own explanation.
pub fn hardware_endpoint(links: &[Link]) -> Option<Finding> {
    let sysfs = links.first().filter(|_| links.iter().all(Link::is_bypassed))?.sysfs.as_ref()?;
    let names: Vec<_> = links.iter().map(|link| link.name.as_str()).collect();
    let text = format!("RDMA traffic bypasses {} ({})", names.join(", "), sysfs.explanation);
    let device = sysfs.rdma_device.as_deref().filter(|_| links.iter().all(|link| link.is_here));
    let mut fix = sysfs
        .workarounds(device.map_or(Sniffer::Unchecked, |name| Sniffer::check(name, sysfs.driver.as_deref())));
    if sysfs.short_address.is_none() {
        fix += "\nif this is the collector, a ConnectX has to treat RoCE as ordinary traffic:\n  \
                devlink dev param set pci/ADDRESS name enable_roce value false cmode driverinit\n  \
                devlink dev reload pci/ADDRESS";
    }
    Some(Tap::HardwareEndpoint.finding(Level::Problem, text).fix(fix))
}

fn without_roce(snapshot: &Snapshot) -> Finding {
    let (frames, capture) = (snapshot.totals.frames, &snapshot.capture);
    if let dropped @ 1.. = snapshot.monitor.device_drops {
        let text = format!("no RoCE arrived, and the device dropped {}", plural(dropped, "frame"));
        let fix = "raise the MTU to fit the mirrored frames, or truncate them at the switch";
        return Tap::Dropping.finding(Level::Problem, text).fix(fix);
    }
    if frames == 0 {
        let fix =
            "check that a job is running, and that the switch's mirror session is active and leads here";
        return Tap::NoTraffic.finding(Level::Problem, "not one frame arrived").fix(fix);
    }
    let mut seen = capture.other.clone();
    seen.insert("malformed".to_owned(), capture.malformed.values().sum());
    seen.insert("pause".to_owned(), snapshot.totals.pause_frames);
    let text = format!("{} and no RoCE: {}", plural(frames, "frame"), frames_by_kind(&seen));
    let fix = if capture.other.contains_key("tcp-setup") {
        "connections are set up here over TCP, so their RDMA traffic bypasses this capture point\n\
         mirror the switch port, or run rocemon doctor on one of the two hosts"
    } else {
        "check that the mirror's source ports carry RoCE, and that its filter lets UDP 4791 through\n\
         if the fabric uses another UDP port, give --port"
    };
    Tap::NoRoce.finding(Level::Problem, text).fix(fix)
}

fn sflow(snapshot: &Snapshot) -> Option<Finding> {
    let datagrams = plural(*snapshot.capture.other.get("sflow")?, "sFlow datagram");
    let text = format!("{datagrams} and no RoCE: samples allow no sequence analysis");
    Some(Tap::Sampled.finding(Level::Problem, text).fix(UNSAMPLED_MIRROR_ADVICE))
}

fn sampled(snapshot: &Snapshot) -> Option<Finding> {
    let one_in = snapshot.capture.sampled_one_in?;
    let text = format!("the mirror keeps about one packet in {one_in}, which allows no sequence analysis");
    Some(Tap::Sampled.finding(Level::Problem, text).fix(UNSAMPLED_MIRROR_ADVICE))
}

fn thin(snapshot: &Snapshot) -> Option<Finding> {
    let fix = "none needed if that is the switch's ACL; docs/mirrors.md says what each kind of mirror finds";
    Some(Tap::Thin.finding(Level::Note, filter(snapshot.capture.filter?)).fix(fix))
}

fn dropping(snapshot: &Snapshot) -> Option<Finding> {
    let capture = &snapshot.capture;
    let in_tunnel: u64 = capture.erspan.iter().map(|session| session.missed).sum();
    let places = [
        counted(capture.missed_psns, "packet", "reached their receiver and not the tap"),
        counted(in_tunnel, "packet", "lost between the switch and here, by ERSPAN's count"),
        counted(snapshot.monitor.device_drops, "packet", "dropped by this host's NIC"),
    ];
    let losses = joined("; ", places);
    if losses.is_empty() {
        return None;
    }
    let text = joined("; ", [losses, when(capture.completeness < Some(1.0), &completeness(capture))]);
    let fix = "truncate the mirror to 128 bytes, mirror fewer ports, or use a faster collector port\n\
               if only large packets are missed, raise the MTU on the way to the collector";
    Some(Tap::Dropping.finding(Level::Warning, text).fix(fix))
}

fn one_direction(snapshot: &Snapshot) -> Option<Finding> {
    let [[from, to], others @ ..] = &snapshot.capture.one_way[..] else { return None };
    let mut text = format!("{from} sends to {to} and nothing is seen coming back");
    if !others.is_empty() {
        text += &format!("; likewise {}", plural(others.len() as u64, "more pair"));
    }
    if snapshot.capture.hides_requests() {
        let text = format!(
            "only the responses from {from} to {to} are seen, as a tap on one direction also shows them"
        );
        let fix = "if the switch has no such ACL, mirror both directions of the port";
        return Some(Tap::OneDirection.finding(Level::Note, text).fix(fix));
    }
    let fix = "mirror both directions of the port, and every member of a bond\n\
               if the other direction arrives on a second interface or in a second file, name both";
    Some(Tap::OneDirection.finding(Level::Warning, text).fix(fix))
}

fn doubled(snapshot: &Snapshot) -> Option<Finding> {
    let (copies, packets) = (snapshot.totals.mirror_duplicates, plural(snapshot.totals.packets, "packet"));
    let text = format!("{} of {packets} arrived twice; rocemon removes the copies", count(copies));
    let fix = "mirror only what each port receives, or both directions of one port: that halves the load";
    (copies > 0).then(|| Tap::Doubled.finding(Level::Note, text).fix(fix))
}

fn truncated(snapshot: &Snapshot) -> Option<Finding> {
    let (truncated, packets) =
        (snapshot.capture.truncated_packets, plural(snapshot.totals.packets, "packet"));
    let text = format!("{} of {packets} were truncated, which is fine for verdicts", count(truncated));
    let fix = "none needed; keep 384 bytes to see connections being set up, and whole frames for --icrc";
    (truncated > 0).then(|| Tap::Truncated.finding(Level::Note, text).fix(fix))
}

fn truncated_inside_headers(snapshot: &Snapshot) -> Option<Finding> {
    let truncated = *snapshot.capture.malformed.get(TRUNCATED_INSIDE_HEADERS)?;
    let text = format!("{} ended before the RoCE headers did", plural(truncated, "frame"));
    let fix = "keep at least 128 bytes of each frame, or 192 if the mirror's tunnel header counts towards it";
    Some(Tap::Truncated.finding(Level::Problem, text).fix(fix))
}

fn malformed(snapshot: &Snapshot) -> Option<Finding> {
    let mut reasons = snapshot.capture.malformed.clone();
    reasons.remove(TRUNCATED_INSIDE_HEADERS);
    let text = format!("frames that could not be read: {}", frames_by_kind(&reasons));
    let fix = "record some with tcpdump and open them in Wireshark: something may rewrite the headers";
    (!reasons.is_empty()).then(|| Level::Warning.finding("malformed", text).fix(fix))
}

fn unexplained_gaps(snapshot: &Snapshot) -> Option<Finding> {
    // On a tap already shown to drop, gaps are only `info`.
    let gaps = plural(snapshot.kinds.get(&Kind::Gap).filter(|gaps| gaps.warning > 0)?.warning, "PSN gap");
    let fix = "watch for longer, and both directions, with rocemon live";
    Some(Level::Warning.finding("gaps", format!("{gaps} could be the tap's or the fabric's")).fix(fix))
}

fn overflow(snapshot: &Snapshot) -> Option<Finding> {
    let text = format!("rocemon itself missed some traffic: {}", monitor::losses(snapshot));
    (snapshot.monitor.untracked_packets + snapshot.monitor.signals_dropped > 0).then(|| {
        Level::Warning.finding("monitor", text).fix("give rocemon live a larger --max-flows, or a filter")
    })
}

/// When several interfaces are watched, a finding for each one that delivered no flow.
fn idle_links<'a>(snapshot: &'a Snapshot, links: &'a [Link]) -> impl Iterator<Item = Finding> + 'a {
    let can_tell = links.len() > 1 && snapshot.flows_omitted == 0;
    let has_flow =
        |link: &Link| snapshot.all_flows().any(|flow| flow.seen.interface.as_deref() == Some(&link.name));
    links.iter().filter(move |link| can_tell && !has_flow(link)).map(|link| {
        (Level::Warning.finding("idle", "no RoCE flow was first seen here").on(&link.name))
            .fix(format!("rocemon doctor -i {}", crate::host::shell_word(&link.name)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Flow;

    #[test]
    fn an_interface_whose_flows_have_expired_was_not_idle() {
        let mut flow = Flow::default();
        std::sync::Arc::make_mut(&mut flow.seen).interface = Some("eth1".into());
        let snapshot = Snapshot { expired_flows: vec![flow.into()], ..Snapshot::default() };
        let mut links = [Link::default(), Link::default()];
        (links[0].name, links[1].name) = ("eth1".to_owned(), "eth2".to_owned());
        let idle: Vec<_> = idle_links(&snapshot, &links).filter_map(|finding| finding.interface).collect();
        assert_eq!(idle, ["eth2"]);
    }
}
