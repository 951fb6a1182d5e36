use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::ValueHint;
use rocemon_engine::diagnose::job_log::{Conclusion, JobLog};

use super::attach::Process;
use super::flags::{Analysis, ConfigFlag, QUESTION};
use super::output::{self, AnswerFormat};
use crate::model::Qpn;
use crate::source::job_log::{self, Content};
use crate::source::{self, ReplayOptions, Session};
use crate::text::listed_up_to;
use crate::why::{Clue, History, Host, LogReport, Question, Report, Subject, When, is_events_file};

const EXAMPLES: &str = "\
Examples:
  rocemon why slurm-4711.out                                  The first real error, and whom it points at
  rocemon why logs/*.log.gz job.pcap                          And what the wire showed of it
  sudo rocemon why --host 10.0.0.2 --qpn 0x4b --since 30m     Ask the running `live`
  rocemon why --host rank-3 /var/log/rocemon/events.jsonl
  rocemon why --qpn 75 job.pcap";

const LOGS_ALONE: &str = "This is from the logs alone. For what the wire showed, add a capture or an events file, \
    or the --socket of a running `live`.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Why {
    /// A job's logs, and captures or events files [default: ask the running `live`]
    #[arg(value_name = "FILE", value_hint = ValueHint::FilePath)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    config: ConfigFlag,
    #[command(flatten)]
    process: Process,
    /// An address, a subnet, a worker's name, or a label such as job=4711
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
        let Files { logs, events, captures } = Files::sort(self.files, self.events);
        ensure!(events.is_empty() || captures.is_empty(), "give either captures or events files, not both");
        let mut damage = Vec::new();
        let log = (!logs.is_empty()).then(|| read_logs(&logs, &mut damage)).transpose()?;
        let mut damaged = !damage.is_empty();

        let subject = Subject { host: self.host, qpn: self.qpn, peer: None };
        let mut question = Question { subject, since: self.since, until: self.until, clue: None };
        let is_asked = question.subject.host.is_some() || question.subject.qpn.is_some();
        if let Some((clue, subject)) = log.as_ref().and_then(Clue::of) {
            question.clue = Some(clue);
            if !is_asked {
                question.subject = subject;
            }
        }

        let history = if !events.is_empty() {
            Ok(History::of_events(&events, &question, &self.analysis.options()?.workers)?)
        } else if !captures.is_empty() {
            let options = ReplayOptions { files: captures, ..ReplayOptions::default() };
            let (history, is_damaged) =
                replay(source::open_replay(&self.analysis.options()?, &options)?, &question)?;
            damaged |= is_damaged;
            Ok(history)
        } else {
            let is_needed = log.is_none() || self.process.is_named();
            let fetch = |socket: PathBuf| crate::remote::fetch(&socket, Some(question.subject.clone()));
            match self.process.socket().and_then(fetch) {
                Err(error) if is_needed => return Err(error),
                snapshot => snapshot.map(History::of_snapshot),
            }
        };
        let mut report = match (log.map(LogReport::new), history) {
            (None, history) => Report::new(&question, history?),
            (Some(log), Ok(history)) => Report::new(&question, history).after(log),
            (Some(log), Err(error)) => {
                log::info!("{error:#}");
                Report::of_log(log, Vec::from_iter(question.clue.map(|_| LOGS_ALONE.to_owned())))
            }
        };
        report.notes.extend(damage);
        match self.format {
            AnswerFormat::Text => output::to_stdout(|out| write!(out, "{report}"))?,
            AnswerFormat::Json => output::json_line(&report)?,
        }
        Ok(if damaged { super::TROUBLE.into() } else { ExitCode::SUCCESS })
    }
}

struct Files {
    logs: Vec<PathBuf>,
    events: Vec<PathBuf>,
    captures: Vec<PathBuf>,
}

impl Files {
    fn sort(files: Vec<PathBuf>, events: Vec<PathBuf>) -> Self {
        let contents = Vec::from_iter(files.iter().map(|file| job_log::content(file)));
        let has_log = contents.contains(&Content::Log);
        let mut sorted = Self { logs: Vec::new(), events, captures: Vec::new() };
        for (file, content) in files.into_iter().zip(contents) {
            match content {
                Content::Log | Content::Blank if has_log => sorted.logs.push(file),
                _ if is_events_file(&file) => sorted.events.push(file),
                _ => sorted.captures.push(file),
            }
        }
        sorted
    }
}

/// One damaged log does not stop the others from being read. It adds a note to `damage`.
fn read_logs(paths: &[PathBuf], damage: &mut Vec<String>) -> Result<Conclusion> {
    let mut log = JobLog::default();
    for path in paths {
        damage
            .extend(job_log::read_file(path, &mut log).err().map(|error| format!("Incomplete: {error:#}.")));
    }
    let conclusion = log.conclude();
    ensure!(
        conclusion.entries > 0,
        "nothing recognisable in {}: it is no capture or events file, and has none of the failure lines of NCCL, \
         UCX or PyTorch's watchdog. NCCL writes its own only with NCCL_DEBUG=WARN or INFO{}",
        listed_up_to(3, paths.iter().map(|path| path.display())),
        String::from_iter(damage.iter().map(|note| format!("\n{note}"))),
    );
    Ok(conclusion)
}

/// Also returns whether some of the input was damaged.
fn replay(session: Box<dyn Session>, question: &Question) -> Result<(History, bool)> {
    let mut history = History::default();
    let (snapshot, damaged) = source::run_to_end(session, |advance| {
        history.add_replayed(advance.settled, advance.notices, question)
    })?;
    Ok((history.end_replay(snapshot, question), damaged))
}
