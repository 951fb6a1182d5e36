//! What a flow, a worker or the whole fabric carried, and by which path.

use crate::model::{Class, Latency, NicCounters, Rates, Seen, Traffic};
use crate::text::{bit_rate, bytes, count, counted, known, listed, micros, plural, when};

pub fn volume(traffic: &Traffic) -> String {
    let Traffic { packets, messages, rates, .. } = *traffic;
    listed([plural(packets, "packet"), plural(messages, "message"), bytes(traffic.bytes), speed(rates)])
}

pub fn speed(rates: Rates) -> String {
    let [all, goodput] = [rates.bytes_per_s, rates.goodput_bytes_per_s].map(|rate| bit_rate(rate.into()));
    when(rates.bytes_per_s > 0.0, &format!("{all} (goodput {goodput})"))
}

pub fn rtt(latency: Option<Latency>) -> String {
    known(latency, |rtt| format!("RTT {} (p99 {})", micros(rtt.median_us), micros(rtt.p99_us)))
}

pub fn congestion(ce_packets: u64, cnps: u64, pause_frames: u64) -> String {
    listed([
        counted(ce_packets, "CE mark", ""),
        counted(cnps, "CNP", ""),
        counted(pause_frames, "pause frame", ""),
    ])
}

/// `DSCP 26 priority 3`.
pub fn class_name(class: &Class) -> String {
    match class.priority {
        Some(priority) => format!("DSCP {} priority {priority}", class.dscp),
        None => format!("DSCP {}", class.dscp),
    }
}

/// The condition of the path that a worker or a flow sends on.
pub fn path_quality(latency: Option<Latency>, ce_packets: u64, cnps: u64, capture_losses: u64) -> String {
    listed([
        rtt(latency),
        congestion(ce_packets, cnps, 0),
        counted(capture_losses, "PSN gap", "only in the mirror"),
    ])
}

/// Where it was seen, with all that is needed to trace its path through the fabric.
pub fn seen(seen: &Seen, udp_source_port: Option<u16>, vni: Option<u32>) -> String {
    listed([
        known(seen.interface.as_ref(), |name| format!("on {name}")),
        known(seen.erspan_source, |source| format!("ERSPAN from {source}")),
        known(seen.erspan_session, |session| format!("session {session}")),
        known(seen.vlan, |vlan| format!("VLAN {vlan}")),
        known(seen.priority, |priority| format!("priority {priority}")),
        known(vni, |vni| format!("VNI {vni}")),
        known(udp_source_port, |port| format!("UDP source port {port}")),
    ])
}

pub fn nic_counters(counters: NicCounters) -> String {
    let risen = counters.named().into_iter().filter(|&(_, value, _)| value > 0);
    let text = listed(
        risen.map(|(name, value, is_estimate)| format!("{name} {}{}", when(is_estimate, "~"), count(value))),
    );
    if text.contains('~') { text + " (~ is estimated)" } else { text }
}
