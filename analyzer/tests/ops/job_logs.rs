//! `rocemon why job.log`. The lines are made up, after the format strings of NCCL, UCX and PyTorch.

use std::io::Write;
use std::process::Stdio;

use flate2::write::GzEncoder;
use rocemon_testkit::process::eventually;
use serde_json::{Value, json};

use crate::scene::{Outcome, Recording, Scene, assert_says, loss, now_ns};

pub const DEAD_HOST: &str = include_str!("../../../captures/dead-host.log");
pub const HANG: &str = include_str!("logs/hang.log");
const UCX: &str = include_str!("logs/ucx.log");

pub fn answer(log: impl AsRef<[u8]>) -> Value {
    let scene = Scene::new();
    scene.write("job.log", log);
    scene.run("why job.log --format json", &[]).json()
}

pub fn headline(log: impl AsRef<[u8]>) -> String {
    answer(log)["headline"].as_str().unwrap().to_owned()
}

/// What NCCL 2.22 on `gpu-{from}` writes.
pub fn error(from: u8, to: u8, status: u8) -> String {
    format!(
        "gpu-{from}:100:120 [0] transport/net_ib.cc:1698 NCCL WARN NET/IB: Got completion from peer \
         192.168.0.{to}<40002> with status={status} opcode=0 len=0 vendor err 129 (Send) \
         localGid ::ffff:10.0.0.{from} remoteGids::ffff:10.0.0.{to} hca mlx5_0\n"
    )
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn every_version_of_nccls_error_gives_what_it_holds() {
    let old = "from peer 192.168.0.3<40002> with error 12, opcode 0, len 0, vendor err 129";
    let new = "from peer 192.168.0.3<40002> with status=12 opcode=1 len=0 vendor err 129 (Recv)";
    let named = "from peer 192.168.0.3<40002> with status=IBV_WC_RETRY_EXC_ERR(12) opcode=IBV_WC_SEND(0) \
                 reqSize=0 vendor_err=129 req_type=Send";
    let gids = "localGid ::ffff:10.0.0.2 remoteGids::ffff:10.0.0.3";
    let (both, none) = (["10.0.0.2", "10.0.0.3"].map(Some), [None; 2]);
    for (message, gids, device) in [
        (format!("NET/IB : Got completion {old}"), none, None),
        (
            format!(
                "NET/IB : Got completion {old} (Send) localGid ::ffff:10.0.0.2 remoteGid ::ffff:10.0.0.3"
            ),
            both,
            None,
        ),
        (format!("NET/IBP: Got completion {new} {gids}"), both, None),
        (format!("NET/gIB: Got completion {new} {gids} hca mlx5_4"), both, Some("mlx5_4")),
        (format!("NET/IB: Got completion {named} {gids} hca mlx5_4"), both, Some("mlx5_4")),
        (
            format!("NET/IB: Got completion {new} localGid fd00::2 remoteGidsfd00::3"),
            ["fd00::2", "fd00::3"].map(Some),
            None,
        ),
    ] {
        let answer = answer(format!("gpu-2:200:220 [0] transport/net_ib.cc:1 NCCL WARN {message}\n"));
        let Value::Object(first) = &answer["log"]["first"] else { panic!("{message}: {answer}") };
        let (own, peer) = (&first["reporter"], &first["peer"]);
        assert_eq!(
            json!([
                first["cause"],
                own["host"],
                peer["bootstrap_address"],
                [own["address"], peer["address"]],
                own["device"]
            ]),
            json!([{"status": 12}, "gpu-2", "192.168.0.3", gids, device]),
            "{message}"
        );
    }
}

#[test]
fn nccls_other_lines_give_the_qpn_a_port_and_a_missing_route() {
    let warn = |host: &str, text: &str| format!("{host}:100:120 [0] p2p.cc:1 NCCL WARN {text}\n");
    let cqe = warn("gpu-2", "NET/IB: ncclIbTest: Got CQE with error (devIndex=0, wr_id=3, qp_num=75)");
    assert_eq!(answer(cqe + &error(4, 3, 5) + &error(2, 3, 12))["log"]["first"]["reporter"]["qpn"], 75);

    let port = |state| warn("gpu-2", &format!("NET/IB : mlx5_0:1 Got non-fatal async event: port {state}"));
    assert_says(
        &headline(port("error") + &error(2, 3, 12)),
        "Look at gpu-2 (mlx5_0, GID 10.0.0.2): its port was down",
    );
    assert_says(&headline(port("error") + &port("active") + &error(2, 3, 12)), "gpu-2 got no response");

    let route = "Call to ibv_modify_qp failed with 110 Connection timed out, on dev mlx5_1:1, curr state INIT, \
                 next state RTR, local GID index 3, local GID ::ffff:10.0.0.2, remote GID ::ffff:10.0.0.3";
    assert_eq!(headline(warn("gpu-2", route)), "gpu-2 got no response from 10.0.0.3.");
    assert_says(
        &answer(warn("gpu-2", "Truncated message"))["log"]["sentences"].to_string(),
        "Truncated message",
    );
}

#[test]
fn ucxs_errors_give_both_qpns() {
    let first = &answer(UCX)["log"]["first"];
    assert_eq!(
        json!([first["time"], first["reporter"]["qpn"], first["peer"]["qpn"], first["peer"]["address"]]),
        json!(["2026-03-01 14:05:31 UTC", 0x4b, 0x3e, "10.0.0.3"])
    );
    for (message, status) in [
        (
            "FATAL: Error on mlx5_3:1 QP 0x4b wqe[1]: Transport retry count exceeded (synd 0x15 vend 0x81) opcode SEND",
            12,
        ),
        ("send completion with error: remote access error [qpn 0x4b wrid 0x1 vendor_err 0x88]", 10),
    ] {
        let first = &answer(format!("[gpu-2:200 :0:200] log.c:115  {message}\n"))["log"]["first"];
        assert_eq!([&first["cause"]["status"], &first["reporter"]["qpn"]], [status, 0x4b], "{message}");
    }
}

#[test]
fn launchers_prefixes_colours_and_wrappers_change_nothing() {
    let line = error(2, 3, 12).trim_end().to_owned();
    for (log, rank, time) in [
        (format!(" 9: {line}"), None, None),
        (format!("[default1]:[rank9]:{line}"), Some(9), None),
        (format!("Sun Mar  1 14:05:31 2026[1,9]<stdout>:{line}\r\n"), Some(9), Some("2026-03-01 14:05:31")),
        (format!("10.0.0.77: {line}"), None, None),
        (
            format!("\x1b[36m(Worker pid=7)\x1b[0m {}", line.replace("WARN", "\x1b[33mWARN\x1b[0m")),
            None,
            None,
        ),
        (format!("2026-03-01T16:05:31.5+02:00 stdout F {line}"), None, Some("2026-03-01 14:05:31 UTC")),
        (
            json!({"log": line, "time": "2026-03-01T14:05:31.1Z"}).to_string(),
            None,
            Some("2026-03-01 14:05:31 UTC"),
        ),
        (format!("{{\"lr\": 0.1}}\n 40%|####  | 4/10\r{line}"), None, None),
        (format!("gpu-7:1:2 [0] NCCL INFO Channel 00 {line}"), None, None),
        (format!("{}{}\n{line}", "\0".repeat(5000), "x".repeat(3 << 20)), None, None),
    ] {
        let first = &answer(&log)["log"]["first"];
        assert_eq!(
            json!([
                first["reporter"]["host"],
                first["peer"]["address"],
                first["reporter"]["ranks"][0],
                first["time"]
            ]),
            json!(["gpu-2", "10.0.0.3", rank, time]),
            "{log:.300}"
        );
    }
    let utf16 = Vec::from_iter(format!("\u{feff}{line}").encode_utf16().flat_map(u16::to_le_bytes));
    assert_eq!(headline(utf16), headline(line));
}

#[test]
fn the_common_host_is_named_and_the_first_victim_is_not() {
    let scene = Scene::new();
    scene.write("dead-host.log", DEAD_HOST);
    let text = scene.run("why dead-host.log", &[]).expect(0).stdout;
    assert_says(
        &text,
        "Look at gpu-3 (rank 2, GID 10.0.0.3, bootstrap address 192.168.0.3): it is in 2 of the 2",
    );
    let manual = include_str!("../../../docs/job-logs.md");
    assert_says(manual, text.split("\n\n").next().unwrap());
}

#[test]
fn where_the_logs_cannot_decide_they_say_so() {
    let of = |errors: &[(u8, u8, u8)]| {
        headline(String::from_iter(errors.iter().map(|&(a, b, status)| error(a, b, status))))
    };
    assert_eq!(of(&[(2, 3, 12), (3, 2, 12)]), "gpu-2 got no response from gpu-3.");
    assert_eq!(of(&[(2, 3, 12), (1, 2, 12)]), "gpu-2 got no response from 10.0.0.3.");
    assert_says(&of(&[(2, 3, 12), (1, 2, 12), (4, 2, 12)]), "or else at 10.0.0.3");
    assert_says(&of(&[(1, 2, 12), (3, 4, 12), (5, 6, 12)]), "no one host explains them");
    assert_says(&of(&[(1, 2, 5), (3, 2, 5)]), "only after-effects");
    assert_says(&of(&[(1, 2, 5), (2, 3, 10), (1, 2, 12), (4, 2, 12)]), "gpu-2 failed with REM_ACCESS_ERR");
}

#[test]
fn pytorchs_quotation_of_an_error_adds_its_rank_and_no_second_error() {
    let line = error(2, 3, 12);
    let log = &answer(format!(
        "{line}[rank9]: Last error:\n[rank9]: {}",
        line.split("WARN ").nth(1).unwrap()
    ))["log"];
    assert_eq!(json!([log["errors"], log["first"]["reporter"]["ranks"]]), json!([1, [9]]));
}

#[test]
fn the_rank_that_never_joined_is_the_one_that_was_not_waiting() {
    assert_eq!(headline(HANG), "Look at rank 2 on gpu-3, which never joined ALLREDUCE 812.");
    let lines = Vec::from_iter(HANG.split_inclusive('\n'));
    assert_eq!(
        headline(lines[..5].concat()),
        "Look at rank 2 on gpu-3, which may never have joined ALLREDUCE 812."
    );
    for few in [lines[..3].concat(), lines[3].to_owned()] {
        assert_says(&headline(few), "do not show which rank");
    }
    assert_says(
        &headline(HANG.replace("enqueued NCCL work: 811", "enqueued NCCL work: 812")),
        "Every rank was waiting",
    );
    let before_2_2 = |rank| {
        format!(
            "[E ProcessGroupNCCL.cpp:475] [Rank {rank}] Watchdog caught collective operation timeout: \
             WorkNCCL(OpType=BROADCAST, Timeout(ms)=1800000) ran for 1800400 milliseconds before timing out.\n"
        )
    };
    assert_says(
        &headline([1, 2, 3].map(before_2_2).concat()),
        "rank 0 of the process group, which may never have joined BROADCAST.",
    );
    // An error before the watchdog is the cause, and one after it is an effect.
    assert_says(&headline(format!("[2026-03-01 14:05:31] {}{HANG}", error(2, 3, 12))), "got no response");
    assert_says(&headline(format!("[2026-03-01 14:15:40] {}{HANG}", error(2, 3, 12))), "never joined");
}

#[test]
fn many_files_compressed_empty_or_piped_read_as_one_and_damage_is_named() {
    let scene = Scene::new();
    for rank in 0..4 {
        let own = DEAD_HOST.split_inclusive('\n').filter(|line| line.starts_with(&format!(" {rank}:")));
        scene.write(&format!("{rank}.gz"), gzip(&String::from_iter(own)));
    }
    scene.write("empty", "");
    let answer = scene.run("why 3.gz empty 2.gz 1.gz 0.gz --format json", &[]).json();
    assert_eq!(answer["headline"], headline(DEAD_HOST));
    assert_eq!(json!([answer["log"]["first"]["file"], answer["log"]["first"]["line"]]), json!(["1.gz", 4]));

    let mut piped = scene.command("why -", &[]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    piped.stdin.take().unwrap().write_all(DEAD_HOST.as_bytes()).unwrap();
    assert!(piped.wait_with_output().unwrap().stdout.starts_with(b"Look at gpu-3"));

    let whole = gzip(&DEAD_HOST.repeat(50));
    scene.write("cut.gz", &whole[..whole.len() - 20]);
    let outcome = scene.run("why cut.gz", &[]).expect(2);
    ["Look at gpu-3", "cannot read cut.gz past line"]
        .iter()
        .for_each(|part| assert_says(&outcome.stdout, part));
}

#[test]
fn a_log_may_be_compressed_as_a_capture_may() {
    let mut xz = lzma_rust2::XzWriter::new(Vec::new(), lzma_rust2::XzOptions::with_preset(1)).unwrap();
    xz.write_all(DEAD_HOST.as_bytes()).unwrap();
    let zstd = zstd::encode_all(DEAD_HOST.as_bytes(), 1).unwrap();
    for packed in [xz.finish().unwrap(), zstd, [gzip(DEAD_HOST), vec![0; 512]].concat()] {
        assert_eq!(headline(packed), headline(DEAD_HOST));
    }
}

#[test]
fn zeros_and_stray_bytes_do_not_make_a_log_a_capture() {
    for start in [
        b"starting\n\0\0\0\0".to_vec(),
        vec![0; 300 << 10],
        (1..=255).chain([b'\n']).cycle().take(8192).collect(),
    ] {
        assert_eq!(headline([start, DEAD_HOST.into()].concat()), headline(DEAD_HOST));
    }
}

#[test]
fn a_log_larger_than_its_memory_is_read() {
    let scene = Scene::new();
    let mut shell = std::process::Command::new("sh");
    shell.args(["-c", "ulimit -d 65536; yes \"$1\" | head -n 1000000 | cat - job.log | \"$0\" why -"]);
    shell.arg(scene.command("", &[]).get_program()).arg("0123456789 ".repeat(9));
    scene.write("job.log", error(2, 3, 12));
    assert_says(&Outcome::of(scene.set_up(&mut shell)).expect(0).stdout, "stdin:1000001");
}

#[test]
fn a_log_with_no_failure_or_nothing_recognisable_says_so() {
    assert_says(&headline(DEAD_HOST.split("step").next().unwrap()), "No failure");
    let scene = Scene::new();
    scene.write("job.log", "Segmentation fault\x01\n");
    assert_says(&scene.run("why job.log", &[]).expect(2).stderr, "Nothing was recognised in job.log");
    let scene = scene.with_sample("black-hole.sent.pcap");
    let text = scene.run("why job.log black-hole.sent.pcap", &[]).expect(0).stdout;
    ["stall (critical)", "Nothing was recognised in job.log"]
        .iter()
        .for_each(|part| assert_says(&text, part));
}

#[test]
fn a_capture_or_an_events_file_adds_the_incident_that_fits_the_logs_time() {
    let scene = Scene::new().with_sample("black-hole.sent.pcap");
    scene.run("replay black-hole.sent.pcap --events events", &[]).expect(0);
    let stall = scene.json_lines("events").into_iter().find(|event| event["kind"] == "stall").unwrap();
    let time: jiff::Timestamp = stall["time"].as_str().unwrap().parse().unwrap();
    let after = |seconds| (time + jiff::SignedDuration::from_secs(seconds)).strftime("[%F %T] ").to_string();
    for source in ["black-hole.sent.pcap", "events"] {
        for (log, expected) in [
            (
                after(8 * 3600 + 31) + &error(2, 1, 12),
                "fits the log if its clock is UTC+08:00: the line came 3",
            ),
            (after(8 * 3600 + 31) + &error(2, 1, 12), "unless it is the job's, the fit is chance"),
            (after(20 * 60) + &error(2, 1, 12), "may belong to another run"),
            (error(2, 1, 12), "The log has no time"),
            (after(31) + &error(2, 1, 13), "Nothing seen there explains"),
            (after(31) + &error(2, 9, 12), "of 10.0.0.2 with 10.0.0.9 was"),
            (error(2, 1, 12).split(" localGid").next().unwrap().to_owned(), "The log has no GID"),
        ] {
            scene.write("job.log", log);
            let outcome = Outcome::of(scene.command("why job.log", &[source]).env("TZ", "UTC"));
            assert_says(&outcome.expect(0).stdout, expected);
        }
    }
}

#[test]
fn a_monitors_diagnosis_is_added_only_if_it_concerns_the_logs_hosts_and_time() {
    let scene = Scene::new();
    scene.write("names", "10.0.0.1 storage-1\n10.0.0.2 rank-3\n");
    let mut command = scene.command("replay - --socket socket --workers names", &[]);
    let mut monitor = command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    let mut feed = Recording::starting_at(monitor.stdin.take().unwrap(), now_ns());
    (0..40).for_each(|connection| feed.add(&loss(connection)));
    let ask = |words: &str| {
        Outcome::of(scene.command(words, &["--socket", "socket", "--format", "json"]).env("TZ", "XXX-8"))
    };
    let diagnoses = |outcome: Outcome| outcome.json()["diagnoses"].as_array().unwrap().len();
    eventually("the monitor has a diagnosis", || {
        Some(ask("why")).is_some_and(|it| it.status == 0 && diagnoses(it) == 1)
    });

    let at = |hours| {
        (jiff::Timestamp::now() + jiff::SignedDuration::from_hours(hours)).strftime("[%F %T] ").to_string()
    };
    for (log, expected) in [
        (at(0) + &error(2, 1, 12), 1),
        (at(8) + &error(2, 1, 12), 1),
        (at(0) + &error(7, 8, 12), 0),
        (at(-3) + &error(2, 1, 12), 0),
        (at(-48) + &error(2, 1, 12), 0),
        (error(2, 1, 12), 0),
        (HANG.to_owned(), 0),
    ] {
        scene.write("job.log", &log);
        assert_eq!(diagnoses(ask("why job.log")), expected, "{log}");
    }
    assert_eq!(ask("why job.log").json()["connections"], json!([]));
    drop(feed);
    monitor.wait().unwrap();
}

#[test]
#[ignore = "needs root"]
fn a_running_monitor_is_asked_too() {
    let scene = Scene::new();
    scene.write("names", "10.0.0.2 rank-3 job=4711\n");
    let (_running, mirror) = scene.live("--events events --workers names", &[]);
    mirror.send(&loss(0));
    scene.wait_for_lines("events", 1);
    scene.write("job.log", error(2, 1, 12));
    assert_says(
        &scene.run("why job.log", &[]).expect(0).stdout,
        "On the wire: Found for 10.0.0.2 with 10.0.0.1",
    );
    assert_says(&scene.run("why --host job=4711", &[]).expect(0).stdout, "1 connection, which had trouble");
    scene.run("why job.log --socket absent", &[]).expect(2);
}
