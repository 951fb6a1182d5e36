//! What is on the wire: its numbers, its opcodes, and the parser that finds them in a frame.

mod address;
mod bytes;
mod headers;
mod link;
mod opcode;
mod parse;
mod plain;
mod psn;
mod qpn;
mod tunnel;

pub use address::{Address, Mac};
pub use bytes::Bytes;
pub use headers::{Arrival, Class, FlowKey, Headers, Mirror, Syndrome, Vlan};
pub use link::Link;
pub use opcode::{Opcode, OpcodeInfo, Operation, Service};
pub use parse::{HEADER_BYTES, MAX_TUNNELS, Ports, parse};
pub use plain::Plain;
pub use psn::Psn;
pub use qpn::Qpn;
