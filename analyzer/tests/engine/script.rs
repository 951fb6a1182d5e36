//! The language of `scenarios/*.txt`: a packet a line, and then what the report must say.
//!
//! ```text
//! # A scenario's name
//! > write-first 10        A sends to B's queue pair; `<` is B to A's
//! > read 11 len=3000      also: payload=N msn=N addr=N id=N ttl=N tos=N cut=N qp=N
//! wait 70ms
//! = loss before-tap 11+1  an incident, in order of time; there may be no others
//! = rule gap-then-nak     a field of that incident; also severity, cause, status, and `says` for its summary
//! = messages 3            a total
//! ```
//!
//! | Packets | Names |
//! |---|---|
//! | SEND | `send`, `send-first`, `send-last` |
//! | WRITE | `write`, `write-first`, `write-middle`, `write-last` |
//! | READ request, and its responses | `read`; `data`, `data-first`, `data-middle`, `data-last` |
//! | Fetch-and-add, and its response | `atomic`; `atomic-ack` |
//! | ACK; sequence, RNR and remote access NAK | `ack`; `nak`, `rnr`, `access-error` |
//! | UD SEND, CNP, a vendor's opcode, Mellanox DC | `datagram`, `cnp`, `vendor`, `dc` |
//!
//! All but the last row are RC. The prefix `uc-` or `xrc-` changes the transport, as in `uc-write-first`.

use rocemon::synth::{Packet, op, syndrome};
use rocemon_testkit::host;
use serde_json::Value;

use crate::replay::{Timed, in_brief, list};

pub struct Scenario {
    pub name: String,
    lines: Vec<String>,
}

pub fn parse(text: &str) -> Vec<Scenario> {
    let scenario = |block: &str| {
        let mut lines = block.lines().map(|line| line.split("//").next().unwrap().trim().to_owned());
        Scenario { name: lines.next().unwrap(), lines: lines.filter(|line| !line.is_empty()).collect() }
    };
    text.split("# ").skip(1).map(scenario).collect()
}

impl Scenario {
    /// Scenarios with different numbers are between different hosts, so that they can share a capture.
    pub fn frames(&self, number: u8, mut time: u64) -> Vec<Timed> {
        let mut frames = Vec::new();
        for (ip_id, line) in (1..).zip(&self.lines) {
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["wait", pause] => time += pause.parse::<jiff::SignedDuration>().unwrap().as_nanos() as u64,
                [arrow @ (">" | "<"), name, psn, ref options @ ..] => {
                    let (a, b) = (host(2 * number + 1), host(2 * number + 2));
                    let (src, dst, qpn) = if arrow == ">" { (a, b, 20) } else { (b, a, 10) };
                    time += 20_000;
                    frames.push((
                        time,
                        frame(
                            Packet { ip_id, ..Packet::new(src, dst, 0, qpn, psn.parse().unwrap()) },
                            name,
                            options,
                        ),
                    ));
                }
                ["=", ..] => {}
                _ => panic!("{}: cannot read {line:?}", self.name),
            }
        }
        frames
    }

    /// What the report gets wrong.
    pub fn faults(&self, report: &Value) -> Vec<String> {
        let (mut incidents, mut faults) = (Vec::new(), Vec::new());
        for expected in self.lines.iter().filter_map(|line| line.strip_prefix("= ")) {
            let (name, value) = expected.split_once(' ').unwrap();
            match report["totals"].get(name) {
                Some(total) if total.as_u64() != value.parse().ok() => {
                    faults.push(format!("{name} is {total}, not {value}"))
                }
                Some(_) => {}
                None if matches!(name, "severity" | "rule" | "cause" | "status") => {
                    let got =
                        &list(report, "incidents").get(incidents.len() - 1).unwrap_or(&Value::Null)[name];
                    faults.extend((got != value).then(|| format!("{name} is {got}, not {value}")));
                }
                None if name == "says" => {
                    let summary = list(report, "incidents")
                        .get(incidents.len() - 1)
                        .and_then(|it| it["summary"].as_str());
                    faults.extend(
                        (!summary.unwrap_or_default().contains(value))
                            .then(|| format!("it says {summary:?}")),
                    );
                }
                None => incidents.push(expected),
            }
        }
        let got: Vec<String> = list(report, "incidents").iter().map(in_brief).collect();
        faults.extend((got != incidents).then(|| format!("incidents are {got:?}, not {incidents:?}")));
        faults.into_iter().map(|fault| format!("{}: {fault}", self.name)).collect()
    }
}

fn frame(mut packet: Packet, name: &str, options: &[&str]) -> Vec<u8> {
    let transport =
        [("uc-", op::UC), ("xrc-", op::XRC)].into_iter().find(|(prefix, _)| name.starts_with(prefix));
    let (prefix, transport) = transport.unwrap_or_default();
    let (opcode, payload_len, aeth) = match &name[prefix.len()..] {
        "send-first" => (op::SEND_FIRST, 1024, None),
        "send-last" => (op::SEND_LAST, 100, None),
        "send" => (op::SEND_ONLY, 100, None),
        "write-first" => (op::WRITE_FIRST, 1024, None),
        "write-middle" => (op::WRITE_MIDDLE, 1024, None),
        "write-last" => (op::WRITE_LAST, 100, None),
        "write" => (op::WRITE_ONLY, 100, None),
        "read" => (op::READ_REQUEST, 0, None),
        "data-first" => (op::READ_FIRST, 1024, None),
        "data-middle" => (op::READ_MIDDLE, 1024, None),
        "data-last" => (op::READ_LAST, 100, None),
        "data" => (op::READ_ONLY, 100, None),
        "atomic" => (op::FETCH_ADD, 0, None),
        "atomic-ack" => (op::ATOMIC_ACK, 0, None),
        "ack" => (op::ACK, 0, None),
        "nak" => (op::ACK, 0, Some(syndrome::SEQUENCE)),
        "rnr" => (op::ACK, 0, Some(syndrome::RNR)),
        "access-error" => (op::ACK, 0, Some(syndrome::REMOTE_ACCESS)),
        "datagram" => (op::UD_SEND, 100, None),
        "cnp" => (op::CNP, 16, None),
        "vendor" => (0xe0, 100, None),
        "dc" => (0x4a, 100, None),
        _ => panic!("no packet is called {name}"),
    };
    (packet.opcode, packet.payload_len, packet.syndrome) =
        (opcode | transport, payload_len, aeth.unwrap_or(syndrome::ACK));
    let mut kept = 128;
    for (option, value) in options.iter().map(|option| option.split_once('=').unwrap()) {
        let value: u32 = value.parse().unwrap();
        match option {
            "len" => packet.length = value,
            "payload" => packet.payload_len = value as u16,
            "addr" => packet.address = value.into(),
            "msn" => packet.msn = value,
            "id" => packet.ip_id = value as u16,
            "ttl" => packet.ttl = value as u8,
            "tos" => packet.tos = value as u8,
            "qp" => packet.qpn = value.into(),
            "cut" => kept = value as usize,
            _ => panic!("no option is called {option}"),
        }
    }
    packet.cut(kept)
}
