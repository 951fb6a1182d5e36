use std::borrow::Cow;
use std::fs;
use std::io::Write;
use std::net::Ipv6Addr;
use std::process::{Command, Stdio};
use std::time::Duration;

use nix::sys::signal::Signal;
use pcap_file::pcap::{PcapHeader, PcapPacket, PcapReader, PcapWriter};
use rocemon::synth::Packet;
use rocemon_testkit::process::{Running, eventually};
use rocemon_testkit::traffic::Connection;
use rocemon_testkit::{host, sample};
use serde_json::Value;
use tempfile::tempdir;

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
#[ignore = "needs editcap, which comes with tshark"]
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

/// A RoCEv2 frame's transport on native InfiniBand. Each host's LID is the last byte of its IPv4 address.
fn on_infiniband(frame: &[u8], has_global_route: bool) -> Vec<u8> {
    let (src, dst, transport) = (frame[29], frame[33], &frame[42..]);
    let mut global_route = Vec::new();
    if has_global_route {
        let [high, low] = (transport.len() as u16).to_be_bytes();
        let gid = |lid: u8| Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, lid.into()).octets();
        global_route = [&[0x60, 0, 0, 0, high, low, 0x1b, 1][..], &gid(src), &gid(dst)].concat();
    }
    let [high, low] = ((8 + global_route.len() + transport.len()) as u16 / 4).to_be_bytes();
    let local_route = [0, 2 + u8::from(has_global_route), 0, dst, high, low, 0, src];
    let variant_crc = [0; 2];
    [&local_route[..], &global_route, transport, &variant_crc].concat()
}

#[test]
fn native_infiniband_gives_the_same_verdict_under_lids_or_gids() {
    let mut connection = Connection::new(host(1), host(2), 6);
    connection.psn = 100;
    let packets = [connection.exchange(3), connection.loss(), connection.exchange(3)].concat();
    let folder = tempdir().unwrap();
    for (has_global_route, ends) in [(false, ["lid-1", "lid-2"]), (true, ["fe80::1", "fe80::2"])] {
        let record = |(packet, micros): (&Packet, u64)| {
            let data = on_infiniband(&packet.frame(), has_global_route);
            PcapPacket::new(Duration::from_micros(micros), data.len() as u32, Cow::Owned(data)).unwrap()
        };
        let file = pcap(247, &packets.iter().zip(1..).map(record).collect::<Vec<_>>());
        let report = report(&mut replay(save(&folder, "infiniband.pcap", file)));
        let (totals, [loss]) = (&report["totals"], list(&report["incidents"])) else { panic!("{report}") };
        assert_eq!([&totals["packets"], &totals["messages"], &totals["goodput_bytes"]], [13, 8, 8 * 64]);
        assert_eq!([&loss["kind"], &loss["where"]], ["loss", "before-tap"]);
        assert_eq!([&loss["worker"], &loss["peer_worker"]], ends);
        assert_eq!([&loss["qpn"], &loss["peer_qpn"], &loss["psn"]], [6, 7, 103]);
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
fn truncation_is_a_warning_and_damage_is_trouble_but_both_leave_a_report() {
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
