//! The flow table, the list of flows, and the workers they are charged to.

use std::net::Ipv4Addr;

use rocemon::synth::{Packet, op};
use rocemon_testkit::capture::{capture, paced};
use rocemon_testkit::host;
use rocemon_testkit::process::json_of;
use rocemon_testkit::traffic::Connection;
use serde_json::{Value, json};

use crate::cap::{Cap, assert_refused};
use crate::{list, write};

const SECOND: u64 = 1_000_000_000;

fn qpns(flows: &Value) -> Vec<u64> {
    list(flows).iter().map(|flow| flow["qpn"].as_u64().unwrap()).collect()
}

#[test]
fn the_table_holds_131_072_flows_unless_told_and_4_000_000_at_most() {
    let file = paced([write(5, 0)]);
    assert_eq!(Cap::SMALL.report(&file)["monitor"]["flow_capacity"], 131_072);
    let largest = json_of(Cap::SMALL.replay(&file).arg("--max-flows=4000000"));
    assert_eq!(largest["monitor"]["flow_capacity"], 4_000_000);
    assert_refused(Cap::SMALL.replay(&file).arg("--max-flows=4000001"), "--max-flows");
}

#[test]
fn flows_past_the_table_are_counted_but_not_analysed() {
    let flood = (2..300_002).map(|qpn| write(qpn, 0));
    let gaps = [write(2, 2), write(300_000, 2)];
    let report = json_of(Cap::SMALL.replay(&paced(flood.chain(gaps))).arg("--max-flows=1000"));
    assert_eq!(report["totals"]["packets"], 300_002);
    assert_eq!(report["monitor"]["flows_tracked"], 1000);
    assert_eq!(report["monitor"]["untracked_packets"], 299_001);
    assert_eq!(qpns(&report["incidents"]), [2]);
}

#[test]
fn in_a_full_table_strays_make_room_after_2_s_and_others_after_a_minute() {
    // QP 2 sends three packets, QP 3 two, and the rest of the table never rests. Newcomers keep knocking.
    let expired_after = |seconds: u64| {
        let idle = [(2, 0), (2, 1), (2, 2), (3, 0), (3, 1)].map(|(qpn, psn)| (0, write(qpn, psn)));
        let busy = (0..=seconds)
            .flat_map(|second| (4..100).map(move |qpn| (second * SECOND, write(qpn, second as u32))));
        let file = capture(idle.into_iter().chain(busy));
        qpns(&json_of(Cap::SMALL.replay(&file).arg("--max-flows=64"))["expired_flows"])
    };
    assert_eq!([1, 3, 59, 61].map(expired_after), [&[][..], &[3], &[3], &[3, 2]]);
}

#[test]
fn closed_connections_make_room_before_a_flow_is_refused() {
    let connection = |number: u32| Connection::new(host(1), host(2), 2 * number);
    // The first stays open and idle, the second opens again, and the third goes on after its disconnect.
    let [mut idle, mut reopened, mut undead] = [1, 2, 3].map(connection);
    let life = |it: &mut Connection| [&it.open()[..], &it.exchange(3), &it.close()].concat();
    let start = [&idle.open()[..], &idle.exchange(3), &life(&mut reopened), &life(&mut undead)].concat();
    let mut later = [&reopened.open()[..], &reopened.exchange(3), &undead.exchange(3)].concat();
    later.extend((4..=2000).map(connection).flat_map(|mut it| life(&mut it)));
    later.extend(connection(2001).exchange(1).into_iter().chain(idle.loss()));
    let timed =
        (0..).zip(start).chain((SECOND / 2..).zip(later).map(|(at, it)| (at + (at - SECOND / 2) * 9999, it)));
    let file = capture(timed.map(|(at, packet)| (at, packet.frame())));

    let report = json_of(Cap::SMALL.replay(&file).arg("--max-flows=256"));
    assert_eq!((&report["monitor"]["untracked_packets"], qpns(&report["incidents"])), (&json!(0), vec![2]));
    let (tracked, expired) = (qpns(&report["flows"]), qpns(&report["expired_flows"]));
    assert!([2, 4, 6].iter().all(|qpn| tracked.contains(qpn) && !expired.contains(qpn)), "{tracked:?}");
    let with_room = Cap::SMALL.report(&file);
    assert_eq!((&report["totals"], qpns(&with_room["expired_flows"])), (&with_room["totals"], vec![]));
}

/// As CSV, since a debug build takes long over this much JSON.
#[test]
#[ignore = "slow"]
fn a_report_lists_131_072_flows_and_the_troubled_first() {
    let (last, gap) = (140_001, write(140_001, 2));
    let file = paced((2..=last).map(|qpn| write(qpn, 0)).chain([gap]));
    let flags = ["replay", "--format=csv", "--table=flows", "--max-flows=140000"];
    let output = Cap::mib(288).rocemon().args(flags).arg(file.path()).output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && stderr.contains("leaves out 8,928 flows"), "{stderr}");
    let table = String::from_utf8(output.stdout).unwrap();
    assert_eq!(table.lines().count(), 1 + 131_072);
    assert!(table.lines().next_back().unwrap().contains(&format!(",{last},")));
}

#[test]
fn a_report_lists_the_last_4_096_expired_flows_and_strays_push_none_out() {
    let real = (2..6000).flat_map(|qpn| (0..3).map(move |psn| write(qpn, psn)));
    let strays = (6000..12_000).map(|qpn| write(qpn, 0));
    let report = report_with_expiry(Cap::SMALL, real.chain(strays));
    assert_eq!(list(&report["expired_flows"]).len(), 4096);
    assert!(qpns(&report["expired_flows"]).iter().all(|qpn| (1000..6000).contains(qpn)));
}

#[test]
#[ignore = "slow"]
fn the_html_report_of_100_000_flows_with_long_names_stays_under_2_mb() {
    let address = |number: u32| Ipv4Addr::from_bits(0x0a00_0000 + number).into();
    let frame = |flow: u32, psn| {
        Packet::new(address(flow % 320), address(flow / 320), op::UC | op::WRITE_ONLY, 5, psn)
    };
    let gaps = (0..100_000).step_by(7).map(|flow| frame(flow, 2));
    let file = paced((0..100_000).map(|flow| frame(flow, 0)).chain(gaps).map(|packet| packet.headers()));
    let names: String = (0..320).map(|it| format!("{} {}{it}\n", address(it), "&".repeat(120))).collect();
    let names = crate::save(names);
    let mut command = Cap::mib(288).rocemon();
    let output = command
        .args(["replay", "--format=html", "--workers"])
        .args([names.path(), file.path()])
        .output()
        .unwrap();
    let page = String::from_utf8(output.stdout).unwrap();
    assert!(
        page.contains("in 100,000 flows") && page.ends_with("</html>\n"),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    assert!(page.len() < 2_000_000, "{}", page.len());
}

/// 500 frames a second through a small table, so that flows come and go and the report need not list them all.
fn report_with_expiry(cap: Cap, frames: impl Iterator<Item = Vec<u8>>) -> Value {
    let file = capture((0..).step_by(2_000_000).zip(frames));
    json_of(cap.replay(&file).args(["--max-flows=2048", "--flow-expiry=1s"]))
}

fn between(sender: u32, receiver: u32) -> Vec<u8> {
    let [src, dst] = [sender, receiver].map(|number| Ipv4Addr::from_bits(0x0a00_0000 + number).into());
    Packet::new(src, dst, op::WRITE_ONLY, 5, 0).headers()
}

#[test]
fn workers_past_16_384_share_one_name() {
    let report = report_with_expiry(Cap::mib(96), (1..20_000).map(|sender| between(sender, 0)));
    let workers = list(&report["workers"]);
    let others = workers.iter().find(|worker| worker["name"] == "(others)").unwrap();
    assert_eq!((workers.len(), &others["sent"]["packets"]), (16_384 + 1, &json!(20_000 - 16_384)));
}

#[test]
fn pairs_past_65_536_are_not_listed_but_their_workers_count_them() {
    let frames = (0..260).flat_map(|sender| (260..520).map(move |receiver| between(sender, receiver)));
    let report = report_with_expiry(Cap::mib(64), frames);
    let sent = list(&report["workers"]).iter().map(|worker| worker["sent"]["packets"].as_u64().unwrap());
    assert_eq!((list(&report["pairs"]).len(), sent.sum::<u64>()), (65_536, 260 * 260));
}
