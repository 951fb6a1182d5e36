//! Finds the same packets in the captures of several taps.
//!
//! A `survey` of a `scan` of each input finds the taps, and the `offset` of their clocks. Then `matcher` finds each
//! `packet` at the other taps, and tells the collector where those that are missing were lost.

mod matcher;
mod offset;
mod packet;
mod scan;
mod survey;

pub use matcher::{Matcher, PacketId, Sighting, Tap, WINDOW};
pub use packet::Packet;
pub use scan::{Sample, Scan};
pub use survey::{Input, Survey};
