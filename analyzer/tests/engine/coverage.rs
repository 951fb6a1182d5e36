//! What rocemon could not judge is named, spoils nothing else, and does not pass for health.

use rocemon::synth::{Packet, op};
use rocemon_testkit::traffic::Connection;
use rocemon_testkit::{host, tunnel};
use serde_json::{Value, json};

use crate::replay::{Timed, analysed, capture, in_brief, list, report};

const SECOND: u64 = 1_000_000_000;

fn paced(frames: impl IntoIterator<Item = Vec<u8>>) -> impl Iterator<Item = Timed> {
    (0..).step_by(1000).zip(frames)
}

fn healthy(link: &mut Connection, exchanges: usize) -> Vec<Packet> {
    (0..exchanges).flat_map(|_| link.exchange(4)).collect()
}

fn link(qpn: u32) -> Connection {
    Connection::new(host(1), host(2), qpn)
}

fn assert_is_unsure_and_says(report: &Value, text: &str) {
    let health = &report["health"];
    assert!(health["status"] != "healthy" && health.to_string().contains(text), "{health}");
    assert_eq!(report["totals"]["incidents"], 0);
}

#[test]
fn other_transports_are_named_and_not_sequenced() {
    let with = |opcode, port| {
        let packet =
            |psn: u32| Packet { port, payload_len: 64, ..Packet::new(host(1), host(2), opcode, 5, 7 * psn) };
        analysed(paced((0..100).map(|psn| packet(psn).headers())))
    };
    assert_is_unsure_and_says(&with(0xc6, 4791), "MRC");
    assert_is_unsure_and_says(&with(0x4a, 4791), "DC");
    assert_is_unsure_and_says(&with(op::WRITE_ONLY, 4793), "Ultra Ethernet");
}

#[test]
fn an_unknown_encapsulation_is_named_and_the_mirror_is_not_blamed() {
    let wrap =
        |packet: &Packet| tunnel::ip((host(8), host(9)), 47, &[&[0, 0, 0x12, 0x34], &packet.headers()]);
    let report = analysed(paced(healthy(&mut link(10), 10).iter().map(wrap)));
    assert_is_unsure_and_says(&report, "GRE protocol 0x1234");
    assert!(!report["health"].to_string().contains("mirror port"), "{}", report["health"]);
}

#[test]
fn a_snap_length_that_hides_naks_is_named() {
    let report = analysed(paced(healthy(&mut link(10), 50).iter().map(|packet| packet.cut(54))));
    assert_is_unsure_and_says(&report, "snap");
}

#[test]
fn one_absurd_timestamp_is_named_and_spoils_nothing() {
    let mut link = link(10);
    let packets = [healthy(&mut link, 20), link.loss(), healthy(&mut link, 20)].concat();
    let mut frames: Vec<_> = paced(packets.iter().map(Packet::headers)).collect();
    frames[50].0 += 400 * 24 * 3600 * SECOND;
    let report = report(capture(frames), &[]);
    let incidents: Vec<_> = list(&report, "incidents").iter().map(|it| &it["kind"]).collect();
    assert_eq!(json!([report["capture"]["absurd_timestamps"], incidents]), json!([1, ["loss"]]));
    assert!(report["time"].as_str().unwrap().starts_with("2027-01-15"), "{}", report["time"]);
}

#[test]
fn a_sniffer_that_keeps_a_fifth_in_bursts_is_lossy_and_not_sampled() {
    let packets = healthy(&mut link(10), 4000);
    let kept = packets.iter().enumerate().filter(|(index, _)| index % 100 < 20);
    let report = analysed(paced(kept.map(|(_, packet)| packet.headers())));
    let capture = &report["capture"];
    assert!(
        capture["sampled_one_in"].is_null() && capture["completeness"].as_f64() < Some(0.25),
        "{capture}"
    );
    assert_eq!(json!([report["totals"]["violations"], report["health"]["status"]]), json!([0, "unsure"]));
}

#[test]
fn copies_that_trail_by_half_a_millisecond_are_duplicates() {
    let originals: Vec<_> =
        (0..).step_by(5000).zip(healthy(&mut link(10), 200)).map(|(time, it)| (time, it.headers())).collect();
    let copies = originals.iter().map(|(time, frame)| (time + 500_001, frame.clone()));
    let mut frames: Vec<_> = originals.iter().cloned().chain(copies).collect();
    frames.sort_by_key(|&(time, _)| time);
    let totals = &analysed(frames)["totals"];
    assert_eq!(
        json!([totals["packets"], totals["mirror_duplicates"], totals["incidents"]]),
        json!([1000, 1000, 0])
    );
}

#[test]
fn a_peer_that_still_speaks_tcp_is_not_gone() {
    let cause = |speaks_tcp: bool| {
        let mut link = link(10);
        let mut frames: Vec<_> = paced(link.exchange(2).iter().map(Packet::headers)).collect();
        let request = link.write();
        for attempt in 1..6 {
            frames.push((
                u64::from(attempt) * SECOND,
                Packet { ip_id: 100 + attempt, ..request.clone() }.headers(),
            ));
            let segment = tunnel::ip((host(2), host(1)), 6, &[&[0, 22, 0xc0, 0], &[0x50; 40]]);
            frames.extend(speaks_tcp.then(|| (u64::from(attempt) * SECOND + 1000, segment)));
        }
        analysed(frames)["incidents"][0]["cause"].clone()
    };
    assert_eq!([cause(false), cause(true)], ["peer-silent", "path"]);
}

#[test]
fn parallel_qps_that_wait_at_once_lose_that_time_once() {
    let mut frames = Vec::new();
    for mut link in [10, 20, 30, 40].map(link) {
        frames.extend(paced(link.exchange(2).iter().map(Packet::headers)));
        let request = link.write();
        frames.push((10_000, request.headers()));
        frames.push((SECOND, Packet { ip_id: 99, ..request }.headers()));
        frames.push((SECOND + 1000, link.ack().headers()));
    }
    frames.sort_by_key(|&(time, _)| time);
    let report = analysed(frames);
    assert!(list(&report, "incidents").iter().all(|it| in_brief(it).starts_with("timeout")));
    let time_lost = report["totals"]["time_lost_s"].as_f64().unwrap();
    assert_eq!((list(&report, "incidents").len(), (time_lost * 10.0).round()), (4, 10.0));
}
