//! Sprayed QPs in lockstep, with and without loss and selective repeat.

use std::collections::BTreeSet;

use rocemon_testkit::spraying::{Sprayed, Spraying};
use serde_json::{Value, json};

use crate::replay::{analysed, assert_engines_agree, capture, list};

const FAULTLESS: Spraying = Spraying { qps: 8, messages: 256, depth: 100, loss: 0.0, is_segmented: false };

fn frames(run: &Sprayed) -> impl Iterator<Item = (u64, Vec<u8>)> {
    run.packets.iter().map(|(time, packet)| (*time, packet.headers()))
}

fn assert_no_wrong_pair(report: &Value) {
    for flow in list(report, "flows") {
        let (qpn, peer) = (flow["qpn"].as_u64().unwrap(), flow["peer_qpn"].as_u64());
        assert!(peer.is_none_or(|peer| peer.abs_diff(qpn) == 100), "{qpn} is paired with {peer:?}");
    }
}

#[test]
fn counts_are_exact_and_nothing_is_wrong_up_to_1024_packets_deep() {
    for (seed, depth) in (0..12).zip([16, 100, 500, 1024].into_iter().cycle()) {
        let run = Spraying { depth, is_segmented: seed % 3 == 0, ..FAULTLESS }.simulate(seed);
        let report = analysed(frames(&run));
        let (totals, capture) = (&report["totals"], &report["capture"]);
        assert_eq!(
            json!([
                totals["packets"],
                totals["messages"],
                totals["resent_packets"],
                capture["completeness"],
                report["health"]["status"]
            ]),
            json!([run.packets.len(), run.messages, 0, 1.0, "healthy"]),
            "seed {seed}"
        );
        assert!(totals["incidents"].as_u64() <= Some(8), "seed {seed}: {}", report["kinds"]);
        let mut depths = list(&report, "flows").iter().filter_map(|flow| flow["reorder_depth"].as_u64());
        assert_eq!(depths.by_ref().filter(|&found| found <= depth.into()).count(), 8, "seed {seed}");
        assert_no_wrong_pair(&report);
    }
}

#[test]
fn deeper_reordering_is_owned_up_to_and_blames_nobody() {
    let report = analysed(frames(&Spraying { qps: 2, messages: 2048, depth: 8000, ..FAULTLESS }.simulate(1)));
    assert_eq!(
        json!([report["monitor"]["reordering_too_deep"], report["health"]["status"]]),
        json!([true, "unsure"]),
        "{}",
        report["kinds"]
    );
}

#[test]
fn each_loss_under_spraying_is_found_with_its_side_and_its_one_retransmission() {
    for (seed, depth) in (20..28).zip([16, 300].into_iter().cycle()) {
        let run = Spraying { depth, loss: 0.0005, is_segmented: seed % 4 < 2, ..FAULTLESS }.simulate(seed);
        let report = analysed(frames(&run));
        let costly = list(&report, "incidents").iter().filter(|it| it["severity"] != "info");
        let found: BTreeSet<_> =
            costly.map(|it| format!("{} {} {} {}", it["kind"], it["qpn"], it["psn"], it["where"])).collect();
        let side = |is_before_tap| if is_before_tap { "before-tap" } else { "after-tap" };
        let lost = run
            .losses
            .iter()
            .map(|&(qpn, psn, is_before)| format!("\"loss\" {qpn} {psn} {:?}", side(is_before)));
        assert_eq!(found, lost.collect(), "seed {seed}");
        assert!(!found.is_empty());
        let totals = &report["totals"];
        assert_eq!(
            json!([totals["resent_packets"], totals["messages"]]),
            json!([run.losses.len(), run.messages]),
            "seed {seed}"
        );
        assert_no_wrong_pair(&report);
    }
}

#[test]
#[ignore = "needs root"]
fn the_engines_agree_on_sprayed_traffic() {
    let run = Spraying { qps: 2, depth: 300, loss: 0.002, is_segmented: true, ..FAULTLESS }.simulate(3);
    assert_engines_agree(capture(frames(&run)), &[], "");
}
