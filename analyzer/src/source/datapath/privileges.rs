//! Whether this process may use the probe.

use anyhow::{Context, Result, ensure};
use rustix::thread::CapabilitySet;

/// Each capability's name, and the bits of which one is enough.
const NEEDED: [(&str, CapabilitySet); 4] = [
    ("CAP_BPF", CapabilitySet::BPF.union(CapabilitySet::SYS_ADMIN)),
    ("CAP_NET_ADMIN", CapabilitySet::NET_ADMIN),
    ("CAP_PERFMON", CapabilitySet::PERFMON.union(CapabilitySet::SYS_ADMIN)),
    ("CAP_NET_RAW", CapabilitySet::NET_RAW),
];

/// Fails, naming what is missing and how to get it, unless this process may load and attach the probe.
pub fn require_privileges() -> Result<()> {
    let held = rustix::thread::capabilities(None).context("cannot read this process's capabilities")?;
    let missing = missing_from(held.effective);
    let program = std::env::current_exe().unwrap_or_else(|_| "rocemon".into());
    ensure!(
        missing.is_empty(),
        "the kernel probe needs privileges that this process lacks: {}\n\
         Either run it with sudo, or grant them to the program once:\n  \
         sudo setcap {}+ep {}",
        missing.join(", "),
        NEEDED.map(|(name, _)| name.to_lowercase()).join(","),
        program.display(),
    );
    ensure!(
        !in_user_namespace(),
        "the kernel probe needs CAP_BPF on the host, and this process has it only inside a user namespace\n\
         Run it with sudo on the host, or in a container that is not rootless"
    );
    Ok(())
}

fn missing_from(held: CapabilitySet) -> Vec<&'static str> {
    NEEDED.iter().filter(|(_, any_of)| !held.intersects(*any_of)).map(|(name, _)| *name).collect()
}

/// Only the host's namespace maps every user to itself.
fn in_user_namespace() -> bool {
    std::fs::read_to_string("/proc/self/uid_map")
        .is_ok_and(|map| !map.split_whitespace().eq(["0", "0", "4294967295"]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sys_admin_stands_in_for_bpf_and_perfmon_only() {
        assert_eq!(missing_from(CapabilitySet::SYS_ADMIN), ["CAP_NET_ADMIN", "CAP_NET_RAW"]);
        assert_eq!(
            missing_from(CapabilitySet::BPF | CapabilitySet::NET_RAW),
            ["CAP_NET_ADMIN", "CAP_PERFMON"]
        );
    }
}
