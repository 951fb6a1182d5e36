//! A connection whose set-up was seen.

use crate::model::{Connection, MulticastGroup};
use crate::text::plural;
use crate::text::{duration, known, listed};

/// What its two ends agreed on.
pub fn settings(connection: &Connection) -> String {
    listed([
        known(connection.transport, |transport| transport.to_string()),
        known(connection.service_port, |port| format!("port {port}")),
        known(connection.path_mtu, |mtu| format!("MTU {mtu}")),
        known(connection.retry_count, |retries| format!("retry {retries}")),
        known(connection.rnr_retry_count, |retries| match retries {
            7 => "RNR retry for ever".to_owned(),
            _ => format!("RNR retry {retries}"),
        }),
        known(connection.ack_timeout_s, |seconds| format!("timeout {}", duration(seconds))),
    ])
}

pub fn group(group: &MulticastGroup) -> String {
    let senders = plural(group.senders.len() as u64, "sender");
    format!("{} ({} from {senders})", group.group, plural(group.packets, "packet"))
}
