//! The command line.

mod alert_test;
mod attach;
mod command;
mod compare;
mod console;
mod demo;
mod extract;
mod flags;
mod fleet;
mod history;
mod host;
mod invocation;
mod live;
mod manual;
mod output;
mod replay;
mod run;
mod signals;
mod store;
mod why;

use std::process::ExitCode;

use anyhow::Result;
pub use invocation::settings;

use self::command::{Cli, Command};
use self::invocation::Invocation;

/// The exit status for a finding that the user asked to fail on.
const FINDING: u8 = 1;
const TROUBLE: u8 = 2;

/// Runs the `rocemon` program with this process's arguments.
pub fn run() -> ExitCode {
    if tokio::runtime::Handle::try_current().is_ok() {
        // The caller's thread has a runtime, and cannot start ours.
        return std::thread::spawn(run).join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
    }
    parse_and_run(Invocation::new(std::env::args_os())).unwrap_or_else(|error| {
        match error.downcast::<clap::Error>() {
            Ok(usage) => usage.exit(),
            Err(error) => {
                output::complain(&error);
                ExitCode::from(TROUBLE)
            }
        }
    })
}

fn parse_and_run(invocation: Invocation) -> Result<ExitCode> {
    let Cli { command, verbose } = invocation.parse()?;
    if verbose == 0 {
        return dispatch(command, invocation);
    }
    console::start_log(verbose)?;
    log::info!("rocemon {} on Linux {:?}", env!("CARGO_PKG_VERSION"), rustix::system::uname().release());
    let result = dispatch(command, invocation);
    crate::runtime::block_on(async {
        console::flush().await;
        result
    })
}

fn dispatch(command: Command, invocation: Invocation) -> Result<ExitCode> {
    match command {
        Command::Live(live) => live.run(invocation),
        Command::Replay(replay) => replay.run(invocation),
        Command::Demo(demo) => demo.run(invocation),
        Command::Fleet(fleet) => fleet.run(invocation),
        Command::Attach(attach) => attach.run(),
        Command::Why(why) => why.run(),
        Command::History(history) => history.run(),
        Command::Extract(extract) => extract.run(),
        Command::Compare(compare) => compare.run(),
        Command::Host(command) => command.run(),
        Command::AlertTest(test) => crate::runtime::block_on(test.run()),
        Command::Man => manual::man_page(),
        Command::Completions { shell } => manual::completions(shell),
    }
}
