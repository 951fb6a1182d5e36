//! What the report says of the tap, of tenants and of congestion.

use rocemon::synth::{Packet, op};
use rocemon_testkit::traffic::Connection;
use rocemon_testkit::{host, sample, tunnel};
use serde_json::{Value, json};

use crate::replay::{capture, list, paced, report};

fn healthy(qpn: u32, exchanges: usize) -> Vec<Packet> {
    let mut connection = Connection::new(host(1), host(2), qpn);
    (0..exchanges).flat_map(|_| connection.exchange(3)).collect()
}

fn findings(report: &Value) -> String {
    report["health"]["findings"].to_string()
}

#[test]
fn tenants_with_one_address_stay_apart_and_say_where_they_were_seen() {
    let ends = (host(100), host(101));
    let frames = healthy(10, 2)
        .into_iter()
        .flat_map(|packet| [1, 2].map(|vni| tunnel::vxlan(ends, vni, &packet.frame())));
    let report =
        report(paced((0..).zip(frames).map(|(number, frame)| tunnel::erspan3(ends, 7, number, &frame))), &[]);
    assert_eq!((&report["totals"]["packets"], &report["totals"]["incidents"]), (&json!(16), &json!(0)));
    let flows = list(&report, "flows");
    assert_eq!(flows.iter().map(|flow| flow["vni"].as_u64().unwrap()).collect::<Vec<_>>(), [1, 2, 1, 2]);
    assert_eq!(
        (&flows[0]["seen"]["erspan_source"], &flows[0]["seen"]["erspan_session"]),
        (&json!("10.0.0.100"), &json!(7))
    );
}

#[test]
fn holes_in_erspan_sequence_numbers_are_capture_loss() {
    let frames = (u32::MAX - 3..).take(3).chain(0..).zip(healthy(10, 5));
    let frames = frames
        .map(|(sequence, packet)| tunnel::erspan2((host(100), host(101)), 3, sequence, &packet.frame()));
    let capture = &report(paced(frames), &[])["capture"];
    assert_eq!(
        capture["erspan"],
        json!([{ "source": "10.0.0.100", "session": 3, "frames": 20, "missed": 1 }])
    );
    assert_eq!((capture["completeness"].as_f64().unwrap() * 21.0).round(), 20.0);
}

#[test]
fn a_sampled_mirror_is_named_and_not_judged() {
    let report = report(paced(healthy(10, 2000).iter().step_by(13).map(Packet::frame)), &[]);
    assert_eq!((&report["health"]["status"], &report["totals"]["violations"]), (&json!("unsure"), &json!(0)));
    assert!((10..=16).contains(&report["capture"]["sampled_one_in"].as_u64().unwrap()));
}

#[test]
fn filters_keep_what_they_name() {
    let tagged = healthy(10, 1).into_iter().map(|packet| Packet { vlan: Some(5), ..packet });
    let other = Connection::new(host(200), host(201), 30).exchange(1);
    let file = capture((0..).step_by(1_000_000_000).zip(tagged.chain(other).map(|packet| packet.frame())));
    for (flags, packets) in
        [(["--vlan", "5"], 4), (["--qpn", "0xb"], 1), (["--host", "10.0.0.128/25"], 2), (["--from", "3s"], 3)]
    {
        let report = report(&file, &flags);
        assert_eq!(
            (&report["totals"]["packets"], &report["capture"]["filtered"]),
            (&json!(packets), &json!(6 - packets)),
            "{flags:?}"
        );
    }
}

#[test]
fn another_port_needs_its_flag() {
    let file = paced(healthy(10, 1).into_iter().map(|packet| Packet { port: 5000, ..packet }.frame()));
    assert!(report(&file, &[])["health"]["headline"].as_str().unwrap().contains("--port"));
    assert_eq!(report(&file, &["--port", "5000"])["totals"]["packets"], 4);
}

#[test]
fn cnps_are_charged_to_the_flow_that_must_slow_down() {
    let marked = healthy(10, 2)
        .into_iter()
        .map(|packet| Packet { tos: packet.tos | u8::from(packet.opcode != op::ACK), ..packet });
    let marked: Vec<_> = marked.map(|packet| packet.frame()).collect();
    assert!(findings(&report(paced(marked.clone()), &[])).contains("No CNP follows"));

    let cnp = Packet { payload_len: 16, tos: 48 << 2, ..Packet::new(host(2), host(1), op::CNP, 11, 0) };
    let report = report(paced(marked.into_iter().chain([cnp.frame()])), &[]);
    let flow = &list(&report, "flows")[0];
    assert_eq!((&flow["ce_packets"], &flow["cnps"], &flow["dscp"]), (&json!(6), &json!(1), &json!(26)));
    assert_eq!(findings(&report), "[]");
}

#[test]
fn odd_classes_and_shared_ports_are_pointed_out() {
    let usual = [10, 20, 30, 40].into_iter().flat_map(|qpn| healthy(qpn, 1));
    let odd = healthy(50, 1).into_iter().map(|packet| Packet { tos: 0, ..packet });
    let findings = findings(&report(paced(usual.chain(odd).map(|packet| packet.frame())), &[]));
    for expected in [
        "DSCP 0 instead of DSCP 26",
        "5 QPs from 10.0.0.1 to 10.0.0.2 share UDP source port",
        "not ECN-capable",
    ] {
        assert!(findings.contains(expected), "{findings}");
    }
}

#[test]
fn the_icrc_is_good_bad_or_unverifiable() {
    assert_eq!(
        report(sample("cm-rping.pcap"), &["--icrc"])["capture"]["icrc"],
        json!({ "good": 75, "bad": 0, "unverifiable": 0 })
    );
    let packets = healthy(10, 1);
    let report = report(paced([packets[0].frame(), packets[1].cut(100)]), &["--icrc"]);
    assert_eq!(report["capture"]["icrc"], json!({ "good": 0, "bad": 1, "unverifiable": 1 }));
    assert!(findings(&report).contains("rewrote the headers"));
}

#[test]
fn a_clock_that_steps_back_does_no_harm() {
    let mut connection = Connection::new(host(1), host(2), 10);
    let packets = [connection.exchange(30), connection.exchange(30), connection.loss()].concat();
    let time = |index: u64| index * 1000 + if index < 20 { 3_600_000_000_000 } else { 0 };
    let report = report(capture((0..).map(time).zip(packets.iter().map(Packet::frame))), &[]);
    let [incident] = list(&report, "incidents") else { panic!("{}", report["incidents"]) };
    assert_eq!(
        (&incident["kind"], &incident["time"]),
        (&json!("loss"), &json!("2027-01-15T08:00:00.000062000Z"))
    );
}
