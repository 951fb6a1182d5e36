//! Sample traffic, for trying rocemon without RDMA hardware.

mod cm;
mod connection;
mod isolated;
mod job;
mod pipe;
mod player;
mod veth;

use std::io::PipeReader;
use std::os::fd::AsRawFd;

use anyhow::{Context, Result};

use self::isolated::Isolated;
use self::player::Player;
use crate::model::{Scope, Snapshot};
use crate::names::WorkerRules;
use crate::privilege;
use crate::source::datapath::require_privileges;
use crate::source::{Advance, AnalysisOptions, LiveOptions, ReplayOptions, Session, open_live, open_replay};
use crate::synth::RawSocket;

const SWITCH: &str = "switch0";
const MIRROR: &str = "demo0";

/// An endless made-up job: through the real probe where this process may load it, else through the
/// userspace engine.
pub fn open(options: &AnalysisOptions) -> Result<Box<dyn Session>> {
    let mut options = options.clone();
    if matches!(options.workers, WorkerRules::Address) {
        options.workers = WorkerRules::from_text(&job::workers_file())?;
    }
    let without_probe = match require_privileges().map(|()| through_probe(&options)) {
        Ok(Ok(demo)) => return Ok(Box::new(demo)),
        Ok(Err(error)) => format!("{error:#}"),
        Err(_) => "the XDP probe needs root".to_owned(),
    };
    Ok(Box::new(through_pipe(&options, &without_probe)?))
}

fn through_probe(options: &AnalysisOptions) -> Result<Demo> {
    let options = options.clone();
    let (engine, socket) = Isolated::open(move || {
        veth::create(SWITCH, MIRROR).context("cannot make a veth pair")?;
        let live = LiveOptions { interfaces: vec![MIRROR.to_owned()], ..LiveOptions::default() };
        let opened = (open_live(&options, &live)?, RawSocket::open(SWITCH)?);
        privilege::keep_only(privilege::to_reattach())?;
        Ok(opened)
    })?;
    Ok(Demo {
        player: Player::start(move |_, frame| socket.send(frame))?,
        engine: Box::new(engine),
        pipe: None,
        note: "demo: made-up traffic through the real probe, in a private network namespace".to_owned(),
        has_begun: false,
    })
}

fn through_pipe(options: &AnalysisOptions, reason: &str) -> Result<Demo> {
    let (reader, player) = pipe::play(MIRROR)?;
    let files = vec![format!("/proc/self/fd/{}", reader.as_raw_fd()).into()];
    Ok(Demo {
        engine: open_replay(options, &ReplayOptions { files, ..ReplayOptions::default() })?,
        player,
        pipe: Some(reader),
        note: format!("demo: made-up traffic through the userspace engine ({reason})"),
        has_begun: false,
    })
}

struct Demo {
    engine: Box<dyn Session>,
    player: Player,
    /// Held open because the engine opens it by name, later and on another thread.
    pipe: Option<PipeReader>,
    note: String,
    has_begun: bool,
}

impl Session for Demo {
    fn advance(&mut self) -> Result<Advance> {
        self.player.check()?;
        let mut advance = Advance { progress: None, ..self.engine.advance()? };
        if !std::mem::replace(&mut self.has_begun, true) {
            advance.notices.push(self.note.clone());
        }
        Ok(advance)
    }

    /// Lets the transfers under way complete, since cutting them off would invent gaps.
    fn finish(&mut self) -> Result<Advance> {
        self.player.wind_down();
        let mut all = Advance::default();
        let mut over = false;
        while !over {
            let all_sent = self.player.has_ended();
            let advance = self.advance()?;
            over = if self.pipe.is_some() { advance.ended } else { all_sent };
            all.settled.extend(advance.settled);
            all.notices.extend(advance.notices);
        }
        let last = self.engine.finish()?;
        all.settled.extend(last.settled);
        all.notices.extend(last.notices);
        Ok(all)
    }

    fn snapshot(&mut self, scope: Scope) -> Snapshot {
        let mut snapshot = self.engine.snapshot(scope);
        snapshot.source.notes.push(self.note.clone());
        snapshot.source.playback = None;
        if self.pipe.is_some() {
            snapshot.source.files = vec!["demo".to_owned()];
        }
        snapshot
    }

    fn set_workers(&mut self, rules: WorkerRules) {
        self.engine.set_workers(rules);
    }
}
