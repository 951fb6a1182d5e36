//! The state of one flow, and the [`step`] that takes it over one packet.

mod duplicates;
mod gaps;
mod profile;
mod reads;
mod recorder;
mod requests;
mod responses;
mod signal;
mod state;
mod step;
mod switchml;

pub use profile::Profile;
pub use recorder::{HeaderRing, RecordedHeader};
pub use signal::{Event, Marks, Role, Run, Signal};
pub use state::{FlowState, Origin, Slot};
pub use step::{Urgency, fast_step, step};
