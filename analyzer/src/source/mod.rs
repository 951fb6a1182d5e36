//! Where packets come from, and the [`Session`] that feeds them to the analysis.

pub mod datapath;
mod devices;
pub mod file;
mod fleet;
pub mod job_log;
pub mod live;
mod options;
mod prefetch;
mod recording;
mod replay;
mod session;
mod sflow;
mod taps;
mod wall_clock;
mod with_probe;
mod without_probe;

pub use devices::DeviceOptions;
pub use fleet::open_fleet;
pub use options::*;
pub use replay::{Feeder, Inputs, open_replay};
pub use session::*;
pub use with_probe::open_live;
pub use without_probe::open_without_probe;
