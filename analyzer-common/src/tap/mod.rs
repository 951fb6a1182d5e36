//! What happens to every frame, whether or not it belongs to a flow: parsing, filtering and counting.

mod counters;
mod fast_path;
mod filter;
mod neighbours;
mod pauses;

pub use counters::{Counters, ErspanSession};
pub use fast_path::{Cursor, Datapath, FAST_PATH_BYTES, fast_path};
pub use filter::{Filter, Subnet};
pub use neighbours::NeighbourMessage;
pub use pauses::{Hold, PauseSender, Paused, STORM_NS, WHOLE_LINK};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use crate::wire::{Arrival, Bytes, Class, Encapsulation, Headers, Link, Mirror, Ports, parse};

/// The user's choices that bear on every frame.
#[derive(Clone, Copy, Debug, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Rules {
    pub filter: Filter,
    pub ports: Ports,
    /// Not 0 if `filter` has any entry.
    pub filtering: u32,
    /// One more than the ID of the ERSPAN session that mirrors dropped packets; 0 if there is none.
    pub drop_session: u32,
    pub padding: u32,
}

/// Parses any frame into `headers` and counts it, unless it is RoCE: that is counted by its flow.
#[inline(always)]
pub fn classify<B: Bytes + ?Sized>(
    frame: &B,
    link: Link,
    arrival: Arrival,
    rules: &Rules,
    headers: &mut Headers,
    counters: &mut Counters,
    now: impl FnOnce() -> u64,
) -> Class {
    let mut class = parse(frame, link, arrival, &rules.ports, headers);
    if headers.mirror.kind >= Mirror::SESSION {
        counters.count_erspan(&headers.mirror);
    }
    if rules.filtering != 0 && !rules.filter.admits(class, headers) {
        class = Class::Filtered;
    }
    if headers.unknown != Encapsulation::NONE {
        counters.count_unknown(headers.unknown);
    }
    if rules.drop_session != 0
        && headers.mirror.kind >= Mirror::SESSION
        && u32::from(headers.mirror.session) + 1 == rules.drop_session
    {
        counters.frames[Class::Filtered as usize] += 1;
        return if class == Class::Roce { Class::Dropped } else { Class::Filtered };
    } else if class == Class::Roce {
        counters.count_unjudged(headers);
        return class;
    } else if matches!(class, Class::Tcp | Class::TcpSetup | Class::Udp | Class::Ip) {
        counters.count_from(class, headers.key.src.fingerprint());
        return if headers.neighbour_protocol != 0 { Class::Neighbour } else { class };
    } else if class == Class::Pause {
        let at = frame.hide_from_verifier(headers.transport_at.into()) as usize & 0x1ff;
        if !counters.count_pause(headers.mac(), frame.get(at), frame.get(at), now()) {
            class = Class::NonIp;
        }
    }
    counters.frames[class as usize % Class::COUNT] += 1;
    if headers.neighbour_protocol != 0 { Class::Neighbour } else { class }
}

/// How many bytes of a CM datagram hold the fields we read. The application's private data comes after them.
pub const CM_BYTES: u32 = 24 + 96;
/// The most of a TCP set-up segment that is passed on.
pub const SETUP_BYTES: usize = 1536;

/// Where a frame holds a set-up message, and how long it is. The frame may end sooner.
#[inline(always)]
pub fn setup_message(class: Class, headers: &Headers) -> Option<(u32, u32)> {
    let at = u32::from(headers.transport_at);
    match class {
        Class::Roce if headers.is_management() => Some((at + 20, CM_BYTES)),
        Class::TcpSetup if headers.payload | headers.address != 0 => {
            Some((at, headers.payload.min(SETUP_BYTES as u32)))
        }
        _ => None,
    }
}
