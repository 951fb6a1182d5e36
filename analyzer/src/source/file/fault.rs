use std::fmt;
use std::io;

use super::link::LinkType;

/// No record or block may claim more.
pub const LARGEST_RECORD: usize = 16 << 20;

/// Why a capture cannot be read on.
#[derive(Debug)]
pub enum Fault {
    /// It ends inside a record, as when its writer is killed.
    Cut,
    /// What it is instead, and what to do.
    NotACapture(String),
    UnknownLink(LinkType),
    /// A record claims this many bytes.
    Oversized(usize),
    Malformed(&'static str),
    Io(io::Error),
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::UnexpectedEof { Self::Cut } else { Self::Io(error) }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cut => {
                f.write_str("the file is cut short before its header ends; copy or capture it again")
            }
            Self::NotACapture(what) => f.write_str(what),
            Self::UnknownLink(link) => write!(
                f,
                "no frame can be read, as they have {link}; rocemon reads Ethernet, Linux cooked, raw IP, IPoIB \
                 and InfiniBand (also in ERF). If the label is wrong, `editcap -T ether IN OUT` changes it"
            ),
            Self::Oversized(length) => write!(f, "a record claims {length} bytes, over the limit of 16 MiB"),
            Self::Malformed(why) => f.write_str(why),
            Self::Io(error) => error.fmt(f),
        }
    }
}
