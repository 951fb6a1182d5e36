//! This crate is an implementation detail of the `rocemon` program: nothing in it is a stable interface.
#![doc(hidden)]
#![forbid(unsafe_code)]

pub mod model;
mod names;

pub use names::{FlowEnds, Identity, Names};
