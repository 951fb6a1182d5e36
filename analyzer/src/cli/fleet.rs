use std::process::ExitCode;

use anyhow::{Context, Result, ensure};

use super::flags::{
    Analysis, Common, ConfigFlag, FailOnFlag, Naming, Output, QUESTION, ServerFlags, Service,
};
use super::invocation::Invocation;
use super::run::{Display, Job};
use super::store::StoreFlags;
use crate::why::When;
use crate::{alert, source};

/// Its name in alerts and in the history, unless `--collector` gives another.
const NAME: &str = "fleet";

const EXAMPLES: &str = "\
Give every `live` the same --store and a --collector of its own, and set the alerts here and not there.

Examples:
  rocemon fleet --store https://clickhouse:8443/rocemon --workers ranks.csv
  rocemon fleet --config /etc/rocemon/fleet.toml --on-diagnosis ./page
  rocemon fleet --store fleet.db --from 2026-03-01T02:00Z --until 2026-03-01T03:00Z";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Fleet {
    #[command(flatten)]
    config: ConfigFlag,
    #[command(flatten)]
    store: StoreFlags,
    /// Print the report of a span and exit: from this time (2026-03-01T14:05:00Z), or from this long ago (2h)
    #[arg(long, alias = "since", value_name = "TIME", help_heading = QUESTION)]
    from: Option<When>,
    /// Up to this time, given in the same way
    #[arg(long, value_name = "TIME", help_heading = QUESTION)]
    until: Option<When>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    fail_on: FailOnFlag,
    #[command(flatten)]
    naming: Naming,
    #[command(flatten)]
    alerts: alert::Options,
    #[command(flatten)]
    servers: ServerFlags,
    #[command(flatten)]
    service: Service,
}

impl Fleet {
    /// It sees no packets, so it takes none of the flags about them.
    pub fn common(&self) -> Common {
        Common {
            config: self.config.clone(),
            output: self.output,
            fail_on: self.fail_on.clone(),
            analysis: Analysis::of(self.naming.clone()),
            filter: Default::default(),
            alerts: self.alerts.clone(),
            servers: self.servers.clone(),
        }
    }

    pub fn run(self, invocation: Invocation) -> Result<ExitCode> {
        let (common, Self { mut store, from, until, service, .. }) = (self.common(), self);
        let location =
            store.store.named()?.context("name the store that the collectors write to with --store")?;
        ensure!(common.alerts.record.is_none(), "--record needs packets, so give it to the collectors");
        let span = from.or(until).map(|_| When::span(from, until, crate::clock::now()));
        ensure!(span.as_ref().is_none_or(|span| !span.is_empty()), "--from is later than --until");

        ensure!(!store.no_store, "`fleet` cannot do without its store; leave --no-store out");

        // The report of a span tells its own story, as a replay does, and stores nothing.
        let (source, is_running) = (span.is_none().then(|| NAME.to_owned()), span.is_none());
        store.no_store = !is_running;
        store.collector.get_or_insert_with(|| NAME.into());
        let display = if is_running { service.display(&common) } else { Display::Nothing };
        let (storing, duration) = (Some(store.storing(source.clone())), service.duration);
        let job =
            Job { invocation, common, display, duration, socket_name: source, storing, notes: Vec::new() };
        job.run(|analysis| source::open_fleet(analysis, &location, span))
    }
}
