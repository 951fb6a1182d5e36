//! The command line.

mod host;

/// Runs the `rocemon` program with this process's arguments.
pub fn run() -> std::process::ExitCode {
    std::process::ExitCode::SUCCESS
}
