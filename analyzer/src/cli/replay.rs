use std::ffi::{OsStr, OsString};
use std::io::IsTerminal;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::ValueHint;

use super::flags::{Common, is_same_file, time_bound};
use super::invocation::Invocation;
use super::run::{Display, Job};
use super::store::StoreFlags;
use crate::model::EngineKind;
use crate::source::{self, NamedTap, ReplayOptions, TimeBound};
use crate::text::values;

const EXAMPLES: &str = "\
Examples:
  rocemon replay job.pcap
  rocemon replay tap-a.pcapng tap-b.pcap.zst --format csv --table incidents
  rocemon replay --tap leaf=leaf.pcap0 leaf.pcap1 --tap spine=spine.pcap
  rocemon replay job.pcap --host 10.0.0.2 --from 90s --until 2m --fail-on loss,stall
  tcpdump -i mlx5_0 -U -w - | rocemon replay --tui --metrics 9791 -";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Replay {
    /// pcap or pcapng files, compressed or not, merged by time; - is stdin
    #[arg(value_name = "FILE", required_unless_present = "tap", value_hint = ValueHint::FilePath)]
    files: Vec<PathBuf>,
    /// Name a tap and its files; without this, files that hold the same packets are taken for different taps
    #[arg(long, value_name = "NAME=FILE", num_args = 1.., value_hint = ValueHint::FilePath)]
    tap: Vec<OsString>,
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
    #[command(flatten)]
    store: StoreFlags,
}

impl Replay {
    pub fn run(self, invocation: Invocation) -> Result<ExitCode> {
        let Self { files, tap, tui, engine, icrc, from, until, common, store } = self;
        let replay = ReplayOptions { files, taps: named_taps(&tap)?, engine, icrc, from, until, paced: tui };
        let is_backwards = match (from, until) {
            (Some(TimeBound::At(from)), Some(TimeBound::At(until))) => from > until,
            (Some(TimeBound::AfterStart(from)), Some(TimeBound::AfterStart(until))) => from > until,
            _ => false,
        };
        ensure!(!is_backwards, "--from is later than --until");
        let reads_keyboard = replay.all_files().any(|file| file == "-") && std::io::stdin().is_terminal();
        ensure!(
            !reads_keyboard,
            "stdin is a terminal; pipe a capture into `rocemon replay -`, or name a file"
        );
        if let Some(events) = &common.alerts.events {
            ensure!(
                !replay.all_files().any(|file| is_same_file(file, events)),
                "--events would write into {}",
                events.display()
            );
        }
        ensure!(
            common.can_have_screen() || !tui,
            "--tui needs stdout to be a terminal, and no --format or --events - on it"
        );
        let display = if tui { Display::Screen } else { Display::Nothing };
        let socket_name = Some(crate::remote::address::PIPE.to_owned());
        let storing = Some(store.storing(None));
        let job =
            Job { invocation, common, display, duration: None, socket_name, storing, notes: Vec::new() };
        job.run(|analysis| source::open_replay(analysis, &replay))
    }
}

/// From the values of every `--tap`. Each that has a name starts a tap, or goes on with the one of that name.
fn named_taps(values: &[OsString]) -> Result<Vec<NamedTap>> {
    let (mut taps, mut current) = (Vec::<NamedTap>::new(), None);
    for value in values {
        let (mut file, bytes) = (value.as_os_str(), value.as_bytes());
        if let Some(at) = bytes.iter().position(|&byte| byte == b'=').filter(|_| !Path::new(value).exists()) {
            let name = String::from_utf8_lossy(&bytes[..at]).into_owned();
            file = OsStr::from_bytes(&bytes[at + 1..]);
            ensure!(!name.is_empty() && !file.is_empty(), "--tap takes NAME=FILE, and not {value:?}");
            current = taps.iter().position(|tap| tap.name == name).or_else(|| {
                taps.push(NamedTap { name, files: Vec::new() });
                Some(taps.len() - 1)
            });
        }
        let tap = current
            .with_context(|| format!("--tap starts with a name, as in --tap leaf={}", file.display()))?;
        taps[tap].files.push(file.into());
    }
    Ok(taps)
}
