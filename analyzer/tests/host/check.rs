use nix::sys::signal::Signal;
use rocemon::synth::Packet;
use rocemon_engine::model::MirrorFilter;
use rocemon_testkit::process::{Running, rocemon};
use rocemon_testkit::training::{MS, Training};
use rocemon_testkit::wire::{enter_namespace, mirror};
use rocemon_testkit::{fabric, sample, thin};

use crate::output::{Output, assert_says, command};
use crate::traffic::{capture, frames, writes};
use crate::tree::{PORT_1, Tree};

fn check(frames: &[Vec<u8>], flags: &str) -> Output {
    Output::of(command(&format!("check {flags}")).arg(capture(frames).path()))
}

#[test]
fn ports_must_be_active_and_at_their_rate() {
    let tree = Tree::mlx5(2);
    let verdicts = |flags: &str| {
        let output = tree.run(&format!("check {flags}"));
        (output.verdicts("ports"), output.status)
    };
    assert_eq!(verdicts("--expect-ports 2 --expect-rate 100"), ("PASS PASS".into(), 0));
    assert_eq!(verdicts("--expect-ports 3"), ("PASS PASS".into(), 1));

    tree.set(PORT_1, &[("rate", "25 Gb/sec (1X EDR)")]);
    assert_eq!(verdicts(""), ("PASS WARN".into(), 0));
    assert_eq!(verdicts("--strict"), ("PASS WARN".into(), 1));
    assert_eq!(verdicts("--expect-rate 100"), ("PASS FAIL".into(), 1));

    tree.set(PORT_1, &[("state", "1: DOWN"), ("phys_state", "3: Disabled")]);
    assert_eq!(verdicts(""), ("PASS FAIL".into(), 1));
    assert_eq!(verdicts("--expect-ports 1"), ("PASS SKIP".into(), 0));
    assert_eq!(verdicts("--device mlx5_0:1"), ("PASS".into(), 0));
    assert_eq!(tree.run("check --device mlx5_0:2").status, 2);
    insta::assert_snapshot!(tree.text("check"));
}

#[test]
fn nothing_measured_is_no_pass() {
    for output in [Tree::plain().run("check --expect-dscp 26 --expect-mtu 4096"), check(&[], "--min-gbps 0")]
    {
        assert_eq!((output.status, output.json["verdict"].as_str()), (2, Some("SKIP")), "{:#}", output.json);
    }
    let sampled = check(&frames(writes(4000).iter().step_by(17)), "--min-gbps 0");
    assert_eq!(["loss", "stalls", "bandwidth"].map(|check| sampled.verdicts(check)), ["SKIP"; 3]);
}

#[test]
fn what_a_thin_mirror_hides_is_skipped() {
    let packets = writes(200);
    let through = |filter| frames(packets.iter().filter(|it| thin::passes(filter, it)));
    let verdicts =
        |output: &Output| ["loss", "stalls", "bandwidth", "health"].map(|check| output.verdicts(check));
    assert_eq!(verdicts(&check(&through(MirrorFilter::Acks), "--min-gbps 0")), ["SKIP"; 4]);
    // The tap sees 5.5 Gb/s of goodput, which is half of it.
    assert_eq!(verdicts(&check(&through(MirrorFilter::NoMiddle), "--min-gbps 10")), ["PASS"; 4]);
}

#[test]
fn verdicts_are_coloured_unless_colour_is_unwanted() {
    let tree = Tree::mlx5(1);
    let text = |variable| {
        let output =
            rocemon().env_clear().env(variable, "1").args(["check", "--root"]).arg(tree.path("")).output();
        String::from_utf8(output.unwrap().stdout).unwrap()
    };
    assert!(text("CLICOLOR_FORCE").contains("\x1b[32mPASS"));
    assert!(!text("NO_COLOR").contains('\x1b'));
}

#[test]
fn each_fault_fails_its_own_check() {
    let captures = [
        ("write-4qp.pcap", ["PASS", "PASS", "PASS"], 0),
        ("wrap-loss.pcap", ["FAIL", "PASS", "PASS"], 1),
        ("tail-loss.pcap", ["FAIL", "PASS", "PASS"], 1),
        ("black-hole.sent.pcap", ["FAIL", "FAIL", "PASS"], 1),
        ("bad-rkey.pcap", ["PASS", "PASS", "FAIL"], 1),
    ];
    for (name, verdicts, status) in captures {
        let output = Output::of(command("check").arg(sample(name)));
        assert_eq!(["loss", "stalls", "fatal-naks"].map(|check| output.verdicts(check)), verdicts, "{name}");
        assert_eq!(output.status, status, "{name}");
    }
}

#[test]
fn what_only_the_mirror_missed_is_no_loss() {
    let mut job = writes(100);
    job.remove(201);
    let output = check(&frames(&job), "");
    assert_eq!(output.verdicts("loss"), "PASS");
    assert_says(&output.item("loss")["details"][0], "the mirror missed 1 packet");
}

#[test]
fn a_missed_threshold_warns() {
    // 4096 bytes every five microseconds.
    let job = frames(&writes(2000));
    let met = check(&job, "--min-gbps 6 --strict");
    assert!((met.item("bandwidth")["measured"].as_f64().unwrap() - 6.55).abs() < 0.1, "{:#}", met.json);
    assert_eq!(
        (["bandwidth", "latency"].map(|check| met.verdicts(check)), met.status),
        (["PASS".into(), "PASS".into()], 0)
    );
    let missed = check(&job, "--min-gbps 7 --max-latency-us 0.5");
    assert_eq!(["bandwidth", "latency"].map(|check| missed.verdicts(check)), ["WARN"; 2]);
    assert_eq!(missed.status, 0);
    assert_eq!(check(&job, "").verdicts("bandwidth"), "SKIP");
}

#[test]
fn congestion_warns_when_it_is_diagnosed_and_not_for_marks_or_a_pause_as_such() {
    let mut job = writes(400);
    job.iter_mut().step_by(5).take(10).for_each(|packet: &mut Packet| packet.tos |= 3);
    let pause = [&[1, 0x80, 0xc2, 0, 0, 1, 2, 0, 0, 0, 0, 9, 0x88, 8, 0, 1, 0, 100][..], &[0; 42]].concat();
    let slight = check(&[frames(&job), vec![pause]].concat(), "--strict");
    assert_eq!((slight.verdicts("congestion"), slight.status), ("PASS".into(), 0), "{:#}", slight.json);
    assert_says(&slight.item("congestion")["text"], "1 pause frame");

    let routes = fabric::all_to_all(6);
    let marked = fabric::packets(&routes, 10).map(|(index, packet)| {
        Packet { tos: packet.tos | u8::from(routes[index].to == 1 && packet.payload_len > 0), ..packet }
            .frame()
    });
    let incast = check(&Vec::from_iter(marked), "");
    assert_eq!(
        [&incast.item("congestion")["verdict"], &incast.item("congestion")["subject"]],
        ["WARN", "10.1.0.1"]
    );
}

#[test]
fn a_hung_job_fails_though_the_network_is_clean() {
    let mut job = Training::ring(0).computing(|step, rank| (step < 8 || rank != 1).then_some(430)).frames();
    job.push((60_000 * MS, vec![0; 60]));
    let output = Output::of(command("check").arg(rocemon_testkit::capture::capture(job).path()));
    assert_eq!(["loss", "diagnosis", "health"].map(|check| output.verdicts(check)), ["PASS", "FAIL", "FAIL"]);
    assert_eq!((output.item("diagnosis")["subject"].as_str(), output.status), (Some("10.0.0.4"), 1));
}

#[test]
fn a_tap_that_sees_no_acks_passes_nothing() {
    let output = check(&frames(writes(400).iter().filter(|packet| packet.payload_len > 0)), "");
    assert_eq!(["loss", "stalls", "health"].map(|check| output.verdicts(check)), ["SKIP", "SKIP", "WARN"]);
}

#[test]
fn the_class_and_the_mtu_must_be_those_expected() {
    let job = frames(&writes(10));
    for (flags, verdict) in
        [("--expect-dscp 26 --expect-mtu 1024", "PASS"), ("--expect-dscp 0 --expect-mtu 4096", "FAIL")]
    {
        let output = check(&job, flags);
        assert_eq!(["dscp", "mtu"].map(|check| output.verdicts(check)), [verdict; 2], "{flags}");
    }
    let tree = Tree::mlx5(1);
    let verdicts = ["4096", "9000", "1024", "1500"]
        .map(|mtu| tree.run(&format!("check --expect-mtu {mtu}")).verdicts("mtu"));
    assert_eq!(verdicts, ["PASS", "PASS", "FAIL", "FAIL"]);
}

#[test]
#[ignore = "needs root"]
fn an_interface_is_judged_while_a_command_runs() {
    enter_namespace();
    let (switch, tree) = (mirror(0), Tree::plain());
    let script = "echo chatter; until [ -e \"$0\" ]; do sleep 0.02; done; exit 3";
    let mut check = command("check -i mirror0");
    let mut running = Running::start(check.args(["--", "sh", "-c", script]).arg(tree.path("done")));
    running.wait_for("chatter");
    frames(&writes(10)).iter().for_each(|frame| switch.send(frame).unwrap());
    tree.write("done", "");
    // A signal that changes nothing: rocemon has to end by itself.
    let output = Output::from(running.end(Signal::SIGCONT));
    assert_says(&output.item("loss")["text"], "none in 50 packets");
    assert_says(&output.item("command")["text"], "exit status: 3");
    assert_eq!(output.status, 1);

    let hung = Output::of(command("check -i mirror0 --timeout 0.2").args(["--", "sleep", "1000"]));
    assert_says(&hung.item("command")["text"], "hung");
    assert_eq!(Output::of(&mut tree.command("check -i mirror0 --duration 0.2")).status, 2);
    assert_eq!(Output::of(tree.command("check -i mirror0").args(["--", "true"])).status, 2);
}

#[test]
fn the_front_end_is_no_slow_rail_and_stands_in_for_none() {
    let tree = Tree::mlx5(3);
    let front_end = "sys/class/infiniband/mlx5_2/ports/1";
    tree.set(front_end, &[("rate", "25 Gb/sec (1X EDR)")]);
    tree.interface("ens2", 1, "02:00:00:00:01:02", 1500);
    // The default route is on a VLAN of the third port. A rail has one too, with a higher metric.
    tree.set("sys/class/net/vlan7", &[("lower_ens2", ""), ("type", "1")]);
    let route =
        |name, metric| format!("{name}\t00000000\t0100000A\t0003\t0\t0\t{metric}\t00000000\t0\t0\t0\n");
    tree.write("proc/net/route", route("ens1", 200) + &route("vlan7", 100));
    let verdicts = |flags: &str| {
        let output = tree.run(&format!("check {flags}"));
        format!("{} {}", output.verdicts("ports"), output.status)
    };
    assert_eq!(verdicts("--expect-rate 100"), "PASS PASS WARN 0");
    assert_eq!(verdicts("--expect-rate 100 --expect-ports 2"), "PASS PASS SKIP 0");
    assert_eq!(verdicts("--expect-rate 100 --expect-ports 3"), "PASS PASS FAIL 1");

    tree.set("sys/class/net/ens2", &[("uevent", "DEVTYPE=bond")]);
    for flags in ["--strict", "--expect-rate 100 --expect-mtu 9000", "--expect-rate 100 --expect-ports 2"] {
        assert_eq!(verdicts(flags), "PASS PASS SKIP 0", "{flags}");
    }
    assert_eq!(verdicts("--expect-rate 100 --device mlx5_2"), "FAIL 1");
    tree.set(PORT_1, &[("rate", "50 Gb/sec (2X EDR)")]);
    assert_eq!(verdicts("--expect-rate 100 --expect-ports 2"), "PASS FAIL SKIP 1");
    tree.set(front_end, &[("rate", "100 Gb/sec (4X EDR)")]);
    assert_eq!(verdicts("--expect-rate 100 --expect-ports 2"), "PASS FAIL PASS 1");
    tree.set(front_end, &[("rate", "25 Gb/sec (1X EDR)")]);
    tree.set(PORT_1, &[("state", "1: DOWN")]);
    assert_eq!(verdicts("--expect-ports 2"), "PASS FAIL SKIP 1");
}
