//! The verdict of `--expect-mtu`.

use std::collections::BTreeSet;

use super::verdict::{Item, Verdict};
use crate::text::joined;

const PATH_MTUS: [u32; 5] = [4096, 2048, 1024, 512, 256];
/// What the kernel leaves for headers when it derives a RoCE port's MTU from its interface's.
const HEADERS: u32 = 96;

fn largest_path_mtu(interface_mtu: u32) -> u32 {
    PATH_MTUS.into_iter().find(|mtu| mtu + HEADERS <= interface_mtu).unwrap_or(0)
}

/// `expected` is taken as a path MTU if it is a valid one, and otherwise as an interface MTU. A path MTU is
/// compared with those that traffic `used` or, if there was none, with those that the `interfaces` allow.
pub fn judge(expected: u32, used: &BTreeSet<u32>, interfaces: &[u32]) -> Item {
    let is_path_mtu = PATH_MTUS.contains(&expected);
    let (what, found, wanted): (_, BTreeSet<u32>, _) = if !is_path_mtu && !interfaces.is_empty() {
        ("interface MTU", interfaces.iter().copied().collect(), expected)
    } else if !used.is_empty() {
        ("path MTU", used.clone(), if is_path_mtu { expected } else { largest_path_mtu(expected) })
    } else if !interfaces.is_empty() {
        let allowed = interfaces.iter().copied().map(largest_path_mtu);
        ("the ports allow a path MTU of", allowed.collect(), expected)
    } else {
        return Verdict::Skip.on("mtu", "neither the traffic nor a RoCE port's interface shows an MTU");
    };
    let text = format!("{what} {}", joined(" and ", &found));
    if found.iter().all(|mtu| *mtu == wanted) {
        return Verdict::Pass.on("mtu", text);
    }
    let needed = if is_path_mtu { expected + HEADERS } else { expected };
    Verdict::Fail.on("mtu", format!("{text}; {wanted} expected")).with([format!(
        "on both hosts: ip link set dev IFACE mtu {needed}; the application may also choose its own"
    )])
}
