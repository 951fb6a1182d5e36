//! The inputs that fuzzing starts from. Running them here keeps the targets working between fuzzing runs.

use std::net::IpAddr;

use rocemon::synth::{Packet, op, syndrome};
use rocemon_engine::model::{Kind, PairedBy};

use super::run_seeds;
use super::traffic::{BACKWARDS, CM, RAW, TCP, play_frames, play_setup, play_sflow};
use crate::{host, sflow, tunnel};

#[test]
fn text_files() {
    let kvp = format!("{:\0<512}{:\0<2048}", "IPoIB_Data", "NUMPAIRS:1|00155D33FF1D:172.16.1.20");
    let files = [
        (0, include_str!("../../../analyzer/tests/files/fixtures/workers.toml")),
        (0, "# hosts\n10.0.0.1\ta alias leaf=1\nfd00::/64 b\n"),
        (0, "Title;\r\nName;IP Address;Rank\r\n\"a;\"\"b\";10.0.0.1/24;1\r\n"),
        (1, include_str!("../../../analyzer/tests/files/fixtures/config.toml")),
        (
            1,
            "from = '2026-03-01T14:05:00+02:00'\nuntil = '2m 30s'\nwebhook = 'http://127.0.0.1/a'\nqpn = 0x3e",
        ),
        (
            2,
            "<a><Instances><Instance rdmaMacAddress='00155D33FF1D' rdmaIPv4Address='10.0.0.1'/></Instances></a>",
        ),
        (3, &kvp),
    ];
    run_seeds(
        "text_files",
        super::text_files,
        &files.map(|(kind, text)| [&[kind], text.as_bytes()].concat()),
    );
}

#[test]
fn job_logs() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../analyzer/tests/ops/logs");
    let read = |entry: std::io::Result<std::fs::DirEntry>| std::fs::read(entry.unwrap().path()).unwrap();
    let mut seeds = Vec::from_iter(std::fs::read_dir(folder).unwrap().map(read));
    seeds.push(std::fs::read(crate::sample("dead-host.log")).unwrap());
    let of_each_program = include_str!("../../../analyzer/src/source/job_log/samples.txt").split("\n\n");
    seeds.extend(of_each_program.map(Vec::from));
    seeds.push(seeds.join(&0x0c));
    run_seeds("job_logs", super::job_logs, &seeds);
}

#[test]
fn sflow() {
    let packet = Packet::new(host(1), host(2), op::WRITE_ONLY, 5, 7);
    let samples = [
        sflow::flow_sample(4096, &packet),
        sflow::discard(9, sflow::NO_BUFFER, &packet),
        sflow::pfc(9, 1, 2),
    ];
    let datagrams = [sflow::datagram(1, &samples), sflow::datagram(1, &[sflow::pfc(9, 5, 700)])];
    let seed = datagrams.map(|datagram| with_bytes(&[], &datagram)).concat();
    let snapshot = play_sflow(&seed);
    assert_eq!((snapshot.drop_reports.len(), snapshot.congestion.switch_ports.len()), (1, 1));
    // Each word in turn as a length, a count or a tag that is none, huge, or just too large.
    let changes = (2..seed.len() - 4).step_by(2).flat_map(|at| [0, 13, u32::MAX].map(|word| (at, word)));
    for (at, word) in changes {
        play_sflow(&[&seed[..at], &word.to_be_bytes(), &seed[at + 4..]].concat());
    }
    run_seeds("sflow", super::sflow, &[seed]);
}

fn packet(flow: u8, opcode: u8, psn_offset: i8, syndrome: u8) -> Vec<u8> {
    const ONE_KIB: u8 = 10 << 3 | 2;
    vec![flow, 14, opcode, psn_offset as u8, syndrome, ONE_KIB]
}

fn with_bytes(start: &[u8], bytes: &[u8]) -> Vec<u8> {
    [start, &(bytes.len() as u16).to_le_bytes(), bytes].concat()
}

fn script(switches: u8, steps: &[Vec<u8>]) -> Vec<u8> {
    [vec![switches], steps.concat()].concat()
}

#[test]
fn frames() {
    let request = |opcode, offset| packet(0, opcode, offset, 0);
    let response = |opcode, offset, syndrome| packet(BACKWARDS, opcode, offset, syndrome);
    let (write, ack) = (|offset| request(op::WRITE_ONLY, offset), || response(op::ACK, -1, syndrome::ACK));
    let nak = response(op::ACK, -2, syndrome::SEQUENCE);
    let loss = script(2, &[write(0), ack(), write(1), nak, write(-2), write(0), ack()]);
    assert!(play_frames(&loss).kinds.contains_key(&Kind::Loss));
    let mut seeds = vec![
        loss,
        script(0, &[request(op::READ_REQUEST, 0), response(op::READ_ONLY, -1, syndrome::ACK)]),
        script(
            0,
            &[request(op::SEND_ONLY, 0), response(op::ACK, -1, syndrome::RNR), request(op::SEND_ONLY, -1)],
        ),
        script(1, &[packet(16, op::UC | op::WRITE_FIRST, 0, 0), packet(16, op::UC | op::WRITE_LAST, 1, 0)]),
    ];

    for host in ["10.0.0.1", "fd00::1"].map(|host| host.parse::<IpAddr>().unwrap()) {
        let (ends, plain) =
            ((host, host), Packet { vlan: Some(7), ..Packet::new(host, host, op::CNP, 5, 0) }.frame());
        let wrapped = [
            tunnel::erspan2(ends, 1, 0, &plain),
            tunnel::erspan3(ends, 1, 0, &tunnel::vxlan(ends, 42, &plain)),
            tunnel::ip(ends, 47, &[&[0, 0, 0x89, 0x49], &[0; 22], &plain]),
            plain,
        ];
        let seed = script(4, &wrapped.map(|frame| with_bytes(&[RAW, 14, 0], &frame)));
        assert_eq!(play_frames(&seed).capture.erspan.len(), 1);
        seeds.push(seed);
    }
    run_seeds("frames", super::frames, &seeds);
}

#[test]
fn setup() {
    let cm = |direction: u8, attribute: u8, qpn_at: usize| {
        let mut datagram = [0; 256];
        datagram[..4].copy_from_slice(&[1, 7, 2, 3]);
        (datagram[17], datagram[27], datagram[31]) = (attribute, 1 + direction, 2 - direction);
        datagram[24 + qpn_at..][..3].copy_from_slice(&[0x7f, 0xff, 0xf1 - direction]);
        with_bytes(&[CM | direction, 14], &datagram)
    };
    let tcp = |direction: u8, text: String| with_bytes(&[TCP | direction, 14, 0x18, 0], text.as_bytes());
    let data = packet(0, op::WRITE_ONLY, 0, 0);
    let offers: [fn(u32) -> String; 3] = [
        |qpn| format!("0000:{qpn:06x}:fffff0:{:032}\0", 1),
        |qpn| format!("0000:0001:{qpn:06x}:fffff0:00000001:{:016}:{}00000000:\0", 1, "00:".repeat(16)),
        |qpn| format!("0000:0000:0000:0000:0000:ffff:0a00:0001, 0, {qpn}, 16777200"),
    ];
    let mut seeds = Vec::from(
        offers.map(|offer| script(0, &[tcp(0, offer(0x7f_fff1)), tcp(1, offer(0x7f_fff0)), data.clone()])),
    );
    for seed in &seeds {
        assert_eq!(play_setup(seed).flows[0].paired_by, Some(PairedBy::Tcp));
    }
    let connected = script(0, &[cm(0, 0x10, 32), cm(1, 0x13, 12), cm(0, 0x14, 8), data, cm(0, 0x15, 8)]);
    assert!(play_setup(&connected).flows.iter().any(|flow| flow.paired_by == Some(PairedBy::Cm)));
    seeds.extend([connected, script(2, &[cm(0, 0x10, 32), cm(1, 0x12, 8), cm(0, 0x17, 8), cm(1, 0x18, 8)])]);
    run_seeds("setup", super::setup, &seeds);
}
