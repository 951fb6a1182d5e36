use std::borrow::Cow;
use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};

use nix::sys::signal::Signal;
use pcap_file::pcap::{PcapHeader, PcapPacket, PcapReader, PcapWriter};
use serde_json::Value;
use tempfile::tempdir;

use crate::support::process::{Running, eventually};
use crate::support::sample;
use crate::{list, replay, report, run, save};

const SAMPLE: &str = "wrap-loss.pcap";

fn packets() -> Vec<PcapPacket<'static>> {
    let bytes = fs::read(sample(SAMPLE)).unwrap();
    let mut reader = PcapReader::new(&bytes[..]).unwrap();
    std::iter::from_fn(|| Some(reader.next_packet()?.unwrap().into_owned())).collect()
}

fn pcap<'a>(link_type: u32, packets: impl IntoIterator<Item = &'a PcapPacket<'static>>) -> Vec<u8> {
    let ts_resolution = pcap_file::pcap::PcapTsResolution::NanoSecond;
    let header = PcapHeader { datalink: link_type.into(), ts_resolution, ..PcapHeader::default() };
    let mut writer = PcapWriter::with_header(Vec::new(), header).unwrap();
    for packet in packets {
        writer.write_packet(packet).unwrap();
    }
    writer.into_inner()
}

/// What must not depend on how the capture was saved.
fn findings(report: &Value) -> Value {
    let pick = |from: &Value, keys: &[&str]| Value::from_iter(keys.iter().map(|key| from[key].clone()));
    let totals = pick(&report["totals"], &["packets", "bytes", "messages", "resent_packets", "seq_naks"]);
    let incidents =
        list(&report["incidents"]).iter().map(|incident| pick(incident, &["kind", "where", "psn"]));
    Value::from_iter([totals].into_iter().chain(incidents))
}

fn expected() -> Value {
    let findings = findings(&report(&mut replay(sample(SAMPLE))));
    assert_eq!(findings[1][0], "loss");
    findings
}

#[test]
fn what_wireshark_saves_gives_the_same_findings() {
    let folder = tempdir().unwrap();
    for format in ["pcapng", "nsecpcap", "modpcap"] {
        let path = folder.path().join(format);
        let editcap = Command::new("editcap").args(["-F", format]).arg(sample(SAMPLE)).arg(&path).status();
        assert!(editcap.expect("this test needs editcap, which comes with tshark").success());
        let compressed =
            save(&folder, "no-extension", zstd::encode_all(&fs::read(&path).unwrap()[..], 1).unwrap());
        assert_eq!(findings(&report(&mut replay(compressed))), expected(), "{format}");
    }
}

#[test]
fn other_link_headers_give_the_same_findings() {
    type Header = fn(&[u8]) -> Vec<u8>;
    let headers: [(u32, Header); 4] = [
        (101, |_| Vec::new()),
        (113, |ether_type| [&[0; 14], ether_type].concat()),
        (242, |ether_type| [&[0; 40], ether_type, &[0; 2]].concat()),
        (276, |ether_type| [ether_type, &[0; 18]].concat()),
    ];
    let folder = tempdir().unwrap();
    for (link_type, header) in headers {
        let relink = |packet: &PcapPacket<'_>| {
            let data = [&header(&packet.data()[12..14]), &packet.data()[14..]].concat();
            PcapPacket::new(packet.timestamp(), data.len() as u32, Cow::Owned(data)).unwrap()
        };
        let file = pcap(link_type, &packets().iter().map(relink).collect::<Vec<_>>());
        assert_eq!(findings(&report(&mut replay(save(&folder, "a", file)))), expected(), "{link_type}");
    }
}

#[test]
fn rotated_files_and_the_halves_of_a_tap_give_the_same_findings() {
    let (folder, packets) = (tempdir().unwrap(), packets());
    let sender = |packet: &PcapPacket<'_>| packet.data()[6..12].to_vec();
    let (one_way, other_way): (Vec<_>, Vec<_>) =
        packets.iter().partition(|each| sender(each) == sender(&packets[0]));
    let halves = vec![pcap(1, one_way), pcap(1, other_way)];
    let rotated = packets.chunks(2).rev().map(|few| pcap(1, few)).collect();
    for files in [halves, rotated] {
        let paths = files.iter().enumerate().map(|(number, file)| save(&folder, &number.to_string(), file));
        assert_eq!(findings(&report(replay("--engine=userspace").args(paths))), expected());
    }
}

#[test]
fn an_incident_in_a_pipe_is_reported_while_the_pipe_is_still_open() {
    let folder = tempdir().unwrap();
    let (events, (reader, mut writer)) = (folder.path().join("events"), std::io::pipe().unwrap());
    let running = Running::start(replay("-").arg("--events").arg(&events).stdin(Stdio::from(reader)));
    for piece in fs::read(sample(SAMPLE)).unwrap().chunks(997) {
        writer.write_all(piece).unwrap();
    }
    eventually("the loss is an event", || {
        fs::read_to_string(&events).is_ok_and(|text| text.contains("\"loss\""))
    });
    assert!(running.end(Signal::SIGINT).stdout.contains("before the tap"));
}

#[test]
fn a_cut_is_a_warning_and_damage_is_trouble_but_both_leave_a_report() {
    let (folder, packets) = (tempdir().unwrap(), packets());
    let (whole, offset) = (pcap(1, &packets), pcap(1, &packets[..50]).len());
    let mut damaged = whole.clone();
    damaged[offset..offset + 16].fill(0xee);
    for (file, status) in [(&whole[..offset + 20], 0), (&damaged[..], 2)] {
        let outcome = run(replay(save(&folder, "broken.pcap", file)).args(["--format", "json"]));
        let report: Value = serde_json::from_str(&outcome.stdout).unwrap();
        assert_eq!((outcome.status, &report["totals"]["frames"]), (status, &50.into()));
        for told in [outcome.stderr, report["source"]["notes"].to_string()] {
            assert!(told.contains("broken.pcap") && told.contains(&format!("offset {offset}")), "{told}");
        }
    }
}

#[test]
fn what_cannot_be_read_is_trouble_with_a_cause_and_no_report() {
    let folder = tempdir().unwrap();
    let cases = [
        (save(&folder, "a", ""), "empty"),
        (save(&folder, "b", "some words\n"), "text"),
        (save(&folder, "c", b"snoop\0\0\0\0\0\0\x02\0\0\0\x04"), "editcap"),
        (save(&folder, "d", pcap(105, &packets())), "link type 105"),
        (folder.path().to_owned(), "directory"),
        (folder.path().join("absent"), "No such file"),
        ("-".into(), "empty"),
    ];
    for (path, cause) in cases {
        let outcome = run(replay(&path).stdin(Stdio::null()));
        assert_eq!((outcome.status, &*outcome.stdout), (2, ""), "{path:?}");
        assert!(outcome.stderr.contains(cause), "{}", outcome.stderr);
    }
}
