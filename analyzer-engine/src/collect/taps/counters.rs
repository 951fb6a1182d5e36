//! Adds up the counters that each CPU keeps outside the flow table.

use std::collections::BTreeMap;

use rocemon_common::tap::{self, Counters};
use rocemon_common::wire::{Class, Encapsulation, NamedBy, Unsequenced};

use crate::model::{Capture, ErspanSession, Mrc, Pause};

const OTHER: [(Class, &str); 9] = [
    (Class::Tcp, "tcp"),
    (Class::TcpSetup, "tcp-setup"),
    (Class::Udp, "udp"),
    (Class::Sflow, "sflow"),
    (Class::Ip, "ip"),
    (Class::Fragment, "fragment"),
    (Class::NonIp, "non-ip"),
    (Class::UnknownLink, "unknown-link"),
    (Class::TunnelTooDeep, "tunnel-too-deep"),
];
const MALFORMED: [(Class, &str); 4] = [
    (Class::TruncatedHeader, "cut-inside-headers"),
    (Class::BadIpHeader, "bad-ip-header"),
    (Class::BadLength, "bad-length"),
    (Class::BadTransportVersion, "bad-transport-version"),
];
/// A CPU further behind than this many frames has lost its share of an ERSPAN session, and has none of it queued.
const MAX_QUEUED_FRAMES: i64 = 16_384;

pub fn sum(counters: &[Counters], field: impl Fn(&Counters) -> u64) -> u64 {
    counters.iter().map(field).sum()
}

pub fn frames(counters: &[Counters], class: Class) -> u64 {
    sum(counters, |cpu| cpu.frames[class as usize])
}

/// The part of [`Capture`] that the counters tell.
pub fn capture(counters: &[Counters], is_settled: bool) -> Capture {
    let named = |classes: &[(Class, &str)]| {
        let counts = classes.iter().map(|&(class, name)| (name.to_owned(), frames(counters, class)));
        counts.filter(|&(_, count)| count > 0).collect()
    };
    let mut capture = Capture {
        truncated_acks: sum(counters, |cpu| cpu.truncated_acks),
        truncated_packets: sum(counters, |cpu| cpu.truncated),
        filtered: frames(counters, Class::Filtered),
        other: named(&OTHER),
        malformed: named(&MALFORMED),
        erspan: erspan_sessions(counters, is_settled),
        ..Capture::default()
    };
    counters.iter().for_each(|cpu| add_unjudged(&mut capture, cpu));
    capture
}

fn add_unjudged(capture: &mut Capture, cpu: &Counters) {
    let add = |counts: &mut BTreeMap<String, u64>, name: &str, count: u64| {
        if count > 0 {
            *counts.entry(name.to_owned()).or_default() += count;
        }
    };
    for (transport, name) in
        [(Unsequenced::Mrc, "mrc"), (Unsequenced::Dc, "dc"), (Unsequenced::Other, "unknown-opcode")]
    {
        add(&mut capture.not_sequenced, name, cpu.unsequenced[transport as usize]);
    }
    for unknown in cpu.unknown.iter().filter(|unknown| unknown.frames > 0) {
        let (counts, name) = match unknown.encapsulation.named_by() {
            NamedBy::UdpPort(Encapsulation::MRC_PORT) => (&mut capture.not_sequenced, "mrc".into()),
            NamedBy::UdpPort(Encapsulation::ULTRA_ETHERNET_PORT) => {
                (&mut capture.not_sequenced, "ultra-ethernet".into())
            }
            NamedBy::UdpPort(port) => (&mut capture.unknown_encapsulations, format!("UDP port {port}")),
            NamedBy::EtherType(value) => {
                (&mut capture.unknown_encapsulations, format!("EtherType {value:#06x}"))
            }
            NamedBy::IpProtocol(value) => {
                (&mut capture.unknown_encapsulations, format!("IP protocol {value}"))
            }
            NamedBy::GreProtocol(value) => {
                (&mut capture.unknown_encapsulations, format!("GRE protocol {value:#06x}"))
            }
        };
        add(counts, &name, unknown.frames);
    }
    if cpu.unsequenced[Unsequenced::Mrc as usize] > 0 {
        let Mrc { retransmissions, nacks } = capture.mrc.get_or_insert_default();
        *retransmissions += cpu.mrc_retransmissions;
        for (reason, &count) in cpu.mrc_nacks.iter().enumerate() {
            let name = match reason {
                1 | 2 => "trimmed",
                6 => "no-bitmap",
                7 => "no-buffer",
                0x0a => "no-resource",
                0x0b => "outside-window",
                _ => "other",
            };
            add(nacks, name, count);
        }
    }
}

/// `is_settled` says that no frame is on its way to any CPU.
pub fn erspan_sessions(counters: &[Counters], is_settled: bool) -> Vec<ErspanSession> {
    let mut sessions = BTreeMap::<_, Vec<&tap::ErspanSession>>::new();
    for part in counters.iter().flat_map(|cpu| &cpu.erspan).filter(|part| part.frames > 0) {
        sessions.entry((part.source, part.session as u16)).or_default().push(part);
    }
    let merge = |((source, session), parts): (_, Vec<&tap::ErspanSession>)| {
        let frames = parts.iter().map(|part| part.frames).sum();
        ErspanSession { source, session, frames, missed: span(&parts, is_settled).saturating_sub(frames) }
    };
    sessions.into_iter().map(merge).collect()
}

/// How many frames of a session should have been counted. Where it is spread over CPUs, each sees the others'
/// frames as gaps, so only the span of all together tells.
fn span(parts: &[&tap::ErspanSession], is_settled: bool) -> u64 {
    let end_of = |part: &tap::ErspanSession| i64::from(part.highest.wrapping_sub(parts[0].highest) as i32);
    let end = parts.iter().map(|part| end_of(part)).max().unwrap_or(0);
    let start = parts.iter().map(|part| end_of(part) - part.span as i64).min().unwrap_or(0);
    let lags = parts.iter().map(|part| end - end_of(part));
    let queued = lags.filter(|&lag| !is_settled && lag <= MAX_QUEUED_FRAMES).max().unwrap_or(0);
    ((end - queued - start) as u64).min(parts.iter().map(|part| part.span).sum())
}

pub fn pauses(counters: &[Counters]) -> Vec<Pause> {
    let mut pauses = BTreeMap::new();
    for entry in counters.iter().flat_map(|cpu| &cpu.pauses) {
        let Some(sender) = entry.sender() else { continue };
        for (index, &[paused, resumed]) in (0..).zip(&entry.counts).filter(|(_, counts)| **counts != [0, 0]) {
            let priority = Some(index).filter(|&index| index < 8);
            let pause =
                pauses.entry((sender, priority)).or_insert(Pause { sender, priority, ..Pause::default() });
            pause.paused_s += entry.counted.held_ns as f64 / 1e9;
            (pause.pauses, pause.resumes) = (pause.pauses + paused, pause.resumes + resumed);
        }
    }
    pauses.into_values().collect()
}

#[cfg(test)]
mod tests {
    use zerocopy::FromZeros;

    use super::*;

    /// Each CPU is given as its first sequence number, its highest, and how many frames it has had.
    fn missed(cpus: &[(u32, u32, u64)], is_settled: bool) -> u64 {
        let counters = cpus.iter().map(|&(first, highest, frames)| {
            let mut counters = Counters::new_zeroed();
            let span = u64::from(highest.wrapping_sub(first)) + 1;
            counters.erspan[0] = tap::ErspanSession { frames, span, highest, ..counters.erspan[0] };
            counters
        });
        erspan_sessions(&counters.collect::<Vec<_>>(), is_settled)[0].missed
    }

    #[test]
    fn frames_in_another_cpus_queue_are_not_missed() {
        let even_and_odd = [(0, 1000, 501), (1, 901, 451)];
        assert_eq!((missed(&even_and_odd, false), missed(&even_and_odd, true)), (0, 49));
    }

    #[test]
    fn a_cpu_that_the_session_left_long_ago_excuses_nothing() {
        assert_eq!(missed(&[(u32::MAX - 9, 89, 100), (90, 100_089, 99_997)], false), 3);
    }
}
