//! The project's chores: `cargo xtask --help`.

mod artifacts;
mod bench;
mod dist;
mod fuzz;
mod grade;
mod kernels;
mod picture;
mod probe;
mod soak;
mod test;
mod tools;

use std::path::Path;

use anyhow::Result;
use clap::Parser;
use xshell::Shell;

#[derive(Parser)]
enum Task {
    /// Rebuild the checked-in probe
    Probe(probe::Args),
    /// Set up what is needed and run every check and test
    Test,
    /// Run the fabric's graders on further seeds
    Grade(grade::Args),
    /// Measure speed and memory against their baselines
    Bench(bench::Args),
    /// Run the kernel and live tests on Debian's kernels under QEMU
    Kernels(kernels::Args),
    /// Watch memory under floods, and while connections come and go
    Soak(soak::Args),
    /// Run the fuzz targets
    Fuzz(fuzz::Args),
    /// Make a tarball and a Debian package
    Dist(dist::Args),
    /// Redraw the README's picture
    Picture(picture::Args),
}

fn main() -> Result<()> {
    let shell = Shell::new()?;
    shell.change_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("..").canonicalize()?);
    match Task::parse() {
        Task::Probe(args) => probe::run(&shell, &args),
        Task::Test => test::run(&shell),
        Task::Grade(args) => grade::run(&shell, &args),
        Task::Bench(args) => bench::run(&shell, &args),
        Task::Kernels(args) => kernels::run(&shell, &args),
        Task::Soak(args) => soak::run(&shell, &args),
        Task::Fuzz(args) => fuzz::run(&shell, &args),
        Task::Dist(args) => dist::run(&shell, &args),
        Task::Picture(args) => picture::run(&shell, &args),
    }
}
