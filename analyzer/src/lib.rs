//! An eBPF/XDP analyzer for RoCEv2. The interface is the command line; see the README.
//!
//! Imports point one way: `cli` knows everything; sources and outputs know `analysis` and `model`; `analysis`
//! knows `model` and the small helpers in `text` and `synth`.

mod alert;
mod analysis;
mod cli;
mod config;
mod demo;
mod host;
mod metrics;
mod names;
mod privilege;
mod remote;
mod report;
mod source;
mod text;
mod tui;

/// For this project's own tests and benchmarks; not a stable interface.
#[doc(hidden)]
pub mod bench;
/// Likewise.
#[doc(hidden)]
pub mod synth;

/// Entry points of the targets in `fuzz/`.
#[cfg(any(fuzzing, test))]
pub mod fuzzing;

pub use cli::run;
use rocemon_engine::model;
