//! Just enough routing netlink to read a few attributes. Those it does not know, it never looks into, so a new
//! kernel cannot make it fail.

use std::io;
use std::os::fd::OwnedFd;

use rustix::io::{Errno, retry_on_intr};
use rustix::net::netlink::SocketAddrNetlink;
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// More than the kernel puts in one datagram.
const DATAGRAM_LEN: usize = 64 * 1024;
const ALIGNMENT: usize = 4;

/// `struct nlmsghdr`
#[derive(Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Header {
    length: u32,
    kind: u16,
    flags: u16,
    sequence: u32,
    port: u32,
}

pub struct Message {
    pub kind: u16,
    body: Vec<u8>,
}

impl Message {
    pub fn new(kind: u16, fixed_part: &(impl IntoBytes + Immutable)) -> Self {
        Self { kind, body: fixed_part.as_bytes().to_vec() }
    }

    pub fn with(mut self, attribute: u16, value: &[u8]) -> Self {
        self.body.extend([4 + value.len() as u16, attribute].as_bytes());
        self.body.extend(value);
        self.body.resize(self.body.len().next_multiple_of(ALIGNMENT), 0);
        self
    }

    /// The fixed part, and the attributes after it.
    pub fn parts<T: FromBytes>(&self) -> Option<(T, Attributes<'_>)> {
        T::read_from_prefix(&self.body).ok().map(|(fixed_part, rest)| (fixed_part, Attributes(rest)))
    }
}

#[derive(Clone, Copy)]
pub struct Attributes<'a>(&'a [u8]);

impl<'a> Attributes<'a> {
    fn bytes(self, wanted: u16) -> Option<&'a [u8]> {
        let mut rest = self.0;
        loop {
            let ([length, attribute], _) = <[u16; 2]>::read_from_prefix(rest).ok()?;
            let value = rest.get(4..length.into())?;
            if attribute & libc::NLA_TYPE_MASK as u16 == wanted {
                return Some(value);
            }
            rest = rest.get(usize::from(length).next_multiple_of(ALIGNMENT)..)?;
        }
    }

    /// Reads the start of the value, since the kernel's structs grow at their end.
    pub fn get<T: FromBytes>(self, attribute: u16) -> Option<T> {
        T::read_from_prefix(self.bytes(attribute)?).ok().map(|(value, _)| value)
    }

    pub fn text(self, attribute: u16) -> Option<String> {
        Some(String::from_utf8_lossy(self.bytes(attribute)?).trim_end_matches('\0').to_owned())
    }

    pub fn nested(self, attribute: u16) -> Self {
        Self(self.bytes(attribute).unwrap_or_default())
    }
}

pub struct Socket {
    socket: OwnedFd,
    buffer: Vec<u8>,
}

impl Socket {
    /// A socket that hears the announcements of `groups`, in this thread's network namespace.
    pub fn open(groups: u32) -> io::Result<Self> {
        let socket =
            rustix::net::socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, None)?;
        rustix::net::bind(&socket, &SocketAddrNetlink::new(0, groups))?;
        Ok(Self { socket, buffer: vec![0; DATAGRAM_LEN] })
    }

    /// The announcements that are waiting. `None` if there were so many that some were lost.
    pub fn announcements(&mut self) -> Option<Vec<Message>> {
        let (mut all, mut complete) = (Vec::new(), true);
        loop {
            match self.receive(RecvFlags::DONTWAIT) {
                Ok(messages) => all.extend(messages),
                Err(Errno::NOBUFS) => complete = false,
                Err(_) => return complete.then_some(all),
            }
        }
    }

    fn receive(&mut self, flags: RecvFlags) -> rustix::io::Result<Vec<Message>> {
        let (length, _) = retry_on_intr(|| rustix::net::recv(&self.socket, &mut self.buffer[..], flags))?;
        let (mut rest, mut messages) = (&self.buffer[..length], Vec::new());
        while let Ok((header, _)) = Header::read_from_prefix(rest) {
            let end = header.length as usize;
            let body = rest.get(size_of::<Header>()..end).ok_or(Errno::MSGSIZE)?;
            messages.push(Message { kind: header.kind, body: body.to_vec() });
            rest = rest.get(end.next_multiple_of(ALIGNMENT)..).unwrap_or_default();
        }
        Ok(messages)
    }
}

/// Has the kernel do or find one thing.
pub fn request(message: &Message) -> io::Result<Vec<Message>> {
    exchange(message, libc::NLM_F_ACK)
}

/// Has the kernel list everything of a kind.
pub fn dump(message: &Message) -> io::Result<Vec<Message>> {
    exchange(message, libc::NLM_F_DUMP)
}

fn exchange(message: &Message, flags: i32) -> io::Result<Vec<Message>> {
    let header = Header {
        length: (size_of::<Header>() + message.body.len()) as u32,
        kind: message.kind,
        flags: (libc::NLM_F_REQUEST | flags) as u16,
        ..Header::default()
    };
    let mut socket = Socket::open(0)?;
    rustix::net::send(&socket.socket, &[header.as_bytes(), &message.body].concat(), SendFlags::empty())?;
    let mut answers = Vec::new();
    loop {
        for answer in socket.receive(RecvFlags::empty())? {
            if !matches!(i32::from(answer.kind), libc::NLMSG_DONE | libc::NLMSG_ERROR) {
                answers.push(answer);
                continue;
            }
            return match answer.parts::<i32>() {
                Some((status @ ..0, _)) => Err(io::Error::from_raw_os_error(-status)),
                _ => Ok(answers),
            };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn attributes_are_found_past_padding_and_inside_others() {
        let inner = Message::new(0, &()).with(1, b"veth\0");
        let message =
            Message::new(0, &7u32).with(3, b"eth0\0").with(4, 9000u32.as_bytes()).with(5, &inner.body);
        let (fixed_part, attributes) = message.parts::<u32>().unwrap();
        assert_eq!((fixed_part, attributes.get::<u32>(4)), (7, Some(9000)));
        assert_eq!(attributes.nested(5).text(1).as_deref(), Some("veth"));
        assert_eq!(attributes.get::<u64>(4), None);
        assert_eq!(attributes.nested(6).text(1), None);
    }

    #[test]
    fn an_attribute_of_no_length_ends_the_search() {
        assert_eq!(Attributes(&[0; 8]).bytes(1), None);
    }
}
