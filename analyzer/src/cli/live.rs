use std::process::ExitCode;

use anyhow::Result;

use super::flags::{Common, Service};
use super::invocation::Invocation;
use super::run::Job;
use crate::source::{self, AttachMode, LiveOptions};

const EXAMPLES: &str = "\
Examples:
  sudo rocemon live -i eth1 --workers ranks.toml
  sudo rocemon live -i eth1 --duration 60s --format json --fail-on loss,stall > report.json
  sudo rocemon live -i eth1 --on-alert 'logger \"$ROCEMON_TEXT\"' --record /var/lib/rocemon
  sudo rocemon live --config /etc/rocemon/rocemon.toml

SIGINT and SIGTERM end it with the report. SIGHUP rereads the workers and the alert settings.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Live {
    /// Interfaces to watch [default: this host's RDMA and IPoIB interfaces]
    #[arg(short, long, alias = "interfaces", value_name = "IFACE", num_args = 1.., value_delimiter = ',')]
    interface: Vec<String>,
    /// How to attach the probe
    #[arg(long, value_name = "MODE", value_enum, default_value_t, ignore_case = true)]
    attach_mode: AttachMode,
    /// Wait for interfaces that are not there yet
    #[arg(long)]
    wait: bool,
    /// Drop frames once they are counted; only for a port that carries nothing but a mirror
    #[arg(long)]
    consume: bool,
    /// Show the verifier's whole log if the kernel refuses the probe
    #[arg(long)]
    verifier_log: bool,
    #[command(flatten)]
    pub common: Common,
    #[command(flatten)]
    service: Service,
}

impl Live {
    pub fn run(self, invocation: Invocation) -> Result<ExitCode> {
        let Self { interface: mut interfaces, attach_mode, wait, consume, verifier_log, common, service } =
            self;
        let (mut notes, mut in_use) = Default::default();
        if interfaces.is_empty() {
            anyhow::ensure!(!consume, "--consume drops traffic, so name its interfaces with -i");
            let found = crate::host::default_interfaces()?;
            (interfaces, notes, in_use) = (found.names, found.notices, found.in_use);
        }
        return_large_buffers();
        let socket_name = interfaces.first().cloned();
        let live = LiveOptions { interfaces, mode: attach_mode, in_use, consume, wait, verifier_log };
        let (display, duration) = (service.display(&common), service.duration);
        let job = Job { invocation, common, display, duration, socket_name, notes };
        job.run(|analysis| source::open_live(analysis, &live))
    }
}

/// Left to itself, glibc keeps whatever the largest burst once needed.
fn return_large_buffers() {
    #[cfg(target_env = "gnu")]
    // SAFETY: the call takes only numbers, and glibc makes the change under its allocator's lock.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10);
    }
}
