use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::ValueHint;

use super::attach::Process;
use super::flags::{Analysis, ConfigFlag};
use super::output::{self, AnswerFormat};
use crate::model::Qpn;
use crate::remote::why::{History, Host, Question, Report, Subject, When, is_events_file};
use crate::source::{self, ReplayOptions, Session};

pub const QUESTION: &str = "Question";

const EXAMPLES: &str = "\
Examples:
  sudo rocemon why --host 10.0.0.2 --qpn 0x4b --since 30m     Ask the running `live`
  rocemon why --host rank-3 /var/log/rocemon/events.jsonl
  rocemon why --qpn 75 job.pcap";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Why {
    /// Captures or events files to read [default: ask the running `live`]
    #[arg(value_name = "FILE", value_hint = ValueHint::FilePath)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    config: ConfigFlag,
    #[command(flatten)]
    process: Process,
    /// An address, a subnet or a worker's name
    #[arg(long, help_heading = QUESTION)]
    host: Option<Host>,
    /// The QPN of either end, in decimal or 0x hex
    #[arg(long, help_heading = QUESTION, value_parser = str::parse::<Qpn>)]
    qpn: Option<Qpn>,
    /// From this long ago (30m), or from this time (2026-03-01T14:05:00Z); a capture counts back from its end
    #[arg(long, value_name = "TIME", help_heading = QUESTION)]
    since: Option<When>,
    /// Up to this time, given in the same way
    #[arg(long, value_name = "TIME", help_heading = QUESTION)]
    until: Option<When>,
    /// Read FILE as an events file, even if it is a pipe; - is stdin
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, help_heading = QUESTION)]
    events: Vec<PathBuf>,
    /// The form of the report
    #[arg(long, value_enum, default_value_t, ignore_case = true, help_heading = QUESTION)]
    format: AnswerFormat,
    #[command(flatten)]
    analysis: Analysis,
}

impl Why {
    pub fn run(self) -> Result<ExitCode> {
        let subject = Subject { host: self.host, qpn: self.qpn };
        let question = Question { subject, since: self.since, until: self.until };
        let (mut events, captures): (Vec<_>, Vec<_>) =
            self.files.into_iter().partition(|file| is_events_file(file));
        events.extend(self.events);
        ensure!(events.is_empty() || captures.is_empty(), "give either captures or events files, not both");

        let (history, damaged) = if !events.is_empty() {
            (History::of_events(&events, &question)?, false)
        } else if !captures.is_empty() {
            let options = ReplayOptions { files: captures, ..ReplayOptions::default() };
            replay(source::open_replay(&self.analysis.options()?, &options)?, &question)?
        } else {
            let snapshot = crate::remote::fetch(&self.process.socket()?, Some(question.subject.clone()))?;
            (History::of_snapshot(snapshot), false)
        };
        let report = Report::new(&question, history);
        output::to_stdout(|out| match self.format {
            AnswerFormat::Text => write!(out, "{report}"),
            AnswerFormat::Json => {
                serde_json::to_writer(&mut *out, &report)?;
                writeln!(out)
            }
        })?;
        Ok(if damaged { super::TROUBLE.into() } else { ExitCode::SUCCESS })
    }
}

/// Also returns whether some of the input was damaged.
fn replay(session: Box<dyn Session>, question: &Question) -> Result<(History, bool)> {
    let mut history = History::default();
    let (snapshot, damaged) = source::run_to_end(session, |advance| {
        history.add_replayed(advance.settled, advance.notices, question)
    })?;
    Ok((history.end_replay(snapshot, question), damaged))
}
