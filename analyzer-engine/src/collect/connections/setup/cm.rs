//! RDMA CM messages, as far as they describe a connection. The layouts are those of the InfiniBand specification,
//! volume 1, section 12.6.

use crate::model::{Qpn, Transport};

const HEADER: usize = 24;
const CM_CLASS: u8 = 0x07;

/// Names one end of a connection on its host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CommId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Message {
    pub name: &'static str,
    pub local: CommId,
    pub remote: CommId,
    pub body: Body,
}

/// Fields are `None` where a mirror truncated them.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Body {
    Request(Request),
    Reply {
        qpn: Option<Qpn>,
        xrc_qpn: Option<Qpn>,
    },
    Reject {
        reason: u16,
    },
    Disconnect,
    LookUp {
        service_port: Option<u16>,
    },
    Found {
        status: u8,
        qpn: Option<Qpn>,
    },
    /// It changes nothing but the timeline.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Request {
    pub qpn: Option<Qpn>,
    pub service_port: Option<u16>,
    pub transport: Option<Transport>,
    pub path_mtu: Option<u16>,
    pub retry_count: Option<u8>,
    pub rnr_retry_count: Option<u8>,
    pub ack_timeout_s: Option<f64>,
    pub has_no_ack_timeout: bool,
}

/// What follows the header, as far as it was captured.
#[derive(Clone, Copy)]
struct Fields<'a>(&'a [u8]);

impl Fields<'_> {
    fn byte(self, at: usize) -> Option<u8> {
        self.0.get(at).copied()
    }

    fn word(self, at: usize) -> Option<u32> {
        self.0.get(at..)?.first_chunk().copied().map(u32::from_be_bytes)
    }

    fn qpn(self, at: usize) -> Option<Qpn> {
        self.word(at).map(|word| Qpn::new(word >> 8))
    }

    /// A service ID is a port space, then a port.
    fn service_port(self) -> Option<u16> {
        self.word(12).filter(|_| self.word(8) == Some(0)).map(|low| low as u16)
    }

    fn request(self) -> Request {
        const TRANSPORTS: [Transport; 4] = [Transport::Rc, Transport::Uc, Transport::Rd, Transport::Xrc];
        let mtu_code = self.byte(50).map(|byte| byte >> 4).filter(|code| (1..=5).contains(code));
        // Zero means that there is no timeout.
        let timeout_code = self.byte(95).map(|byte| byte >> 3);
        Request {
            qpn: self.qpn(32),
            service_port: self.service_port(),
            transport: self.byte(43).map(|byte| TRANSPORTS[usize::from(byte >> 1 & 3)]),
            path_mtu: mtu_code.map(|code| 128 << code),
            retry_count: self.byte(47).map(|byte| byte & 7),
            rnr_retry_count: self.byte(50).map(|byte| byte & 7),
            has_no_ack_timeout: timeout_code == Some(0),
            ack_timeout_s: timeout_code
                .filter(|&code| code != 0)
                .map(|code| 4.096e-6 * f64::from(code).exp2()),
        }
    }
}

/// Takes a management datagram from its header on.
pub fn parse(datagram: &[u8]) -> Option<Message> {
    let (header, rest) = datagram.split_first_chunk::<HEADER>()?;
    if header[..2] != [1, CM_CLASS] {
        return None;
    }
    let fields = Fields(rest);
    let (name, body) = match u16::from_be_bytes([header[16], header[17]]) {
        0x10 => ("REQ", Body::Request(fields.request())),
        0x11 => ("MRA", Body::Other),
        0x12 => ("REJ", Body::Reject { reason: fields.word(8)? as u16 }),
        0x13 => ("REP", Body::Reply { qpn: fields.qpn(12), xrc_qpn: fields.qpn(16) }),
        0x14 => ("RTU", Body::Other),
        0x15 => ("DREQ", Body::Disconnect),
        0x16 => ("DREP", Body::Disconnect),
        0x17 => ("SIDR_REQ", Body::LookUp { service_port: fields.service_port() }),
        0x18 => ("SIDR_REP", Body::Found { status: fields.byte(4)?, qpn: fields.qpn(8) }),
        0x19 => ("LAP", Body::Other),
        0x1a => ("APR", Body::Other),
        _ => return None,
    };
    let local = CommId(fields.word(0)?);
    // A SIDR reply repeats the request's ID, and has none of its own.
    let remote = if matches!(body, Body::Found { .. }) { local } else { CommId(fields.word(4)?) };
    Some(Message { name, local, remote, body })
}

/// A REJ datagram that holds only its reason, for a recording.
pub fn rejection(reason: u16) -> Vec<u8> {
    let mut datagram = vec![0; HEADER + 12];
    datagram[..4].copy_from_slice(&[1, CM_CLASS, 2, 3]);
    datagram[17] = 0x12;
    datagram[HEADER + 10..].copy_from_slice(&reason.to_be_bytes());
    datagram
}

pub fn reject_reason(reason: u16) -> String {
    let meaning = match reason {
        1 => "no queue pair available",
        3 => "no resources",
        4 => "timeout",
        5 => "unsupported request",
        6 | 7 | 30 => "invalid communication ID",
        8 => "nothing listens on that port",
        9 => "invalid transport",
        10 => "stale connection",
        12..=23 | 32 | 33 => "invalid path",
        24 | 25 => "redirected",
        26 => "invalid path MTU",
        27 => "too few responder resources",
        28 => "refused by the application",
        29 => "invalid RNR retry count",
        _ => return format!("reason {reason}"),
    };
    format!("{meaning} (reason {reason})")
}

pub fn look_up_failure(status: u8) -> String {
    let meanings = ["unsupported service", "rejected", "no queue pair", "redirected", "unsupported version"];
    let meaning = meanings.get(usize::from(status).wrapping_sub(1)).unwrap_or(&"failed");
    format!("{meaning} (status {status})")
}
