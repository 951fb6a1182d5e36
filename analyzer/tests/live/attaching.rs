//! Which hooks the probe takes, and what it sees from them.

use std::io::Write;
use std::net::UdpSocket;
use std::process::Command;

use rocemon_testkit::monitor::Monitor;
use rocemon_testkit::process::Running;
use rocemon_testkit::process::rocemon;
use rocemon_testkit::traffic::{Connection, send, send_frame};
use rocemon_testkit::wire::{RawSocket, enter_namespace, ip};
use rocemon_testkit::{host, tunnel};
use serde_json::json;

use crate::devices::{describe, ipoib, lab, mirror, tc, wait_for_carrier};
use crate::{Route, connection, flow_to, incident_kinds, interface};

const ETHERNET_HEADER: usize = 14;
const UDP_PAYLOAD: usize = 42;

/// The diagnostics of a run that must end at once with status 2.
fn trouble(command: &mut Command) -> String {
    let ended = Running::start(command).wait();
    assert_eq!((ended.status.code(), ended.stdout.len()), (Some(2), 0), "{}", ended.stderr);
    ended.stderr
}

/// This rocemon under `setpriv`, as a user who is not root.
fn as_nobody(capabilities: &str, arguments: &Command) -> (Command, tempfile::TempDir) {
    // The checkout may lie in a folder that only its owner can enter.
    let folder = tempfile::tempdir().unwrap();
    let copy = folder.path().join("rocemon");
    let mut install = Command::new("install");
    assert!(install.arg(arguments.get_program()).arg(&copy).status().unwrap().success());
    std::fs::set_permissions(&folder, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let mut command = Command::new("setpriv");
    command.args(["--reuid=65534", "--regid=65534", "--clear-groups"]);
    command.args([format!("--inh-caps={capabilities}"), format!("--ambient-caps={capabilities}")]);
    rocemon_testkit::process::own_state(&mut command).arg(copy).args(arguments.get_args());
    (command, folder)
}

#[test]
#[ignore = "needs root"]
fn native_xdp_takes_jumbo_frames_and_finds_a_loss() {
    let wire = lab();
    let monitor = Monitor::start("-i mirror0");
    assert!(
        monitor.process.stderr.contains("listening on mirror0 (native XDP)"),
        "{}",
        monitor.process.stderr
    );
    let device = describe("mirror0");
    assert_eq!((&device["xdp"]["mode"], &device["promiscuity"]), (&json!(1), &json!(1)), "{device}");

    let mut link = connection(100);
    link.payload_len = 4096;
    let sent = send(&wire, [link.exchange(10), link.loss()].concat());
    let report = monitor.report(sent);
    assert_eq!(incident_kinds(&report), ["loss"]);
    let flow = flow_to(&report, 100);
    assert_eq!([&flow["packets"], &flow["messages"], &flow["bytes"]], [13, 12, 13 * (4096 + 60)]);
    assert_eq!(flow["seen"]["interface"], "mirror0");
}

#[test]
#[ignore = "needs root"]
fn headers_outside_the_first_buffer_are_copied_in() {
    let wire = lab();
    for route in [Route::XDP, Route::TC] {
        let monitor = Route { lacking: "first-buffer", ..route }.start("-i mirror0");
        let mut link = connection(100);
        link.payload_len = 4096;
        let frames = [link.exchange(10), link.loss()].concat();
        for (sequence, packet) in (0..).zip(&frames) {
            send_frame(&wire, &tunnel::erspan3((host(8), host(9)), 1, sequence, &packet.frame()));
        }
        let report = monitor.report(frames.len() as u64);
        assert_eq!(incident_kinds(&report), ["loss"]);
        assert_eq!(flow_to(&report, 100)["messages"], 12);
    }
}

#[test]
#[ignore = "needs root"]
fn without_frags_jumbo_frames_go_to_tc_and_small_ones_stay_in_xdp() {
    let wire = lab();
    for (mtu, payload_len, mode, reason) in [
        (9000, 4096, "tc", json!("XDP at MTU 9000 needs frags, which came with Linux 5.18")),
        (1500, 1024, "native XDP", json!(null)),
    ] {
        ip(&format!("link set dev switch0 mtu {mtu}"));
        ip(&format!("link set dev mirror0 mtu {mtu}"));
        let monitor = Route::LINUX_5_15.start("-i mirror0");
        assert!(
            monitor.process.stderr.contains(reason.as_str().unwrap_or(mode)),
            "{}",
            monitor.process.stderr
        );
        let mut link = connection(100);
        link.payload_len = payload_len;
        let report = monitor.report(send(&wire, [link.exchange(5), link.loss()].concat()));
        assert_eq!((&interface(&report)["mode"], &interface(&report)["reason"]), (&json!(mode), &reason));
        assert_eq!(incident_kinds(&report), ["loss"]);
    }
}

#[test]
#[ignore = "needs root"]
fn a_driver_without_xdp_falls_back_to_tc_unless_xdp_was_demanded() {
    let wire = lab();
    ip("link add link mirror0 name upper0 up type macvlan mode passthru");
    let monitor = Monitor::start("-i upper0");
    let report = monitor.report(send(&wire, connection(100).exchange(3)));
    assert_eq!(interface(&report)["mode"], "tc");
    assert!(interface(&report)["reason"].as_str().unwrap().starts_with("the driver has no native XDP"));

    let said = trouble(&mut Monitor::command("-i upper0 --attach-mode xdp"));
    assert!(said.contains("cannot watch upper0: no native XDP: the driver"), "{said}");
}

#[test]
#[ignore = "needs root"]
fn a_port_in_use_gets_tc_even_if_it_comes_later_and_xdp_if_asked() {
    let wire = lab();
    ip("address add 10.0.0.9/24 dev mirror0");
    let mut monitor = Monitor::start("-i mirror0 -i later0 --wait");
    let reason =
        "it has an IP address, and XDP could restart it; --attach-mode xdp asks for XDP all the same";
    assert!(monitor.process.stderr.contains(&format!("listening on mirror0 (tc): {reason}")));
    assert!(describe("mirror0")["xdp"].is_null());
    ip("link add name draft0 type veth peer name draft1");
    ip("address add 10.0.1.9/24 dev draft0");
    ip("link set dev draft0 name later0 up");
    ip("link set dev draft1 up");
    monitor.process.wait_for(&format!("listening on later0 (tc: {reason})"));
    assert_eq!(incident_kinds(&monitor.report(send(&wire, connection(100).loss()))), ["loss"]);

    let asked = Monitor::start("-i mirror0 --attach-mode xdp");
    assert!(asked.process.stderr.contains("listening on mirror0 (native XDP)"));
}

#[test]
#[ignore = "needs root"]
fn a_refusal_gives_the_drivers_own_reason() {
    enter_namespace();
    ip(
        "link add name switch0 numtxqueues 2 numrxqueues 2 type veth peer name mirror0 numtxqueues 1 numrxqueues 1",
    );
    let said = trouble(&mut Monitor::command("-i mirror0 --attach-mode xdp"));
    assert!(said.contains("the driver refused XDP: veth: XDP expects number of rx queues"), "{said}");
    assert!(describe("mirror0")["xdp"].is_null());
}

#[test]
#[ignore = "needs root"]
fn what_the_host_sends_is_seen_and_paired_with_what_it_receives() {
    let incoming = lab();
    let outgoing = RawSocket::open("mirror0").unwrap();
    for route in Route::ALL {
        let monitor = route.start("-i mirror0");
        let mut link = connection(100);
        for _ in 0..5 {
            send(&outgoing, [link.write(), link.write()]);
            send(&incoming, [link.ack()]);
        }
        let report = monitor.report(15);
        let (requests, responses) = (flow_to(&report, 100), flow_to(&report, 101));
        assert_eq!([&requests["packets"], &requests["peer_qpn"], &responses["packets"]], [10, 101, 5]);
        assert_eq!(incident_kinds(&report), [""; 0]);
    }
}

#[test]
#[ignore = "needs root"]
fn several_interfaces_feed_one_table() {
    let (first, second) = (lab(), mirror(1));
    ip("link property add dev mirror0 altname the-first-mirror-port");
    let monitor = Monitor::start("-i mirror0 -i mirror1 -i mirror0 -i the-first-mirror-port");
    let mut link = connection(100);
    for _ in 0..4 {
        send(&first, [link.write()]);
        send(&second, [link.ack()]);
    }
    let report = monitor.report(8);
    assert_eq!(report["source"]["interfaces"].as_array().unwrap().len(), 2);
    let (requests, responses) = (flow_to(&report, 100), flow_to(&report, 101));
    assert_eq!([&requests["seen"]["interface"], &responses["seen"]["interface"]], ["mirror0", "mirror1"]);
    assert_eq!(requests["peer_qpn"], 101);
}

#[test]
#[ignore = "needs root"]
fn a_frame_that_crosses_two_watched_hooks_counts_once() {
    let wire = lab();
    ip("link add link mirror0 name upper0 up type macvlan mode passthru");
    let loopback = RawSocket::open("lo").unwrap();
    let monitor = Monitor::start("-i lo -i switch0 -i mirror0 -i upper0");
    let sent = send(&wire, connection(100).exchange(5)) + send(&loopback, connection(200).exchange(5));
    // The scrapes cross loopback too, so the number of frames is not known.
    monitor.wait_until("rocemon_packets_total", sent);
    let report = monitor.process.report();
    assert_eq!([&report["totals"]["packets"], &report["totals"]["mirror_duplicates"]], [sent, 0]);
    assert_eq!(report["source"]["interfaces"][3]["mode"], "through mirror0");
}

#[test]
#[ignore = "needs root"]
fn an_ingress_qdisc_is_not_given_the_egress_filter() {
    let wire = lab();
    tc("qdisc add dev mirror0 ingress");
    let mut monitor = Route::TC_FILTER.start("-i mirror0");
    monitor.process.wait_for("outgoing frames are not watched");
    monitor.report(send(&wire, connection(100).exchange(5)));
    assert!(tc("qdisc show dev mirror0").contains("ingress"));
}

#[test]
#[ignore = "needs root"]
fn ipoib_is_read_from_the_network_header_in_both_directions() {
    enter_namespace();
    let mut device = ipoib("ib0");
    ip("address add 10.0.0.2/24 dev ib0");
    let _receiver = UdpSocket::bind("10.0.0.2:4791").unwrap();
    let sender = UdpSocket::bind("10.0.0.2:0").unwrap();
    for route in [Route { flags: "", lacking: "" }, Route::LINUX_5_15] {
        let monitor = route.start("-i ib0");
        let mut link = connection(100);
        for packet in [link.exchange(3), link.loss()].concat() {
            if packet.src == host(1) {
                device.write_all(&packet.frame()[ETHERNET_HEADER..]).unwrap();
            } else {
                sender.send_to(&packet.frame()[UDP_PAYLOAD..], "10.0.0.1:4791").unwrap();
            }
        }
        let over_ipv6 = Connection::new("fd00::1".parse().unwrap(), "fd00::2".parse().unwrap(), 200).write();
        let mirrored = tunnel::erspan2((host(8), host(9)), 5, 0, &connection(300).write().frame());
        for frame in [over_ipv6.frame(), mirrored] {
            device.write_all(&frame[ETHERNET_HEADER..]).unwrap();
        }
        let report = monitor.report(11);
        assert_eq!(interface(&report)["reason"], "the device has no Ethernet header");
        assert_eq!(incident_kinds(&report), ["loss"]);
        assert_eq!([100, 101, 200, 300].map(|qpn| &flow_to(&report, qpn)["packets"]), [6, 3, 1, 1]);
    }
}

#[test]
#[ignore = "needs root"]
fn filters_work_in_the_kernel_also_where_it_has_taken_the_vlan_tag_out() {
    let wire = lab();
    for route in [Route::XDP, Route::TC] {
        let monitor = route.start("-i mirror0 --host 10.0.0.0/30 --qpn 100,200 --vlan 7");
        let mut sent = 0;
        for (client, qpn, vlan) in [
            (1, 100, Some(3 << 13 | 7)),
            (9, 200, Some(7)),
            (1, 300, Some(7)),
            (1, 200, Some(8)),
            (1, 200, None),
        ] {
            let mut link = Connection::new(host(client), host(20), qpn);
            link.vlan = vlan;
            sent += send(&wire, [link.write(), link.write()]);
        }
        let report = monitor.report(sent);
        assert_eq!([&report["totals"]["packets"], &report["capture"]["filtered"]], [2, 8]);
        let seen = &flow_to(&report, 100)["seen"];
        assert_eq!([&seen["vlan"], &seen["priority"]], [7, 3]);
    }
}

#[test]
#[ignore = "needs root"]
fn frames_that_the_device_dropped_are_reported() {
    let wire = lab();
    ip("link set dev mirror0 mtu 1500");
    wait_for_carrier("switch0");
    let monitor = Route::TC.start("-i mirror0");
    let mut link = connection(100);
    send_frame(&wire, &link.write().frame());
    link.payload_len = 4096;
    for _ in 0..3 {
        wire.send(&link.write().frame()).unwrap_err();
    }
    let report = monitor.report(1);
    assert_eq!([&interface(&report)["device_drops"], &report["monitor"]["device_drops"]], [3, 3]);
}

#[test]
#[ignore = "needs root"]
fn an_unknown_interface_gets_the_list_of_those_there_are() {
    lab();
    for name in ["mirror9", "a-name-too-long-for-the-kernel"] {
        let said = trouble(rocemon().args(["live", "--no-socket", "-i", "mirror0", "-i", name]));
        assert!([name, "lo, ", "mirror0", "switch0", "--wait"].iter().all(|it| said.contains(it)), "{said}");
    }
}

#[test]
#[ignore = "needs root"]
fn missing_capabilities_are_named_with_both_ways_to_get_them() {
    lab();
    let (mut command, _copy) = as_nobody("+net_raw,+bpf", &Monitor::command("-i mirror0"));
    let said = trouble(&mut command);
    assert!(said.contains("lacks: CAP_NET_ADMIN, CAP_PERFMON\n") && said.contains("with sudo"), "{said}");
    assert!(said.contains("setcap cap_bpf,cap_net_admin,cap_perfmon,cap_net_raw+ep /"), "{said}");
}

#[test]
#[ignore = "needs root"]
fn four_capabilities_are_enough_even_to_attach_again() {
    lab();
    let (mut command, _copy) =
        as_nobody("+bpf,+net_admin,+perfmon,+net_raw", &Monitor::command("-i mirror0"));
    let mut monitor = Monitor::run(&mut command, "listening on mirror0 (native XDP)");
    ip("link delete mirror0");
    monitor.process.wait_for("mirror0 is gone");
    let wire = mirror(0);
    monitor.process.wait_for("listening on mirror0 (native XDP)");
    monitor.report(send(&wire, connection(100).exchange(3)));
}
