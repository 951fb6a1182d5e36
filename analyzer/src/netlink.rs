//! Requests to the kernel and notifications from it, in any netlink protocol.
//!
//! Replies stay raw, and callers look up the attributes that they need. netlink-packet-route's parsers would
//! reject a whole reply over any one attribute, such as a newer kernel's or an alias that is not UTF-8.

use std::io::{self, ErrorKind};

use netlink_packet_core::{
    NLM_F_ACK, NLM_F_DUMP, NLM_F_REQUEST, NLMSG_DONE, NLMSG_ERROR, NetlinkBuffer, NetlinkHeader,
    NetlinkMessage, NetlinkPayload, NetlinkSerializable, NlasIterator, parse_i32, parse_u32,
};
pub use netlink_sys::protocols::NETLINK_ROUTE as ROUTE;
use netlink_sys::{Socket, SocketAddr};

/// The attribute of an extended ACK that says in words what was wrong.
const NLMSGERR_ATTR_MSG: u16 = 1;

/// A message without its netlink header.
pub type Payload = Vec<u8>;

/// Has the kernel change or look up one thing. A device that does not exist gives [`ErrorKind::NotFound`].
pub fn request(protocol: isize, message: impl NetlinkSerializable, flags: u16) -> io::Result<Vec<Payload>> {
    exchange(protocol, message, NLM_F_ACK | flags)
}

/// Has the kernel list everything of one kind.
pub fn dump(protocol: isize, message: impl NetlinkSerializable) -> io::Result<Vec<Payload>> {
    exchange(protocol, message, NLM_F_DUMP)
}

fn exchange(protocol: isize, message: impl NetlinkSerializable, flags: u16) -> io::Result<Vec<Payload>> {
    let mut message = NetlinkMessage::new(NetlinkHeader::default(), NetlinkPayload::InnerMessage(message));
    message.header.flags = NLM_F_REQUEST | flags;
    message.finalize();
    let mut bytes = vec![0; message.buffer_len()];
    message.serialize(&mut bytes);

    let socket = Socket::new(protocol)?;
    socket.set_ext_ack(true)?;
    socket.set_cap_ack(true)?;
    socket.send(&bytes, 0)?;
    let mut replies = Vec::new();
    loop {
        for (kind, payload) in receive(&socket)? {
            match kind {
                // An ACK repeats the request's header between its status and its attributes.
                NLMSG_ERROR => return status(&payload, 4 + 16).map(|()| replies),
                NLMSG_DONE => return status(&payload, 4).map(|()| replies),
                _ => replies.push(payload),
            }
        }
    }
}

fn status(payload: &[u8], attributes_at: usize) -> io::Result<()> {
    let Some(Ok(code @ ..0)) = payload.get(..4).map(parse_i32) else { return Ok(()) };
    let error = io::Error::from_raw_os_error(-code);
    let kind = if -code == libc::ENODEV { ErrorKind::NotFound } else { error.kind() };
    let reason = Attributes::after(attributes_at, payload).text(NLMSGERR_ATTR_MSG);
    Err(io::Error::new(kind, reason.map_or(error.to_string(), |reason| format!("{error}: {reason}"))))
}

/// The type and the payload of each message in the next datagram.
fn receive(socket: &Socket) -> io::Result<Vec<(u16, Payload)>> {
    let (datagram, _) = socket.recv_from_full()?;
    let (mut rest, mut messages) = (&datagram[..], Vec::new());
    while !rest.is_empty() {
        let message = NetlinkBuffer::new_checked(rest).map_err(io::Error::other)?;
        messages.push((message.message_type(), message.payload().to_vec()));
        rest = rest.get(message.length().next_multiple_of(4) as usize..).unwrap_or_default();
    }
    Ok(messages)
}

/// Receives the notifications of some multicast groups, in this thread's network namespace.
pub struct Subscription(Socket);

impl Subscription {
    pub fn open(protocol: isize, groups: u32) -> io::Result<Self> {
        let mut socket = Socket::new(protocol)?;
        socket.bind(&SocketAddr::new(0, groups))?;
        socket.set_non_blocking(true)?;
        Ok(Self(socket))
    }

    /// The notifications that are waiting. `None` if there were so many that some were lost.
    pub fn drain(&self) -> Option<Vec<Payload>> {
        let (mut all, mut is_complete) = (Vec::new(), true);
        loop {
            match receive(&self.0) {
                Ok(messages) => all.extend(messages.into_iter().map(|(_, payload)| payload)),
                Err(error) if error.raw_os_error() == Some(libc::ENOBUFS) => is_complete = false,
                Err(_) => return is_complete.then_some(all),
            }
        }
    }
}

#[derive(Clone, Copy)]
pub struct Attributes<'a>(&'a [u8]);

impl<'a> Attributes<'a> {
    /// Those that follow the protocol's own header.
    pub fn after(header_len: usize, payload: &'a [u8]) -> Self {
        Self(payload.get(header_len..).unwrap_or_default())
    }

    pub fn bytes(self, kind: u16) -> Option<&'a [u8]> {
        let attribute = NlasIterator::new(self.0).map_while(Result::ok).find(|each| each.kind() == kind)?;
        let length = attribute.length().into();
        attribute.into_inner().get(4..length)
    }

    pub fn u32(self, kind: u16) -> Option<u32> {
        parse_u32(self.bytes(kind)?).ok()
    }

    pub fn text(self, kind: u16) -> Option<String> {
        Some(String::from_utf8_lossy(self.bytes(kind)?).trim_end_matches('\0').to_owned())
    }

    /// The attributes inside each of these, as in a table of entries.
    pub fn each_nested(self) -> impl Iterator<Item = Self> {
        NlasIterator::new(self.0).map_while(Result::ok).filter_map(|attribute| {
            let length = attribute.length().into();
            attribute.into_inner().get(4..length).map(Self)
        })
    }

    pub fn nested(self, kind: u16) -> Self {
        Self(self.bytes(kind).unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use netlink_packet_core::DefaultNla;
    use netlink_packet_route::RouteNetlinkMessage::GetLink;
    use netlink_packet_route::link::{LinkAttribute, LinkMessage};

    use super::*;

    fn get_link(attribute: LinkAttribute) -> io::Result<Vec<Payload>> {
        let mut query = LinkMessage::default();
        query.attributes.push(attribute);
        request(ROUTE, GetLink(query), 0)
    }

    #[test]
    fn a_request_finds_what_a_dump_lists() {
        let name = |payload: &Payload| Attributes::after(16, payload).text(libc::IFLA_IFNAME).unwrap();
        let found = get_link(LinkAttribute::IfName("lo".to_owned())).unwrap();
        assert_eq!(Vec::from_iter(found.iter().map(name)), ["lo"]);
        assert!(dump(ROUTE, GetLink(LinkMessage::default())).unwrap().iter().any(|link| name(link) == "lo"));
    }

    #[test]
    fn a_refusal_carries_the_kernels_reason() {
        assert_eq!(
            get_link(LinkAttribute::IfName("no such".to_owned())).unwrap_err().kind(),
            ErrorKind::NotFound
        );
        let error = get_link(LinkAttribute::Other(DefaultNla::new(libc::IFLA_MTU, vec![0]))).unwrap_err();
        assert!(error.to_string().ends_with("Attribute failed policy validation"), "{error}");
    }

    #[test]
    fn an_attribute_of_no_length_ends_the_search() {
        assert_eq!(Attributes(&[0; 8]).bytes(1), None);
    }
}
