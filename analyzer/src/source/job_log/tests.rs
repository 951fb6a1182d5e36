use std::collections::BTreeSet;

use rocemon_engine::diagnose::job_log::{Ends, Entry, Event, Peer};

use super::shapes::{DETAILS, SHAPES};
use super::{BUFFER_LEN, clean, for_each_entry, record};
use crate::text::{joined, known};

/// Paragraphs of lines, each followed by what its entries say, after `= `.
const SAMPLES: &str = include_str!("samples.txt");

fn samples() -> impl Iterator<Item = (String, Vec<&'static str>)> {
    SAMPLES.split("\n\n").map(|paragraph| {
        let lines = paragraph.lines().filter(|line| !line.starts_with('#'));
        let (expected, log): (Vec<_>, Vec<_>) = lines.partition(|line| line.starts_with("= "));
        (log.join("\n") + "\n", expected.into_iter().map(|line| &line[2..]).collect())
    })
}

fn entries(log: &[u8]) -> Vec<Entry> {
    let mut entries = Vec::new();
    for_each_entry(log, "log", |entry| entries.push(entry)).unwrap();
    entries
}

fn ends(Ends { device, gid, qpn, peer, peer_gid, peer_qpn }: &Ends) -> String {
    let peer = known(peer.as_ref(), |peer| match peer {
        Peer::Address(address) => format!("socket {address}"),
        Peer::Host(name) => name.to_string(),
    });
    let qp = |qpn: &Option<_>| known(*qpn, |qpn| format!("{qpn:#x}"));
    let far = joined(" ", [peer, known(*peer_gid, |it| it.to_string()), qp(peer_qpn)]);
    let near = [known(device.as_ref(), |it| it.to_string()), known(*gid, |it| it.to_string()), qp(qpn)];
    joined(" -> ", [joined(" ", near), far.clone()]) + if far.is_empty() { "" } else { "." }
}

fn summary(log: &str) -> Vec<String> {
    let of_entry = |Entry { writer, event, place }: Entry| {
        let what = match &event {
            Event::Failure(cause, both, _) => joined(" ", [format!("{cause:?}"), ends(both)]),
            Event::QueuePair(both) => format!("QueuePair {}", ends(both)),
            Event::Retry(_) => "Retry".to_owned(),
            Event::Warning(_) => "Warning".to_owned(),
            other => format!("{other:?}"),
        };
        let (host, rank) =
            (known(writer.host, |it| it.to_string()), known(writer.rank, |it| format!("rank {it}")));
        joined(" | ", [joined(" ", [host, rank]), known(place.time, |it| it.to_string()), what])
    };
    entries(log.as_bytes()).into_iter().map(of_entry).collect()
}

#[test]
fn every_sample_says_what_it_should() {
    let wrong = samples().filter(|(log, expected)| summary(log) != *expected);
    let wrong = String::from_iter(wrong.map(|(log, _)| format!("{log}= {}\n\n", summary(&log).join("\n= "))));
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn every_row_has_a_sample() {
    let lines = Vec::from_iter(SAMPLES.lines().map(|line| clean::plain(line.as_bytes())));
    let parser = &mut record::Parser::default();
    let rows =
        BTreeSet::from_iter(lines.iter().flat_map(|line| parser.records(line, false)).map(|it| it.row));
    let unused = SHAPES.iter().enumerate().filter(|(row, _)| !rows.contains(row));
    assert_eq!(Vec::from_iter(unused.map(|(_, shape)| shape.pattern.regex().as_str())), [""; 0]);
    for (cue, pattern) in &DETAILS {
        let has_cue = |line: &&Vec<u8>| String::from_utf8_lossy(line).to_lowercase().contains(cue);
        assert!(lines.iter().filter(has_cue).any(|line| pattern.find(line).is_some()), "{}", pattern.regex());
    }
}

const LONG_LINES: &str = concat!(
    include_str!("../../../tests/ops/logs/hang.log"),
    include_str!("../../../../captures/dead-host.log"),
    include_str!("../../../tests/ops/logs/ucx.log"),
);

#[test]
fn a_wrapped_log_says_the_same_at_any_width() {
    let whole = summary(LONG_LINES);
    for width in (60..=200).step_by(4) {
        let cut = |line: &'static str| line.as_bytes().chunks(width).map(|it| str::from_utf8(it).unwrap());
        let by_terminal = Vec::from_iter(LONG_LINES.lines().flat_map(cut));
        let options = textwrap::Options::new(width).break_words(false);
        let by_words = Vec::from_iter(LONG_LINES.lines().flat_map(|line| textwrap::wrap(line, &options)));
        for log in [
            by_terminal.join("\n"),
            Vec::from_iter(by_terminal.iter().map(|line| line.trim_end())).join("\r\n"),
            by_words.join("\n"),
            format!("> {}", by_words.join("\n> ")),
        ] {
            let read = summary(&log);
            let difference = whole.iter().enumerate().find(|(at, entry)| read.get(*at) != Some(entry));
            let difference = difference.map(|(at, entry)| (entry, read.get(at)));
            assert_eq!((difference, read.len()), (None, whole.len()), "{width} columns:\n{log}");
        }
    }
}

#[test]
fn a_line_that_merely_follows_a_long_one_is_not_joined_to_it() {
    let line = "a:1:2 [0] NCCL WARN NET/IB: Got completion from peer b<1> with error 12, localGid fd00::2 remoteGid fd00::1";
    for next in ["done", "40 steps in 3 s", "e5 finished the epoch"] {
        assert_eq!(summary(&format!("{line}\n{next}\n")), summary(line), "{next}");
    }
}

#[test]
fn a_wrapped_line_is_whole_across_two_buffers() {
    let line = "a:1:2 [0] NCCL WARN NET/IB: Got completion from peer b<1>\nwith error 12, localGid fd00::2 remoteGid fd00::1\n";
    let filler = format!("{}\n", "-".repeat(1023)).repeat(BUFFER_LEN / 1024 - 1) + &"\n".repeat(1024 - 70);
    let log = filler.clone() + line;
    assert_eq!(summary(&log), ["a | Status(WcStatus(12)) fd00::2 -> b fd00::1."]);
    assert_eq!(entries(log.as_bytes())[0].place.line, filler.lines().count() as u64 + 1);
}

#[test]
fn an_address_that_was_turned_into_a_link_is_an_address() {
    for link in [
        "[10.0.0.3](http://10.0.0.3/)",
        "<http://10.0.0.3|10.0.0.3>",
        "[10.0.0.3|http://10.0.0.3]",
        "<a href=\"http://10.0.0.3\">10.0.0.3</a>",
        "10.0.0.3<http://10.0.0.3>",
        "10.0.0.3 <https://links.example/?to=10.0.0.3>",
    ] {
        for port in ["<7>", "&lt;7&gt;", "\\<7\\>"] {
            let log = format!(
                "Got\u{a0}completion from peer {link}{port} with status=12 remoteGids::ffff:{link} hca x"
            );
            assert_eq!(summary(&log), ["Status(WcStatus(12)) x -> socket 10.0.0.3 10.0.0.3."], "{log}");
        }
    }
}

#[test]
fn a_progress_bar_or_a_control_byte_is_no_part_of_a_hosts_name() {
    let line = "gpu-3:1:2 [0] NCCL WARN x\n";
    for before in [
        "\rEpoch 1: 45/100 loss=2.31",
        "loss: 2.31",
        "lr=1e-05",
        "\rstep 45",
        "\r 4/10 [00:01<00:02, 4.50it/s",
        "\r 4/10 [00:01<00:02, 1.20s/it]",
        "\r 4/10, 1.20s/it",
        "\rdownloading 12.5MB/s",
        "gpu-3:1:2 [0] NCCL WARN y\n\rloading data",
        "45/100\x08\x08\x08\x08\x08\x08",
        "half a li\0\0\0\0",
        "\x07\x01\x1b[2K",
    ] {
        assert_eq!(summary(&format!("{before}{line}")).last().unwrap(), "gpu-3 | Warning", "{before:?}");
    }
    assert_eq!(summary("gpu-3:1:2 [0] NC\x01CL WA\x1b[0mRN x"), ["gpu-3 | Warning"]);
    for name in ["3f2a1b9c0d1e", "10.0.0.3"] {
        assert_eq!(summary(&format!("\r45%| {name}:1:2 [0] NCCL WARN x")), [format!("{name} | Warning")]);
    }
}
