//! How deep the parser goes.

use rocemon_testkit::capture::paced;
use rocemon_testkit::{host, tunnel};
use serde_json::json;

use crate::cap::Cap;
use crate::write;

fn tagged(tags: usize, frame: &[u8]) -> Vec<u8> {
    [&frame[..12], &[0x81, 0, 0, 7].repeat(tags), &frame[12..]].concat()
}

/// Puts 106 bytes and the tags in front: ERSPAN III over IPv6, with the longest extension header.
fn long_tunnel(tags: usize, frame: &[u8]) -> Vec<u8> {
    const NEXT_HEADER_AT: usize = 20;
    const DESTINATION_OPTIONS: u8 = 60;
    let ends = ("fd00::1".parse().unwrap(), "fd00::2".parse().unwrap());
    let plain = tunnel::erspan3(ends, 1, 0, frame);
    let extension = [&[plain[NEXT_HEADER_AT], 3][..], &[0; 30]].concat();
    tagged(tags, &tunnel::ip(ends, DESTINATION_OPTIONS, &[&extension, &plain[14 + 40..]]))
}

/// Only the first frame is analysed, and the others are counted as `class`.
#[track_caller]
fn assert_only_first_is_read(frames: &[Vec<u8>], class: &str) {
    let report = Cap::SMALL.report(paced(frames.to_vec()));
    assert_eq!((&report["totals"]["packets"], &report["flows"][0]["qpn"]), (&json!(1), &json!(5)));
    assert_eq!(report["capture"]["other"], json!({class: frames.len() - 1}));
}

#[test]
fn tunnels_are_followed_two_deep() {
    let wrap = |frame: Vec<u8>, _| tunnel::vxlan((host(8), host(9)), 7, &frame);
    let nested = |depth: u32| (0..depth).fold(write(3 + depth, 0), wrap);
    assert_only_first_is_read(&[2, 3, 1000].map(nested), "tunnel-too-deep");
}

#[test]
fn an_inner_frame_starts_within_224_bytes() {
    let starting_at = |offset: usize, qpn| {
        let frame = long_tunnel(2, &long_tunnel((offset - 220) / 4, &write(qpn, 0)));
        assert_eq!(frame.len(), offset + write(qpn, 0).len());
        frame
    };
    assert_only_first_is_read(&[starting_at(224, 5), starting_at(228, 6)], "tunnel-too-deep");
}

#[test]
fn each_layer_may_have_two_vlan_tags() {
    let frame = |outer, inner, qpn| {
        tagged(outer, &tunnel::erspan2((host(8), host(9)), 1, qpn, &tagged(inner, &write(qpn, 0))))
    };
    assert_only_first_is_read(
        &[frame(2, 2, 5), frame(2, 3, 6), frame(3, 2, 7), frame(10_000, 0, 8)],
        "non-ip",
    );
}
