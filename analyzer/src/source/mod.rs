//! Where packets come from, and the [`Session`] that feeds them to the analysis.

pub mod datapath;
mod devices;
pub mod file;
pub mod job_log;
pub mod live;
mod options;
mod recording;
mod replay;
mod session;
mod watch;

pub use devices::{DeviceOptions, open_devices};
pub use options::*;
pub use replay::{Feeder, open_replay};
pub use session::*;
pub use watch::open_live;
