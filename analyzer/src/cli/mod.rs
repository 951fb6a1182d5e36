//! The command line.

mod alert_test;
mod attach;
mod command;
mod demo;
mod flags;
mod host;
mod invocation;
mod live;
mod manual;
mod output;
mod replay;
mod run;
mod signals;
mod why;

use std::process::ExitCode;

use anyhow::Result;
pub use invocation::settings;

use self::command::Command;
use self::invocation::Invocation;

/// The exit status for a finding that the user asked to fail on.
const FINDING: u8 = 1;
const TROUBLE: u8 = 2;

/// Runs the `rocemon` program with this process's arguments.
pub fn run() -> ExitCode {
    dispatch(Invocation::new(std::env::args_os())).unwrap_or_else(|error| {
        match error.downcast::<clap::Error>() {
            Ok(usage) => usage.exit(),
            Err(error) => {
                output::complain(&error);
                ExitCode::from(TROUBLE)
            }
        }
    })
}

fn dispatch(invocation: Invocation) -> Result<ExitCode> {
    match invocation.parse()? {
        Command::Live(live) => live.run(invocation),
        Command::Replay(replay) => replay.run(invocation),
        Command::Demo(demo) => demo.run(invocation),
        Command::Attach(attach) => attach.run(),
        Command::Why(why) => why.run(),
        Command::Host(command) => command.run(),
        Command::AlertTest(test) => test.run(),
        Command::Man => manual::man_page(),
        Command::Completions { shell } => manual::completions(shell),
    }
}
