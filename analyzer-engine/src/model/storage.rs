use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, IntoStaticStr};

use super::{Address, Histogram, Latency, Name};

/// What one address serves by one protocol. Admin commands and keep-alives are left out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct StorageTarget {
    pub protocol: StorageProtocol,
    pub target: Address,
    /// The target's name.
    pub worker: Name,
    pub initiators: Vec<Address>,
    pub commands: u64,
    /// Among the sampled completions. An NFS status is not read, so there it counts only the transport's errors.
    pub errors: u64,
    /// At least so many commands have waited for over five seconds, and so many of them still do.
    pub unanswered: u64,
    pub waiting: u64,
    /// From a sampled command to its completion, as the tap sees them.
    pub latency: Option<Latency>,
    /// The part of that in which the target had the command, and no data was on its way. The rest is the network's.
    pub target_time: Histogram,
    pub network_time: Histogram,
    /// `latency` for each kind of command. All of NFS's are `other`.
    pub by_kind: BTreeMap<CommandKind, Histogram>,
}

#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    IntoStaticStr,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum StorageProtocol {
    #[default]
    Nvme,
    Nfs,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    IntoStaticStr,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum CommandKind {
    Read,
    Write,
    Other,
}
