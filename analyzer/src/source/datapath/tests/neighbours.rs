//! ARP and neighbour discovery on the ring.

use std::net::Ipv6Addr;

use rocemon_common::wire::Class;
use rocemon_engine::collect::table::Record;
use rocemon_testkit::{host, tunnel};

use super::numbered;
use crate::source::AnalysisOptions;
use crate::source::datapath::{KernelReplay, ReplayTable, Userspace};

fn arp(operation: u8, sender: [u8; 4], target: [u8; 4]) -> Vec<u8> {
    [&[0xff; 12][..], &[8, 6, 0, 1, 8, 0, 6, 4, 0, operation], &[2; 6], &sender, &[0; 6], &target].concat()
}

fn icmpv6(kind: u8, source: &str, target: &str) -> Vec<u8> {
    let ends = (source.parse().unwrap(), "ff02::1:ff00:1".parse().unwrap());
    tunnel::ip(ends, 58, &[&[kind, 0, 0, 0, 0, 0, 0, 0], &target.parse::<Ipv6Addr>().unwrap().octets()])
}

fn assert_messages(mut table: impl ReplayTable) {
    let ([one, two], request) = ([[10, 0, 0, 1], [10, 0, 0, 2]], arp(1, [10, 0, 0, 2], [10, 0, 0, 1]));
    let cases = [
        (request.clone(), "10.0.0.2 asks for 10.0.0.1"),
        ([&request[..12], &[0x81, 0, 0, 5], &request[12..]].concat(), "10.0.0.2 asks for 10.0.0.1"),
        (arp(2, one, two), "10.0.0.1"),
        (arp(1, one, one), "10.0.0.1"),
        (arp(1, [0; 4], one), ""),
        (request[..41].to_vec(), ""),
        (icmpv6(135, "fd00::2", "fd00::1"), "fd00::2 asks for fd00::1"),
        (icmpv6(136, "fe80::1", "fd00::1"), "fd00::1"),
        (icmpv6(135, "::", "fd00::1"), ""),
        (icmpv6(128, "fd00::2", "fd00::1"), ""),
    ];
    let mirror = (host(8), host(9));
    for (bare, expected) in cases {
        let mirrored = [tunnel::erspan2(mirror, 1, 0, &bare), tunnel::erspan3(mirror, 1, 0, &bare)];
        for data in mirrored.into_iter().chain([bare]) {
            let (frame, mut records) = (numbered(&data, 7), Vec::new());
            table.feed(&frame).unwrap();
            records.extend(table.table().drain());
            let describe = |record| {
                let Record::Neighbour(message) = record else { panic!("{data:x?}") };
                assert_eq!(message.time, frame.time.0);
                let asks = message.asked_for().map(|target| format!(" asks for {target}"));
                format!("{}{}", message.sender, asks.unwrap_or_default())
            };
            assert_eq!(records.into_iter().map(describe).collect::<String>(), expected, "{data:x?}");
        }
    }
    let count = |class| table.table().counters().iter().map(|cpu| cpu.frames[class as usize]).sum::<u64>();
    assert_eq!([Class::NonIp, Class::Ip].map(count), [18, 12]);
}

#[test]
fn replay_tells_who_speaks_and_who_is_asked_for() {
    assert_messages(Userspace::new(&AnalysisOptions::default()).unwrap());
}

#[test]
#[ignore = "needs root"]
fn the_probe_tells_the_same() {
    assert_messages(KernelReplay::new(&AnalysisOptions::default()).unwrap());
}
