use std::collections::BTreeSet;
use std::process::Command;

use rocemon_testkit::process::rocemon;
use rocemon_testkit::sample;

use crate::{list, replay, report, run};

fn filter_in(command: &mut Command, lead: &str) -> String {
    let text = run(command).stdout;
    text.lines().find_map(|line| line.split_once(lead)).expect(&text).1.to_owned()
}

#[test]
fn the_text_report_why_and_the_html_report_give_the_same_filter() {
    let path = sample("wrap-loss.pcap");
    let filter = filter_in(&mut replay(&path), "Wireshark: ");
    assert_eq!(filter_in(rocemon().arg("why").arg(&path), "Wireshark filter: "), filter);
    assert!(run(replay(&path).arg("--format=html")).stdout.contains(&filter.replace('&', "&amp;")));
}

#[test]
#[ignore = "needs tshark"]
fn the_filter_of_an_incident_finds_its_frame_and_leaves_others_out() {
    for name in ["wrap-loss.pcap", "tail-loss.pcap", "bad-rkey.pcap", "cm-reject.pcap"] {
        let (path, mut tshark) = (sample(name), Command::new("tshark"));
        let filter = filter_in(&mut replay(&path), "Wireshark: ");
        let shown = run(tshark.arg("-r").arg(&path).args(["-Y", &filter, "-Tfields", "-eframe.number"]));
        let frames: BTreeSet<u64> = shown.stdout.lines().map(|line| line.parse().unwrap()).collect();
        let report = report(&mut replay(&path));
        let mut incidents = list(&report["incidents"]).iter();
        assert!(
            incidents.any(|it| frames.contains(&it["frame"].as_u64().unwrap())),
            "{name}: {}",
            shown.stderr
        );
        assert!(Some(frames.len() as u64) < report["totals"]["frames"].as_u64(), "{name}");
    }
}
