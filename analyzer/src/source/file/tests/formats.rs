use super::build::{COMPRESSORS, Pcapng, fields, gzip, pcap, pcap_as, pcapng};
use super::{packets, read};
use crate::source::file::chunk::Chunk;
use crate::source::file::order::Order;
use crate::source::file::reader::Reader;

#[test]
fn pcap_reads_alike_in_every_byte_order_and_resolution() {
    let expected = packets(50);
    for order in Order::BOTH {
        for magic in [0xa1b2_c3d4, 0xa1b2_3c4d, 0xa1b2_cd34] {
            let ethernet_with_fcs_flags = 0x2400_0001;
            let got = read(&[pcap_as(order, magic, ethernet_with_fcs_flags, &expected)]).unwrap();
            assert_eq!(got.packets, expected, "{order:?} {magic:#x}");
            assert!(got.problems.is_empty() && got.interfaces[0].ends_with("0.cap"));
        }
    }
}

#[test]
fn what_another_library_writes_is_read_back() {
    let mut writer = rocemon_testkit::capture::PcapWriter::new(Vec::new()).unwrap();
    packets(20).iter().for_each(|(nanos, data)| writer.write(*nanos, data).unwrap());
    assert_eq!(read(&[writer.into_inner()]).unwrap().packets, packets(20));
}

#[test]
fn pcapng_interfaces_keep_their_own_clocks_and_names_across_sections() {
    let at = |ticks| [(ticks, vec![7; 61])];
    let first = Pcapng::section(Order::Little)
        .interface(1, &[(2, b"eth0\0")])
        .interface(1, &[(2, b"R\xe9seau"), (9, &[0x80 | 20])])
        .block(0xbad, &[], b"a custom block")
        .packets(1, &at(3 << 19))
        .packets(0, &at(2_000_001));
    let second = Pcapng::section(Order::Big)
        .interface(1, &[(2, b"ib0"), (9, &[12]), (14, &fields(Order::Big, &[(3, 8)]))])
        .packets(0, &at(5_000))
        .block(2, &[(0, 2), (0, 2), (0, 4), (6_000, 4), (61, 4), (61, 4)], &[7; 61])
        .block(3, &[(61, 4)], &[7; 61]);
    let got = read(&[[first.bytes, second.bytes].concat()]).unwrap();
    let times = [1_500_000_000, 2_000_001_000, 3_000_000_005, 3_000_000_006, 0];
    assert_eq!(got.packets, times.map(|time| (time, vec![7; 61])));
    assert_eq!(got.interfaces, ["Réseau", "eth0", "ib0", "ib0", "ib0"]);
}

#[test]
fn a_pcapng_block_length_may_leave_out_the_padding() {
    let expected = [(1, vec![7; 61])];
    let (mut file, start) = (pcapng(&expected), pcapng(&[]).len());
    for length_at in [start + 4, file.len() - 4] {
        file[length_at] -= 3;
    }
    let got = read(&[file]).unwrap();
    assert!(got.packets == expected && got.problems.is_empty(), "{got:?}");
}

#[test]
fn drops_that_the_capturing_program_recorded_are_passed_on() {
    let statistics = |dropped| [(0, 4), (0, 8), (5, 2), (8, 2), (dropped, 8)];
    let file = Pcapng::section(Order::Little).interface(1, &[]).packets(0, &packets(1));
    let got = read(&[file.block(5, &statistics(10), &[]).block(5, &statistics(25), &[]).bytes]).unwrap();
    assert!(got.problems[0].message.ends_with("dropped 25 frames") && !got.problems[0].damage);
}

#[test]
fn compression_is_recognised_by_content_and_members_are_joined() {
    let expected = packets(5000);
    let file = pcapng(&expected);
    for compress in COMPRESSORS {
        let got = read(&[[compress(&file[..1001]), compress(&file[1001..])].concat()]).unwrap();
        assert!(got.problems.is_empty(), "{:?}", got.problems);
        assert!(got.packets == expected);
    }
}

#[test]
fn zeros_after_a_gzip_member_are_padding() {
    let file = pcap(&packets(50));
    for padding in [1, 9, 512, 200_000].map(|length| vec![0; length]) {
        let got =
            read(&[[gzip(&file[..1001]), padding.clone(), gzip(&file[1001..]), padding].concat()]).unwrap();
        assert!(got.problems.is_empty(), "{:?}", got.problems);
        assert_eq!(got.packets, packets(50));
    }
}

#[test]
fn a_frame_larger_than_a_chunk_is_read_whole() {
    let mut expected = packets(3);
    expected[1].1 = vec![9; 3 << 20];
    for file in [pcap(&expected), pcapng(&expected)] {
        assert!(read(&[file]).unwrap().packets == expected);
    }
}

#[test]
fn records_may_straddle_chunks_anywhere() {
    let expected: Vec<_> = packets(12).into_iter().map(|(_, data)| data).collect();
    for file in [pcap(&packets(12)), pcapng(&packets(12))] {
        for size in 1..200 {
            let (mut reader, mut chunk) = (Reader::new(&file[..], false).unwrap(), Chunk::default());
            let (mut frames, mut ending) = (Vec::new(), None);
            while ending.is_none() {
                ending = reader.fill(&mut chunk, size);
                frames.extend(
                    chunk.index.records.iter().map(|record| record.data(chunk.bytes()).unwrap().to_vec()),
                );
            }
            assert!(frames == expected && ending.unwrap().problems.is_empty(), "chunks of {size}");
        }
    }
}
