//! The state of one flow. [`fast_step`] takes a packet that its [`HotLine`] predicts, and [`slow_step`] any packet.

mod duplicates;
mod fast_path;
mod further_taps;
mod gaps;
mod hot;
mod packing;
mod profile;
mod reads;
mod recorder;
mod reordering;
mod requests;
mod responses;
mod runs;
mod signal;
mod slow_path;
mod state;
mod storage;
mod switchml;
mod thin;
mod window;

pub(crate) use fast_path::inlined;
pub use fast_path::{PacketFields, Parsed, Surroundings, fast_step};
pub use hot::{CoarseClock, HotLine};
pub use packing::{RareState, UsualState};
pub use profile::Profile;
pub use recorder::{HeaderRing, RecordedHeader, SharedHeaderRing};
pub use reordering::{MIN_TIMEOUT_NS, WindowStep};
pub use signal::{Event, Marks, Role, Run, Signal};
pub use slow_path::{Now, Urgency, finish_step, slow_step};
pub use state::{FlowState, Origin, Slot};
pub use storage::{StoragePacket, StorageState};
pub use thin::{LeftOut, SKIPS_FOR_A_GAP, SKIPS_TO_LEARN};
pub use window::{AskedFor, Lookup, WINDOW_DEPTH, Window, WindowCopy};
