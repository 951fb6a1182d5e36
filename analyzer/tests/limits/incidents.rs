//! PSN gaps that await a verdict, and the list of verdicts.

use rocemon::synth::{Packet, op, syndrome};
use rocemon_testkit::capture::{capture, paced};
use rocemon_testkit::host;
use rocemon_testkit::traffic::Connection;
use serde_json::json;

use crate::cap::Cap;
use crate::{list, write};

#[test]
fn past_200_000_psn_gaps_the_oldest_are_settled_early_and_totals_stay_exact() {
    // The ACK shows that only the mirror missed them, but it comes too late for the first 50,000.
    let ack = Packet::new(host(2), host(1), op::ACK, 6, 500_000).headers();
    let report = Cap::mib(352).report(paced((0..=250_000).map(|index| write(5, 2 * index)).chain([ack])));
    assert_eq!(report["monitor"]["holes_settled_early"], 50_000);
    // A gap is a warning unless it is uncertain.
    assert_eq!(
        [&report["kinds"]["gap"]["info"], &report["kinds"]["capture-loss"]["info"]],
        [50_000, 200_000]
    );
    assert_eq!([&report["totals"]["violations"], &report["totals"]["packets"]], [50_000, 250_002]);
    assert_eq!((list(&report["incidents"]).len(), &report["incidents_omitted"]), (10_000, &json!(240_000)));
}

#[test]
fn late_packets_count_exactly_as_deep_as_the_window_and_the_report_says_when_they_were_deeper() {
    for (gaps, is_exact) in [(4, true), (700, true), (3000, false)] {
        let (early, late) = ((0..=gaps).map(|index| 2 * index), (0..gaps).map(|index| 2 * index + 1));
        let report = Cap::SMALL.report(paced(early.chain(late).map(|psn| write(5, psn))));
        let monitor = &report["monitor"];
        assert_eq!(
            monitor["messages_may_be_short"] == false && monitor["reordering_too_deep"] == false,
            is_exact,
            "{gaps}"
        );
        assert_eq!(report["totals"]["messages"] == 2 * gaps + 1, is_exact, "{gaps}");
    }
}

#[test]
fn of_more_than_10_000_incidents_the_least_severe_and_oldest_go() {
    let mut dying = Connection::new(host(3), host(4), 8);
    let mut packets = dying.exchange(2);
    packets.extend([dying.write(), Packet { syndrome: syndrome::REMOTE_ACCESS, ..dying.ack() }]);
    let fatal = packets.iter().map(|packet| (0, packet.headers()));
    let gaps = (0..=12_000).map(|index| (10_000_000_000, write(5, 2 * index)));

    let report = Cap::mib(64).report(capture(fatal.chain(gaps)));
    let incidents = list(&report["incidents"]);
    assert_eq!((incidents.len(), &report["incidents_omitted"]), (10_000, &json!(2001)));
    assert_eq!(incidents[0]["kind"], "fatal-nak");
    assert_eq!(incidents[1]["psn"], 2 * 2001 + 1);
    assert_eq!(report["totals"]["incidents"], 12_001);
}
