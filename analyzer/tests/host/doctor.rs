use std::process::Command;

use nix::sys::signal::Signal;
use rocemon::synth::{Packet, op};
use rocemon_testkit::process::Running;
use rocemon_testkit::wire::{RawSocket, enter_namespace, ip, mirror};
use rocemon_testkit::{host, tunnel};

use crate::output::{Output, assert_says, command};
use crate::traffic::{capture, frames, writes};
use crate::tree::Tree;

/// Each kind of tap, with the frames that it delivers of one healthy job.
fn taps() -> Vec<(&'static str, Vec<Vec<u8>>)> {
    let job = writes(100);
    let truncated = |length| job.iter().map(|packet| packet.cut(length)).collect();
    let udp = |port: u16| {
        let header = [&[0xc0, 0][..], &port.to_be_bytes(), &[0, 40, 0, 0], &[0, 0, 0, 5], &[0; 28]];
        vec![tunnel::ip((host(1), host(2)), 17, &header); 20]
    };
    let is_missed = |packet: &&Packet| packet.opcode == op::WRITE_MIDDLE && packet.psn.get() % 80 == 41;
    vec![
        ("good", frames(&job)),
        ("no-traffic", Vec::new()),
        ("no-roce", udp(53)),
        ("sampled", udp(6343)),
        ("sampled", frames(writes(4000).iter().step_by(17))),
        ("one-direction", frames(job.iter().filter(|packet| packet.opcode != op::ACK))),
        ("truncated", truncated(128)),
        ("truncated", truncated(48)),
        ("doubled", frames(job.iter().flat_map(|packet| [packet, packet]))),
        ("dropping", frames(job.iter().filter(|packet| !is_missed(packet)))),
    ]
}

#[track_caller]
fn assert_tap(output: &Output, tap: &str) {
    assert_eq!(
        (output.status, output.json["tap"].as_str()),
        (0, Some(tap)),
        "{:#}{}",
        output.json,
        output.stderr
    );
    assert_eq!(output.finding(tap)["fix"].is_string(), tap != "good");
    for finding in output.json["findings"].as_array().unwrap() {
        assert!(finding["level"] == "ok" || finding["fix"].is_string(), "{finding} has no fix");
    }
}

fn listen(doctor: &mut Command, meanwhile: impl FnOnce()) -> Output {
    let mut running = Running::start(doctor.args(["--duration", "1h"]));
    running.wait_for("listening on");
    meanwhile();
    running.end(Signal::SIGINT).into()
}

fn examine(switch: &RawSocket, frames: &[Vec<u8>]) -> Output {
    listen(&mut command("doctor -i mirror0"), || frames.iter().for_each(|frame| switch.send(frame).unwrap()))
}

#[test]
fn a_capture_shows_what_tap_made_it() {
    for (tap, frames) in taps() {
        assert_tap(&Output::of(command("doctor").arg(capture(&frames).path())), tap);
    }
}

#[test]
#[ignore = "needs root"]
fn listening_shows_what_tap_feeds_an_interface() {
    enter_namespace();
    let switch = mirror(0);
    for (tap, frames) in taps() {
        let output = examine(&switch, &frames);
        assert_tap(&output, tap);
        assert_says(&output.finding("attach-mode")["text"], "native XDP");
    }
}

#[test]
#[ignore = "needs root"]
fn vlan_stripping_and_a_small_mtu_get_fixes_that_work() {
    enter_namespace();
    let switch = mirror(0);
    ip("link set dev mirror0 mtu 1500");
    ip("link set dev switch0 mtu 1500");
    let before = examine(&switch, &[]);
    for check in ["mtu", "vlan-stripping"] {
        assert_ne!(before.finding(check)["level"], "ok");
        let fix = before.finding(check)["fix"].as_str().unwrap();
        assert!(Command::new("sh").args(["-c", fix]).status().unwrap().success(), "{fix}");
    }
    let after = examine(&switch, &[]);
    for check in ["kernel", "privileges", "link", "xdp-program", "mtu", "lro", "vlan-stripping", "nic-drops"]
    {
        assert_eq!(after.finding(check)["level"], "ok", "{check}");
    }
}

#[test]
#[ignore = "needs root"]
fn frames_that_the_device_drops_are_reported() {
    enter_namespace();
    let switch = mirror(0);
    ip("link set dev mirror0 mtu 576");
    let too_large = writes(1)[0].frame();
    let during = listen(&mut command("doctor -i mirror0"), || assert!(switch.send(&too_large).is_err()));
    assert_tap(&during, "dropping");
    assert_says(&examine(&switch, &[]).finding("nic-drops")["text"], "1 frame");
}

#[test]
#[ignore = "needs root"]
fn another_xdp_program_means_tc() {
    enter_namespace();
    let switch = mirror(0);
    let _other = Running::live(&["-i", "mirror0"]);
    let output = examine(&switch, &frames(&writes(10)));
    assert_tap(&output, "good");
    assert_eq!(output.finding("xdp-program")["level"], "warning");
    assert_says(&output.finding("attach-mode")["text"], "tc, because another XDP program");
}

#[test]
#[ignore = "needs root"]
fn an_interface_that_is_down_idle_or_absent_is_named() {
    enter_namespace();
    let (switch, _) = (mirror(0), mirror(1));
    ip("link set dev mirror1 down");
    let send = || frames(&writes(10)).iter().for_each(|frame| switch.send(frame).unwrap());
    let output = listen(&mut command("doctor -i mirror0 -i mirror1"), send);
    assert_says(&output.all("findings", "check", "link")[1]["fix"], "ip link set dev mirror1 up");
    assert_eq!(output.finding("idle")["interface"], "mirror1");

    let absent = Output::of(&mut command("doctor -i mirror7"));
    assert!(absent.status == 2 && absent.stderr.contains("mirror0"), "{}", absent.stderr);
}

#[test]
#[ignore = "needs root"]
fn without_privileges_the_rest_is_still_examined() {
    enter_namespace();
    mirror(0);
    let doctor = command("doctor -i mirror0");
    let mut unprivileged = Command::new("setpriv");
    unprivileged
        .args(["--bounding-set=-all", "--inh-caps=-all"])
        .arg(doctor.get_program())
        .args(doctor.get_args());
    let output = Output::of(&mut unprivileged);
    assert_says(&output.finding("privileges")["text"], "CAP_BPF");
    assert_says(&output.finding("privileges")["fix"], "setcap");
    assert_eq!(output.finding("mtu")["level"], "ok");
    assert!(output.json["tap"].is_null());
}

#[test]
#[ignore = "needs root"]
fn an_rdma_nic_is_a_hardware_endpoint_unless_roce_arrives() {
    enter_namespace();
    let (switch, tree) = (mirror(0), Tree::plain());
    tree.interface("mirror0", 1, "02:00:00:00:00:07", 9000);
    tree.roce_port("mlx5_0", "mirror0");
    assert_tap(&listen(&mut tree.command("doctor"), || ()), "hardware-endpoint");
    let send = || frames(&writes(10)).iter().for_each(|frame| switch.send(frame).unwrap());
    assert_tap(&listen(&mut tree.command("doctor"), send), "good");
}

#[test]
fn a_saved_copy_is_examined_without_listening() {
    let tree = Tree::mlx5(1);
    tree.set("proc/sys/kernel", &[("osrelease", "5.15.0-119-generic")]);
    tree.set("sys/class/net/ens0/statistics", &[("rx_missed_errors", "4100"), ("rx_crc_errors", "0")]);
    let output = tree.run("doctor");
    assert_tap(&output, "hardware-endpoint");
    assert_says(&output.finding("hardware-endpoint")["fix"], "tcpdump -i mlx5_0 -U -w -");
    insta::assert_snapshot!(tree.text("doctor"));

    tree.set("proc/sys/kernel", &[("osrelease", "4.18.0-553.el8.x86_64")]);
    assert_eq!(tree.run("doctor -i eno1").finding("kernel")["level"], "warning");
    assert!(tree.run("doctor -i eno1").json["tap"].is_null());
    assert_says(&Tree::plain().run("doctor").finding("interfaces")["text"], "eno1");
}

#[test]
#[ignore = "needs root"]
fn a_port_in_use_gets_tc_unless_xdp_is_asked_for() {
    enter_namespace();
    let (_switches, tree) = ([0, 1, 2, 3, 4, 5, 6].map(mirror), Tree::plain());
    tree.interface("mirror0", 1, "02:00:00:00:00:07", 9000);
    tree.roce_port("mlx5_0", "mirror0");
    tree.set("sys/class/net/mirror5/device", &[("sriov_numvfs", "4")]);
    ip("address add 10.0.0.9/24 dev mirror1");
    ip("link add bridge0 type bridge");
    ip("link set dev mirror2 master bridge0");
    ip("link add link mirror3 name upper0 type macvlan");
    let (own, frame) = (RawSocket::open("mirror4").unwrap(), writes(1)[0].cut(64));
    (0..110_000).for_each(|_| drop(own.send(&frame)));
    let modes = |flags: &str| {
        let ports = "mirror0,mirror1,mirror2,mirror3,mirror4,mirror5,mirror6";
        let output = listen(&mut tree.command(&format!("doctor -i {ports} {flags}")), || ());
        Vec::from_iter(output.all("findings", "check", "attach-mode").iter().map(|it| it["text"].clone()))
    };
    let reasons = [
        "has an RDMA device",
        "has an IP address",
        "is part of bridge0",
        "carries upper0",
        "sends",
        "has SR-IOV",
    ];
    let chosen = modes("");
    for (mode, reason) in chosen.iter().zip(reasons) {
        assert_says(mode, &format!("tc, because it {reason}"));
    }
    assert_eq!(chosen[6], "native XDP");
    assert_eq!(modes("--attach-mode xdp"), ["native XDP"; 7]);

    // `check` shows no mode, so its command looks.
    for (flags, has_xdp) in [("", false), ("--attach-mode xdp", true)] {
        let mut check = command(&format!("check -i mirror1 {flags}"));
        let output = Output::of(check.args(["--", "ip", "link", "show", "mirror1"]));
        assert_eq!(output.stderr.contains("prog/xdp"), has_xdp, "{}", output.stderr);
    }
}

#[test]
fn the_oldest_kernel_depends_on_the_architecture_and_the_vendor() {
    let tree = Tree::plain();
    for (release, level, part) in [
        ("5.14.0-427.el9.x86_64", "note", "should have the backports"),
        ("5.15.0-3-arm64", "warning", "older than 5.18"),
        ("6.1.0-3-arm64", "ok", "6.1.0"),
    ] {
        tree.set("proc/sys/kernel", &[("osrelease", release)]);
        let output = tree.run("doctor -i eno1");
        assert_eq!(output.finding("kernel")["level"], level, "{release}");
        assert_says(&output.finding("kernel")["text"], part);
    }
}

#[test]
#[ignore = "needs root"]
fn what_was_tried_counts_for_more_than_what_is_likely() {
    enter_namespace();
    let (_switch, tree) = (mirror(0), Tree::plain());
    tree.interface("mirror0", 1, "02:00:00:00:00:07", 9000);
    tree.set("proc/sys/kernel", &[("osrelease", "5.14.0-427.el9.x86_64")]);
    let fakes = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/host/fake-tcpdump");
    std::os::unix::fs::symlink(fakes, tree.path("tcpdump")).unwrap();
    tree.roce_port("mlx5_1", "mirror0");
    for (folder, listed, advice) in [
        ("", "mlx5_1", "or: tcpdump -i mlx5_1 -U"),
        ("", "mlx5_10", "tcpdump cannot open mlx5_1"),
        ("sys", "", "or install tcpdump"),
    ] {
        let output = listen(tree.command("doctor").env("PATH", tree.path(folder)).env("FAKE", listed), || ());
        assert_says(&output.finding("hardware-endpoint")["fix"], advice);
        assert_eq!(output.finding("kernel")["level"], "ok");
    }
}
