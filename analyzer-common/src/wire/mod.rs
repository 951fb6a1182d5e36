//! What is on the wire: its numbers, its opcodes, and the parser that finds them in a frame.

mod address;
mod link;
mod opcode;
mod psn;
mod qpn;

pub use address::{Address, Mac};
pub use link::Link;
pub use opcode::{Opcode, Operation, Service, Traits};
pub use psn::Psn;
pub use qpn::Qpn;
