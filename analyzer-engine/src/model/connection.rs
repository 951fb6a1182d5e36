use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Address, PairedBy, Qpn, Timestamp, Transport};

/// A connection, or a datagram service look-up, whose set-up was seen. The client is the side that asked.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Connection {
    pub id: u64,
    pub set_up_by: PairedBy,
    /// `RC`, `UC`, `XRC`, or `UD` for a SIDR look-up. Set-up over TCP does not say.
    pub transport: Option<Transport>,
    pub state: ConnectionState,
    pub client: Address,
    pub server: Address,
    pub client_qpn: Option<Qpn>,
    pub server_qpn: Option<Qpn>,
    pub vni: Option<u32>,
    pub service_port: Option<u16>,
    pub path_mtu: Option<u16>,
    pub retry_count: Option<u8>,
    /// 7 means for ever.
    pub rnr_retry_count: Option<u8>,
    pub ack_timeout_s: Option<f64>,
    #[serde(skip)]
    pub has_no_ack_timeout: bool,
    pub reject_reason: Option<String>,
    pub timeline: Vec<ConnectionEvent>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ConnectionState {
    Requested,
    Established,
    Rejected,
    Closed,
}

impl ConnectionState {
    pub fn name(self) -> &'static str {
        match self {
            Self::Requested => "requested",
            Self::Established => "established",
            Self::Rejected => "rejected",
            Self::Closed => "closed",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ConnectionEvent {
    pub time: Timestamp,
    pub from: Address,
    /// `REQ`, `REP`, `RTU`, `DREQ` and so on.
    pub message: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct MulticastGroup {
    pub group: Address,
    pub senders: Vec<Address>,
    pub packets: u64,
    pub bytes: u64,
}
