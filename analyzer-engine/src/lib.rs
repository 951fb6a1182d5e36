//! rocemon's analysis: observations in, events and a snapshot out. It has no I/O, threads or clock of its own, so
//! one input always gives one report. Start at [`Engine`]; `docs/architecture.md` follows one loss through it.
//!
//! Each module builds on those above it in this list. The exceptions are `findings`, which names types of `taps` and
//! `devices`, and a few constants and one type that `statistics` and `jobs` take from further down.
//!
//! | Module | Knows |
//! |---|---|
//! | [`model`], [`table`], `clock` | The report; the flow table; the time |
//! | `bounded`, `windowed`, `wall_time` | A map of bounded size; counters over recent time; the sum of overlapping periods |
//! | [`verdict`] | The rules that classify an episode, and its severity |
//! | [`findings`], `names` | What the program is asked to put into words, and to name |
//! | `taps` | Where packets were seen, and how complete that view is |
//! | `flows` | Which flow is in each slot, and its opposite flow |
//! | `view` | The clock, taps and flows, lent together to a part of the engine |
//! | `connections` | Connection set-up, and the pairing of flows |
//! | `recovery` | PSN gaps, NAKs and retransmissions, gathered into episodes |
//! | `pause_storms` | Priorities that are held paused |
//! | `statistics` | Totals, rates and RTT by flow and by worker |
//! | `jobs` | Steps, and the rank or link that holds a job up |
//! | [`sflow`], `drops` | What switches report: samples, PFC counters and dropped packets |
//! | `incidents`, `diagnosis`, `health` | Settled verdicts, their common cause, and what they add up to |
//! | [`devices`] | What the counters and QPs of this host's RDMA devices show |
//! | `monitor`, `closed_flows` | When the table is scanned, and which flows leave it |
//! | [`recorder`] | The headers around an incident |
//! | `engine` | The order in which all that happens |
//! | [`job_log`] | What a job's own logs say about its failure, and whether the wire shows it. It needs only `model` |
//!
//! This crate is an implementation detail of the `rocemon` program: nothing in it is a stable interface.
#![doc(hidden)]
#![forbid(unsafe_code)]

mod bounded;
pub mod collect;
pub mod diagnose;
pub mod findings;
pub mod model;

pub use collect::names::{FlowEnds, Identity, Names};
pub use collect::taps::Matched;
pub use collect::{Engine, Event, Match, Missing, Observation, Settings, TICK};
pub use diagnose::health::SILENCE;
