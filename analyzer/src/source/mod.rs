//! Where packets come from, and the [`Session`] that feeds them to the analysis.

pub mod file;
pub mod live;
mod options;
mod session;

pub use options::*;
pub use session::*;
