//! Records, blocks and interfaces.

use crate::cap::{Cap, assert_refused};
use crate::{list, save, write};

const MAX_RECORD_LEN: usize = 16 << 20;

fn words(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

pub fn pcap_header() -> Vec<u8> {
    words(&[0xa1b2_c3d4, 0x0004_0002, 0, 0, 0, 1])
}

pub fn record_header(length: usize) -> Vec<u8> {
    words(&[1, 0, length as u32, length as u32])
}

/// Of a frame of zeros.
pub fn record(length: usize) -> Vec<u8> {
    [record_header(length), vec![0; length]].concat()
}

fn block(kind: u32, header: &[u32], data: &[u8]) -> Vec<u8> {
    let padding = vec![0; data.len().wrapping_neg() % 4];
    let body = [&words(header), data, &padding].concat();
    let length = 12 + body.len() as u32;
    [words(&[kind, length]), body, words(&[length])].concat()
}

fn section() -> Vec<u8> {
    block(0x0a0d_0d0a, &[0x1a2b_3c4d, 1, u32::MAX, u32::MAX], &[])
}

fn interface(name: &str) -> Vec<u8> {
    const NAME_OPTION: u32 = 2;
    block(1, &[1, 0, (name.len() as u32) << 16 | NAME_OPTION], name.as_bytes())
}

fn packet(interface: u32, frame: &[u8]) -> Vec<u8> {
    block(6, &[interface, 0, 1, frame.len() as u32, frame.len() as u32], frame)
}

/// Of this length in all.
fn packet_block(length: usize) -> Vec<u8> {
    packet(0, &vec![0; length - 32])
}

#[test]
fn records_and_blocks_of_16_mib_are_read() {
    let pcap = [pcap_header(), record(MAX_RECORD_LEN).repeat(12)];
    let pcapng = [[section(), interface("a")].concat(), packet_block(MAX_RECORD_LEN).repeat(12)];
    for file in [pcap, pcapng] {
        assert_eq!(Cap::mib(192).report(save(file.concat()))["totals"]["frames"], 12);
    }
}

#[test]
fn a_larger_record_or_block_is_refused_without_allocating_it() {
    let pcap = [pcap_header(), record(60)].concat();
    let pcapng = [section(), interface("a"), packet_block(92)].concat();
    let cases = [
        (&pcap, record(MAX_RECORD_LEN + 1)),
        (&pcap, record_header(u32::MAX as usize)),
        (&pcapng, packet_block(MAX_RECORD_LEN + 4)),
        (&pcapng, words(&[6, u32::MAX, 0])),
    ];
    for (sound, oversized) in cases {
        let file = save([&sound[..], &oversized].concat());
        let report = assert_refused(&mut Cap::SMALL.replay(&file), "over the limit of 16 MiB");
        assert_eq!(report["totals"]["frames"], 1);
    }
}

#[test]
fn a_section_has_65_536_interfaces_and_a_file_1_024_names() {
    let mut bytes = section();
    bytes.extend((0..65_536).flat_map(|number| interface(&format!("eth{number}"))));
    bytes.extend([1023, 1024, 65_535].into_iter().flat_map(|number| packet(number, &write(number, 0))));
    bytes.extend(interface("one too many"));
    let file = save(bytes);

    let report = assert_refused(&mut Cap::mib(48).replay(&file), "limit of 65,536 interfaces");
    let names: Vec<_> = list(&report["flows"]).iter().map(|flow| &flow["seen"]["interface"]).collect();
    let file_name = file.path().to_str().unwrap();
    assert_eq!(names, ["eth1023", file_name, file_name]);
}

#[test]
#[ignore = "slow"]
fn matching_two_taps_takes_no_memory_for_their_length() {
    const PACKETS: u32 = 250_000;
    let tap = |offset_ns: u64| {
        rocemon_testkit::capture::capture(
            (0..PACKETS).map(|psn| (offset_ns + u64::from(psn) * 20_000, write(2, psn))),
        )
    };
    let (first, second) = (tap(0), tap(3_000_000_000));
    let report = rocemon_testkit::process::json_of(Cap::mib(56).replay(&first).arg(second.path()));
    assert!(report["totals"]["packets"] == PACKETS && report["segments"][0]["packets"] == PACKETS);
}
