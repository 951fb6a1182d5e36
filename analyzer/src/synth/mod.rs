//! Builds, saves and sends RoCEv2 frames, for the demo, the flight recorder and `extract`.

mod packet;
mod pcapng;
mod socket;

pub use packet::{IpFields, Packet, mac_of, op, syndrome};
pub(crate) use pcapng::{HEADERS_ONLY, InterfaceId, PcapngWriter};
pub use socket::RawSocket;
