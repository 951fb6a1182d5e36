//! What switches report of themselves. The captures in `sflow/` are of real agents that were fed `write-4qp.pcap`.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::net::UdpSocket;
use std::path::{Path, PathBuf};
use std::process::Command;

use rocemon::synth::Packet;
use rocemon_testkit::monitor::Monitor;
use rocemon_testkit::sflow::{ACL, NO_BUFFER, datagram, discard, flow_sample, frame, pfc};
use rocemon_testkit::traffic::Connection;
use rocemon_testkit::{host, sample, tunnel};
use serde_json::{Value, json};

use crate::replay::{Timed, analysed, assert_engines_agree, capture, list, report};

fn real(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/engine/sflow").join(name)
}

#[test]
fn the_discards_of_hsflowd_agree_with_sflowtool() {
    let decoded = std::fs::File::open(real("hsflowd-roce-discards.sflowtool.jsonl.gz")).unwrap();
    let (mut expected, mut discards) = (BTreeMap::<_, u64>::new(), 0);
    for line in BufReader::new(flate2::read::GzDecoder::new(decoded)).lines() {
        let datagram: Value = serde_json::from_str(&line.unwrap()).unwrap();
        for sample in list(&datagram, "samples").iter().filter(|sample| sample["sampleType"] == "DISCARD") {
            discards += 1;
            if list(sample, "elements").iter().any(|element| element["discarded_UDPDstPort"] == "4791") {
                let text = |value: &Value| value.as_str().unwrap().replace('_', "-");
                *expected
                    .entry([&datagram["agent"], &sample["inputPort"], &sample["discardReason"]].map(text))
                    .or_default() += 1;
            }
        }
    }
    let report = report(real("hsflowd-roce-discards.pcap"), &[]);
    let row = |it: &Value| {
        let site = ["switch", "port", "reason"].map(|field| it[field].to_string().replace('"', ""));
        (site, it["packets"].as_u64().unwrap())
    };
    assert_eq!(BTreeMap::from_iter(list(&report, "drop_reports").iter().map(row)), expected);
    assert_eq!((expected.values().sum::<u64>(), &report["sflow"]["discards"]), (167, &json!(discards)));
    assert_eq!(
        (&report["diagnoses"][0]["switch"], &report["health"]["status"]),
        (&json!("10.9.0.1"), &json!("degraded"))
    );
}

#[test]
fn the_samples_of_real_agents_give_estimates_and_are_never_sequenced() {
    // pmacct sent to a port other than sFlow's.
    for (name, all, roce) in [("ovs-roce.pcap", 41, 37), ("pmacct-roce.pcap", 110, 101)] {
        let report = report(real(name), &[]);
        let counts =
            ["flow_samples", "roce_samples", "bad_datagrams"].map(|name| report["sflow"][name].clone());
        assert_eq!(counts, [all, roce, 0].map(Value::from), "{name}");
        assert_eq!(
            json!([report["totals"]["packets"], report["incidents"], report["health"]["status"]]),
            json!([0, [], "unsure"])
        );
        let sent = |worker: &Value| worker["estimated"]["sent"]["samples"].as_u64().unwrap();
        assert_eq!(list(&report, "workers").iter().map(sent).sum::<u64>(), roce);
    }
}

#[test]
fn two_switches_that_sample_one_flow_do_not_double_its_rate() {
    let packet = Connection::new(host(1), host(2), 100).write();
    let frames = (0..=10).flat_map(|second| {
        [1, 2].map(|switch| (second * 1_000_000_000, frame(&datagram(switch, &[flow_sample(1000, &packet)]))))
    });
    let sent = &analysed(frames)["workers"][0]["estimated"]["sent"];
    assert_eq!(json!([sent["packets"], sent["rates"]["packets_per_s"]]), json!([11_000, 1100.0]));
}

/// Five losses, each with a switch's `report` of it so long after.
fn reported_losses(delay_ns: u64, report: impl Fn(u32, &Packet) -> Vec<u8>) -> Vec<Timed> {
    let (mut connection, mut frames) = (Connection::new(host(1), host(2), 100), Vec::new());
    for round in 0..5 {
        let (start, packets) =
            (u64::from(round) * 100_000_000, [connection.exchange(20), connection.loss_after_tap()].concat());
        frames.push((start + 21_500 + delay_ns, report(round, &packets[21])));
        frames.extend((start..).step_by(1000).zip(packets.iter().map(Packet::frame)));
    }
    frames.sort();
    frames
}

#[test]
fn a_drop_notification_ties_its_incident_to_a_port_whichever_comes_first() {
    for delay_ns in [0, 900_000_000] {
        let report = analysed(reported_losses(delay_ns, |_, lost| {
            frame(&datagram(1, &[discard(9, NO_BUFFER, lost)]))
        }));
        let site = json!({ "switch": "10.9.0.1", "port": 9, "reason": "no-buffer" });
        assert_eq!(Vec::from_iter(list(&report, "incidents").iter().map(|it| &it["dropped_at"])), [&site; 5]);
        let [diagnosis] = list(&report, "diagnoses") else { panic!("{}", report["diagnoses"]) };
        assert_eq!(
            json!([diagnosis["switch"], diagnosis["port"], diagnosis["incidents"]]),
            json!(["10.9.0.1", 9, 5])
        );
    }
}

#[test]
fn drops_of_other_hosts_packets_are_a_diagnosis_of_their_own() {
    let other = Connection::new(host(3), host(4), 200).write();
    let report = analysed(reported_losses(0, |_, _| frame(&datagram(1, &[discard(9, ACL, &other)]))));
    let [wire, switch] = list(&report, "diagnoses") else { panic!("{}", report["diagnoses"]) };
    assert_eq!(wire["switch"], Value::Null);
    assert_eq!(
        switch["summary"],
        "Switch 10.9.0.1 port 9 (acl) dropped 5 packets from 10.0.0.3 to 10.0.0.4."
    );
}

fn drop_session() -> tempfile::NamedTempFile {
    capture(reported_losses(0, |round, lost| {
        tunnel::erspan2((host(200), host(99)), 12, round, &lost.frame())
    }))
}

#[test]
fn an_erspan_session_of_dropped_packets_is_not_sequenced_once_it_is_declared() {
    let report = report(drop_session(), &["--drop-session", "12"]);
    assert_eq!(json!([report["totals"]["packets"], report["totals"]["incidents"]]), json!([5 * 27, 5]));
    assert_eq!(
        json!([report["drop_reports"][0]["packets"], report["diagnoses"][0]["switch"]]),
        json!([5, "10.0.0.200"])
    );
}

#[test]
#[ignore = "needs root"]
fn the_probe_takes_drop_reports_as_replay_does() {
    assert_engines_agree(drop_session(), &["--drop-session", "12"], "");
    assert_engines_agree(real("hsflowd-roce-discards.pcap"), &[], "");
}

#[test]
fn pfc_counters_count_from_their_first_report_across_a_wrap_and_a_clearing() {
    let counters = [(500, u32::MAX - 999), (520, 2000), (0, 0), (5, 1000)];
    let frames =
        counters.map(|(pauses, micros)| frame(&datagram(1, &[pfc(9, pauses, micros), pfc(10, 7, 7)])));
    let ports = &analysed((0..).zip(frames))["congestion"]["switch_ports"];
    assert_eq!(
        json!([ports[0]["port_name"], ports[0]["received"], ports[0]["paused_s"], ports[1]]),
        json!(["swp9", 25, 0.004, null])
    );
}

#[test]
fn a_port_that_is_paused_for_long_is_a_diagnosis() {
    let report = |second: u32| {
        (u64::from(second) * 1_000_000_000, frame(&datagram(1, &[pfc(9, 3000 * second, 400_000 * second)])))
    };
    let found = &analysed([0, 10, 20].map(report))["diagnoses"];
    assert_eq!(
        json!([found[0]["kind"], found[0]["port"], found[0]["cost_share"], found[1]]),
        json!(["pause", 9, 0.4, null])
    );
}

#[test]
fn sonics_pause_counts_are_the_other_way_round() {
    let found = analysed((0..).zip([0, 500].map(|pauses| frame(&datagram(1, &[pfc(9, pauses, u32::MAX)])))));
    let port = &found["congestion"]["switch_ports"][0];
    assert_eq!(json!([port["sent"], port["received"], port["paused_s"]]), json!([500, 0, 0.0]));
}

#[test]
fn every_pausing_port_is_listed_up_to_the_limit_and_the_rest_are_counted() {
    let report = |micros| {
        let samples =
            Vec::from_iter((0..65_540).map(|port| pfc(port, 0, if port < 300 { micros } else { 0 })));
        Vec::from_iter(samples.chunks(500).map(|samples| frame(&datagram(1, samples))))
    };
    let found = analysed((0..).zip([report(0), report(1000)].concat()));
    let listed = found["congestion"]["switch_ports"].as_array().unwrap().len();
    assert_eq!((listed, &found["sflow"]["samples_omitted"]), (300, &json!(8)));
}

#[test]
fn a_datagram_cut_anywhere_is_counted_as_bad_and_keeps_its_whole_samples() {
    let sample = discard(9, ACL, &Connection::new(host(1), host(2), 100).write());
    let whole = datagram(1, &[sample.clone(), sample.clone()]);
    let sflow = &analysed((0..whole.len()).map(|length| (length as u64, frame(&whole[..length]))))["sflow"];
    assert_eq!(json!([sflow["bad_datagrams"], sflow["discards"]]), json!([whole.len(), sample.len()]));
}

/// Also returns the address at which it listens.
fn collector() -> (Monitor, String) {
    let monitor = Monitor::start("--sflow 0");
    let address =
        monitor.process.stderr.split("listening on ").nth(1).unwrap().split(' ').next().unwrap().to_owned();
    assert!(address.starts_with("127.0.0.1:"), "{address}");
    (monitor, address)
}

#[test]
fn live_sflow_needs_no_mirror_and_shows_in_the_metrics() {
    let ((monitor, address), agent) = (collector(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let dropped = discard(9, NO_BUFFER, &Connection::new(host(1), host(2), 100).write());
    agent.send_to(b"not sFlow", &address).unwrap();
    agent.send_to(&datagram(1, &[dropped]), &address).unwrap();
    monitor.wait_until("rocemon_sflow_datagrams_total", 2);
    let series = [
        "rocemon_sflow_bad_datagrams_total",
        r#"rocemon_switch_dropped_packets_total{switch="10.9.0.1",port="9",reason="no-buffer"}"#,
        r#"rocemon_diagnosis{kind="lossy-link",severity="warning",worker="",place="switch 10.9.0.1 port 9"}"#,
    ];
    // The diagnosis comes with the next assessment.
    monitor.wait_until(series[2], 1);
    assert_eq!(series.map(|series| monitor.metric(series)), [1.0; 3], "{}", monitor.page());
    assert_eq!(monitor.process.report()["drop_reports"][0]["senders"], json!(["10.0.0.1"]));
}

#[test]
#[ignore = "needs pmacct"]
fn pmacct_is_heard_on_loopback() {
    let ((monitor, address), settings) = (collector(), tempfile::NamedTempFile::new().unwrap());
    let file = sample("write-4qp.pcap");
    let lines = [
        format!("pcap_savefile: {}", file.display()),
        format!("sfprobe_receiver: {address}"),
        "plugins: sfprobe\nsfprobe_agentip: 127.0.0.1\nsampling_rate: 4\n".to_owned(),
    ];
    std::fs::write(&settings, lines.join("\n")).unwrap();
    let output = Command::new("/usr/sbin/pmacctd").arg("-f").arg(settings.path()).output().unwrap();
    println!("{}", String::from_utf8_lossy(&output.stderr));
    monitor.wait_until("rocemon_sflow_datagrams_total", 1);

    let (live, whole) = (monitor.process.report(), report(file, &[]));
    let estimate = |worker: &Value| worker["estimated"]["sent"]["packets"].as_f64().unwrap();
    let share = list(&live, "workers").iter().map(estimate).sum::<f64>()
        / whole["totals"]["packets"].as_f64().unwrap();
    assert!(live["sflow"]["bad_datagrams"] == 0 && (0.5..1.5).contains(&share), "{share}: {}", live["sflow"]);
}
