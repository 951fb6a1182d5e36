use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, IntoStaticStr, VariantArray};

use super::{Address, Name, Psn, Qpn, Timestamp};

/// Counters by the names that their driver gives them.
pub type DeviceCounters = BTreeMap<Name, u64>;

/// One port of an RDMA device on this host. Shown as `mlx5_0:1`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PortName {
    pub device: Name,
    pub port: u32,
}

impl fmt::Display for PortName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.device, self.port)
    }
}

/// A watched port of an RDMA device. Rates are over the last two readings; in a final report, over the run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Device {
    pub name: Name,
    pub port: u32,
    /// As the kernel names it: `ACTIVE`, `DOWN`, `INIT`. Null while the device is absent.
    pub state: Option<Name>,
    pub interface: Option<Name>,
    /// Those of its GIDs, IPv4 first.
    pub addresses: Vec<Address>,
    pub sent: PortTraffic,
    pub received: PortTraffic,
    /// What each rose by during the run.
    pub counters: DeviceCounters,
    /// Of those that are rising.
    pub counters_per_s: BTreeMap<Name, f64>,
    /// Counters that are at their maximum, and so count no more.
    pub saturated: Vec<Name>,
    /// How many QPs the kernel lists for it. Null if it cannot be asked.
    pub queue_pairs: Option<u64>,
    /// How many of those are in the error state.
    pub queue_pairs_in_error: u64,
}

impl Device {
    pub const ACTIVE: &str = "ACTIVE";

    pub fn port_name(&self) -> PortName {
        PortName { device: self.name.clone(), port: self.port }
    }

    pub fn is_active(&self) -> bool {
        self.state.as_deref() == Some(Self::ACTIVE)
    }
}

/// Null is what the driver does not count, or a rate across a counter's reset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct PortTraffic {
    pub packets: Option<u64>,
    pub bytes: Option<u64>,
    pub packets_per_s: Option<f64>,
    pub bytes_per_s: Option<f64>,
}

/// A QP of this host, as the kernel last listed it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct QueuePair {
    pub device: Name,
    /// Null until the QP is bound to one.
    pub port: Option<u32>,
    pub qpn: Qpn,
    pub peer_qpn: Option<Qpn>,
    /// Known only for connections made by RDMA CM.
    pub peer_address: Option<Address>,
    /// As `rdma res show qp` names it: `RC`, `UD`, `GSI`.
    pub transport: Name,
    pub state: QpState,
    /// RDMA CM has ended its connection, which leaves a QP in the error state.
    pub disconnected: bool,
    pub send_psn: Option<Psn>,
    pub receive_psn: Option<Psn>,
    pub progress: Progress,
    /// When its PSNs were last found to have changed.
    pub last_progress: Option<Timestamp>,
    /// When it was found to have been destroyed.
    pub closed: Option<Timestamp>,
    #[serde(flatten)]
    pub owner: Arc<Process>,
}

impl QueuePair {
    pub fn has_failed(&self) -> bool {
        self.state.is_error() && !self.disconnected
    }

    /// QPs 0 and 1 are the kernel's own, and exist on each port.
    pub fn is_for_management(&self) -> bool {
        self.qpn.get() <= 1
    }

    pub fn is_on(&self, port: &PortName) -> bool {
        self.device == port.device && self.port.is_none_or(|number| number == port.port)
    }
}

/// The owner of a QP.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Process {
    /// Null for a kernel module, or a process in another PID namespace.
    pub pid: Option<u32>,
    /// The program, or the kernel module. Null if the host hides it.
    pub command: Option<String>,
    pub rank: Option<u32>,
    pub job: Option<String>,
    /// Its UID.
    pub pod: Option<String>,
}

impl Process {
    /// Its name as a worker: `python[812] rank 3`, or `[nvme_rdma]` for a kernel module.
    pub fn name(&self) -> Name {
        let rank = self.rank.map(|rank| format!(" rank {rank}")).unwrap_or_default();
        match (self.command.as_deref(), self.pid) {
            (command, Some(pid)) => format!("{}[{pid}]{rank}", command.unwrap_or("process")).into(),
            (Some(module), None) => format!("[{module}]").into(),
            (None, None) => "(hidden)".into(),
        }
    }

    pub fn labels(&self) -> BTreeMap<String, String> {
        let all = [
            ("pid", self.pid.map(|pid| pid.to_string())),
            ("command", self.command.clone()),
            ("rank", self.rank.map(|rank| rank.to_string())),
            ("job", self.job.clone()),
            ("pod", self.pod.clone()),
        ];
        all.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()
    }
}

/// In the order of the kernel's `ib_qp_state`.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    EnumString,
    IntoStaticStr,
    VariantArray,
)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE")]
pub enum QpState {
    Reset,
    Init,
    Rtr,
    Rts,
    Sqd,
    Sqe,
    Err,
    #[default]
    Unknown,
}

impl QpState {
    pub fn is_error(self) -> bool {
        matches!(self, Self::Err | Self::Sqe)
    }
}

/// Whether a QP's PSNs changed between the last two listings. They wrap within seconds, so they give no rate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Progress {
    Moving,
    /// It is idle or stuck: one host cannot tell which.
    Still,
    /// It is new or not connected, or nothing shows that this driver reports live PSNs.
    #[default]
    Unknown,
}

/// The port whose counters, state or QPs showed an incident.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct IncidentDevice {
    pub name: Name,
    pub port: u32,
    pub addresses: Vec<Address>,
    /// What the error counters rose by.
    pub counters: DeviceCounters,
    /// Of a `qp-error`, the QP's owner. Otherwise the first few with QPs on the port, which need not be concerned.
    pub processes: Vec<Arc<Process>>,
}

impl IncidentDevice {
    pub fn port_name(&self) -> PortName {
        PortName { device: self.name.clone(), port: self.port }
    }
}
