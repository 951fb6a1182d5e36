//! What an answer is drawn from: a running process, an events file or a capture.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::{Question, When};
use crate::model::{Incident, Kind, Snapshot, Timestamp};
use crate::source::Session;
use crate::text::{self, End, saved};

const MOST_INCIDENTS: usize = 50_000;
const LONGEST_LINE: u64 = 1 << 20;

#[derive(Default)]
pub struct History {
    /// Narrowed to the subject, and without its incidents. An events file has none.
    pub(super) snapshot: Option<Snapshot>,
    /// The newest that concern the subject.
    pub(super) incidents: VecDeque<Arc<Incident>>,
    /// What `--since 30m` counts back from.
    pub(super) now: Timestamp,
    /// What the history may lack.
    pub(super) notes: Vec<String>,
    pub damaged: bool,
    overflowed: bool,
}

impl History {
    /// From a snapshot that a running process has narrowed to the subject.
    pub fn of_snapshot(mut snapshot: Snapshot) -> Self {
        let mut history =
            Self { incidents: std::mem::take(&mut snapshot.incidents).into(), ..Self::default() };
        if snapshot.incidents_omitted > 0 {
            history.notes.push(format!(
                "The process no longer holds {}, the oldest and least severe; its --events file has them all.",
                text::plural(snapshot.incidents_omitted, "incident")
            ));
        }
        history.rest_on(snapshot)
    }

    pub fn of_capture(session: &mut dyn Session, question: &Question) -> Result<Self> {
        let (mut history, mut ended) = (Self::default(), false);
        let until = question.until.filter(|until| matches!(until, When::At(_)));
        loop {
            let advance = if ended { session.finish()? } else { session.advance()? };
            history.notes.extend(advance.notices);
            history.damaged |= advance.damaged;
            advance.settled.into_iter().for_each(|settled| history.add(settled.incident, question, until));
            if std::mem::replace(&mut ended, advance.ended) {
                break;
            }
        }
        let mut snapshot = session.snapshot(crate::model::Scope::FULL);
        snapshot.incidents.clear();
        question.subject.narrow(&mut snapshot);
        Ok(history.rest_on(snapshot))
    }

    fn rest_on(mut self, snapshot: Snapshot) -> Self {
        if snapshot.flows_omitted > 0 {
            self.notes.push(format!(
                "{} with no trouble were not searched.",
                text::plural(snapshot.flows_omitted, "flow")
            ));
        }
        Self { now: snapshot.time, snapshot: Some(snapshot), ..self }
    }

    pub fn of_events(paths: &[impl AsRef<Path>], question: &Question) -> Result<Self> {
        let mut history = Self { now: Timestamp::now(), ..Self::default() };
        for path in paths.iter().map(AsRef::as_ref) {
            history.read_events(path, question).with_context(|| format!("cannot read {}", path.display()))?;
        }
        Ok(history)
    }

    fn read_events(&mut self, path: &Path, question: &Question) -> Result<()> {
        let input: Box<dyn Read> =
            if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
        let mut lines = as_utf8(BufReader::new(input))?;
        let (mut line, mut good, mut bad, mut first_bad) = (Vec::new(), 0, 0, None);
        for number in 1.. {
            line.clear();
            if lines.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line)? == 0 {
                break;
            }
            ensure!(
                line.len() < LONGEST_LINE as usize,
                "line {number} is over 1 MiB, so this is no events file"
            );
            let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
            if let Some(incident) = parse_event(line) {
                good += 1;
                self.add(Arc::new(incident), question, question.until);
            } else if !line.is_empty() {
                bad += 1;
                first_bad.get_or_insert(number);
            }
        }
        match first_bad {
            Some(number) if good == 0 => {
                bail!("line {number} is not an incident; expected what --events writes")
            }
            Some(number) => self.notes.push(format!(
                "Skipped {} of {} with no incident, the first being line {number}.",
                text::plural(bad, "line"),
                path.display()
            )),
            None => {}
        }
        Ok(())
    }

    fn add(&mut self, incident: Arc<Incident>, question: &Question, until: Option<When>) {
        let is_too_late = until.is_some_and(|until| incident.time > until.seen_from(self.now));
        if is_too_late || !question.subject.concerns(End::of_incident(&incident)) {
            return;
        }
        self.incidents.push_back(incident);
        if self.incidents.len() > MOST_INCIDENTS {
            self.incidents.pop_front();
            if !std::mem::replace(&mut self.overflowed, true) {
                self.notes.push(format!(
                    "Only the last {MOST_INCIDENTS} incidents were kept; --until reaches earlier ones."
                ));
            }
        }
    }
}

/// Every field of an incident has a default, so any JSON object would pass for one without this.
#[derive(Deserialize)]
struct Essentials {
    #[serde(rename = "kind")]
    _kind: Kind,
    #[serde(rename = "time")]
    _time: Timestamp,
}

fn parse_event(line: &[u8]) -> Option<Incident> {
    serde_json::from_slice::<Essentials>(line).and_then(|_| serde_json::from_slice(line)).ok()
}

/// A file that went through a Windows shell is UTF-16. That is read whole; anything else is streamed.
fn as_utf8(mut input: impl BufRead + 'static) -> Result<Box<dyn BufRead>> {
    const LARGEST: u64 = 64 << 20;
    match input.fill_buf()? {
        [0x1f, 0x8b, ..] => Ok(Box::new(BufReader::new(flate2::bufread::MultiGzDecoder::new(input)))),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [b'{', 0, ..] | [0, b'{', ..] => {
            let mut bytes = Vec::new();
            input.take(LARGEST).read_to_end(&mut bytes)?;
            ensure!(bytes.len() < LARGEST as usize, "a UTF-16 file is limited to 64 MiB; save it as UTF-8");
            Ok(Box::new(io::Cursor::new(saved::decode(&bytes)?)))
        }
        _ => Ok(Box::new(input)),
    }
}

/// Whether a regular file is empty or starts as JSON does, which no capture format does.
pub fn is_events_file(path: &Path) -> bool {
    let start = || -> Result<Vec<u8>> {
        ensure!(path.is_file());
        let mut start = Vec::new();
        as_utf8(BufReader::new(File::open(path)?))?.take(64).read_to_end(&mut start)?;
        Ok(start)
    };
    start().is_ok_and(|start| {
        let start = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&start).trim_ascii_start();
        start.is_empty() || start.starts_with(b"{\"") || start.starts_with(b"{ ")
    })
}
