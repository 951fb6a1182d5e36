//! The probe on real interfaces: veth and tun devices, each test in a network namespace of its own.

mod attaching;
mod devices;
mod fabrics;
mod foreign;
mod harmless;
mod jobs;
mod location;
mod memory;
mod outages;
mod overload;
mod thin;

use rocemon_testkit::host;
use rocemon_testkit::monitor::Monitor;
use rocemon_testkit::traffic::Connection;
use serde_json::Value;

/// How the probe gets onto an Ethernet device: the flags, and the kernel features to do without.
#[derive(Clone, Copy, Debug)]
struct Route {
    flags: &'static str,
    lacking: &'static str,
}

impl Route {
    const XDP: Self = Self { flags: "--attach-mode xdp", lacking: "" };
    const TC: Self = Self { flags: "--attach-mode tc", lacking: "" };
    const TC_FILTER: Self = Self { flags: "--attach-mode tc", lacking: "tcx" };
    const ALL: [Self; 3] = [Self::XDP, Self::TC, Self::TC_FILTER];
    const LINUX_5_15: Self = Self { flags: "", lacking: "frags,tcx" };

    fn start(self, arguments: &str) -> Monitor {
        println!("starting with {self:?}");
        let mut command = Monitor::command(&format!("{} {arguments}", self.flags));
        Monitor::run(command.env("ROCEMON_KERNEL_LACKS", self.lacking), "listening on")
    }
}

fn connection(qpn: u32) -> Connection {
    Connection::new(host(1), host(2), qpn)
}

fn incident_kinds(report: &Value) -> Vec<&str> {
    report["incidents"].as_array().unwrap().iter().map(|it| it["kind"].as_str().unwrap()).collect()
}

fn flow_to(report: &Value, qpn: u32) -> &Value {
    let found = report["flows"].as_array().unwrap().iter().find(|flow| flow["qpn"] == qpn);
    found.unwrap_or_else(|| panic!("no flow to QP {qpn}"))
}

fn interface(report: &Value) -> &Value {
    &report["source"]["interfaces"][0]
}
