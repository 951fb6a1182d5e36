use clap::{Parser, Subcommand};

use super::flags::Common;
use super::{alert_test, attach, compare, demo, extract, fleet, history, host, live, replay, why};

/// Watches RoCEv2 traffic, and says which worker, which queue pair, and whether the network lost the packets,
/// reordered them, or only the mirror did.
#[derive(Parser)]
#[command(name = "rocemon", version, max_term_width = 110, args_override_self = true, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// Log what rocemon does to stderr; -vv and -vvv log more
    #[arg(short, long, global = true, action = clap::ArgAction::Count, help_heading = "Logging")]
    pub verbose: u8,
}

const EXAMPLES: &str = "\
With no command, rocemon runs `live` on this host's own RDMA traffic.

Examples:
  rocemon demo                          Try it, with no RDMA hardware
  sudo rocemon live -i eth1             Watch a mirror port
  rocemon live --device mlx5_0          Watch this host's counters and QPs
  rocemon replay job.pcap               Say what went wrong in a capture
  sudo rocemon why --host 10.0.0.2      Ask a running `live` about one host
  sudo rocemon history --since 12h      Say what broke last night
  sudo rocemon doctor -i eth1           Find out why nothing shows

Exit status: 0 done, 1 a finding that you asked to fail on, 2 trouble.";

#[derive(Subcommand)]
pub enum Command {
    /// Watch interfaces or RDMA devices: the screen on a terminal, otherwise a line a second
    Live(live::Live),
    /// Analyse capture files, and print the report
    Replay(replay::Replay),
    /// Show the screen on a made-up training job, with no RDMA hardware
    Demo(demo::Demo),
    /// Judge the evidence of many collectors together: as it arrives, or of a span of time
    Fleet(fleet::Fleet),
    /// Open the screen of a running `live`
    Attach(attach::Attach),
    /// Tell why a job failed, from its logs, or what happened to a host or a queue pair
    Why(why::Why),
    /// List the diagnoses that `live` has stored, and the hosts that are named again and again
    History(history::History),
    /// Write one connection, host or incident of a capture as pcapng, with verdicts as comments
    Extract(extract::Extract),
    /// Say what changed between two captures or saved JSON reports
    Compare(compare::Compare),
    #[command(flatten)]
    Host(host::Command),
    /// Send a sample alert to the hook, webhook, events file and recorder
    AlertTest(alert_test::AlertTest),
    /// Print the manual page
    Man,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

impl Command {
    /// The flags of the commands that analyse traffic.
    pub fn into_common(self) -> Option<Common> {
        match self {
            Self::Live(live) => Some(live.common),
            Self::Replay(replay) => Some(replay.common),
            Self::Demo(demo) => Some(demo.common),
            Self::Fleet(fleet) => Some(fleet.common()),
            _ => None,
        }
    }
}
