//! rocemon's analysis: observations in, news and a snapshot out. It has no I/O, threads or clock of its own, so one
//! input always gives one report. `docs/architecture.md` follows one loss through it.
//!
//! | Module | Holds | Imports |
//! |---|---|---|
//! | [`model`] | The report | |
//! | [`evidence`] | What a collector saw in some seconds, as plain data that can be added up | `model` |
//! | [`collect`] | Slots, signals, episodes, incidents, taps and devices | `evidence` |
//! | [`diagnose`] | Pure functions from a window of evidence, or from a job's logs, to findings | `evidence` |
//! | [`track`] | The life of each diagnosis | `diagnose` |
//! | `engine` | What joins them | all |
//! | [`fleet`] | The same over the merged evidence of many collectors | all |
//!
//! This crate is an implementation detail of the `rocemon` program: nothing in it is a stable interface.
#![doc(hidden)]
#![forbid(unsafe_code)]

mod bounded;
pub mod collect;
pub mod diagnose;
mod engine;
pub mod evidence;
pub mod fleet;
pub mod model;
pub mod track;

pub use collect::{FlowEnds, Match, Matched, Missing, Names, Observation, TICK};
pub use engine::{Diagnoser, Engine, News, Settings, Wording};
pub use model::{Identity, SILENCE};
