//! Builds and sends RoCEv2 frames, for the demo and the flight recorder.

mod packet;
mod socket;

pub use packet::{IpFields, Packet, mac_of, op, syndrome};
pub use socket::RawSocket;
