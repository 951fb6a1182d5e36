//! Adds up the counters that each CPU keeps outside the flow table.

use std::collections::BTreeMap;

use rocemon_common::tap::{self, Counters};
use rocemon_common::wire::Class;

use crate::model::{Capture, ErspanSession, Pause};

const OTHER: [(Class, &str); 8] = [
    (Class::Tcp, "tcp"),
    (Class::TcpSetup, "tcp-setup"),
    (Class::Udp, "udp"),
    (Class::Sflow, "sflow"),
    (Class::Ip, "ip"),
    (Class::Fragment, "fragment"),
    (Class::NonIp, "non-ip"),
    (Class::UnknownLink, "unknown-link"),
];
const MALFORMED: [(Class, &str); 4] = [
    (Class::CutShort, "cut-inside-headers"),
    (Class::BadIpHeader, "bad-ip-header"),
    (Class::BadLength, "bad-length"),
    (Class::BadTransportVersion, "bad-transport-version"),
];

pub fn sum(counters: &[Counters], field: impl Fn(&Counters) -> u64) -> u64 {
    counters.iter().map(field).sum()
}

pub fn frames(counters: &[Counters], class: Class) -> u64 {
    sum(counters, |cpu| cpu.frames[class as usize])
}

/// The part of [`Capture`] that the counters tell.
pub fn capture(counters: &[Counters]) -> Capture {
    let named = |classes: &[(Class, &str)]| {
        let counts = classes.iter().map(|&(class, name)| (name.to_owned(), frames(counters, class)));
        counts.filter(|&(_, count)| count > 0).collect()
    };
    Capture {
        truncated_packets: sum(counters, |cpu| cpu.truncated),
        filtered: frames(counters, Class::Filtered),
        other: named(&[&OTHER[..], &[(Class::TunnelTooDeep, "tunnel-too-deep")]].concat()),
        malformed: named(&MALFORMED),
        erspan: erspan_sessions(counters),
        ..Capture::default()
    }
}

pub fn erspan_sessions(counters: &[Counters]) -> Vec<ErspanSession> {
    let mut sessions = BTreeMap::<_, Vec<&tap::ErspanSession>>::new();
    for part in counters.iter().flat_map(|cpu| &cpu.erspan).filter(|part| part.frames > 0) {
        sessions.entry((part.source, part.session as u16)).or_default().push(part);
    }
    let merge = |((source, session), parts): (_, Vec<&tap::ErspanSession>)| {
        // Where a session moves between CPUs, each sees the others' frames as holes. So compare the whole span of
        // sequence numbers with the frames of all.
        let end_of =
            |part: &tap::ErspanSession| i64::from(part.highest.wrapping_sub(parts[0].highest) as i32);
        let end = parts.iter().map(|part| end_of(part)).max().unwrap_or(0);
        let start = parts.iter().map(|part| end_of(part) - part.span as i64).min().unwrap_or(0);
        let frames = parts.iter().map(|part| part.frames).sum();
        let span = ((end - start) as u64).min(parts.iter().map(|part| part.span).sum());
        ErspanSession { source, session, frames, missed: span.saturating_sub(frames) }
    };
    sessions.into_iter().map(merge).collect()
}

pub fn pauses(counters: &[Counters]) -> Vec<Pause> {
    let mut pauses = BTreeMap::new();
    for entry in counters.iter().flat_map(|cpu| &cpu.pauses) {
        let Some(sender) = entry.sender() else { continue };
        for (index, &[paused, resumed]) in (0..).zip(&entry.counts).filter(|(_, counts)| **counts != [0, 0]) {
            let priority = Some(index).filter(|&index| index < 8);
            let pause =
                pauses.entry((sender, priority)).or_insert(Pause { sender, priority, pauses: 0, resumes: 0 });
            (pause.pauses, pause.resumes) = (pause.pauses + paused, pause.resumes + resumed);
        }
    }
    pauses.into_values().collect()
}
