use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;

use nix::sys::signal::Signal;
use rocemon_testkit::process::{Running, TIMEOUT, eventually};
use serde_json::{Value, json};

use crate::output::{Output, assert_says};
use crate::tree::{PORT_0, Tree};

const PROGRAMS: [&str; 4] = ["ib_write_bw", "ib_read_bw", "ib_write_lat", "ib_read_lat"];

/// A host with stand-ins for some of perftest's programs, which measure 92.3 Gb/s and 1.8 us.
struct Node(Tree);

impl Node {
    fn new(cards: u8, programs: &[&str]) -> Self {
        let tree = Tree::mlx5(cards);
        fs::create_dir(tree.path("bin")).unwrap();
        let fake = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/host/fake-perftest");
        for program in programs {
            std::os::unix::fs::symlink(&fake, tree.path("bin").join(program)).unwrap();
        }
        Self(tree)
    }

    fn command(&self, flags: &str, behaviour: &str) -> Command {
        let mut command = self.0.command(&format!("check {flags}"));
        command.env("PATH", self.0.path("bin")).env("FAKE", behaviour).env("FAKE_LOG", self.0.path("log"));
        command.env("FAKE_COUNTER", self.0.path(PORT_0).join("hw_counters/packet_seq_err"));
        command
    }

    fn local(&self, flags: &str, behaviour: &str) -> Output {
        Output::of(&mut self.command(&format!("--perftest localhost {flags}"), behaviour))
    }

    /// The server, and its address.
    fn serve(&self, flags: &str) -> (Running, String) {
        let mut server = Running::start(&mut self.command(&format!("--serve 127.0.0.1:0 {flags}"), ""));
        let address = server.wait_for("serving").rsplit(' ').next().unwrap().to_owned();
        (server, address)
    }

    fn logged(&self, name: &str) -> Vec<String> {
        fs::read_to_string(self.0.path(name)).unwrap_or_default().lines().map(str::to_owned).collect()
    }
}

/// Waits for a server to end by itself, by sending a signal that changes nothing.
fn ended(server: Running) -> Output {
    server.end(Signal::SIGCONT).into()
}

#[test]
fn every_active_port_gets_the_four_tests() {
    let output = Node::new(2, &PROGRAMS).local("--expect-mtu 4096", "");
    assert_eq!(["bandwidth", "latency"].map(|check| output.verdicts(check)), ["PASS PASS PASS PASS"; 2]);
    let bandwidth = output.all("checks", "check", "bandwidth")[3];
    assert!((bandwidth["measured"].as_f64().unwrap() - 92.27).abs() < 0.01);
    assert_eq!(
        (&bandwidth["subject"], &bandwidth["threshold"]),
        (&json!("ib_read_bw mlx5_1:1"), &json!(90.0))
    );
    assert_eq!(
        ["loss", "nic-counters", "mtu"].map(|check| output.verdicts(check)),
        ["SKIP", "PASS PASS", "PASS"]
    );
    assert_eq!(output.status, 0);
}

#[test]
fn the_threshold_is_the_users_or_follows_the_link_rate_or_is_50() {
    let node = Node::new(1, &PROGRAMS[..1]);
    let judged = |flags| {
        let output = node.local(flags, "");
        let item = output.all("checks", "check", "bandwidth")[0];
        json!([item["verdict"], item["threshold"]])
    };
    assert_eq!(judged("--min-gbps 95"), json!(["WARN", 95.0]));
    node.0.set(PORT_0, &[("rate", "200 Gb/sec (4X HDR)")]);
    assert_eq!(judged(""), json!(["WARN", 180.0]));
    node.0.set(PORT_0, &[("rate", "")]);
    assert_eq!(judged(""), json!(["PASS", 50.0]));
}

#[test]
fn a_missing_tool_is_skipped_and_a_broken_one_fails() {
    let missing = Node::new(1, &[]).local("", "");
    assert_eq!(missing.verdicts("bandwidth") + &missing.verdicts("nic-counters"), "SKIP SKIP");
    let node = Node::new(1, &PROGRAMS[..1]);
    for (behaviour, cause) in [("fail", "Failed status 12"), ("mute", "printed no results")] {
        let output = node.local("", behaviour);
        assert_eq!((output.verdicts("bandwidth"), output.status), ("FAIL SKIP".into(), 1));
        assert_says(&output.all("checks", "check", "bandwidth")[0]["text"], cause);
    }
    assert_eq!(node.local("", "early").verdicts("bandwidth"), "PASS SKIP");
}

#[test]
fn a_hung_tool_is_killed_and_fails() {
    let node = Node::new(1, &PROGRAMS[..1]);
    let output = node.local("--timeout 0.5", "hang");
    assert_eq!((output.verdicts("bandwidth"), output.status), ("FAIL SKIP".into(), 1));
    assert_says(&output.all("checks", "check", "bandwidth")[0]["text"], "hung");

    let node = Node::new(1, &PROGRAMS);
    let running = Running::start(&mut node.command("--perftest localhost", "hang"));
    eventually("both ends run", || node.logged("log.pids").len() == 2);
    assert_eq!(Output::from(running.end(Signal::SIGTERM)).status, 1);
    assert!(node.logged("log.pids").iter().all(|pid| !Path::new("/proc").join(pid).exists()));
}

#[test]
fn loss_that_only_the_nic_counts_fails() {
    let output = Node::new(1, &PROGRAMS).local("", "lose");
    assert_eq!(output.json["perftest"][1]["nic_counters"], json!({"packet_seq_err": 3}));
    assert_says(&output.item("nic-counters")["text"], "packet_seq_err +12");
    assert_eq!(output.status, 1);
}

#[test]
fn a_server_serves_one_run_with_its_own_port_and_gid() {
    let (client, peer) = (Node::new(2, &PROGRAMS), Node::new(1, &PROGRAMS[..3]));
    let (server, address) = peer.serve("--gid-index 1");
    let mut command =
        client.command(&format!("--perftest {address} -d mlx5_1 --size 4096 --iterations 9"), "");
    command.env("FAKE_PEER_LOG", peer.0.path("log"));
    let output = Output::of(command.args(["--perftest-args", "-q 2 --tclass=106"]));
    assert_eq!(["bandwidth", "latency"].map(|check| output.verdicts(check)), ["PASS PASS", "PASS SKIP"]);

    let (ours, theirs) = (&client.logged("log")[0], &peer.logged("log")[0]);
    assert!(ours.starts_with("ib_write_bw -d mlx5_1 "), "{ours}");
    assert!(ours.ends_with(" -x 3 -s 4096 -n 9 -q 2 --tclass=106 127.0.0.1"), "{ours}");
    assert!(theirs.starts_with("ib_write_bw -d mlx5_0 "), "{theirs}");
    assert!(theirs.ends_with(" -x 1 -s 4096 -n 9 -q 2 --tclass=106"), "{theirs}");
    let served = ended(server);
    assert_eq!((served.status, &served.json["tests"]), (0, &json!(3)));
}

#[test]
fn a_server_runs_nothing_that_it_has_not_checked() {
    let peer = Node::new(1, &PROGRAMS);
    let (mut server, address) = peer.serve("");
    TcpStream::connect(&address).unwrap().write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
    server.wait_for("turned away");

    let mut stream = BufReader::new(TcpStream::connect(&address).unwrap());
    stream.get_ref().set_read_timeout(Some(TIMEOUT)).unwrap();
    let mut ask = |question: Value| {
        let mut line = String::new();
        stream.get_mut().write_all(format!("{question}\n").as_bytes()).unwrap();
        stream.read_line(&mut line).unwrap();
        serde_json::from_str::<Value>(&line).unwrap()
    };
    ask(json!({"hello": {"version": 1}}));
    let refusals = [
        ("arguments", json!(["--out_json_file=report"]), "--out_json_file"),
        ("arguments", json!(["-q", "2", "127.0.0.1"]), "-q 2 127.0.0.1"),
        ("size", json!(1 << 30), "size"),
        ("timeout", json!({"secs": u64::MAX, "nanos": 0}), "time limit"),
        ("program", json!("ib_send_bw"), "ib_send_bw"),
    ];
    for (field, value, cause) in refusals {
        let mut request = json!({
            "program": "ib_write_bw", "port": {"device": "mlx5_0", "port": 1},
            "arguments": [], "timeout": {"secs": 1, "nanos": 0},
        });
        request[field] = value;
        assert_says(&ask(json!({"start": request}))["failed"], cause);
    }
    assert_eq!((ended(server).status, peer.logged("log").len()), (2, 0));
}

#[test]
fn a_peer_that_is_no_server_fails() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let flags = format!("--perftest {}", listener.local_addr().unwrap());
    let hang_up = std::thread::spawn(move || drop(listener.accept()));
    let output = Output::of(&mut Node::new(1, &PROGRAMS).command(&flags, ""));
    hang_up.join().unwrap();
    assert_says(&output.item("peer")["text"], "rocemon check --serve");
    assert_eq!((output.verdicts("bandwidth"), output.status), ("SKIP".into(), 1));
}

#[test]
fn no_test_gets_an_option_that_it_refuses() {
    let node = Node::new(1, &PROGRAMS);
    for (arguments, verdicts) in [
        ("-o 4 -I 64", ["PASS PASS", "PASS PASS"]),
        ("-c UC", ["PASS SKIP", "PASS SKIP"]),
        ("--use_cuda=0 --use_cuda_dmabuf", ["PASS PASS", "SKIP PASS"]),
    ] {
        let output =
            Output::of(node.command("--perftest localhost", "").args(["--perftest-args", arguments]));
        assert_eq!(["bandwidth", "latency"].map(|check| output.verdicts(check)), verdicts, "{arguments}");
    }
    let ran = |program, option| {
        node.logged("log").iter().any(|line| line.starts_with(program) && line.contains(option))
    };
    assert!(ran("ib_read_bw", "-o 4") && ran("ib_write_lat", "-I 64") && ran("ib_read_lat", "--use_cuda=0"));
}

#[test]
fn each_drivers_loss_counters_fail_the_port() {
    for counter in [
        "hw_counters/rx_icrc_encapsulated",
        "hw_counters/oos_drop_count",
        "hw_counters/tcpRetransSegs",
        "counters/link_downed",
    ] {
        let node = Node::new(1, &PROGRAMS[..1]);
        node.0.set(PORT_0, &[(counter, "17")]);
        let mut check = node.command("--perftest localhost", "lose");
        let output = Output::of(check.env("FAKE_COUNTER", node.0.path(PORT_0).join(counter)));
        assert_eq!(output.verdicts("nic-counters"), "FAIL", "{counter}");
        assert_says(
            &output.item("ports")["details"][0],
            if counter.ends_with("downed") { "17 link drops" } else { " 17" },
        );
    }
}
