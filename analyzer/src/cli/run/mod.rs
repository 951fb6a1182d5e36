//! Running a session for `live`, `replay` and `demo`. The thread that analyses does nothing that could wait:
//! the screen, the console, alerts, the socket and rereading files each have a thread of their own.

mod console;
mod reload;
mod runner;

use std::path::Path;
use std::process::ExitCode;
use std::sync::mpsc;
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Result, ensure};

use self::console::Console;
use self::runner::{Ending, Runner};
use super::flags::{Common, Service};
use super::invocation::Invocation;
use super::signals::Signals;
use super::{FINDING, TROUBLE, output};
use crate::alert::{Alerts, Pace, Plan, Rights};
use crate::model::{Scope, Snapshot};
use crate::privilege::{self, Capabilities};
use crate::remote::{self, Audience};
use crate::report::Format;
use crate::source::{AnalysisOptions, Session};
use crate::{metrics, tui};

pub struct Job {
    pub invocation: Invocation,
    pub common: Common,
    pub mode: Mode,
    /// For the user to read at the start, and in every report.
    pub notes: Vec<String>,
}

pub enum Mode {
    Live { service: Service, socket_name: String },
    Demo(Service),
    Replay { tui: bool },
}

impl Mode {
    fn service(&self) -> Option<&Service> {
        match self {
            Self::Live { service, .. } | Self::Demo(service) => Some(service),
            Self::Replay { .. } => None,
        }
    }
}

impl Job {
    pub fn run(self, open: impl FnOnce(&AnalysisOptions) -> Result<Box<dyn Session>>) -> Result<ExitCode> {
        let has_screen = self.has_screen()?;
        let Self { invocation, common, mode, notes } = self;
        let analysis = common.analysis_options()?;
        let service = mode.service();
        notes.iter().for_each(|note| output::diagnose(note));

        // These threads start before the session, so that they stay outside the demo's network namespace.
        let signals = Signals::catch()?;
        let (sender, notices) = mpsc::sync_channel(console::MOST_WAITING);
        let pace = if service.is_some() { Pace::Live } else { Pace::Replay };
        let plan = Plan::prepare(common.alerts.clone())?;
        let rights = Rights::of(&common.alerts, common.config.path.is_some())?;
        let alerts = Alerts::start(plan, pace, rights, sender.clone())?;
        let reloads = reload::start(invocation, common.clone(), signals.hangup())?;
        let metrics = service.map(serve_metrics).transpose()?.flatten();
        let audience = Audience::default();
        let socket = serve_socket(&mode, &audience, |notice| drop(sender.try_send(notice)))?;

        let session = open(&analysis)?;
        drop(analysis);
        let is_text = common.output.format == Format::Text && !common.alerts.events_go_to_stdout();
        let has_status_lines = !has_screen && is_text && service.is_some_and(|service| !service.quiet);
        let mut runner = Runner {
            session,
            alerts,
            audience: audience.clone(),
            console: Console::start(has_status_lines, !has_screen && service.is_none())?,
            screen: has_screen.then(|| start_screen(&audience, common.output.ascii)).transpose()?,
            is_only_for_stdout: !common.alerts.has_destination() && metrics.is_none(),
            metrics,
            signals,
            notices,
            reloads,
            notes,
            pace,
            damaged: false,
        };
        match mode {
            Mode::Live { .. } => privilege::keep_only(privilege::to_reattach())?,
            // Its probe has a thread of its own.
            Mode::Demo(_) => privilege::keep_only(privilege::NONE)?,
            Mode::Replay { .. } => {}
        }
        let ending = runner.run(service.and_then(|service| service.duration));
        drop(socket);
        let (snapshot, mut signals, is_troubled) = runner.conclude(&ending);

        let is_finding = common.fail_on.iter().any(|kind| kind.occurred(&snapshot));
        if ending.is_ok() || snapshot.totals.frames > 0 {
            print_report(snapshot, &common, &mut signals)?;
        }
        let is_troubled = ending? == Ending::CutShort || is_troubled;
        Ok(ExitCode::from(if is_troubled {
            TROUBLE
        } else if is_finding {
            FINDING
        } else {
            0
        }))
    }

    /// Also refuses the flags that would fight over stdout.
    fn has_screen(&self) -> Result<bool> {
        let (is_text, has_events) =
            (self.common.output.format == Format::Text, self.common.alerts.events_go_to_stdout());
        ensure!(is_text || !has_events, "--events - and --format both want stdout; give --events a file");
        let is_possible = is_text && !has_events && output::has_terminal();
        match &self.mode {
            Mode::Live { service, .. } | Mode::Demo(service) => Ok(is_possible && !service.no_tui),
            Mode::Replay { tui } => {
                ensure!(
                    is_possible || !tui,
                    "--tui needs stdout to be a terminal, and no --format or --events - on it"
                );
                Ok(*tui)
            }
        }
    }
}

fn serve_metrics(service: &Service) -> Result<Option<(metrics::Server, Scope)>> {
    let Some(address) = service.metrics else { return Ok(None) };
    let caps = metrics::Caps { workers: service.metrics_workers, flows: service.metrics_flows as usize };
    let needs =
        if (1..1024).contains(&address.port()) { Capabilities::NET_BIND_SERVICE } else { privilege::NONE };
    let server = privilege::borrowing(needs, || metrics::Server::start(address, caps))??;
    output::diagnose(&format!("serving metrics at http://{}/metrics", server.address()));
    Ok(Some((server, Scope { max_flows: caps.flows, focus: None })))
}

/// A socket that was asked for must work. The default one is a convenience, and the run goes on without it.
fn serve_socket(
    mode: &Mode,
    audience: &Audience,
    tell: impl FnOnce(String),
) -> Result<Option<remote::Server>> {
    let Some(service) = mode.service().filter(|service| !service.no_socket) else { return Ok(None) };
    let start = |path: &Path| remote::Server::start(path, service.socket_group.as_deref(), audience.clone());
    match (&service.socket, mode) {
        (Some(path), _) => start(path).map(Some),
        (None, Mode::Live { socket_name, .. }) => {
            match remote::address::default_path(socket_name).and_then(|path| start(&path)) {
                Err(error) if service.socket_group.is_none() => {
                    tell(format!("no socket for `attach` and `why`: {error:#}; name one with --socket"));
                    Ok(None)
                }
                result => result.map(Some),
            }
        }
        (None, _) => Ok(None),
    }
}

fn start_screen(audience: &Audience, ascii: bool) -> Result<JoinHandle<Result<()>>> {
    let mut viewer = audience.join(Scope::FULL, Duration::from_millis(250));
    // The screen saves reports in the current folder.
    let needs = privilege::to_reach(&[], &[Path::new(".")]);
    privilege::spawn("screen", needs, move || tui::run(&mut viewer, tui::Options { ascii }))
}

/// On a thread, so that a signal still ends the process when nobody reads its output.
fn print_report(snapshot: Snapshot, common: &Common, signals: &mut Signals) -> Result<()> {
    let (flags, stdout_is_taken) = (common.output, common.alerts.events_go_to_stdout());
    let (done, written) = mpsc::channel();
    privilege::spawn("report", privilege::NONE, move || {
        done.send(match stdout_is_taken {
            true => output::report(&snapshot, flags, std::io::stderr()),
            false => output::report(&snapshot, flags, std::io::stdout()),
        })
    })?;
    loop {
        match written.recv_timeout(Duration::from_millis(100)) {
            Err(mpsc::RecvTimeoutError::Timeout) if signals.take_stop() => std::process::exit(TROUBLE.into()),
            Err(mpsc::RecvTimeoutError::Timeout) => {}
            result => return result?,
        }
    }
}
