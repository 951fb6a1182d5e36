//! Builds, saves and sends RoCEv2 frames, for the demo and the flight recorder.

mod packet;
mod pcapng;
mod socket;

pub use packet::{IpFields, Packet, mac_of, op, syndrome};
pub(crate) use pcapng::PcapngWriter;
pub use socket::RawSocket;
