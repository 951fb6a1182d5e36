use serde_json::Value;

use crate::scene::{Scene, assert_says};

/// The sender's QPN of each connection in the answer.
fn connections(scene: &Scene, question: &str) -> Vec<u64> {
    let answer = scene.run(&format!("why --format json {question}"), &[]).json();
    let sender = |story: &Value| story["incidents"][0]["peer_qpn"].as_u64().unwrap();
    answer["connections"].as_array().unwrap().iter().map(sender).collect()
}

#[test]
fn either_ends_qpn_finds_the_connection_in_a_capture_or_an_events_file() {
    let scene = Scene::new().with_losses(3);
    scene.write("names", "10.0.0.2 rank-3\n");
    scene.run("replay losses.pcap --workers names --events log", &[]).expect(0);
    for source in ["losses.pcap --workers names", "log", "--events log"] {
        for question in ["--qpn 76", "--qpn 0x103f", "--host 10.0.0.1 --qpn 0x4c", "--host rank-3 --qpn 4159"]
        {
            assert_eq!(connections(&scene, &format!("{source} {question}")), [76], "{source} {question}");
        }
        assert_eq!(connections(&scene, &format!("{source} --host 10.0.0.0/30")).len(), 3);
        assert!(connections(&scene, &format!("{source} --host 10.0.0.9")).is_empty());
    }
}

#[test]
fn an_unknown_qpn_falls_back_to_its_host_and_says_so() {
    let answer =
        Scene::new().with_losses(2).run("why losses.pcap --host 10.0.0.2 --qpn 9", &[]).expect(0).stdout;
    assert_says(&answer, "Nothing is known of QP 0x9 (9)");
    assert_says(&answer, "10.0.0.2 had 2 connections, 2 with trouble");
}

#[test]
fn since_counts_back_from_now_in_a_log_and_from_the_end_in_a_capture() {
    let scene = Scene::new().with_losses(3);
    scene.run("replay losses.pcap --events log", &[]).expect(0);
    assert_eq!(connections(&scene, "losses.pcap --since 700us"), [77]);
    assert_eq!(connections(&scene, "log --until 2023-11-14T22:13:20.001Z"), [75]);
    let answer = scene.run("why log --since 30m", &[]).expect(0).stdout;
    assert_says(&answer, "No incident of any host was logged in that time.");
    assert_says(&answer, "3 incidents came before --since, the latest (loss) at 2023-11-14 22:13:20.002 UTC");
}

#[test]
fn it_tells_what_the_application_saw() {
    for (name, parts) in [
        ("black-hole.sent.pcap", ["stall (critical)", "retry"]),
        ("cm-reject.pcap", ["RDMA CM", "was refused"]),
        ("cm-rping.pcap", ["with no fault", "it was closed"]),
    ] {
        let answer = Scene::new().with_sample(name).run("why", &[name]).expect(0).stdout;
        parts.iter().for_each(|part| assert_says(&answer, part));
    }
}

#[test]
fn a_capture_gives_an_incidents_last_account_and_an_events_file_says_that_it_has_the_first() {
    // The peer answers over TCP seconds after the stall was raised.
    let scene = Scene::new().with_sample("black-hole.sent.pcap");
    scene.run("replay black-hole.sent.pcap --events log", &[]).expect(0);
    let answer = scene.run("why black-hole.sent.pcap", &[]).expect(0).stdout;
    assert_says(&answer, "12 times");
    assert_says(&answer, "10.0.0.1 still sends other traffic");
    assert_says(&scene.run("why log", &[]).expect(0).stdout, "a silent peer may have been heard since");
}

#[test]
fn an_events_file_is_read_however_it_was_saved_and_damage_is_named() {
    let scene = Scene::new().with_losses(2);
    scene.run("replay losses.pcap --events log", &[]).expect(0);
    let (log, clean) = (scene.read("log"), scene.run("why log", &[]).stdout);
    let windows = format!("\u{feff}{}", log.replace('\n', "\r\n"));
    for bytes in [
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.into_bytes(),
        log.repeat(2).into_bytes(),
    ] {
        scene.write("saved", bytes);
        assert_eq!(scene.run("why saved", &[]).expect(0).stdout, clean);
    }
    scene.write("torn", format!("{log}{:.40}", log));
    assert_says(&scene.run("why torn", &[]).expect(0).stdout, "line 3");
    scene.write("other", "{\"name\": 1}\n");
    assert_says(&scene.run("why other", &[]).expect(2).stderr, "line 1 is not an incident");
}

#[test]
fn a_time_with_an_offset_is_told_in_utc() {
    let scene = Scene::new().with_losses(1);
    scene.run("replay losses.pcap --events log", &[]).expect(0);
    let mut event = scene.json_lines("log").remove(0);
    for time in ["2023-11-15T03:43:20.001+05:30", "2023-11-14T14:13:20.001-08:00", "2023-11-14 22:13:20.001"]
    {
        event["time"] = time.into();
        scene.write("saved", format!("{event}\n"));
        let answer = scene.run("why saved --since 2023-11-15T03:43+05:30", &[]).expect(0).stdout;
        assert_says(&answer, "At 2023-11-14 22:13:20.001 UTC");
    }
}

#[test]
fn a_label_picks_its_workers_and_an_unknown_address_gets_the_hint_about_gids() {
    let scene = Scene::new().with_losses(1);
    scene.write("names", "10.0.0.2 rank-3 job=4711\n10.0.0.9 rank-4 job=5\n");
    scene.run("replay losses.pcap --events log", &[]).expect(0);
    for source in ["losses.pcap", "log"] {
        assert_eq!(connections(&scene, &format!("{source} --workers names --host job=4711")), [75]);
        assert!(connections(&scene, &format!("{source} --workers names --host job=5")).is_empty());
        assert_says(&scene.run("why --host 192.168.0.2<41523>", &[source]).expect(0).stdout, "remoteGid");
    }
    assert_says(&scene.run("why log --host job=4711", &[]).expect(2).stderr, "--workers");
}

#[test]
fn the_ports_and_qps_of_two_hosts_events_files_stay_apart() {
    let scene = Scene::new();
    for (name, address) in [("gpu-1", "10.0.0.1"), ("gpu-2", "10.0.0.2")] {
        let event = serde_json::json!({
            "kind": "qp-error", "severity": "critical", "time": "2026-03-01T14:05:00Z", "collector": name,
            "src": address, "peer_qpn": 75, "summary": "A QP failed.",
            "device": {"name": "mlx5_0", "port": 1, "addresses": [address]},
        });
        scene.write(name, zstd::encode_all(format!("{event}\n").as_bytes(), 1).unwrap());
    }
    let ports = |question: &str| {
        let answer = scene.run(&format!("why gpu-1 gpu-2 --format json {question}"), &[]).json();
        let of_port = |port: &Value| format!("{} {}", port["host"], port["incidents"][0]["src"]);
        Vec::from_iter(answer["ports"].as_array().unwrap().iter().map(of_port))
    };
    assert_eq!(ports("--qpn 75"), [r#""gpu-1 (10.0.0.1)" "10.0.0.1""#, r#""gpu-2 (10.0.0.2)" "10.0.0.2""#]);
    assert_eq!(ports("--host gpu-2"), [r#"null "10.0.0.2""#]);
}
