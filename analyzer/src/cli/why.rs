use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, bail, ensure};
use clap::ValueHint;
use rocemon_engine::diagnose::job_log::{Clue, Conclusion, JobLog};

use super::attach::Process;
use super::flags::{Analysis, ConfigFlag, QUESTION};
use super::output::{self, AnswerFormat};
use super::store::StoreFlag;
use crate::model::Qpn;
use crate::names::WorkerRules;
use crate::source::job_log::{self, Content};
use crate::source::{self, ReplayOptions, Session};
use crate::store::Location;
use crate::why::{History, Host, Question, Report, Subject, When, is_events_file};
use crate::wording::why::{self as wording, Answer, LogReport};

const EXAMPLES: &str = "\
Examples:
  rocemon why slurm-4711.out                                  The first real error, and whom it points at
  rocemon why logs/*.log.gz job.pcap                          And what the wire showed of it
  sudo rocemon why --host 10.0.0.2 --qpn 0x4b --since 30m     Ask the running `live`
  rocemon why --host rank-3 /var/log/rocemon/events.jsonl
  rocemon why --qpn 75 job.pcap";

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
    #[command(flatten)]
    store: StoreFlag,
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
        let options = self.analysis.options()?;
        let (log, damage) = read_logs(&logs, &options.workers);
        let mut damaged = !damage.is_empty();
        let unrecognised = (!logs.is_empty() && log.is_none()).then(|| wording::nothing_recognised(&logs));
        let notes = Vec::from_iter(unrecognised.into_iter().chain(damage));

        let clue = log.as_ref().and_then(|log| Clue::of(log, crate::clock::local_zone()));
        let is_asked = self.host.is_some() || self.qpn.is_some();
        let subject = match &clue {
            Some(clue) if !is_asked => Subject::of_clue(clue),
            _ => Subject { host: self.host, qpn: self.qpn, peer: None },
        };
        let mut question = Question { subject, since: self.since, until: self.until, clue };

        let history = if !events.is_empty() {
            Some(History::of_events(&events, &question, &options.workers)?)
        } else if !captures.is_empty() {
            let files = ReplayOptions { files: captures, ..ReplayOptions::default() };
            let (history, is_damaged) = replay(source::open_replay(&options, &files)?, &question)?;
            damaged |= is_damaged;
            Some(history)
        } else if logs.is_empty() || self.process.is_named() || self.store.named()?.is_some() {
            Some(ask_monitor(self.process, &self.store, &mut question)?)
        } else if is_asked || question.clue.is_some() {
            ask_monitor(self.process, &self.store, &mut question)
                .inspect_err(|error| log::info!("{error:#}"))
                .ok()
        } else {
            None
        };
        let wire = history.map(|history| Answer::of_wire(Report::new(&question, history)));
        let is_wire_missed = wire.is_none() && question.clue.is_some();
        let mut answer = match (log, wire) {
            (Some(log), wire) => Answer::of_log(LogReport::new(log), wire),
            (None, Some(wire)) => wire,
            (None, None) => bail!("{}", notes.join("\n")),
        };
        answer.notes.extend(is_wire_missed.then(|| wording::LOGS_ALONE.to_owned()).into_iter().chain(notes));
        match self.format {
            AnswerFormat::Text => output::to_stdout(|out| write!(out, "{answer}"))?,
            AnswerFormat::Json => output::json_line(&answer)?,
        }
        Ok(if damaged { super::TROUBLE.into() } else { ExitCode::SUCCESS })
    }
}

/// A monitor watches other jobs too, so where a log points at no one connection, the subject becomes all its hosts.
/// With none running, the store is asked alone.
fn ask_monitor(process: Process, store: &StoreFlag, question: &mut Question) -> Result<History> {
    let (named, is_process_named) = (store.named()?, process.is_named());
    let socket = match process.socket() {
        Err(error) if is_process_named => return Err(error),
        socket => socket,
    };
    let fetch = |socket: &PathBuf| crate::remote::fetch(socket, Some(question.subject.clone()));
    let mut snapshot = socket.as_ref().ok().map(fetch).transpose()?;
    // The one that happens to run has no part in a question about another store.
    snapshot.take_if(|it| {
        !is_process_named && named.as_ref().is_some_and(|named| it.source.store != Some(named.to_string()))
    });
    if let (Some(clue), Subject { host: None, qpn: None, .. }) = (&question.clue, &question.subject) {
        question.subject = Subject::of_hosts_in(clue);
        snapshot.iter_mut().for_each(|snapshot| question.subject.narrow(snapshot));
    }
    let Some(snapshot) = snapshot else {
        let location = store.for_reading().map_err(|no_store| socket.err().unwrap_or(no_store))?;
        return History::of_store(&location, question);
    };
    let mut history = History::of_snapshot(snapshot);
    if let Some(location) = named.or_else(|| Some(Location::File(history.store_file()?.into()))) {
        history.reach_back(&location, question);
    }
    Ok(history)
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

/// `None` if no line was recognised. One damaged log does not stop the others from being read, and gets a note.
fn read_logs(paths: &[PathBuf], workers: &WorkerRules) -> (Option<Conclusion>, Vec<String>) {
    let mut log = JobLog::default();
    let errors = paths.iter().filter_map(|path| job_log::read_file(path, &mut log).err());
    let damage = errors.map(|error| wording::incomplete(&error)).collect();
    let conclusion = log.conclude(&|address| workers.name_of(address));
    (Some(conclusion).filter(|it| it.entries > 0), damage)
}

/// Also returns whether some of the input was damaged.
fn replay(session: Box<dyn Session>, question: &Question) -> Result<(History, bool)> {
    let mut history = History::default();
    let (snapshot, damaged) = source::run_to_end(session, |advance| {
        history.add_replayed(advance.settled, advance.notices, question)
    })?;
    Ok((history.end_replay(snapshot, question), damaged))
}
