//! Watching changes nothing for the traffic, for other programs, or for the host afterwards.

use aya::programs::loaded_programs;
use nix::sys::signal::Signal;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rocemon_testkit::monitor::Monitor;
use rocemon_testkit::process::eventually;
use rocemon_testkit::traffic::{send, send_frame};
use rocemon_testkit::wire::{RawSocket, ip};
use rocemon_testkit::{host, tunnel};

use crate::devices::{Stack, describe, lab, mirror, tc};
use crate::{Route, connection, foreign, incident_kinds, interface};

/// IPv4 frames of every sort that the probe treats differently, and damaged copies of them.
fn assorted_frames() -> Vec<Vec<u8>> {
    let (mut link, ends) = (connection(100), (host(8), host(9)));
    let mut packets = [link.open().to_vec(), link.exchange(3), link.loss()].concat();
    for payload_len in [1024, 4096, 8800] {
        link.payload_len = payload_len;
        packets.push(link.write());
    }
    let mut frames = vec![tunnel::ip(ends, 6, &[&[0; 40]]), link.write().cut(60)];
    for (sequence, frame) in packets.iter().map(|packet| packet.frame()).enumerate() {
        frames.extend([
            tunnel::erspan3(ends, 1, sequence as u32, &frame),
            tunnel::vxlan(ends, 7, &frame),
            frame,
        ]);
    }
    let mut random = SmallRng::seed_from_u64(1);
    for mut frame in frames.clone() {
        let at = random.random_range(14..frame.len().min(120));
        frame[at] = random.random();
        frame.truncate(random.random_range(at + 1..=frame.len()));
        frames.push(frame);
    }
    frames
}

/// The programs that a process has loaded.
fn programs_of(monitor: &Monitor) -> Vec<u32> {
    let descriptors = std::fs::read_dir(format!("/proc/{}/fdinfo", monitor.process.pid())).unwrap();
    let ids: Vec<u32> =
        descriptors.flatten().filter_map(|it| foreign::program_id(it.path().to_str()?)).collect();
    assert!(!ids.is_empty());
    ids
}

/// A program that is attached anywhere stays loaded, so this shows that none is.
fn wait_until_unloaded(ids: &[u32]) {
    eventually("the programs are gone", || loaded_programs().flatten().all(|it| !ids.contains(&it.id())));
}

fn has_tcx() -> bool {
    aya::programs::SchedClassifier::query_tcx("lo", aya::programs::TcAttachType::Ingress).is_ok()
}

#[test]
#[ignore = "needs root"]
fn every_frame_passes_unchanged_in_both_directions() {
    let wires = [lab(), RawSocket::open("mirror0").unwrap()];
    let (stack, frames) = (Stack::listen(), assorted_frames());
    for route in Route::ALL {
        let monitor = route.start("-i mirror0");
        for (wire, frame) in wires.iter().flat_map(|wire| frames.iter().map(move |frame| (wire, frame))) {
            wire.send(frame).unwrap();
            assert_eq!(stack.next(), *frame);
        }
        let report = monitor.report(2 * frames.len() as u64);
        assert_eq!(interface(&report)["device_drops"], 0);
    }
}

#[test]
#[ignore = "needs root"]
fn consume_drops_what_it_has_counted_and_nothing_that_the_host_sends() {
    let (incoming, outgoing) = (lab(), RawSocket::open("mirror0").unwrap());
    let stack = Stack::listen();
    for route in Route::ALL {
        let monitor = route.start("-i mirror0 --consume");
        let mut link = connection(100);
        let sent = send(&incoming, [link.exchange(5), link.loss()].concat());
        monitor.wait_until("rocemon_frames_total", sent);
        let own = connection(200).write().frame();
        send_frame(&outgoing, &own);
        assert_eq!(stack.next(), own);
        assert_eq!(incident_kinds(&monitor.report(sent)), ["loss"]);
    }
}

#[test]
#[ignore = "needs root"]
fn another_xdp_program_keeps_its_place() {
    let wire = lab();
    ip("link set dev switch0 mtu 1500");
    ip("link set dev mirror0 mtu 1500");
    let id = foreign::attach_xdp("mirror0");
    let monitor = Monitor::start("-i mirror0");
    foreign::assert_it_works(&wire, 100);
    // What it drops never gets as far as tc.
    let report = monitor.report(1);
    assert_eq!(
        [&interface(&report)["mode"], &interface(&report)["reason"]],
        ["tc", "another XDP program is attached"]
    );
    assert_eq!(describe("mirror0")["xdp"]["prog"]["id"], id);
}

#[test]
#[ignore = "needs root"]
fn another_tc_program_keeps_working_and_hides_nothing() {
    let wire = lab();
    let _program = foreign::attach_tc("mirror0");
    for route in Route::ALL {
        let monitor = route.start("-i mirror0");
        foreign::assert_it_works(&wire, 100);
        monitor.report(2);
        foreign::assert_it_works(&wire, 100);
    }
}

#[test]
#[ignore = "needs root"]
fn a_second_rocemon_sees_the_same_and_outlives_the_first() {
    let wire = lab();
    for route in [Route { flags: "", lacking: "" }, Route::TC_FILTER] {
        let (first, second) = (route.start("-i mirror0"), route.start("-i mirror0"));
        let mut link = connection(100);
        let both = send(&wire, [link.exchange(5), link.loss()].concat());
        assert_eq!(incident_kinds(&first.report(both)), ["loss"]);
        assert_eq!(describe("mirror0")["promiscuity"], 1);
        let report = second.report(both + send(&wire, link.loss()));
        assert_eq!(incident_kinds(&report), ["loss", "loss"]);
        assert_eq!(interface(&report)["outages"], 0);
    }
}

#[test]
#[ignore = "needs root"]
fn nothing_is_left_after_sigint_or_sigterm() {
    lab();
    let before = (describe("mirror0"), tc("qdisc show"));
    for (route, signal) in
        [(Route::XDP, Signal::SIGINT), (Route::TC, Signal::SIGTERM), (Route::TC_FILTER, Signal::SIGTERM)]
    {
        let monitor = route.start("-i mirror0");
        let programs = programs_of(&monitor);
        assert!(monitor.process.end(signal).status.success());
        wait_until_unloaded(&programs);
        assert_eq!((describe("mirror0"), tc("qdisc show")), before);
    }
}

#[test]
#[ignore = "needs root"]
fn kill_9_leaves_at_most_tc_filters_which_the_next_start_removes() {
    let (wire, _other) = (lab(), mirror(1));
    let stack = Stack::listen();
    for route in [Route::XDP, Route::TC_FILTER] {
        let monitor = route.start("-i mirror0");
        let programs = programs_of(&monitor);
        monitor.process.end(Signal::SIGKILL);
        eventually("the device is as it was", || {
            let device = describe("mirror0");
            device["promiscuity"] == 0 && device["xdp"].is_null()
        });
        let frame = connection(100).write().frame();
        send_frame(&wire, &frame);
        assert_eq!(stack.next(), frame);

        if route.lacking == "tcx" || !has_tcx() {
            assert!(tc("filter show dev mirror0 egress").contains("rocemon_tc"));
            Monitor::start("-i mirror1").process.wait_for("a killed rocemon left behind");
        }
        wait_until_unloaded(&programs);
    }
}
