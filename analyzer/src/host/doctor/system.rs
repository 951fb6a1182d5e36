//! Findings about the kernel and this process.

use super::{Finding, Level};
use crate::host::Tree;
use crate::source::datapath::require_privileges;

pub type Version = (u32, u32);

const MIN_VERSION: Version = (5, 15);
pub const XDP_FRAGS: Version = (5, 18);

pub struct Kernel {
    release: Option<String>,
}

impl Kernel {
    pub fn read(tree: &Tree) -> Self {
        let from_banner = || Some(tree.at("proc/version").text()?.split(' ').nth(2)?.to_owned());
        Self { release: tree.at("proc/sys/kernel/osrelease").text().or_else(from_banner) }
    }

    fn version(&self) -> Option<Version> {
        let mut numbers = self.release.as_ref()?.split(|character: char| !character.is_ascii_digit());
        Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
    }

    pub fn is_before(&self, version: Version) -> bool {
        self.version().is_some_and(|own| own < version)
    }

    pub fn finding(&self) -> Finding {
        let Some(release) = &self.release else {
            return Level::Note.finding("kernel", "unknown: proc/sys/kernel/osrelease cannot be read");
        };
        if self.is_before(MIN_VERSION) {
            let text =
                format!("Linux {release} is older than 5.15; the probe loads only with vendor backports");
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
