//! Decompression windows, and small files that hold large ones.

use std::io::Write;

use flate2::{Compress, Compression, FlushCompress};
use lzma_rust2::{XzOptions, XzWriter};

use crate::cap::{Cap, assert_refused};
use crate::captures::{pcap_header, record, record_header};
use crate::save;

/// The largest window, and what any run needs.
const ONE_WINDOW: Cap = Cap::mib(128 + 40);
/// As much as one zstd block holds.
const FRAME_LEN: usize = 128 << 10;

/// Frames of zeros, made by hand because an encoder would need the window too. `window` is the header's byte.
fn zstd(window: u8, frames: usize) -> Vec<u8> {
    const LAST: u32 = 1;
    const REPEATED_BYTE: u32 = 2;
    let block = |flags: u32, length: usize, content: &[u8]| {
        [&((length as u32) << 3 | flags).to_le_bytes()[..3], content].concat()
    };
    let raw = |bytes: Vec<u8>| block(0, bytes.len(), &bytes);
    let frame = [raw(record_header(FRAME_LEN)), block(REPEATED_BYTE, FRAME_LEN, &[0])].concat();
    let header = vec![0x28, 0xb5, 0x2f, 0xfd, 0, window];
    [header, raw(pcap_header()), frame.repeat(frames), block(LAST, 0, &[])].concat()
}

/// One frame. `window` replaces the dictionary size in the block's header.
fn xz(window: u8) -> Vec<u8> {
    const STREAM_HEADER_LEN: usize = 12;
    const LZMA2_FILTER: [u8; 2] = [0x21, 1];
    let mut encoder = XzWriter::new(Vec::new(), XzOptions::with_preset(0)).unwrap();
    encoder.write_all(&[pcap_header(), record(60)].concat()).unwrap();
    let mut file = encoder.finish().unwrap();

    let header_len = usize::from(file[STREAM_HEADER_LEN]) * 4;
    let (header, rest) = file[STREAM_HEADER_LEN..].split_at_mut(header_len);
    let filter = header.windows(2).position(|bytes| bytes == LZMA2_FILTER).unwrap();
    header[filter + 2] = window;
    rest[..4].copy_from_slice(&crc32fast::hash(header).to_le_bytes());
    file
}

/// One member, in which every frame is the same deflate block again.
fn gzip(frames: usize) -> Vec<u8> {
    const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3];
    const LAST_BLOCK: [u8; 2] = [3, 0];
    let (mut file, mut content) = (HEADER.to_vec(), flate2::Crc::new());
    for (bytes, times) in [(pcap_header(), 1), (record(FRAME_LEN), frames)] {
        let (mut block, mut checksum) = (Vec::with_capacity(FRAME_LEN), flate2::Crc::new());
        let mut encoder = Compress::new(Compression::best(), false);
        encoder.compress_vec(&bytes, &mut block, FlushCompress::Full).unwrap();
        checksum.update(&bytes);
        file.extend(block.repeat(times));
        (0..times).for_each(|_| content.combine(&checksum));
    }
    [&file[..], &LAST_BLOCK, &content.sum().to_le_bytes(), &content.amount().to_le_bytes()].concat()
}

/// Also with memory to spare, to show that it is rocemon that refuses and not the cap.
fn assert_window_refused(file: &[u8]) {
    for cap in [Cap::SMALL, Cap::mib(4096)] {
        assert_refused(&mut cap.replay(&save(file)), "limit of 128 MiB");
    }
}

#[test]
fn a_zstd_window_may_have_128_mib() {
    let [largest, next, two_gib] = [17 << 3, 17 << 3 | 1, 21 << 3];
    // A GiB in all, so that the window fills and wraps.
    assert_eq!(ONE_WINDOW.report(save(zstd(largest, 8192)))["totals"]["frames"], 8192);
    assert_window_refused(&zstd(next, 1));
    assert_window_refused(&zstd(two_gib, 1));
}

#[test]
fn an_xz_window_may_have_128_mib() {
    let [largest, next, two_gib] = [30, 31, 38];
    assert_eq!(ONE_WINDOW.report(save(xz(largest)))["totals"]["frames"], 1);
    assert_window_refused(&xz(next));
    assert_window_refused(&xz(two_gib));
}

#[test]
fn a_gzip_bomb_is_read_as_a_stream() {
    // As much as the whole cap, and no more, since a debug build inflates slowly.
    let frames = (40 << 20) / FRAME_LEN;
    let file = gzip(frames);
    assert!(file.len() * 500 < frames * FRAME_LEN);
    assert_eq!(Cap::SMALL.report(save(file))["totals"]["frames"], frames);
}
