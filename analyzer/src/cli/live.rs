use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::ValueHint;

use super::flags::{Common, Service};
use super::invocation::Invocation;
use super::run::Job;
use super::store::StoreFlags;
use crate::host::rdma::{PortChoice, PortId};
use crate::host::{Host, Tree};
use crate::source::datapath::require_privileges;
use crate::source::{self, AttachMode, DeviceOptions, LiveOptions};

const EXAMPLES: &str = "\
Examples:
  sudo rocemon live -i eth1 --workers ranks.toml
  sudo rocemon live -i eth1 --duration 60s --format json --fail-on loss,stall > report.json
  sudo rocemon live -i eth1 --on-alert 'logger \"$ROCEMON_TEXT\"' --record /var/lib/rocemon
  rocemon live --device mlx5_0,mlx5_1
  rocemon live --sflow 0.0.0.0:6343
  sudo rocemon live --config /etc/rocemon/rocemon.toml

SIGINT and SIGTERM end it with the report. SIGHUP rereads the workers and the alert settings.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Live {
    /// Interfaces to watch [default: this host's own RDMA traffic, by interface or by device]
    #[arg(short, long, alias = "interfaces", value_name = "IFACE", num_args = 1.., value_delimiter = ',')]
    interface: Vec<String>,
    /// RDMA devices whose counters and QPs to watch, such as mlx5_0 or mlx5_0:1; needs no privilege
    #[arg(long, alias = "devices", value_name = "NAME", num_args = 1.., value_delimiter = ',')]
    device: Vec<PortChoice>,
    /// Read the devices from a saved copy of a host's files
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    root: Option<PathBuf>,
    /// Take sFlow here, with or without -i; a bare port binds to loopback
    #[arg(long, value_name = "ADDRESS:PORT", value_parser = crate::metrics::parse_address)]
    sflow: Option<SocketAddr>,
    /// How to attach the probe
    #[arg(long, value_name = "MODE", value_enum, default_value_t, ignore_case = true)]
    attach_mode: AttachMode,
    /// Wait for interfaces and devices that are not there yet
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
    #[command(flatten)]
    store: StoreFlags,
}

impl Live {
    pub fn run(self, invocation: Invocation) -> Result<ExitCode> {
        let tree = self.root.as_deref().map_or(Ok(Tree::this_host()), Tree::saved)?;
        let Self {
            interface: mut interfaces,
            device,
            sflow,
            attach_mode,
            wait,
            consume,
            verifier_log,
            common,
            service,
            store,
            ..
        } = self;
        ensure!(
            !consume || !interfaces.is_empty(),
            "--consume drops traffic, so name its interfaces with -i"
        );
        let (mut notes, mut ports) = Default::default();
        if !device.is_empty() {
            let host = Host::read(&tree);
            ports = match wait {
                true => host.awaited_ports(&device),
                false => host.chosen_ports(&device)?.into_iter().map(|port| port.id.clone()).collect(),
            };
        } else if interfaces.is_empty() && sflow.is_none() {
            let host = Host::read(&tree);
            let found = host.defaults(tree.is_this_host() && require_privileges().is_ok())?;
            ensure!(tree.is_this_host() || !found.ports.is_empty(), "--root holds no RDMA port");
            (interfaces, ports, notes) = (found.interfaces, found.ports, found.notices);
        } else {
            ensure!(tree.is_this_host(), "--root is for RDMA devices, so name them with --device");
        }
        return_large_buffers();
        let socket_name = interfaces.first().or(ports.first().map(|port: &PortId| &port.device)).cloned();
        let socket_name = socket_name.or(sflow.map(|_| "sflow".to_owned()));
        let devices = (!ports.is_empty()).then_some(DeviceOptions { tree: tree.clone(), ports });
        let live =
            LiveOptions { interfaces, devices, sflow, mode: attach_mode, tree, consume, wait, verifier_log };
        let (display, duration) = (service.display(&common), service.duration);
        let storing = Some(store.storing(Some(socket_name.clone().unwrap_or_default())));
        let job = Job { invocation, common, display, duration, socket_name, storing, notes };
        job.run(|analysis| match live.interfaces.is_empty() {
            true => source::open_without_probe(analysis, &live),
            false => source::open_live(analysis, &live),
        })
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
