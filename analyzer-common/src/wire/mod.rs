//! What is on the wire: its numbers, its opcodes, and the parser that finds them in a frame.

mod address;
mod bytes;
mod headers;
mod link;
mod opcode;
mod parse;
mod path;
mod psn;
mod qpn;
mod storage;
mod tunnel;
mod unknown;

pub use address::{Address, Mac};
pub use bytes::Bytes;
pub(crate) use bytes::Fields;
pub use headers::{Arrival, Class, FlowKey, Headers, Mirror, Syndrome, Vlan};
pub use link::Link;
pub use link::ether_type;
pub use opcode::{Opcode, OpcodeInfo, Operation, Service};
pub use parse::{HEADER_BYTES, Ports, parse};
pub(crate) use parse::{class_of_tcp, is_plain_udp, path_with_tag, protocol};
pub use path::Path;
pub use psn::Psn;
pub use qpn::Qpn;
pub use storage::{STORAGE_BYTES, StorageMessage, StoragePart};
pub(crate) use tunnel::{ERSPAN, ERSPAN_III, GRE_SEQUENCED, path_with_direction, path_with_session};
pub use unknown::{Encapsulation, NamedBy, Unsequenced};
