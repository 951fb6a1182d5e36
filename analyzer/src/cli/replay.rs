use std::io::IsTerminal;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::ValueHint;

use super::flags::Common;
use super::invocation::Invocation;
use super::run::{Display, Job};
use crate::model::EngineKind;
use crate::source::{self, ReplayOptions, TimeBound};
use crate::text::values;

const EXAMPLES: &str = "\
Examples:
  rocemon replay job.pcap
  rocemon replay tap-a.pcapng tap-b.pcap.zst --format csv --table incidents
  rocemon replay job.pcap --host 10.0.0.2 --from 90s --until 2m --fail-on loss,stall
  tcpdump -i mlx5_0 -U -w - | rocemon replay --tui --metrics 9791 -";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Replay {
    /// pcap or pcapng files, compressed or not, merged by time; - is stdin
    #[arg(value_name = "FILE", required = true, value_hint = ValueHint::FilePath)]
    files: Vec<PathBuf>,
    /// Play the capture on screen
    #[arg(long)]
    tui: bool,
    /// Where the frames are analysed; kernel puts them through the real probe, and needs privileges
    #[arg(long, default_value_t, ignore_case = true, value_parser = values::one_of::<EngineKind>())]
    engine: EngineKind,
    /// Verify the ICRC of every packet captured whole
    #[arg(long)]
    icrc: bool,
    /// Skip frames before this time (2026-03-01T14:05:00Z), or this long after the first (90s)
    #[arg(long, alias = "since", value_name = "TIME", value_parser = time_bound)]
    from: Option<TimeBound>,
    /// Skip frames after this time, given in the same way
    #[arg(long, alias = "to", value_name = "TIME", value_parser = time_bound)]
    until: Option<TimeBound>,
    #[command(flatten)]
    pub common: Common,
}

impl Replay {
    pub fn run(self, invocation: Invocation) -> Result<ExitCode> {
        let Self { files, tui, engine, icrc, from, until, common } = self;
        let is_backwards = match (from, until) {
            (Some(TimeBound::At(from)), Some(TimeBound::At(until))) => from > until,
            (Some(TimeBound::AfterStart(from)), Some(TimeBound::AfterStart(until))) => from > until,
            _ => false,
        };
        ensure!(!is_backwards, "--from is later than --until");
        let reads_keyboard = files.iter().any(|file| file == "-") && std::io::stdin().is_terminal();
        ensure!(
            !reads_keyboard,
            "stdin is a terminal; pipe a capture into `rocemon replay -`, or name a file"
        );
        if let Some(events) = &common.alerts.events {
            ensure!(
                !files.iter().any(|file| is_same_file(file, events)),
                "--events would write into {}",
                events.display()
            );
        }
        ensure!(
            common.can_have_screen() || !tui,
            "--tui needs stdout to be a terminal, and no --format or --events - on it"
        );
        let display = if tui { Display::Screen } else { Display::Nothing };
        let replay = ReplayOptions { files, engine, icrc, from, until, paced: tui };
        let socket_name = Some(crate::remote::address::PIPE.to_owned());
        let job = Job { invocation, common, display, duration: None, socket_name, notes: Vec::new() };
        job.run(|analysis| source::open_replay(analysis, &replay))
    }
}

/// A time, or how long after the first frame.
pub fn time_bound(text: &str) -> Result<TimeBound, &'static str> {
    let after_start = || values::duration(text).ok().map(TimeBound::AfterStart);
    text.parse().ok().map(TimeBound::At).or_else(after_start).ok_or(values::TIME_FORMS)
}

pub fn is_same_file(a: &Path, b: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|found| (found.dev(), found.ino()));
    identity(a).is_some() && identity(a) == identity(b)
}
