//! Interfaces that go and come. Traffic goes on meanwhile, and what was missed is no fault of the fabric.

use rocemon_testkit::monitor::Monitor;
use rocemon_testkit::traffic::send;
use rocemon_testkit::wire::{RawSocket, enter_namespace, ip};

use crate::devices::{lab, mirror, tc, wait_for_carrier};
use crate::{Route, connection, incident_kinds, interface};

/// Sends before and after `outage`, which returns the wire to go on with. Only a real loss may be reported.
fn across(route: Route, outage: impl FnOnce(&mut Monitor) -> RawSocket) {
    let wire = lab();
    let mut monitor = route.start("-i mirror0 --gap-wait 1h");
    let (mut acknowledged, mut one_way) = (connection(100), connection(200));
    let mut sent = send(&wire, [acknowledged.exchange(10), vec![one_way.write()]].concat());
    monitor.wait_until("rocemon_frames_total", sent);

    let wire = outage(&mut monitor);
    monitor.process.wait_for("listening on mirror0");
    wait_for_carrier("switch0");
    (acknowledged.psn, one_way.psn) = (acknowledged.psn + 5000, one_way.psn + 5000);
    sent += send(&wire, [acknowledged.exchange(10), acknowledged.loss(), vec![one_way.write()]].concat());

    let report = monitor.report(sent);
    assert_eq!(incident_kinds(&report), ["loss"]);
    assert_eq!(interface(&report)["outages"], 1);
    assert_eq!(interface(&report)["up"], true);
}

fn switch_off_and_on(monitor: &mut Monitor, device: &str) -> RawSocket {
    ip(&format!("link set dev {device} down"));
    monitor.process.wait_for("mirror0 is down");
    ip(&format!("link set dev {device} up"));
    RawSocket::open("switch0").unwrap()
}

#[test]
#[ignore = "needs root"]
fn an_interface_switched_off_and_on_gives_no_false_gap() {
    across(Route::XDP, |monitor| switch_off_and_on(monitor, "mirror0"));
}

#[test]
#[ignore = "needs root"]
fn a_lost_carrier_gives_no_false_gap() {
    across(Route::TC, |monitor| switch_off_and_on(monitor, "switch0"));
}

#[test]
#[ignore = "needs root"]
fn an_outage_between_two_polls_is_noticed() {
    use nix::sys::signal::Signal;
    across(Route::XDP, |monitor| {
        monitor.process.signal(Signal::SIGSTOP);
        ip("link set dev mirror0 down");
        ip("link set dev mirror0 up");
        monitor.process.signal(Signal::SIGCONT);
        RawSocket::open("switch0").unwrap()
    });
}

#[test]
#[ignore = "needs root"]
fn an_interface_that_is_made_anew_is_picked_up_again() {
    for route in [Route::XDP, Route::TC_FILTER] {
        across(route, |monitor| {
            ip("link delete mirror0");
            monitor.process.wait_for("mirror0 is gone");
            mirror(0)
        });
    }
}

#[test]
#[ignore = "needs root"]
fn filters_that_someone_removes_are_put_back() {
    across(Route::TC_FILTER, |monitor| {
        tc("qdisc delete dev mirror0 clsact");
        monitor.process.wait_for("had the probe removed");
        RawSocket::open("switch0").unwrap()
    });
}

#[test]
#[ignore = "needs root"]
fn wait_waits_for_an_interface_that_is_not_there_yet() {
    enter_namespace();
    let mut monitor = Monitor::run(&mut Monitor::command("-i mirror0 --wait"), "waiting for mirror0");
    assert!(!monitor.process.stderr.contains("listening on"));
    let wire = mirror(0);
    monitor.process.wait_for("listening on mirror0 (native XDP)");
    let report = monitor.report(send(&wire, connection(100).exchange(3)));
    assert_eq!(interface(&report)["outages"], 0);
    assert_eq!(report["flows"][0]["seen"]["interface"], "mirror0");
}
