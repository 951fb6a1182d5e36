//! Running a session for `live`, `replay`, `demo` and `fleet`. The thread that analyses does nothing that could wait:
//! the screen, stdout, stderr, each kind of alert, the servers and reloading have threads of their own.

mod display;
mod outputs;
mod reload;

use std::pin::pin;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

pub use self::display::Display;
use self::outputs::Outputs;
use super::flags::Common;
use super::invocation::Invocation;
use super::signals::Signals;
use super::store::Storing;
use super::{FINDING, TROUBLE, console, output};
use crate::privilege;
use crate::report::Format;
use crate::runtime::{self, grace_period, or_never};
use crate::source::{AnalysisOptions, Driver, Session};

/// How long a run that is ending waits for its display to close, and for the alerts still on their way.
const GRACE: Duration = Duration::from_secs(5);

pub struct Job {
    pub invocation: Invocation,
    pub common: Common,
    pub display: Display,
    pub duration: Option<Duration>,
    /// Names the socket that a live source gets without `--socket`, if it is to get one.
    pub socket_name: Option<String>,
    pub storing: Option<Storing>,
    /// For the user to read at the start, and in every report.
    pub notes: Vec<String>,
}

impl Job {
    pub fn run(
        mut self,
        open: impl FnOnce(&AnalysisOptions) -> Result<Box<dyn Session>>,
    ) -> Result<ExitCode> {
        let Common { output, alerts, .. } = &self.common;
        ensure!(
            output.format == Format::Text || !alerts.events_go_to_stdout(),
            "--events - and --format both want stdout; give --events a file"
        );
        let mut analysis = self.common.analysis_options()?;
        let mut store = self.storing.as_ref().map_or(Ok(None), |it| it.open(&mut self.notes))?;
        let memory = store.as_mut().map(|store| std::mem::take(&mut store.memory));
        analysis.collector = self.storing.as_ref().map(Storing::salt).unwrap_or_default();
        analysis.is_stored = store.is_some();
        self.notes.iter().for_each(|note| output::diagnose(note));
        runtime::block_on(async {
            // These threads start before the session, so that they stay outside the demo's network namespace.
            let (signals, outputs) = (Signals::catch()?, Outputs::start(&self, store)?);
            let mut driver = Driver::new(open(&analysis)?);
            memory.into_iter().for_each(|memory| driver.session.remember(memory));
            drop(analysis);
            log::info!("the source is open");
            self.run_session(driver, outputs, signals).await
        })
    }

    async fn run_session(
        &self,
        mut driver: Driver,
        mut outputs: Outputs,
        mut signals: Signals,
    ) -> Result<ExitCode> {
        let mut display = outputs.show(self, &*driver.session)?;
        privilege::keep_only(driver.session.capabilities())?;
        log::debug!("the analysis keeps the capabilities {:#x}", privilege::held());
        outputs.announce(&mut *driver.session);

        let mut display_result = None;
        let stop = async {
            tokio::select! {
                () = signals.stop() => {}
                () = or_never(self.duration.map(tokio::time::sleep)) => {}
                result = or_never(display.as_mut()) => display_result = Some(result),
            }
        };
        let mut result = self.analyse(&mut driver, &mut outputs, stop).await;
        outputs.stop_serving();
        if let Some(display) = display.filter(|_| display_result.is_none()) {
            // A terminal that has gone, or a pipe that nobody reads, can block it for good.
            display_result = runtime::within(GRACE, display).await;
        }
        if let Some(display_result) = display_result {
            result = result.and_then(|()| display_result.context("the screen failed")?);
        }

        let is_partial = result.is_ok() && driver.left_files_unread;
        if is_partial {
            outputs.notes.push("Stopped before the end of the input: this covers only the part read.".into());
        }
        let is_interrupted = is_partial && self.display != Display::Screen;
        // A recording that was read to its end has every alert delivered, however long that takes.
        let has_deadline = is_interrupted || driver.session.is_live() && !driver.ended;
        let give_up = async {
            tokio::select! {
                () = signals.stop() => {}
                () = or_never(has_deadline.then(|| grace_period(GRACE))) => {}
            }
        };
        let snapshot = outputs.close(&mut *driver.session, give_up).await;
        console::flush().await;

        let lost_events = self.invocation.is_replay()
            && (outputs.alerts.lost_events() || snapshot.monitor.store.dropped > 0);
        let status = if is_interrupted || driver.damaged || lost_events {
            TROUBLE
        } else if self.common.fail_on.kinds.iter().any(|kind| kind.occurred(&snapshot)) {
            FINDING
        } else {
            0
        };
        if result.is_ok() || snapshot.totals.frames > 0 {
            let writer = display::write_report(snapshot, &self.common)?;
            // Freeing a large table takes about as long as the report.
            drop(driver);
            tokio::select! {
                biased;
                written = writer => written??,
                // Nobody may be reading, and then the writer holds stdout's lock for good.
                () = signals.stop() => std::process::exit(TROUBLE.into()),
            }
        }
        result.map(|()| status.into())
    }

    async fn analyse(
        &self,
        driver: &mut Driver,
        outputs: &mut Outputs,
        stop: impl Future<Output = ()>,
    ) -> Result<()> {
        let mut stop = pin!(stop);
        driver.run(outputs, &mut stop).await?;
        driver.finish(outputs)?;
        outputs.alerts.flush();
        if driver.ended && self.display == Display::Screen {
            outputs.serve_until(&mut *driver.session, stop).await;
        }
        Ok(())
    }
}
