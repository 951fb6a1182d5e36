use std::time::Duration;

use super::build::{COMPRESSORS, Pcapng, gzip, pcap, pcap_as, pcapng, xz};
use super::{Packet, drain, packets, read, save};
use crate::source::file::order::Order;
use crate::source::file::{Batch, Captures};

/// Enough for two mappings.
const MAPPED_PACKETS: u64 = 140_000;

type Format = fn(&[Packet]) -> Vec<u8>;

fn refusal(file: &[u8]) -> String {
    read(&[file]).unwrap_err().to_string()
}

#[test]
fn a_file_truncated_anywhere_gives_the_frames_before_and_the_offset() {
    let all = packets(3);
    for format in [pcap as Format, pcapng] {
        let (whole, offset) = (format(&all), format(&all[..2]).len());
        for length in offset + 1..whole.len() {
            let got = read(&[&whole[..length]]).unwrap();
            assert_eq!(got.packets, all[..2]);
            let [problem] = &got.problems[..] else { panic!("{:?}", got.problems) };
            assert!(
                !problem.damage && problem.message.contains(&format!("0.cap: truncated at offset {offset} "))
            );
        }
    }
}

#[test]
fn damage_gives_the_frames_before_and_the_offset() {
    let all = packets(40);
    let huge = (17u32 << 20).to_le_bytes();
    let past_the_end = 1_000_000u32.to_le_bytes();
    let cases: [(Format, usize, &[u8], &str); 9] = [
        (pcap, 8, &huge, "16 MiB"),
        (pcap, 8, &past_the_end, "more bytes than its frame"),
        (pcap, 0, &[0; 64], "zeros"),
        (pcapng, 4, &huge, "16 MiB"),
        (pcapng, 4, &past_the_end, "more bytes than its frame"),
        (pcapng, 0, &[0; 64], "too short"),
        (pcapng, 4, &[64, 0], "lengths"),
        (pcapng, 8, &[1], "interface"),
        (pcapng, 20, &[0, 1], "too short"),
    ];
    for (format, field, bytes, cause) in cases {
        let (mut file, offset) = (format(&all), format(&all[..20]).len());
        file[offset + field..][..bytes.len()].copy_from_slice(bytes);
        let got = read(&[file]).unwrap();
        let problem = &got.problems[0];
        assert_eq!(got.packets, all[..20], "{cause}");
        assert!(
            problem.damage && problem.message.contains(&format!("damaged at offset {offset}:")),
            "{problem:?}"
        );
        assert!(problem.message.contains(cause), "{problem:?}");
    }
}

#[test]
fn a_truncated_compressed_file_gives_what_can_be_decompressed() {
    let all = packets(4000);
    for compress in COMPRESSORS {
        let file = compress(&pcap(&all));
        let got = read(&[&file[..file.len() * 3 / 4]]).unwrap();
        assert!(got.packets.len() > 1500 && all.starts_with(&got.packets), "{}", got.packets.len());
        assert!(!got.problems[0].damage && got.problems[0].message.contains("of the decompressed data"));
    }
}

#[test]
fn a_wrong_checksum_is_damage() {
    let mut file = gzip(&pcap(&packets(100)));
    let checksum = file.len() - 8;
    file[checksum] ^= 1;
    let got = read(&[file]).unwrap();
    assert_eq!(got.packets, packets(100));
    assert!(got.problems[0].damage && got.problems[0].message.contains("gzip"));
}

#[test]
fn what_is_neither_padding_nor_a_member_after_gzip_is_damage() {
    let got = read(&[[gzip(&pcap(&packets(5))), vec![0; 512], vec![7; 512]].concat()]).unwrap();
    assert_eq!(got.packets, packets(5));
    assert!(got.problems[0].damage && got.problems[0].message.contains("gzip"));
}

/// Found by fuzzing: damage at the end of a small file lost all of it.
#[test]
fn damage_late_in_a_small_compressed_file_spares_what_came_before() {
    let all = packets(20);
    let mut file = xz(&pcap(&all));
    let index = file.len() - 20;
    file[index] ^= 1;
    let got = read(&[file]).unwrap();
    assert!(got.problems[0].damage && got.packets.starts_with(&all[..19]), "{:?}", got.problems);
}

#[test]
fn what_is_no_capture_is_named() {
    let wifi = Pcapng::section(Order::Big).interface(105, &[]).packets(0, &packets(2000)).bytes;
    let cases: [(&[u8], &str); 11] = [
        (b"", "empty"),
        (&gzip(b""), "empty"),
        (b"12:00:00.000000 IP 10.0.0.1.49152 > 10.0.0.2.4791: UDP\n", "this is text"),
        (b"snoop\0\0\0\0\0\0\x02\0\0\0\x04", "snoop capture; convert it with `editcap"),
        (b"GMBU\0\x02\x01\0", "Network Monitor"),
        (&gzip(&[&[0; 257][..], b"ustar", &[0; 762]].concat()), "tar archive"),
        (b"BZh91AY&SY", "bzcat"),
        (&[1, 2, 3, 4, 5], "starts with 01 02 03 04"),
        (&pcap(&[])[..20], "header"),
        (&pcap_as(Order::Big, 0xa1b2_c3d4, 105, &packets(1)), "link type 105 (IEEE802_11)"),
        (&wifi, "link type 105"),
    ];
    for (file, cause) in cases {
        let message = refusal(file);
        assert!(message.contains("0.cap: ") && message.contains(cause), "{message}");
    }
    assert!(Captures::open(&["/".into()]).err().unwrap().to_string().contains("directory"));
}

#[test]
fn one_bad_file_does_not_stop_the_others() {
    let got = read(&[b"text".to_vec(), pcap(&packets(5))]).unwrap();
    assert_eq!(got.packets, packets(5));
    assert!(got.problems[0].damage);
}

#[test]
fn a_file_that_shrinks_while_it_is_read_ends_early() {
    // The smaller is only read. Of the larger, the first frames are taken, so that the next lie in a mapping.
    for (count, taken) in [(60_000, 0), (MAPPED_PACKETS, 20_000)] {
        let all = packets(count);
        let (_folder, paths) = save(&[pcap(&all)]);
        let (mut captures, mut left) = (Captures::open(&paths).unwrap(), taken);
        captures.read(Duration::from_secs(60), |_| 0).unwrap();
        while left > 0 {
            let take = |frames: Batch<'_>| {
                let count = frames.count().min(left);
                left -= count;
                count
            };
            captures.read(Duration::from_secs(60), take).unwrap();
        }
        std::fs::write(&paths[0], b"").unwrap();
        let got = drain(&mut captures, usize::MAX).unwrap();
        assert!(
            (1..all.len()).contains(&(taken + got.packets.len())) && all[taken..].starts_with(&got.packets)
        );
        assert!(taken == 0 || got.problems[0].message.contains("it shrank"), "{:?}", got.problems);
    }
}

#[test]
fn damage_in_a_mapped_part_gives_the_frames_before_and_the_offset() {
    let all = packets(MAPPED_PACKETS);
    for format in [pcap as Format, pcapng] {
        let (mut file, offset) = (format(&all), format(&all[..70_000]).len());
        file[offset..][..64].fill(0);
        let got = read(&[file]).unwrap();
        assert!(got.packets == all[..70_000]);
        assert!(
            got.problems[0].message.contains(&format!("damaged at offset {offset}:")),
            "{:?}",
            got.problems
        );
    }
}
