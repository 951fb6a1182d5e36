//! The flags that several commands share.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, ValueHint, value_parser};
use ipnet::IpNet;
use strum::VariantArray;

use super::run::Display;
use crate::model::{DiagnosisKind, Kind, Qpn, Snapshot};
use crate::names::WorkerRules;
use crate::report::{Format, Table};
use crate::source::{AnalysisOptions, Filter, TimeBound};
use crate::text::values;
use crate::{alert, metrics};

/// The help heading of flags that a settings file never sets, though `live` or `replay` has one of the same name.
pub const QUESTION: &str = "Question";

/// What `live`, `replay` and `demo` all take.
#[derive(Clone, Args)]
pub struct Common {
    #[command(flatten)]
    pub config: ConfigFlag,
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub fail_on: FailOnFlag,
    #[command(flatten)]
    pub analysis: Analysis,
    #[command(flatten)]
    pub filter: FilterFlags,
    #[command(flatten)]
    pub alerts: alert::Options,
    #[command(flatten)]
    pub servers: ServerFlags,
}

impl Common {
    /// Whether stdout is for people to read, rather than for a file's content or events.
    fn is_stdout_text(&self) -> bool {
        self.output.format == Format::Text && !self.alerts.events_go_to_stdout()
    }

    pub fn can_have_screen(&self) -> bool {
        self.is_stdout_text() && super::output::has_terminal()
    }

    pub fn analysis_options(&self) -> Result<AnalysisOptions> {
        const MAX_VALUES: usize = rocemon_common::tap::Filter::ENTRIES;
        let FilterFlags { host, qpn, vlan } = self.filter.clone();
        for (flag, count) in [("host", host.len()), ("qpn", qpn.len()), ("vlan", vlan.len())] {
            ensure!(count <= MAX_VALUES, "--{flag} takes at most {MAX_VALUES} values, and has {count}");
        }
        let filter = Filter { hosts: host, qpns: qpn, vlans: vlan };
        Ok(AnalysisOptions { filter, record: self.alerts.record.is_some(), ..self.analysis.options()? })
    }
}

#[derive(Clone, Args)]
pub struct FailOnFlag {
    /// Exit with status 1 if any of these kinds of incident or diagnosis occurred, separated by commas
    #[arg(long = "fail-on", id = "fail_on", value_name = "KINDS", value_delimiter = ',', ignore_case = true, value_parser = FailOn::parser())]
    #[arg(help_heading = "Output")]
    pub kinds: Vec<FailOn>,
}

#[derive(Clone, Args)]
pub struct ConfigFlag {
    /// Read settings from a TOML file whose keys are the long flags; flags win
    #[arg(short = 'c', long = "config", id = "config", value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub path: Option<PathBuf>,
}

#[derive(Clone, Copy, Args)]
#[command(next_help_heading = "Output")]
pub struct Output {
    /// The form of the report; with any but text, stdout holds the report and nothing else
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub format: Format,
    /// Which table --format csv gives
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub table: Table,
    /// Draw the screen with ASCII characters only
    #[arg(long)]
    pub ascii: bool,
}

#[derive(Clone, Args)]
#[command(next_help_heading = "Analysis")]
pub struct Analysis {
    #[command(flatten)]
    pub naming: Naming,
    /// RoCEv2's UDP port
    #[arg(long, default_value_t = AnalysisOptions::default().port, value_parser = value_parser!(u16).range(1..))]
    pub port: u16,
    /// The TCP port on which programs swap QPNs
    #[arg(long, value_name = "PORT", default_value_t = AnalysisOptions::default().setup_port)]
    pub setup_port: u16,
    /// Take the ERSPAN session with this ID for packets that the switch has dropped
    #[arg(long, value_name = "ID", value_parser = value_parser!(u16).range(..1024))]
    pub drop_session: Option<u16>,
    /// How many flows the table holds
    #[arg(long, value_name = "N", default_value_t = AnalysisOptions::default().max_flows)]
    #[arg(value_parser = value_parser!(u32).range(16..=i64::from(AnalysisOptions::MAX_FLOWS)))]
    pub max_flows: u32,
    /// How long a PSN gap waits for evidence before it is reported as a gap
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = values::positive_duration)]
    pub gap_wait: Duration,
    /// How long an idle flow stays in the table when there is room
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = values::positive_duration)]
    pub flow_expiry: Duration,
}

#[derive(Clone, Args)]
#[command(next_help_heading = "Analysis")]
pub struct Naming {
    /// What a worker is: address, switchml, or a file of names (TOML, hosts or CSV)
    #[arg(long, value_name = "address|switchml|FILE", default_value = "address", value_hint = ValueHint::FilePath)]
    pub workers: String,
    /// Use DNS to name workers
    #[arg(long)]
    pub resolve: bool,
}

impl Analysis {
    /// With the defaults of all else.
    pub fn of(naming: Naming) -> Self {
        let AnalysisOptions { port, setup_port, drop_session, max_flows, gap_wait, flow_expiry, .. } =
            Default::default();
        Self { naming, port, setup_port, drop_session, max_flows, gap_wait, flow_expiry }
    }

    pub fn worker_rules(&self) -> Result<WorkerRules> {
        WorkerRules::load(&self.naming.workers, self.naming.resolve)
    }

    pub fn options(&self) -> Result<AnalysisOptions> {
        let &Self { port, setup_port, drop_session, max_flows, gap_wait, flow_expiry, .. } = self;
        let workers = self.worker_rules()?;
        Ok(AnalysisOptions {
            workers,
            port,
            setup_port,
            drop_session,
            max_flows,
            gap_wait,
            flow_expiry,
            ..Default::default()
        })
    }
}

#[derive(Clone, Default, Args)]
#[command(next_help_heading = "Filters (up to 8 values each, repeated or separated by commas)")]
pub struct FilterFlags {
    /// Only packets from or to this address or subnet
    #[arg(long, value_name = "ADDRESS", value_delimiter = ',', value_parser = values::subnet)]
    host: Vec<IpNet>,
    /// Only packets to this QPN, in decimal or 0x hex; give both ends' QPNs to see the responses too
    #[arg(long, value_delimiter = ',', value_parser = str::parse::<Qpn>)]
    qpn: Vec<Qpn>,
    /// Only packets in this VLAN
    #[arg(long, value_name = "ID", value_delimiter = ',', value_parser = value_parser!(u16).range(..4096))]
    vlan: Vec<u16>,
}

/// What `live` and `demo` take, since they run until they are stopped.
#[derive(Args)]
#[command(next_help_heading = "Running")]
pub struct Service {
    /// Stop after this long, such as 10s or 2h
    #[arg(long, value_name = "TIME", value_parser = values::duration)]
    pub duration: Option<Duration>,
    /// Print a line a second, even on a terminal
    #[arg(long)]
    pub no_tui: bool,
    /// Without the screen, print only diagnostics and the final report
    #[arg(short, long)]
    pub quiet: bool,
}

impl Service {
    pub fn display(&self, common: &Common) -> Display {
        if common.can_have_screen() && !self.no_tui {
            Display::Screen
        } else if common.is_stdout_text() && !self.quiet {
            Display::StatusLines
        } else {
            Display::Nothing
        }
    }
}

#[derive(Clone, Args)]
#[command(next_help_heading = "Metrics and socket")]
pub struct ServerFlags {
    /// Serve Prometheus metrics at /metrics; a bare port binds to loopback
    #[arg(long, value_name = "ADDRESS:PORT", value_parser = metrics::parse_address)]
    pub metrics: Option<std::net::SocketAddr>,
    /// Give metrics for up to N single workers, troubled ones first
    #[arg(long, value_name = "N", default_value_t = metrics::Limits::default().workers)]
    pub metrics_workers: usize,
    /// Also give metrics for up to N single flows, troubled ones first
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = value_parser!(u32).range(..=100_000))]
    pub metrics_flows: u32,
    /// Where `attach` and `why` reach this process [default for live traffic: in /run/rocemon]
    #[arg(long, value_name = "PATH", value_hint = ValueHint::FilePath)]
    pub socket: Option<PathBuf>,
    /// Let this group use the socket
    #[arg(long, value_name = "GROUP")]
    pub socket_group: Option<String>,
    /// Make no socket
    #[arg(long)]
    pub no_socket: bool,
}

#[derive(Clone, Copy)]
pub enum FailOn {
    Kind(Kind),
    Diagnosis(DiagnosisKind),
    /// Any incident of severity `warning` or worse.
    Any,
}

impl FailOn {
    fn parser() -> impl TypedValueParser<Value = Self> {
        let named = || {
            let incidents = Kind::VARIANTS.iter().map(|&kind| (<&str>::from(kind), Self::Kind(kind)));
            let diagnoses = DiagnosisKind::VARIANTS.iter().map(|&kind| (kind.into(), Self::Diagnosis(kind)));
            incidents.chain(diagnoses).chain([("any", Self::Any)])
        };
        PossibleValuesParser::new(named().map(|(name, _)| name)).map(move |given| {
            named().find(|(name, _)| given.eq_ignore_ascii_case(name)).map_or(Self::Any, |(_, it)| it)
        })
    }

    pub fn occurred(self, snapshot: &Snapshot) -> bool {
        match self {
            Self::Kind(kind) => snapshot.kinds.get(&kind).is_some_and(|total| total.count() > 0),
            // A host that has come back was unreachable.
            Self::Diagnosis(kind) => snapshot.diagnoses.iter().any(|it| {
                it.kind == kind || (kind, it.kind) == (DiagnosisKind::Unreachable, DiagnosisKind::LinkFlap)
            }),
            Self::Any => snapshot.kinds.values().any(|total| total.warning + total.critical > 0),
        }
    }
}

/// A time, or how long after the first frame.
pub fn time_bound(text: &str) -> Result<TimeBound, &'static str> {
    let after_start = || values::duration(text).ok().map(TimeBound::AfterStart);
    text.parse().ok().map(TimeBound::At).or_else(after_start).ok_or(values::TIME_FORMS)
}

pub fn is_same_file(a: &Path, b: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|found| (found.dev(), found.ino()));
    identity(a).is_some() && identity(a) == identity(b)
}
