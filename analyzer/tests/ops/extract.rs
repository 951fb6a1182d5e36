use std::fs::{self, File};
use std::process::Command;

use rocemon::synth::Packet;
use rocemon_testkit::capture::capture;
use rocemon_testkit::host;
use rocemon_testkit::traffic::Connection;
use serde_json::{Value, json};

use crate::scene::{Outcome, Recording, Scene, assert_says, loss};

fn with_packets(packets: &[Packet]) -> Scene {
    let scene = Scene::new();
    Recording::new(File::create(scene.path("in")).unwrap()).add(packets);
    scene
}

/// The report of what `extract` writes to `out`.
fn extracted(scene: &Scene, words: &str) -> Value {
    scene.run(&format!("extract -w out {words}"), &[]).expect(0);
    scene.run("replay out --format json", &[]).json()
}

fn column(report: &Value, table: &str, field: &str) -> Vec<Value> {
    report[table].as_array().unwrap().iter().map(|row| row[field].clone()).collect()
}

fn bytes_as_text(scene: &Scene, name: &str) -> String {
    String::from_utf8_lossy(&fs::read(scene.path(name)).unwrap()).into_owned()
}

#[test]
fn a_connection_is_chosen_by_either_qpn_or_its_incident_and_keeps_both_directions() {
    let scene = Scene::new().with_losses(3);
    for choice in ["--qpn 0x4c", "--qpn 4159", "--qpn 0x4c --host 10.0.0.2", "--incident 2"] {
        let report = extracted(&scene, &format!("losses.pcap {choice}"));
        assert_eq!(column(&report, "flows", "qpn"), [0x103f, 0x4c], "{choice}");
        assert_eq!(
            (&report["totals"]["frames"], column(&report, "incidents", "psn")),
            (&json!(9), vec![json!(5098)])
        );
        let text = bytes_as_text(&scene, "out");
        assert_says(&text, "incident 2: warning loss (before-tap)");
        assert!(!text.contains("incident 1") && !text.contains("incident 3"));
    }
}

#[test]
fn a_host_is_chosen_by_address_subnet_or_name_and_a_period_by_its_times() {
    let scene = with_packets(&[loss(0), Connection::new(host(4), host(1), 100).exchange(4)].concat());
    scene.write("names", "10.0.0.4 gpu-4");
    let choices = [
        ("", 14),
        ("--host 10.0.0.1", 14),
        ("--host 10.0.0.2", 9),
        ("--host 10.0.0.4/30", 5),
        ("--host gpu-4 --workers names", 5),
        ("--from 200us --until 500us", 4),
    ];
    for (choice, frames) in choices {
        assert_eq!(extracted(&scene, &format!("in {choice}"))["totals"]["frames"], frames, "{choice}");
    }
}

#[test]
fn each_incident_of_the_samples_is_found_again_in_its_extract() {
    let essence =
        |it: &Value| ["kind", "where", "src", "qpn", "psn", "missing"].map(|field| it[field].clone());
    for name in
        ["bad-rkey", "black-hole.sent", "cm-reject", "rnr", "tail-loss", "wrap-loss", "write-loss-random"]
    {
        let name = format!("{name}.pcap");
        let scene = Scene::new().with_sample(&name);
        let incidents = scene.run("replay --format json", &[&name]).json()["incidents"].take();
        assert!(incidents[0].is_object(), "{name}");
        for incident in incidents.as_array().unwrap().iter().take(3) {
            let report = extracted(&scene, &format!("{name} --incident {}", incident["id"]));
            assert!(
                report["incidents"].as_array().unwrap().iter().any(|it| essence(it) == essence(incident)),
                "{name}"
            );
        }
    }
}

#[test]
fn a_connection_keeps_its_own_set_up_and_no_data_unless_asked() {
    let packets = [100, 200].map(|qpn| {
        let mut link = Connection::new(host(1), host(2), qpn);
        let mut packets = [&link.open()[..], &link.exchange(2), &link.close()].concat();
        // Where the private data of a REQ, a REP and an RTU begin.
        for (packet, at) in packets.iter_mut().zip([164, 60, 32]) {
            packet.data[at..at + 4].copy_from_slice(b"MINE");
        }
        packets[3] = Packet { data: b"MINE".repeat(16), payload_len: 0, ..packets[3].clone() };
        packets
    });
    let scene = with_packets(&packets.concat());
    for (flag, copies) in [("", 0), ("--payload", 19)] {
        let report = extracted(&scene, &format!("in --qpn 200 {flag}"));
        assert_eq!(report["totals"]["frames"], 8);
        assert_eq!(column(&report, "connections", "server_qpn"), [200]);
        assert_eq!(column(&report, "connections", "state"), ["closed"]);
        let text = bytes_as_text(&scene, "out");
        assert_eq!((text.matches("MINE").count(), text.contains("Malformed Packet")), (copies, copies == 0));
    }
}

#[test]
fn a_pause_storm_keeps_its_pause_frames() {
    let mut link = Connection::new(host(1), host(2), 100);
    let traffic = (0..20).flat_map(|_| link.exchange(4)).map(|packet| packet.frame());
    let pause =
        [&[1, 0x80, 0xc2, 0, 0, 1, 2, 0, 0, 0, 0, 9, 0x88, 8, 1, 1, 0][..], &[0xff; 17], &[0; 26]].concat();
    let scene = Scene::new();
    scene.write(
        "in",
        fs::read(capture((0..).step_by(200_000).zip(traffic.chain(vec![pause; 10_000])))).unwrap(),
    );
    let report = extracted(&scene, "in --incident 1");
    assert_eq!(column(&report, "incidents", "kind"), ["pause-storm"]);
    assert_eq!(
        (&report["totals"]["packets"], &report["totals"]["pause_frames"]),
        (&json!(100), &json!(10_000))
    );
}

#[test]
fn frames_of_other_link_types_stay_readable() {
    let scene = Scene::new();
    let cooked = [&[0; 14][..], &[8, 0]].concat();
    for (link_type, link_header) in [(101, &[][..]), (113, &cooked)] {
        let mut file = [0xa1b2_c3d4, 0x4_0002, 0, 0, 65_535, link_type].map(u32::to_le_bytes).concat();
        for (packet, micros) in loss(0).iter().zip((0..).step_by(100)) {
            let frame = [link_header, &packet.frame()[14..]].concat();
            file.extend([1, micros, frame.len() as u32, frame.len() as u32].map(u32::to_le_bytes).concat());
            file.extend(frame);
        }
        scene.write("in", file);
        assert_eq!(column(&extracted(&scene, "in"), "incidents", "kind"), ["loss"], "{link_type}");
    }
}

#[test]
fn a_flow_with_no_known_opposite_is_said_to_be_so() {
    let scene = with_packets(&loss(0)[..1]);
    assert_says(&scene.run("extract in --qpn 0x103e -w out", &[]).expect(0).stderr, "opposite direction");
}

#[test]
fn a_mistake_is_explained_and_leaves_every_file_as_it_was() {
    let scene = Scene::new().with_losses(1);
    scene.write("out", "mine");
    let mistakes = [
        ("losses.pcap -w out --incident 9", "no incident 9"),
        ("losses.pcap -w out --qpn 9", "no RoCE packet matches"),
        ("losses.pcap -w ./losses.pcap", "would write over"),
        ("losses.pcap -w no/such/folder", "cannot write no/such/folder"),
        ("losses.pcap -w /dev/full", "No space left"),
        ("- -w out", "save it to a file"),
        ("absent -w out", "absent"),
    ];
    for (words, reason) in mistakes {
        assert_says(&scene.run(&format!("extract {words}"), &[]).expect(2).stderr, reason);
    }
    assert_eq!((scene.read("out"), fs::read_dir(scene.path("")).unwrap().count()), ("mine".to_owned(), 2));
}

#[test]
#[ignore = "needs tshark"]
fn wireshark_shows_the_verdict_and_why_a_packet_without_payload_looks_malformed() {
    let scene = Scene::new().with_losses(1);
    let run = |program, words: &str| {
        Outcome::of(scene.set_up(Command::new(program).args(words.split(' ')))).expect(0).stdout
    };
    let fields = "-r out -T fields -e infiniband.bth.psn -e frame.len -e _ws.col.Info -e frame.comment";
    scene.run("extract losses.pcap -w out", &[]).expect(0);
    let shown = run("tshark", fields);
    let lines: Vec<_> = shown.lines().collect();
    assert!(lines[4].starts_with("1003\t138\t") && lines[4].contains("warning loss (before-tap)"), "{shown}");
    assert!(lines[5].contains("incident 1: ") && !lines[5].contains("Malformed"), "{shown}");
    assert_says(&run("capinfos", "-k out"), "says nothing about the NIC");

    scene.run("extract losses.pcap -w out --payload", &[]).expect(0);
    assert!(!run("tshark", fields).contains("Malformed"));

    scene.run("replay losses.pcap --record kept", &[]).expect(0);
    fs::rename(fs::read_dir(scene.path("kept")).unwrap().next().unwrap().unwrap().path(), scene.path("out"))
        .unwrap();
    assert_says(&run("capinfos", "-k out"), "says nothing about the NIC");
}
