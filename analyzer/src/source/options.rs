use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use ipnet::IpNet;
use rocemon_engine::{Engine, Settings, collect};

use crate::host::Tree;
use crate::model::{EngineKind, Qpn, Timestamp};
use crate::names::WorkerRules;

/// What live and replay have in common.
#[derive(Clone, Debug)]
pub struct AnalysisOptions {
    pub workers: WorkerRules,
    /// RoCEv2's UDP port.
    pub port: u16,
    /// The TCP port on which programs swap QPNs.
    pub setup_port: u16,
    /// From 16 to [`Self::MAX_FLOWS`].
    pub max_flows: u32,
    /// How long a PSN gap waits for evidence before it becomes a `gap`.
    pub gap_wait: Duration,
    /// How long an idle flow stays in the table when there is room.
    pub flow_expiry: Duration,
    pub filter: Filter,
    /// The ID of the ERSPAN session that carries the packets which switches have dropped.
    pub drop_session: Option<u16>,
    /// Keep header rings, and hand out each incident's headers.
    pub record: bool,
    /// Makes the IDs of diagnoses this collector's own. Empty in a replay, unless the user names one.
    pub collector: String,
    /// Hand out what a store keeps.
    pub is_stored: bool,
}

impl AnalysisOptions {
    pub const MAX_FLOWS: u32 = 4_000_000;

    /// `clock_resolution` is that of the probe's coarse clock, and zero in replay.
    pub fn engine(&self, clock_resolution: Duration) -> Engine {
        let &Self { gap_wait, flow_expiry, setup_port, record, is_stored, .. } = self;
        let names = Box::new(self.workers.clone());
        let collect =
            collect::Settings { names, gap_wait, flow_expiry, setup_port, record, clock_resolution };
        Engine::new(Settings {
            collect,
            wording: &crate::wording::English,
            collector: self.collector.as_str().into(),
            is_stored,
        })
    }
}

impl Default for AnalysisOptions {
    fn default() -> Self {
        Self {
            workers: WorkerRules::default(),
            port: 4791,
            setup_port: 18515,
            max_flows: 131_072,
            gap_wait: Duration::from_secs(5),
            flow_expiry: Duration::from_secs(600),
            filter: Filter::default(),
            drop_session: None,
            record: false,
            collector: String::new(),
            is_stored: false,
        }
    }
}

/// A packet must match one entry of each list that is not empty. Each holds at most eight.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// Source or destination.
    pub hosts: Vec<IpNet>,
    /// Destination QPN.
    pub qpns: Vec<Qpn>,
    pub vlans: Vec<u16>,
}

#[derive(Clone, Debug, Default)]
pub struct ReplayOptions {
    /// `-` is standard input.
    pub files: Vec<PathBuf>,
    pub taps: Vec<NamedTap>,
    pub engine: EngineKind,
    pub icrc: bool,
    pub from: Option<TimeBound>,
    pub until: Option<TimeBound>,
    /// Play at the recorded pace and obey playback commands. A pipe is still taken as fast as it comes.
    pub paced: bool,
}

impl ReplayOptions {
    pub fn all_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.taps.iter().flat_map(|tap| &tap.files).chain(&self.files)
    }
}

/// Files that the user has declared to be one tap.
#[derive(Clone, Debug, PartialEq)]
pub struct NamedTap {
    pub name: String,
    pub files: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeBound {
    At(Timestamp),
    AfterStart(Duration),
}

#[derive(Clone, Debug, Default)]
pub struct LiveOptions {
    pub interfaces: Vec<String>,
    /// RDMA devices to watch beside them.
    pub devices: Option<super::DeviceOptions>,
    /// Where to take sFlow.
    pub sflow: Option<SocketAddr>,
    pub mode: AttachMode,
    /// The host's files, which show [`AttachMode::Auto`] the ports that are in use.
    pub tree: Tree,
    /// Drop frames once they are counted, on a dedicated mirror port.
    pub consume: bool,
    /// Wait for interfaces that are not there yet.
    pub wait: bool,
    /// Show the verifier's whole log when the kernel refuses the probe.
    pub verifier_log: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum AttachMode {
    /// Native XDP, but tc on a port that is in use, since XDP restarts many NICs, or whose driver lacks it.
    #[default]
    Auto,
    Xdp,
    Tc,
}
