//! A private network for tests that need root. Mark them `#[ignore = "needs root"]`; `cargo xtask test` runs them.

use std::process::Command;

use nix::sched::{CloneFlags, unshare};
pub use rocemon::synth::RawSocket;
use rustix::thread::{CpuSet, sched_getaffinity};

/// Moves this test's thread, and every thread and process it starts, into a new network namespace.
pub fn enter_namespace() {
    unshare(CloneFlags::CLONE_NEWNET).expect("this test needs root");
    // Without IPv6 the kernel sends nothing of its own, so frame counts are exact.
    let _ = std::fs::write("/proc/sys/net/ipv6/conf/default/disable_ipv6", "1");
    ip("link set dev lo up");
}

/// Two sets of one CPU each.
pub fn two_cpus() -> [CpuSet; 2] {
    let allowed = sched_getaffinity(None).unwrap();
    let mut cpus = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu));
    [CpuSet::new(); 2].map(|mut only| {
        only.set(cpus.next().expect("this test needs two CPUs"));
        only
    })
}

pub fn ip(arguments: &str) -> String {
    let output = Command::new("ip").args(arguments.split_whitespace()).output().unwrap();
    assert!(output.status.success(), "ip {arguments}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Makes the veth pair `switch{number}` and `mirror{number}`, and returns a socket on the switch's end.
pub fn mirror(number: u32) -> RawSocket {
    ip(&format!("link add name switch{number} mtu 9000 type veth peer name mirror{number} mtu 9000"));
    ip(&format!("link set dev switch{number} up"));
    ip(&format!("link set dev mirror{number} up"));
    RawSocket::open(&format!("switch{number}")).unwrap()
}
