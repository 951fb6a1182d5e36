//! The kernel's lists of QPs and of RDMA CM's connections. The numbers are those of `<rdma/rdma_netlink.h>`.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use anyhow::{Context, Result};
use foldhash::HashMap;
use netlink_packet_core::NetlinkSerializable;
use strum::VariantArray;

use super::{Listed, owner_named};
use crate::model::{Address, Name, Psn, QpState, Qpn, QueuePair};
use crate::netlink::{self, Attributes, Payload};

const NETLINK_RDMA: isize = 20;
const NLDEV: u16 = 5 << 10;
const GET_DEVICES: u16 = NLDEV | 1;
const GET_QPS: u16 = NLDEV | 10;
const GET_CM_IDS: u16 = NLDEV | 11;

const DEVICE_INDEX: u16 = 1;
const DEVICE_NAME: u16 = 2;
const PORT: u16 = 3;
const QP_TABLE: u16 = 19;
const QPN: u16 = 21;
const PEER_QPN: u16 = 22;
const RECEIVE_PSN: u16 = 23;
const SEND_PSN: u16 = 24;
const TYPE: u16 = 26;
const STATE: u16 = 27;
const PID: u16 = 28;
const KERNEL_NAME: u16 = 29;
const CM_ID_TABLE: u16 = 30;
const PEER_ADDRESS: u16 = 34;

/// In the order of the kernel's `ib_qp_type`.
const TYPES: [&str; 11] = [
    "SMI",
    "GSI",
    "RC",
    "UC",
    "UD",
    "RAW_IPV6",
    "RAW_ETHERTYPE",
    "UNKNOWN",
    "RAW_PACKET",
    "XRC_INI",
    "XRC_TGT",
];
/// `RDMA_CM_DISCONNECT`, in `rdma_cm_state`.
const CM_DISCONNECTED: u8 = 6;

/// A command, and the index of the device that it is about.
struct Request(u16, Option<u32>);

impl NetlinkSerializable for Request {
    fn message_type(&self) -> u16 {
        self.0
    }

    fn buffer_len(&self) -> usize {
        self.1.map_or(0, |_| 8)
    }

    fn serialize(&self, buffer: &mut [u8]) {
        if let Some(index) = self.1 {
            buffer.copy_from_slice(&attribute(DEVICE_INDEX, &index.to_ne_bytes()));
        }
    }
}

fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let mut bytes = [&(4 + value.len() as u16).to_ne_bytes(), &kind.to_ne_bytes(), value].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

pub fn list(device: &Name) -> Result<Vec<Listed>> {
    let dump = |request| netlink::dump(NETLINK_RDMA, request).context("RDMA netlink refused");
    let devices = dump(Request(GET_DEVICES, None))?;
    let mut devices = devices.iter().map(|payload| Attributes::after(0, payload));
    let found = devices.find(|each| each.text(DEVICE_NAME).as_deref() == Some(device));
    let index = found.and_then(|it| it.u32(DEVICE_INDEX)).context("RDMA netlink does not list it")?;
    // In this order, a QP that a disconnect has put in the error state is never listed without that disconnect.
    let qps = dump(Request(GET_QPS, Some(index)))?;
    let cm_ids = dump(Request(GET_CM_IDS, Some(index))).unwrap_or_default();
    Ok(parse(device, &qps, &cm_ids))
}

fn entries(replies: &[Payload], table: u16) -> impl Iterator<Item = Attributes<'_>> {
    replies.iter().flat_map(move |payload| Attributes::after(0, payload).nested(table).each_nested())
}

fn byte(entry: Attributes<'_>, kind: u16) -> Option<u8> {
    entry.bytes(kind)?.first().copied()
}

fn parse(device: &Name, qps: &[Payload], cm_ids: &[Payload]) -> Vec<Listed> {
    let by_qpn = entries(cm_ids, CM_ID_TABLE).filter_map(|id| Some((id.u32(QPN)?, id)));
    let cm_ids: HashMap<_, _> = by_qpn.collect();
    let (types, no_owner) = (TYPES.map(Name::from), owner_named(None));
    let listed = |entry: Attributes<'_>| {
        let (qpn, thread) = (entry.u32(QPN)?, entry.u32(PID));
        let cm_id = cm_ids.get(&qpn).copied();
        let transport = byte(entry, TYPE).and_then(|code| types.get(usize::from(code)));
        let state = byte(entry, STATE).and_then(|code| QpState::VARIANTS.get(usize::from(code)));
        let qp = QueuePair {
            device: device.clone(),
            port: entry.u32(PORT),
            qpn: Qpn::new(qpn),
            peer_qpn: entry.u32(PEER_QPN).filter(|&qpn| qpn != 0).map(Qpn::new),
            peer_address: cm_id.and_then(|id| socket_address(id.bytes(PEER_ADDRESS)?)),
            transport: transport.cloned().unwrap_or_else(|| "DRIVER".into()),
            state: state.copied().unwrap_or_default(),
            disconnected: cm_id.is_some_and(|id| byte(id, STATE) == Some(CM_DISCONNECTED)),
            send_psn: entry.u32(SEND_PSN).map(Psn::new),
            receive_psn: entry.u32(RECEIVE_PSN).map(Psn::new),
            owner: entry.text(KERNEL_NAME).map_or_else(|| no_owner.clone(), |name| owner_named(Some(name))),
            ..QueuePair::default()
        };
        Some((qp, thread))
    };
    entries(qps, QP_TABLE).filter_map(listed).collect()
}

fn socket_address(bytes: &[u8]) -> Option<Address> {
    let address: IpAddr = match u16::from_ne_bytes(*bytes.first_chunk()?).into() {
        libc::AF_INET => Ipv4Addr::from(*bytes.get(4..)?.first_chunk::<4>()?).into(),
        libc::AF_INET6 => Ipv6Addr::from(*bytes.get(8..)?.first_chunk::<16>()?).into(),
        _ => return None,
    };
    Some(address.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn number(kind: u16, value: u32) -> Vec<u8> {
        attribute(kind, &value.to_ne_bytes())
    }

    /// A table's entries have the attribute number after its own.
    fn reply(table: u16, entries: &[Vec<Vec<u8>>]) -> Payload {
        let entries = Vec::from_iter(entries.iter().flat_map(|entry| attribute(table + 1, &entry.concat())));
        [number(DEVICE_INDEX, 0), attribute(table, &entries)].concat()
    }

    #[test]
    fn qps_are_joined_with_their_cm_ids_and_a_cut_reply_is_no_panic() {
        let user = vec![
            number(QPN, 17),
            number(PEER_QPN, 18),
            attribute(TYPE, &[2]),
            attribute(STATE, &[6]),
            number(PID, 812),
        ];
        let kernel = vec![
            number(QPN, 1),
            attribute(TYPE, &[1]),
            attribute(STATE, &[3]),
            attribute(KERNEL_NAME, b"ib_core\0"),
        ];
        let peer = [&(libc::AF_INET as u16).to_ne_bytes()[..], &[0, 0, 10, 0, 0, 1]].concat();
        let cm_id = vec![number(QPN, 17), attribute(STATE, &[6]), attribute(PEER_ADDRESS, &peer)];
        let (qps, cm_ids) = (reply(QP_TABLE, &[user, kernel]), [reply(CM_ID_TABLE, &[cm_id])]);

        let [(user, Some(812)), (kernel, None)] =
            &parse(&"rxe0".into(), std::slice::from_ref(&qps), &cm_ids)[..]
        else {
            panic!()
        };
        assert_eq!((&*user.transport, user.state, user.disconnected), ("RC", QpState::Err, true));
        assert_eq!((user.peer_qpn, user.peer_address), (Some(Qpn::new(18)), "10.0.0.1".parse().ok()));
        assert_eq!(
            (&*kernel.transport, kernel.state, &*kernel.owner.name()),
            ("GSI", QpState::Rts, "[ib_core]")
        );
        for length in 0..qps.len() {
            assert!(parse(&"rxe0".into(), &[qps[..length].to_vec()], &cm_ids).is_empty());
        }
    }
}
