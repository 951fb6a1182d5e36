//! `live --device` on made-up trees, whose files change while it runs.

use std::fs;

use rocemon_testkit::monitor::Monitor;
use rocemon_testkit::process::{eventually, rocemon};
use rocemon_testkit::traffic::{Connection, send};
use rocemon_testkit::wire::{enter_namespace, mirror};
use serde_json::{Value, json};

use crate::tree::{PORT_0, PORT_1, Tree};

const POD: &str = "0f3c2a9e-5b1d-4c7a-9e2f-1a2b3c4d5e6f";

fn watch(tree: &Tree, flags: &str, ready: &str) -> Monitor {
    let hook = r#"echo "$ROCEMON_SEVERITY $ROCEMON_KIND $ROCEMON_DEVICE $ROCEMON_SRC>$ROCEMON_DST $ROCEMON_WORKER" >> hook"#;
    let mut command = tree.command(&format!("live --metrics 0 --socket socket --events events {flags}"));
    Monitor::run(command.args(["--on-alert", hook]).current_dir(tree.path("")), ready)
}

fn wait_for_hook(tree: &Tree, line: &str) {
    eventually(line, || fs::read_to_string(tree.path("hook")).is_ok_and(|lines| lines.contains(line)));
}

fn why(tree: &Tree, words: &str) -> String {
    let output = rocemon().arg("why").args(words.split(' ')).current_dir(tree.path("")).output().unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

/// Rank 3 of job 4711, whose thread 820 has made QP 17.
fn start_job(tree: &Tree, state: &str) {
    tree.write("proc/820/status", "Name:\tproxy\nTgid:\t812\n");
    tree.write("proc/812/comm", "python\n");
    tree.write(
        "proc/812/environ",
        "TOKEN=hunter2\0LOCAL_RANK=1\0SLURM_PROCID=0\0RANK=3\0SLURM_JOB_ID=4711\0",
    );
    tree.write(
        "proc/812/cgroup",
        format!("0::/kubepods.slice/kubepods-pod{}.slice/x", POD.replace('-', "_")),
    );
    let qps = json!([
        {"ifname": "mlx5_0", "port": 1, "lqpn": 1, "type": "GSI", "state": "RTS", "sq-psn": 0, "comm": "ib_core"},
        {"ifname": "mlx5_0", "port": 1, "lqpn": 17, "rqpn": 18, "type": "RC", "state": state, "rq-psn": 5, "sq-psn": 9, "pid": 820},
    ]);
    tree.write("draft", qps.to_string());
    fs::rename(tree.path("draft"), tree.path("rdma-qp.json")).unwrap();
}

#[test]
fn each_drivers_throughput_and_loss_are_known() {
    let drivers = [
        ("mlx5_0", "counters/port_xmit_data", 4000, "packet_seq_err", "10.0.0.1>"),
        ("bnxt_re0", "hw_counters/tx_bytes", 1000, "oos_drop_count", ">10.0.0.1"),
        ("ionic_0", "hw_counters/tx_rdma_ucast_bytes", 1000, "resp_rx_outouf_seq", ">10.0.0.1"),
        ("mana_0", "hw_counters/tx_bytes", 1000, "requester_oos_nak", "10.0.0.1>"),
        ("irdma0", "hw_counters/ip4OutOctets", 1000, "ip4InDiscards", ">10.0.0.1"),
    ];
    let tree = Tree::plain();
    let set_all = |sent: &str, errors: &str| {
        for (device, bytes, _, error, _) in drivers {
            let files =
                [(bytes, sent), (&format!("hw_counters/{error}"), errors), ("hw_counters/lifespan", errors)];
            tree.set(&format!("sys/class/infiniband/{device}/ports/1"), &files);
        }
    };
    drivers.iter().for_each(|(device, ..)| tree.roce_port(device, "eno1"));
    set_all("500", "70");
    let monitor = watch(&tree, "--device mlx5_0,bnxt_re0,ionic_0,mana_0,irdma0", "listening on");
    set_all("1500", "73");
    for (device, _, _, error, ends) in drivers {
        wait_for_hook(&tree, &format!("warning loss {device}:1 {ends} "));
        let series =
            format!(r#"rocemon_device_events_total{{device="{device}",port="1",counter="{error}"}}"#);
        monitor.wait_until(&series, 3);
    }
    let report = monitor.process.report();
    for (device, _, bytes, error, _) in drivers {
        let row = report["devices"].as_array().unwrap().iter().find(|row| row["name"] == device).unwrap();
        assert_eq!([&row["sent"]["bytes"], &row["counters"][error]], [bytes, 3]);
        assert_eq!([&row["received"]["bytes"], &row["counters"]["lifespan"]], [&Value::Null; 2]);
    }
    assert_eq!(
        (&report["health"]["status"], &report["totals"]["incidents"]),
        (&json!("degraded"), &json!(5))
    );
}

#[test]
fn a_failed_qp_names_its_process_everywhere_and_no_secret_anywhere() {
    let tree = Tree::mlx5(1);
    tree.set(PORT_0, &[("hw_counters/req_transport_retries_exceeded", "0")]);
    start_job(&tree, "RTS");
    let monitor = watch(&tree, "--device mlx5_0:1", "listening on mlx5_0:1");
    monitor.wait_until(r#"rocemon_device_queue_pairs{device="mlx5_0",port="1"}"#, 2);
    tree.set(PORT_0, &[("hw_counters/req_transport_retries_exceeded", "1")]);
    wait_for_hook(&tree, "critical stall mlx5_0:1 10.0.0.1> mlx5_0:1");
    start_job(&tree, "ERR");
    wait_for_hook(&tree, " qp-error mlx5_0:1 10.0.0.1> python[812] rank 3");

    for question in ["--host job=4711", "--host 10.0.0.1", "--host mlx5_0", "--host python", "--qpn 18"] {
        let answer = why(&tree, &format!("--socket socket {question}"));
        for part in
            ["trouble on mlx5_0:1", "retries ran out", "QP 0x11 (17) of python[812] rank 3 of job 4711"]
        {
            assert!(answer.contains(part), "{question}: {answer}");
        }
    }
    assert!(why(&tree, "--socket socket --host 10.0.0.9").starts_with("Nothing is known of 10.0.0.9"));
    let line = "NCCL WARN NET/IB: Got completion from peer 192.168.0.2<1> with status=12 opcode=0 len=0 vendor err \
                129 (Send) localGid ::ffff:10.0.0.1 remoteGids::ffff:10.0.0.2";
    tree.write("job.log", format!("gpu-1:812:820 [0] transport/net_ib.cc:1 {line}\n"));
    assert!(
        why(&tree, "--socket socket job.log").contains("retries ran out (req_transport_retries_exceeded +1)")
    );

    let (page, report) = (monitor.page(), monitor.process.report());
    assert!(why(&tree, "events --host 10.0.0.1").contains("entered the error state"));
    let labels = json!({"pid": "812", "command": "python", "rank": "3", "job": "4711", "pod": POD});
    assert_eq!(
        (&report["workers"][0]["labels"], &report["workers"][0]["state"]),
        (&labels, &json!("failing"))
    );
    let qp = &report["queue_pairs"][0];
    let fields = ["device", "qpn", "peer_qpn", "state", "pid", "command"].map(|field| &qp[field]);
    assert_eq!(json!(fields), json!(["mlx5_0", 17, 18, "ERR", 812, "python"]));
    assert!(
        !format!("{page}{report}{}", fs::read_to_string(tree.path("events")).unwrap()).contains("hunter2")
    );
}

#[test]
fn a_port_that_goes_down_is_an_alert_and_a_device_that_vanishes_is_not() {
    let tree = Tree::mlx5(2);
    tree.set(PORT_1, &[("hw_counters/packet_seq_err", "50")]);
    let mut monitor = watch(&tree, "", "listening on mlx5_1:1");
    fs::rename(tree.path("sys/class/infiniband/mlx5_1"), tree.path("gone")).unwrap();
    monitor.process.wait_for("mlx5_1:1 has gone");
    monitor.wait_until(r#"rocemon_health{status="unsure"}"#, 1);
    tree.write("gone/ports/1/hw_counters/packet_seq_err", "9000");
    fs::rename(tree.path("gone"), tree.path("sys/class/infiniband/mlx5_1")).unwrap();
    monitor.process.wait_for("mlx5_1:1 has appeared");
    tree.set(PORT_0, &[("state", "1: DOWN")]);
    wait_for_hook(&tree, "critical port-down mlx5_0:1");
    let report = monitor.process.report();
    assert_eq!(report["health"]["headline"], "mlx5_0:1 went down.");
    assert_eq!(report["totals"]["incidents"], 1);
}

#[test]
fn a_device_that_is_not_there_is_an_error_unless_it_is_waited_for() {
    let tree = Tree::mlx5(1);
    let refused = tree.run("live --device mlx5_7");
    assert!(refused.status == 2 && refused.stderr.contains("no RDMA port mlx5_7; this host has mlx5_0:1"));
    let mut monitor = watch(&tree, "--device mlx5_7 --wait", "waiting for mlx5_7:1");
    tree.roce_port("mlx5_7", "eno1");
    monitor.process.wait_for("mlx5_7:1 has appeared");
}

#[test]
fn a_quiet_port_is_not_called_healthy_and_the_report_says_what_is_unknown() {
    let tree = Tree::mlx5(1);
    tree.write("rdma-qp.json", "[{");
    tree.set(PORT_0, &[("hw_counters/out_of_sequence", "N/A (no PMA)")]);
    let text = tree
        .text("live --device mlx5_0 --duration 100ms --quiet --no-socket")
        .replace(char::is_whitespace, "");
    for part in ["No RDMA traffic counted on mlx5_0:1: idle or stuck", "rdma-qp.json", "DEVX"] {
        assert!(text.contains(&part.replace(' ', "")), "{text}");
    }
}

#[test]
#[ignore = "needs root"]
fn with_an_interface_too_flows_are_named_by_their_process() {
    enter_namespace();
    let (wire, tree) = (mirror(0), Tree::mlx5(1));
    start_job(&tree, "RTS");
    let monitor = watch(&tree, "--device mlx5_0 -i mirror0", "listening on mirror0");
    monitor.wait_until(r#"rocemon_device_queue_pairs{device="mlx5_0",port="1"}"#, 2);
    let mut link = Connection::new([10, 0, 0, 2].into(), [10, 0, 0, 1].into(), 17);
    let sent = send(&wire, (0..10).flat_map(|_| link.exchange(3)));
    let report = monitor.report(sent);
    let flow = report["flows"].as_array().unwrap().iter().find(|flow| flow["qpn"] == 17).unwrap();
    assert_eq!([&flow["worker"], &flow["peer_worker"]], ["10.0.0.2", "python[812] rank 3"]);
}

#[test]
fn a_real_completion_error_just_before_the_end_is_reported_and_a_refused_counter_is_named() {
    let tree = Tree::mlx5(1);
    let set = |errors, flushes| {
        tree.set(
            PORT_0,
            &[("hw_counters/req_cqe_flush_error", flushes), ("hw_counters/req_cqe_error", errors)],
        )
    };
    set("0", "0");
    tree.set(PORT_0, &[("counters/symbol_error", "N/A (no PMA)")]);
    let monitor = watch(&tree, "--device mlx5_0", "listening on");
    tree.set(PORT_0, &[("counters/symbol_error", "5")]);
    set("128", "127");
    let report = monitor.process.report();
    assert_eq!(
        report["incidents"][0]["summary"],
        "On mlx5_0:1, work requests failed, and not only by a flush (req_cqe_error +128, req_cqe_flush_error +127)."
    );
    assert!(
        report["health"].to_string().contains("Unreadable on mlx5_0:1, and so not watched: symbol_error.")
    );
}
