//! Where packets come from, and the [`Session`] that feeds them to the analysis.

pub mod engine;
pub mod file;
pub mod live;
mod options;
mod replay;
mod session;
mod watch;

pub use options::*;
pub use replay::{Feeder, open_replay};
pub use session::*;
pub use watch::open_live;
