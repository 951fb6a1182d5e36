//! An eBPF/XDP analyzer for RoCEv2. The interface is the command line; see the README.
//!
//! Imports point one way: `cli` knows everything; sources and outputs know `wording`, `names` and `text`. The
//! analysis is the crate `rocemon-engine`.

mod alert;
mod cli;
mod clock;
mod compare;
mod config;
mod demo;
mod extract;
mod history;
mod host;
mod http;
mod metrics;
mod names;
mod netlink;
mod privilege;
mod remote;
mod report;
mod runtime;
mod source;
mod store;
mod text;
mod tui;
mod why;
mod wording;

/// Internal, for this project's tests; not a stable interface.
#[doc(hidden)]
pub mod synth;

/// Internal: what `rocemon-testkit` needs from the private modules; not a stable interface.
///
/// Items are listed one by one, so that the compiler still reports dead code in those modules.
#[doc(hidden)]
pub mod internal {
    pub use crate::alert::{Alert, PageMessage};
    pub use crate::cli::settings;
    pub use crate::config::parse as parse_settings;
    pub use crate::history::History;
    pub use crate::host::azure::kvp::parse as parse_kvp;
    pub use crate::host::azure::shared_config::parse as parse_shared_config;
    pub use crate::names::{FlowEnds, Names, WorkerRules};
    pub use crate::report::{Format, Table, write as write_report};
    pub use crate::source::datapath::{Probe, ProbeMode, Programs, Userspace};
    pub use crate::source::file::{Batch, Chunk, Frame, Reader};
    pub use crate::source::job_log::read as read_job_log;
    pub use crate::source::{AnalysisOptions, Feeder, ReplayOptions};
    pub use crate::text::saved::decode as decode_text;
    pub use crate::tui::{App, Look};
    pub use crate::wording::why::LogReport;

    pub mod store {
        pub use crate::store::{Access, Author, Location, Retention, Store, Writer};
    }
}

pub use cli::run;
use rocemon_engine::model;
