//! What a host's own RDMA port showed, in words.

use super::connection;
use crate::model::{PortName, Severity};
use crate::text::{self, known, listed, listed_up_to, plural, prefixed};
use crate::why::PortHistory;
use crate::wording::device;

const MAX_QUEUE_PAIRS: usize = 5;

pub fn name(port: &PortHistory) -> String {
    let name = PortName { device: port.device.clone(), port: port.port };
    format!("{name}{}", known(port.host.as_ref(), |host| format!(" of {host}")))
}

/// `None` if there are no ports.
pub fn headline(ports: &[PortHistory]) -> Option<String> {
    let has_trouble = |port: &&PortHistory| port.incidents.iter().any(|it| it.severity > Severity::Info);
    let troubled = listed_up_to(3, ports.iter().filter(has_trouble).map(name));
    let found = match troubled.is_empty() {
        true => prefixed("No fault was counted on ", &listed_up_to(3, ports.iter().map(name))),
        false => format!("There was trouble on {troubled}"),
    };
    (!found.is_empty()).then(|| found + ".")
}

pub fn sentences(port: &PortHistory) -> Vec<String> {
    let mut sentences = Vec::from_iter(port.state.iter().map(|row| {
        let (sent, received) = (device::rate(row.sent), device::rate(row.received));
        format!("It is {}, sending {sent} and receiving {received}.", device::state(row))
    }));
    sentences.extend(port.queue_pairs.iter().take(MAX_QUEUE_PAIRS).map(|qp| {
        let peer = known(qp.peer_qpn, |qpn| format!(" to QP {}", text::qpn(qpn)));
        let peer = peer + &known(qp.peer_address, |address| format!(" on {address}"));
        let state = listed([qp.state.to_string(), device::progress(qp)]);
        format!("QP {} of {}{peer}: {state}.", text::qpn(qp.qpn), device::process(&qp.owner))
    }));
    let more = port.queue_pairs.len().saturating_sub(MAX_QUEUE_PAIRS) as u64;
    sentences.extend((more > 0).then(|| format!("It has {}.", plural(more, "more QP"))));
    sentences.extend(connection::incidents(&port.incidents));
    sentences.push(match port.incidents.is_empty() {
        true => "It counted no fault in that time.".to_owned(),
        false => "Its counters cover all of its QPs, and name no peer.".to_owned(),
    });
    sentences
}
