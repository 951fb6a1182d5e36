use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::{ValueEnum, ValueHint};

use super::attach::Process;
use super::flags::{Analysis, ConfigFlag};
use super::output;
use crate::model::Qpn;
use crate::remote::why::{Answer, History, Host, Question, Subject, When, is_events_file};
use crate::source::{self, ReplayOptions};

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
    /// The form of the answer
    #[arg(long, value_enum, default_value = "text", ignore_case = true, help_heading = QUESTION)]
    format: AnswerFormat,
    #[command(flatten)]
    analysis: Analysis,
}

#[derive(Clone, Copy, ValueEnum)]
enum AnswerFormat {
    Text,
    Json,
}

impl Why {
    pub fn run(self) -> Result<ExitCode> {
        let subject = Subject { host: self.host, qpn: self.qpn };
        let question = Question { subject, since: self.since, until: self.until };
        let (mut events, captures): (Vec<_>, Vec<_>) =
            self.files.into_iter().partition(|file| is_events_file(file));
        events.extend(self.events);
        ensure!(events.is_empty() || captures.is_empty(), "give either captures or events files, not both");

        let history = if !events.is_empty() {
            History::of_events(&events, &question)?
        } else if !captures.is_empty() {
            let replay = ReplayOptions { files: captures, ..ReplayOptions::default() };
            History::of_capture(&mut *source::open_replay(&self.analysis.options()?, &replay)?, &question)?
        } else {
            History::of_snapshot(crate::remote::fetch(
                &self.process.socket()?,
                Some(question.subject.clone()),
            )?)
        };
        let status = if history.damaged { super::TROUBLE } else { 0 };
        let answer = Answer::to(&question, history);
        output::to_stdout(|out| match self.format {
            AnswerFormat::Text => write!(out, "{answer}"),
            AnswerFormat::Json => {
                serde_json::to_writer(&mut *out, &answer).map_err(Into::into).and_then(|()| writeln!(out))
            }
        })?;
        Ok(status.into())
    }
}
