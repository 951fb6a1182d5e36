//! Runs the tests that need root on older kernels than the host's.

mod guest;
mod image;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use xshell::Shell;

use self::guest::Guest;
use self::image::Kernel;
use crate::{artifacts, tools};

const PACKAGES: [&str; 9] = [
    "qemu-system-x86",
    "busybox-static",
    "cpio",
    "kmod",
    "xz-utils",
    "iproute2",
    "bpftool",
    "perftest",
    "ibverbs-providers",
];
const TESTS: [&str; 2] = ["engine", "live"];
/// Only a bound on hangs.
const TIME_LIMIT: Duration = Duration::from_secs(40 * 60);

#[derive(clap::Args)]
pub struct Args {
    /// Boot only this kernel
    #[arg(long, default_values = ["6.1", "6.12"])]
    kernel: Vec<Kernel>,
    /// Run only the tests whose names hold this text
    #[arg(long, default_value = "")]
    only: String,
    /// Test this rocemon instead of making a release build
    #[arg(long)]
    binary: Option<PathBuf>,
    /// Run this as root in the guest instead of the tests. It sees /usr and the checkout, read-only
    #[arg(last = true)]
    command: Vec<String>,
}

pub fn run(shell: &Shell, args: &Args) -> Result<()> {
    tools::debian_packages(shell, &PACKAGES)?;
    let checkout = shell.current_dir();
    let mut programs = Vec::new();
    let mut script = format!("cd {}\n", quote(&checkout.to_string_lossy()));
    if args.command.is_empty() {
        programs.push(artifacts::rocemon(shell, args.binary.as_deref())?);
        script += &format!("export ROCEMON_BINARY={}\nstatus=0\n", quote(&programs[0].to_string_lossy()));
        for name in TESTS {
            let test = artifacts::integration_test(shell, name)?;
            let (path, only) = (quote(&test.to_string_lossy()), quote(&args.only));
            script += &format!("(cd analyzer && {path} --ignored {only}) || status=1\n");
            programs.push(test);
        }
        if "endpoint".contains(&args.only) {
            script += "sh xtask/src/kernels/endpoint.sh || status=1\n";
        }
        script += "exit $status";
    } else {
        script += &args.command.iter().map(|word| quote(word)).collect::<Vec<_>>().join(" ");
    }
    let elsewhere =
        programs.iter().filter(|path| !path.starts_with(&checkout)).filter_map(|path| path.parent());
    let mut shares: Vec<PathBuf> = elsewhere.chain([&*checkout]).map(PathBuf::from).collect();
    shares.sort();
    shares.dedup();

    let mut failed = Vec::new();
    for kernel in &args.kernel {
        let image = kernel.image(shell)?;
        eprintln!("Linux {}: booting", image.release);
        let start = Instant::now();
        match (Guest { image: &image, shares: &shares, time_limit: TIME_LIMIT }).run(shell, &script) {
            Ok(()) => eprintln!("Linux {}: passed in {} s", image.release, start.elapsed().as_secs()),
            Err(error) => failed.push(format!("Linux {}: {error:#}", image.release)),
        }
    }
    ensure!(failed.is_empty(), "{}", failed.join("\n"));
    Ok(())
}

/// One word to a shell, whatever it holds.
fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
