//! `rocemon extract`: a part of a capture as pcapng. The capture is analysed first, for its verdicts and for which
//! flows belong together, and then read again to copy the frames.

mod comments;
mod copy;
mod selection;

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rocemon_common::wire::{Arrival, Class, Headers, Ports, parse};
use rocemon_engine::TICK;

use self::comments::Comments;
use self::copy::Copier;
pub use self::selection::Choice;
use self::selection::Selection;
use crate::model::{Settled, Timestamp};
use crate::source::file::{Frame, Status};
use crate::source::{self, Advance, AnalysisOptions, Inputs, ReplayOptions};
use crate::synth::HEADERS_ONLY;
use crate::text::{End, count};

/// Later incidents get no comment, unless the report lists them.
const MAX_INCIDENTS: usize = 50_000;

pub struct Extraction {
    options: AnalysisOptions,
    replay: ReplayOptions,
    selection: Selection,
    comments: Comments,
    /// For the file's own comment.
    about: Vec<String>,
    /// Some input was damaged or unreadable.
    pub damaged: bool,
}

impl Extraction {
    pub fn analyse(
        files: Vec<PathBuf>,
        options: AnalysisOptions,
        choice: Choice,
        tell: impl Fn(&str),
    ) -> Result<Self> {
        let replay = ReplayOptions { files, ..ReplayOptions::default() };
        let session = source::open_replay(&options, &replay)?;
        let (mut incidents, mut is_full) = (BTreeMap::new(), false);
        let (snapshot, damaged) = source::run_to_end(session, |advance: Advance| {
            advance.notices.iter().for_each(|notice| tell(notice));
            for Settled { incident, .. } in advance.settled {
                if choice.incident == Some(incident.id) || choice.admits(End::of_incident(&incident)) {
                    is_full = incidents.len() >= MAX_INCIDENTS;
                    if !is_full || choice.incident == Some(incident.id) {
                        incidents.insert(incident.id, incident);
                    }
                }
            }
        })?;
        // The report has the last account of those that went on after they were settled.
        incidents.extend(snapshot.incidents.iter().map(|incident| (incident.id, Arc::clone(incident))));

        let missing = |id| {
            let total = count(snapshot.totals.incidents);
            format!(
                "there is no incident {id} among the capture's {total}; `rocemon replay --format json` has their IDs"
            )
        };
        let incident =
            choice.incident.map(|id| incidents.get(&id).with_context(|| missing(id))).transpose()?;
        let selection = Selection::new(choice, incident.cloned(), &snapshot, incidents.values());
        let mut about = selection.doubts.clone();
        if is_full {
            about.push(format!(
                "Only the first {} incidents are sure to have comments.",
                count(MAX_INCIDENTS as u64)
            ));
        }
        about.iter().for_each(|note| tell(note));
        about.splice(..0, incident.map(|incident| comments::verdict(incident)));
        Ok(Self { options, replay, selection, comments: Comments::of(incidents.values()), about, damaged })
    }

    /// Returns how many frames were written. It fails, having written nothing, if none is chosen.
    pub fn write(&self, out: &mut dyn Write, with_payload: bool) -> Result<u64> {
        let mut about = self.about.clone();
        about.push("Frames with rocemon's verdicts match the filter frame.comment.".to_owned());
        about.extend((!with_payload).then(|| HEADERS_ONLY.to_owned()));
        let mut copier = Copier::new(out, about.join("\n"), with_payload);

        // As the analysis read them, so that frames have the same numbers and times when there are several taps.
        let mut captures = Inputs::open(&self.options, &self.replay)?;
        let ports = Ports { roce: self.options.port, tcp_setup: self.options.setup_port };
        let (mut number, mut origin, mut time, mut headers) =
            (0, None, Timestamp::default(), Headers::default());
        loop {
            // The names of a batch's interfaces can be read only once the batch is over.
            let mut chosen = Vec::new();
            let status = captures.read(TICK, |frames| {
                for frame @ Frame { data, link, .. } in frames.iter() {
                    number += 1;
                    (origin, time) = (origin.or(frame.time), frame.time.unwrap_or(time));
                    let Some(link) = link else { continue };
                    let class = parse(data, link, Arrival::default(), &ports, &mut headers);
                    let (is_chosen, packet) = match class {
                        Class::Roce => {
                            (self.selection.has(&headers, time, origin.unwrap_or(time)), Some(&headers))
                        }
                        Class::Pause => (self.selection.has_pause(time), None),
                        _ => continue,
                    };
                    chosen.extend(
                        is_chosen.then(|| copier.cut(&frame, link, packet, time, self.comments.on(number))),
                    );
                }
                frames.count()
            })?;
            if let Inputs::Several(taps) = &mut captures {
                // The matches between taps are not needed here, and would pile up.
                taps.take_matches();
            }
            chosen.into_iter().try_for_each(|frame| copier.write(frame, captures.interfaces()))?;
            if status == Status::Ended {
                ensure!(
                    copier.written > 0,
                    "no RoCE packet matches; `rocemon replay` shows what the capture holds"
                );
                return Ok(copier.written);
            }
        }
    }
}
