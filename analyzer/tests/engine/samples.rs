//! The project's own captures of Soft-RoCE, whose faults `captures/README.md` lists.

use rocemon_testkit::sample;
use serde_json::json;

use crate::replay::{in_brief, list, report};

#[test]
fn each_sample_gets_its_verdict() {
    let samples: [(&str, &[&str]); 6] = [
        ("write-4qp", &[]),
        ("cm-rping", &[]),
        ("wrap-loss", &["loss before-tap 16777214+1"]),
        ("tail-loss", &["timeout 8275726"]),
        ("black-hole.sent", &["stall 16757125"]),
        ("cm-reject", &["rejected 22"]),
    ];
    for (name, expected) in samples {
        let report = report(sample(&format!("{name}.pcap")), &[]);
        assert_eq!(list(&report, "incidents").iter().map(in_brief).collect::<Vec<_>>(), expected, "{name}");
    }
}

#[test]
fn the_headline_has_the_timeout_that_took_most_of_the_transfer() {
    let report = report(sample("write-loss-random.pcap"), &[]);
    assert!(report["health"]["headline"].as_str().unwrap().contains(". A timeout"), "{}", report["health"]);
}

#[test]
fn a_connections_life_is_told() {
    let report = report(sample("cm-rping.pcap"), &[]);
    let [connection] = list(&report, "connections") else { panic!("{}", report["connections"]) };
    let messages: Vec<_> =
        list(connection, "timeline").iter().map(|event| event["message"].as_str().unwrap()).collect();
    assert_eq!(messages[..4], ["REQ", "REP", "RTU", "DREQ"]);
    assert_eq!((&connection["state"], &connection["service_port"]), (&json!("closed"), &json!(7174)));
    assert!(
        list(&report, "flows")
            .iter()
            .filter(|flow| flow["transport"] == "RC")
            .all(|flow| flow["paired_by"] == "cm")
    );
}

#[test]
fn a_dead_job_says_who_is_retrying() {
    let health = &report(sample("black-hole.sent.pcap"), &[])["health"];
    assert_eq!((&health["status"], &health["stop"]["retrying"]), (&json!("critical"), &json!(["10.0.0.2"])));
}
