//! The ends of a connection, as programs spell them.

use rocemon_engine::diagnose::job_log::{Ends, Peer, short_name};

use super::pattern::Fields;
use crate::model::Address;

pub fn of(fields: &Fields<'_>) -> Ends {
    let end =
        |gid_group, lid_group| fields.text(gid_group).and_then(gid).or_else(|| lid(fields.text(lid_group)?));
    Ends {
        device: fields.name("device"),
        gid: end("gid", "lid"),
        qpn: fields.value("qpn"),
        peer: fields.name("peer").and_then(|text| peer(&text)),
        peer_gid: end("peer_gid", "peer_lid"),
        peer_qpn: fields.value("peer_qpn"),
    }
}

/// perftest writes sixteen bytes in decimal. A GID that was never filled in is all zeros.
pub fn gid(text: &str) -> Option<Address> {
    let bytes =
        || text.split(':').map(|byte| byte.parse().ok()).collect::<Option<Vec<u8>>>()?.try_into().ok();
    let address = text.trim_end_matches('.').parse().ok().or_else(|| bytes().map(Address::from_octets));
    address.filter(|address| *address != Address::default())
}

/// RoCE has none, and gives 0 or, from 0xc000, a UDP port in its place.
fn lid(text: &str) -> Option<Address> {
    let number = text.strip_prefix("0x").map_or_else(|| text.parse(), |hex| u16::from_str_radix(hex, 16));
    number.ok().filter(|number| (1..0xc000).contains(number)).map(Address::from_lid)
}

fn peer(text: &str) -> Option<Peer> {
    let bare = text.trim_start_matches('[').split([']', '%']).next()?;
    match bare.parse() {
        Ok(address) => Some(Peer::Address(address)),
        // Open MPI's word for a peer whose name it has not been told.
        Err(_) => (!["", "unknown"].contains(&bare)).then(|| Peer::Host(short_name(bare).into())),
    }
}
