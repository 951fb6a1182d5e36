//! Made-up frames, for the demo, the flight recorder, tests and benchmarks.

mod capture;
mod packet;
mod socket;
pub mod tunnel;

pub use capture::PcapWriter;
pub use packet::{Packet, op, syndrome};
pub use socket::RawSocket;
