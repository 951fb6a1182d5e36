//! Makes a veth pair over netlink, so that the demo needs no `ip` program.

use std::io;

use netlink_packet_core::NLM_F_CREATE;
use netlink_packet_route::RouteNetlinkMessage::NewLink;
use netlink_packet_route::link::{
    InfoData, InfoKind, InfoVeth, LinkAttribute, LinkFlags, LinkInfo, LinkMessage,
};

use crate::netlink::{self, ROUTE};

/// Makes the pair in this thread's namespace and brings both ends up.
pub fn create(one: &str, other: &str) -> io::Result<()> {
    // Without IPv6 the kernel sends no frames of its own. They would only be counted as "other".
    let _ = std::fs::write("/proc/sys/net/ipv6/conf/default/disable_ipv6", "1");
    let peer = InfoData::Veth(InfoVeth::Peer(link(other, LinkFlags::empty())));
    let mut pair = link(one, LinkFlags::empty());
    pair.attributes.push(LinkAttribute::LinkInfo(vec![LinkInfo::Kind(InfoKind::Veth), LinkInfo::Data(peer)]));
    netlink::request(ROUTE, NewLink(pair), NLM_F_CREATE)?;
    for name in [one, other] {
        netlink::request(ROUTE, NewLink(link(name, LinkFlags::Up)), 0)?;
    }
    Ok(())
}

/// A message that sets `flags` on the link of this name.
fn link(name: &str, flags: LinkFlags) -> LinkMessage {
    let mut link = LinkMessage::default();
    (link.header.flags, link.header.change_mask) = (flags, flags);
    link.attributes.push(LinkAttribute::IfName(name.to_owned()));
    link
}
