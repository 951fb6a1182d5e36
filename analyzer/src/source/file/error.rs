use std::fmt;
use std::io;

use super::link::LinkType;

/// A record or block that claims to be longer is taken as damage.
pub const MAX_RECORD_LEN: usize = 16 << 20;

/// Why reading a capture had to stop.
#[derive(Debug)]
pub enum ReadError {
    /// It ends inside a record, as when its writer is killed.
    Truncated,
    /// Says what the file is instead, and what to do about it.
    NotACapture(String),
    UnknownLink(LinkType),
    /// A record claims this many bytes.
    Oversized(usize),
    Malformed(&'static str),
    Io(io::Error),
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        if error.kind() == io::ErrorKind::UnexpectedEof { Self::Truncated } else { Self::Io(error) }
    }
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Truncated => {
                f.write_str("the file is truncated before its header ends; copy or capture it again")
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
