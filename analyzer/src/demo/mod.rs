//! Sample traffic, for trying rocemon without RDMA hardware.

mod cm;
mod connection;
mod job;
mod player;
mod veth;

use std::io::{BufWriter, PipeReader};
use std::os::fd::AsRawFd;

use anyhow::{Context, Result};
use nix::sched::{CloneFlags, unshare};

use self::player::Player;
use crate::model::{Scope, Snapshot};
use crate::names::WorkerRules;
use crate::privilege::{self, Capabilities};
use crate::source::datapath::require_privileges;
use crate::source::{Advance, AnalysisOptions, LiveOptions, ReplayOptions, Session, open_live, open_replay};
use crate::synth::{PcapngWriter, RawSocket};

const SWITCH: &str = "switch0";
const MIRROR: &str = "demo0";

/// An endless made-up job: through the real probe where this process may load it, else through the
/// userspace engine.
///
/// For the probe it moves this thread into a new network namespace. Threads that already run stay in the host's.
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
    unshare(CloneFlags::CLONE_NEWNET).context("cannot make a network namespace")?;
    veth::create(SWITCH, MIRROR).context("cannot make a veth pair")?;
    let live = LiveOptions { interfaces: vec![MIRROR.to_owned()], ..LiveOptions::default() };
    let (engine, socket) = (open_live(options, &live)?, RawSocket::open(SWITCH)?);
    Ok(Demo {
        player: Player::start(move |_, frame| Ok(socket.send(frame)?))?,
        engine,
        pipe: None,
        note: "demo: made-up traffic through the real probe, in a private network namespace".to_owned(),
        has_begun: false,
    })
}

fn through_pipe(options: &AnalysisOptions, reason: &str) -> Result<Demo> {
    let (reader, writer) = std::io::pipe()?;
    // Pcapng names its interface. Flows would otherwise be said to be seen on the pipe.
    let mut capture = PcapngWriter::new(BufWriter::new(writer), "Made-up traffic")?;
    let mirror = capture.add_interface(pcap_file::DataLink::ETHERNET, Some(MIRROR))?;
    let player = Player::start(move |time, frame| capture.write(mirror, time, frame, 0, None))?;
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
        let has_sent_all = self.player.has_ended()?;
        let mut advance = Advance { progress: None, ..self.engine.advance()? };
        advance.ended |= has_sent_all && self.pipe.is_none();
        if !std::mem::replace(&mut self.has_begun, true) {
            advance.notices.push(self.note.clone());
        }
        Ok(advance)
    }

    /// Lets the transfers under way complete, since cutting them off would invent gaps.
    fn wind_down(&mut self) -> bool {
        self.player.wind_down();
        true
    }

    fn finish(&mut self) -> Result<Advance> {
        Ok(Advance { progress: None, ..self.engine.finish()? })
    }

    fn is_live(&self) -> bool {
        true
    }

    fn capabilities(&self) -> Capabilities {
        if self.pipe.is_some() { privilege::NONE } else { self.engine.capabilities() }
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
