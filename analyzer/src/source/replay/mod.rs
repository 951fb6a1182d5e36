//! A session over capture files or a pipe.

mod clock;
mod feeder;
mod icrc;
mod inputs;
mod player;
mod range;

use std::time::{Duration, Instant};

use anyhow::Result;
pub use feeder::Feeder;
pub use inputs::Inputs;
use player::Player;
pub use range::Range;
use rocemon_engine::{Observation, TICK};

use super::datapath::{KernelReplay, ReplayTable, Userspace};
use super::file::{Frame, Status};
use super::{Advance, AnalysisOptions, ReplayOptions, Session};
use crate::model::{EngineKind, Playback, PlaybackCommand, Scope, Snapshot, Source, Timestamp};
use crate::names::WorkerRules;
use crate::privilege::Capabilities;
use crate::text::safe;

/// So many incidents are handed over at a time, at most.
const SETTLED_BATCH: usize = 4096;

/// How far the clock of the host that captures a live pipe may be ahead of ours.
const MAX_CLOCK_LEAD: Duration = Duration::from_secs(5);

pub fn open_replay(analysis: &AnalysisOptions, replay: &ReplayOptions) -> Result<Box<dyn Session>> {
    let captures = Inputs::open(analysis, replay)?;
    Ok(match replay.engine {
        EngineKind::Userspace => {
            Box::new(Replay::new(Userspace::new(analysis)?, captures, analysis, replay)?)
        }
        EngineKind::Kernel => {
            Box::new(Replay::new(KernelReplay::new(analysis)?, captures, analysis, replay)?)
        }
    })
}

struct Replay<D> {
    feeder: Feeder<D>,
    captures: Inputs,
    source: Source,
    port: u16,
    player: Option<Player>,
    interfaces_named: usize,
    /// Since when a pipe has had nothing.
    dry_since: Option<Instant>,
    has_ended: bool,
    opened: Timestamp,
}

impl<D: ReplayTable> Replay<D> {
    fn new(
        datapath: D,
        captures: Inputs,
        analysis: &AnalysisOptions,
        replay: &ReplayOptions,
    ) -> Result<Self> {
        let files = replay.all_files().map(|path| path.display().to_string()).collect();
        Ok(Self {
            feeder: Feeder::new(datapath, analysis, replay)?,
            captures,
            port: analysis.port,
            source: Source { engine: replay.engine, files, ..Source::default() },
            player: replay.paced.then(Player::default),
            interfaces_named: 0,
            dry_since: None,
            has_ended: false,
            opened: crate::clock::now(),
        })
    }

    fn is_pipe(&self) -> bool {
        self.captures.progress().1.is_none()
    }

    /// Feeds one batch. False if nothing more is due just now.
    fn play_batch(&mut self) -> Result<bool> {
        let is_pipe = self.is_pipe();
        let player = self.player.as_mut().filter(|_| !is_pipe);
        let (feeder, mut fed, mut held_until) = (&mut self.feeder, Ok(()), None);
        let status = self.captures.read(TICK, |frames| {
            let due = match player {
                None => frames.count(),
                // One frame at a time, so as to stop right at the incident.
                Some(player) if player.is_seeking => frames.count().min(1),
                Some(player) => {
                    let next = frames.get(0).and_then(|frame| frame.time).unwrap_or(feeder.now());
                    let horizon = player.horizon(feeder.now(), next);
                    let is_early =
                        |frame: Frame<'_>| frame.time > Some(horizon) && feeder.is_in_range(frame.time);
                    let early = frames.iter().position(is_early);
                    held_until = early.map(|_| horizon);
                    early.unwrap_or(frames.count())
                }
            };
            fed = feeder.feed(frames.slice(0..due));
            due
        })?;
        fed?;
        self.name_interfaces();
        if let Inputs::Several(taps) = &mut self.captures {
            for found in taps.take_matches() {
                self.feeder.engine.collector.take_match(found, self.feeder.datapath.table());
            }
        }
        self.has_ended = status == Status::Ended;
        self.dry_since =
            self.dry_since.or_else(|| Instant::now().checked_sub(TICK)).filter(|_| status == Status::Waiting);
        // On a pipe from a live capture, no frame means that time passes.
        let idle_until: Option<Timestamp> =
            self.dry_since.filter(|_| is_pipe).map(|since| self.feeder.now().plus(since.elapsed()));
        if let Some(time) = idle_until.or(held_until) {
            self.feeder.idle_until(time);
        }
        if held_until.is_some() {
            std::thread::sleep(TICK / 2);
        }
        Ok(status == Status::More && held_until.is_none())
    }

    fn name_interfaces(&mut self) {
        let names = self.captures.interfaces();
        for (index, name) in (0..).zip(names).skip(self.interfaces_named) {
            self.feeder.engine.collector.observe(self.feeder.now(), Observation::Interface { index, name });
            if self.source.files.iter().any(|file| safe(file) == *name) {
                self.feeder
                    .engine
                    .collector
                    .observe(self.feeder.now(), Observation::File { interface: index });
            }
        }
        self.interfaces_named = names.len();
    }

    fn news(&mut self) -> Advance {
        let problems = self.captures.take_problems();
        let notices: Vec<String> = problems.iter().map(|problem| problem.message.clone()).collect();
        self.source
            .notes
            .extend(notices.iter().take(64usize.saturating_sub(self.source.notes.len())).cloned());
        Advance {
            notices,
            progress: Some(self.captures.progress()),
            wait: Duration::ZERO,
            ended: self.has_ended,
            damaged: problems.iter().any(|problem| problem.damage),
            ..Advance::of(&mut self.feeder.engine, self.port)
        }
    }
}

impl<D: ReplayTable> Session for Replay<D> {
    fn advance(&mut self) -> Result<Advance> {
        if self.player.as_ref().is_some_and(|player| player.is_paused) {
            return Ok(Advance { wait: TICK, ..self.news() });
        }
        let deadline = Instant::now() + TICK;
        let is_seeking = self.player.as_ref().is_some_and(|player| player.is_seeking);
        let enough = if is_seeking { 1 } else { SETTLED_BATCH };
        while self.play_batch()? && self.feeder.engine.event_count() < enough && Instant::now() < deadline {}
        if is_seeking && self.feeder.engine.event_count() > 0 {
            self.control_playback(PlaybackCommand::TogglePause);
        }
        Ok(self.news())
    }

    fn finish(&mut self) -> Result<Advance> {
        self.has_ended = true;
        self.feeder.finish();
        Ok(self.news())
    }

    fn snapshot(&mut self, scope: Scope) -> Snapshot {
        if let Inputs::Several(taps) = &self.captures {
            self.feeder.engine.collector.set_matched(taps.matched());
        }
        let (read, total) = self.captures.progress();
        let playback = self.player.as_ref().map(|player| Playback {
            paused: player.is_paused,
            speed: total.map(|_| player.speed()),
            progress: total.map(|total| if self.has_ended { 1.0 } else { read as f64 / total.max(1) as f64 }),
            ended: self.has_ended,
        });
        Snapshot { source: Source { playback, ..self.source.clone() }, ..self.feeder.snapshot(scope) }
    }

    /// A finished capture cannot hold a frame from after we opened it, however it is piped in.
    fn is_live(&self) -> bool {
        self.is_pipe() && (self.opened..crate::clock::now().plus(MAX_CLOCK_LEAD)).contains(&self.feeder.now())
    }

    /// Each file is opened only when its frames are due.
    fn capabilities(&self) -> Capabilities {
        Capabilities::all()
    }

    fn set_workers(&mut self, rules: WorkerRules) {
        self.feeder.engine.collector.set_names(Box::new(rules), self.feeder.datapath.table());
    }

    fn control_playback(&mut self, command: PlaybackCommand) {
        self.player.iter_mut().for_each(|player| player.obey(command));
    }
}
