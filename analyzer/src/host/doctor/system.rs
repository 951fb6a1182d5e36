//! Findings about the kernel and this process.

use super::{Finding, Level};
use crate::host::Tree;
use crate::source::datapath::require_privileges;

pub type Version = (u32, u32);

const MIN_VERSION: Version = (5, 15);
/// arm64's JIT has no compare-and-swap before it.
const MIN_VERSION_ON_ARM: Version = (5, 18);
pub const XDP_FRAGS: Version = (5, 18);

pub struct Kernel {
    release: Option<String>,
    is_arm: bool,
}

impl Kernel {
    pub fn read(tree: &Tree) -> Self {
        let from_banner = || Some(tree.at("proc/version").text()?.split(' ').nth(2)?.to_owned());
        let release = tree.at("proc/sys/kernel/osrelease").text().or_else(from_banner);
        let says_arm = |release: &String| release.contains("aarch64") || release.contains("arm64");
        let is_arm = tree.is_this_host() && cfg!(target_arch = "aarch64") || release.iter().any(says_arm);
        Self { release, is_arm }
    }

    fn version(&self) -> Option<Version> {
        let mut numbers = self.release.as_ref()?.split(|character: char| !character.is_ascii_digit());
        Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
    }

    pub fn is_before(&self, version: Version) -> bool {
        self.version().is_some_and(|own| own < version)
    }

    /// A probe that attached proves more than any version number.
    pub fn finding(&self, has_attached: bool) -> Finding {
        let Some(release) = &self.release else {
            return Level::Note.finding("kernel", "unknown: proc/sys/kernel/osrelease cannot be read");
        };
        let min @ (major, minor) = if self.is_arm { MIN_VERSION_ON_ARM } else { MIN_VERSION };
        if self.is_before(min) && has_attached {
            Level::Ok.finding("kernel", format!("Linux {release}, with the backports that the probe needs"))
        } else if self.is_before(min) && release.contains(".el9") {
            (Level::Note
                .finding("kernel", format!("Linux {release} should have the backports that the probe needs")))
            .fix("none needed if the probe attaches")
        } else if self.is_before(min) {
            let text = format!(
                "Linux {release} is older than {major}.{minor}; the probe loads only with vendor backports"
            );
            (Level::Warning.finding("kernel", text))
                .fix("upgrade, or: tcpdump -i IFACE -s 128 -U -w - | rocemon replay --tui -")
        } else if self.is_before(XDP_FRAGS) {
            (Level::Note.finding("kernel", format!("Linux {release} has no XDP for jumbo frames")))
                .fix("none needed: tc sees the same frames, more slowly. Linux 5.18 adds it")
        } else {
            Level::Ok.finding("kernel", format!("Linux {release}"))
        }
    }
}

pub fn privileges() -> Finding {
    match require_privileges() {
        Ok(()) => Level::Ok.finding("privileges", "this process may load and attach the probe"),
        Err(error) => {
            let message = format!("{error:#}");
            let (missing, fix) = message.split_once('\n').unwrap_or((&message, "run it with sudo"));
            Level::Problem.finding("privileges", missing).fix(fix)
        }
    }
}
