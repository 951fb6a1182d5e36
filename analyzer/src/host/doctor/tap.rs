//! What kind of tap delivered this traffic.

use std::collections::BTreeMap;

use serde::Serialize;

use super::link::Link;
use super::{Finding, Level};
use crate::model::{Kind, Snapshot};
use crate::text::{count, percent, plural};

/// Gravest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Tap {
    HardwareEndpoint,
    Sampled,
    NoTraffic,
    NoRoce,
    Dropping,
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
            Self::NoRoce => "alive, with no RoCE",
            Self::Dropping => "dropping packets",
            Self::OneDirection => "seeing one direction only",
            Self::Doubled => "doubled",
            Self::Truncated => "truncated",
            Self::Good => "good",
        }
    }

    fn shown_by(self, finding: Finding) -> Trait {
        Trait { tap: Some(self), finding }
    }
}

/// A finding, and the kind of tap that it shows, if any.
pub struct Trait {
    pub tap: Option<Tap>,
    pub finding: Finding,
}

const CUT_INSIDE_HEADERS: &str = "cut-inside-headers";
const WHOLE_MIRROR: &str =
    "use a SPAN or ERSPAN session without sampling, truncated to 128 bytes to save bandwidth";

pub fn judge(snapshot: &Snapshot, links: &[Link]) -> Vec<Trait> {
    if snapshot.totals.packets == 0 {
        let explained: Vec<_> = (hardware_endpoint(links).into_iter())
            .chain(sflow(snapshot))
            .chain(cut_too_short(snapshot))
            .collect();
        return if explained.is_empty() { vec![without_roce(snapshot)] } else { explained };
    }

    // Sampling explains the holes and the missing answers alike.
    let mut traits = match sampled(snapshot) {
        Some(sampled) => vec![sampled],
        None => dropping(snapshot).into_iter().chain(one_direction(snapshot)).collect(),
    };
    traits.extend([doubled(snapshot), cut_too_short(snapshot), truncated(snapshot)].into_iter().flatten());
    if traits.is_empty() {
        let (packets, flows) = (plural(snapshot.totals.packets, "RoCE packet"), snapshot.totals.flows);
        let text = format!("{packets} in {}, and no sign that the tap missed any", plural(flows, "flow"));
        traits.push(Tap::Good.shown_by(Level::Ok.finding("good", text)));
    }
    let asides = [open_holes(snapshot), malformed(snapshot), overflow(snapshot)].into_iter().flatten();
    traits.extend(asides.chain(idle_links(snapshot, links)).map(|finding| Trait { tap: None, finding }));
    traits
}

/// Only when every interface is bypassed: otherwise the silence of the others needs its own explanation.
pub fn hardware_endpoint(links: &[Link]) -> Option<Trait> {
    let role = links.first().filter(|_| links.iter().all(Link::is_bypassed))?.role.as_ref()?;
    let names: Vec<_> = links.iter().map(|link| link.name.as_str()).collect();
    let text = format!("RDMA traffic bypasses {} ({})", names.join(", "), role.explanation);
    let mut fix = role.workarounds();
    if role.short_address.is_none() {
        fix += "\nif this is the collector, a ConnectX has to treat RoCE as ordinary traffic:\n  \
                devlink dev param set pci/ADDRESS name enable_roce value false cmode driverinit\n  \
                devlink dev reload pci/ADDRESS";
    }
    Some(Tap::HardwareEndpoint.shown_by(Level::Problem.finding("hardware-endpoint", text).fix(fix)))
}

fn without_roce(snapshot: &Snapshot) -> Trait {
    let (frames, capture) = (snapshot.totals.frames, &snapshot.capture);
    if let dropped @ 1.. = snapshot.monitor.device_drops {
        let text = format!("no RoCE arrived, and the device dropped {}", plural(dropped, "frame"));
        let fix = "raise the MTU to fit the mirrored frames, or truncate them at the switch";
        return Tap::Dropping.shown_by(Level::Problem.finding("dropping", text).fix(fix));
    }
    if frames == 0 {
        let fix =
            "check that a job is running, and that the switch's mirror session is active and leads here";
        return Tap::NoTraffic
            .shown_by(Level::Problem.finding("no-traffic", "not one frame arrived").fix(fix));
    }
    let mut seen = capture.other.clone();
    seen.insert("malformed".to_owned(), capture.malformed.values().sum());
    seen.insert("pause".to_owned(), snapshot.totals.pause_frames);
    let text = format!("{} and no RoCE: {}", plural(frames, "frame"), tally(&seen));
    let fix = if capture.other.contains_key("tcp-setup") {
        "connections are set up here over TCP, so their RDMA traffic bypasses this capture point\n\
         mirror the switch port, or on NVIDIA NICs: tcpdump -i mlx5_0 -U -w - | rocemon replay --tui -"
    } else {
        "check that the mirror's source ports carry RoCE, and that its filter lets UDP 4791 through\n\
         if the fabric uses another UDP port, give --port"
    };
    Tap::NoRoce.shown_by(Level::Problem.finding("no-roce", text).fix(fix))
}

fn sflow(snapshot: &Snapshot) -> Option<Trait> {
    let datagrams = plural(*snapshot.capture.other.get("sflow")?, "sFlow datagram");
    let text = format!("{datagrams} and no RoCE: samples allow no sequence analysis");
    Some(Tap::Sampled.shown_by(Level::Problem.finding("sampled", text).fix(WHOLE_MIRROR)))
}

fn sampled(snapshot: &Snapshot) -> Option<Trait> {
    let one_in = snapshot.capture.sampled_one_in?;
    let text = format!("the mirror keeps about one packet in {one_in}, which allows no sequence analysis");
    Some(Tap::Sampled.shown_by(Level::Problem.finding("sampled", text).fix(WHOLE_MIRROR)))
}

fn dropping(snapshot: &Snapshot) -> Option<Trait> {
    let capture = &snapshot.capture;
    let in_tunnel: u64 = capture.erspan.iter().map(|session| session.missed).sum();
    let places = [
        (capture.missed_psns, "reached their receiver and not the tap"),
        (in_tunnel, "lost between the switch and here, by ERSPAN's count"),
        (snapshot.monitor.device_drops, "dropped by this host's NIC"),
    ];
    let mut losses: Vec<_> = (places.iter().filter(|(lost, _)| *lost > 0))
        .map(|(lost, place)| format!("{} {place}", plural(*lost, "packet")))
        .collect();
    if losses.is_empty() {
        return None;
    }
    let partial = capture.completeness.filter(|share| *share < 1.0);
    losses.extend(partial.map(|share| format!("{} complete", percent(share))));
    let fix = "truncate the mirror to 128 bytes, mirror fewer ports, or use a faster collector port\n\
               if only large packets are missed, raise the MTU on the way to the collector";
    Some(Tap::Dropping.shown_by(Level::Warning.finding("dropping", losses.join("; ")).fix(fix)))
}

fn one_direction(snapshot: &Snapshot) -> Option<Trait> {
    let [[from, to], others @ ..] = &snapshot.capture.one_way[..] else { return None };
    let mut text = format!("{from} sends to {to} and nothing is seen coming back");
    if !others.is_empty() {
        text += &format!("; likewise {}", plural(others.len() as u64, "more pair"));
    }
    let fix = "mirror both directions of the port, and every member of a bond\n\
               if the other direction arrives on a second interface or in a second file, name both";
    Some(Tap::OneDirection.shown_by(Level::Warning.finding("one-direction", text).fix(fix)))
}

fn doubled(snapshot: &Snapshot) -> Option<Trait> {
    let (copies, packets) = (snapshot.totals.mirror_duplicates, snapshot.totals.packets);
    let text = format!(
        "{} of {} arrived twice; rocemon removes the copies",
        count(copies),
        plural(packets, "packet")
    );
    let fix = "mirror only what each port receives, or both directions of one port: that halves the load";
    (copies > 0).then(|| Tap::Doubled.shown_by(Level::Note.finding("doubled", text).fix(fix)))
}

fn truncated(snapshot: &Snapshot) -> Option<Trait> {
    let (cut, packets) = (snapshot.capture.truncated_packets, snapshot.totals.packets);
    let text =
        format!("{} of {} were cut short, which is fine for verdicts", count(cut), plural(packets, "packet"));
    let fix = "none needed; keep 384 bytes to see connections being set up, and whole frames for --icrc";
    (cut > 0).then(|| Tap::Truncated.shown_by(Level::Note.finding("truncated", text).fix(fix)))
}

fn cut_too_short(snapshot: &Snapshot) -> Option<Trait> {
    let cut = *snapshot.capture.malformed.get(CUT_INSIDE_HEADERS)?;
    let text = format!("{} ended before the RoCE headers did", plural(cut, "frame"));
    let fix = "keep at least 128 bytes of each frame, or 192 if the mirror's tunnel header counts towards it";
    Some(Tap::Truncated.shown_by(Level::Problem.finding("truncated", text).fix(fix)))
}

fn malformed(snapshot: &Snapshot) -> Option<Finding> {
    let mut reasons = snapshot.capture.malformed.clone();
    reasons.remove(CUT_INSIDE_HEADERS);
    (!reasons.is_empty()).then(|| {
        (Level::Warning.finding("malformed", format!("frames that could not be read: {}", tally(&reasons))))
            .fix("record some with tcpdump and open them in Wireshark: something may rewrite the headers")
    })
}

fn open_holes(snapshot: &Snapshot) -> Option<Finding> {
    // On a tap already shown to drop, gaps are only `info`.
    let holes = plural(snapshot.kinds.get(&Kind::Gap).filter(|gaps| gaps.warning > 0)?.warning, "hole");
    Some(
        (Level::Warning.finding("gaps", format!("{holes} could be the tap's or the fabric's")))
            .fix("watch for longer, and both directions, with rocemon live"),
    )
}

fn overflow(snapshot: &Snapshot) -> Option<Finding> {
    let (untracked, signals) = (snapshot.monitor.untracked_packets, snapshot.monitor.signals_dropped);
    let text = format!(
        "rocemon itself left {} and {} unanalysed",
        plural(untracked, "packet"),
        plural(signals, "signal")
    );
    (untracked + signals > 0).then(|| {
        Level::Warning.finding("monitor", text).fix("give rocemon live a larger --max-flows, or a filter")
    })
}

/// Of several interfaces, those that contributed nothing.
fn idle_links<'a>(snapshot: &'a Snapshot, links: &'a [Link]) -> impl Iterator<Item = Finding> + 'a {
    let can_tell = links.len() > 1 && snapshot.flows_omitted == 0;
    let has_flow =
        |link: &Link| snapshot.all_flows().any(|flow| flow.seen.interface.as_deref() == Some(&link.name));
    links.iter().filter(move |link| can_tell && !has_flow(link)).map(|link| {
        (Level::Warning.finding("idle", "no RoCE flow was first seen here").on(&link.name))
            .fix(format!("rocemon doctor -i {}", crate::host::shell_word(&link.name)))
    })
}

fn tally(counts: &BTreeMap<String, u64>) -> String {
    let some = counts.iter().filter(|(_, frames)| **frames > 0);
    some.map(|(kind, frames)| format!("{} {kind}", count(*frames))).collect::<Vec<_>>().join(", ")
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
