//! Gets what the tasks need, as on a fresh machine.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

pub fn is_root(shell: &Shell) -> bool {
    cmd!(shell, "id -u").quiet().read().is_ok_and(|id| id == "0")
}

/// Installs the Debian packages that are missing. Without root it only says which they are.
pub fn debian_packages(shell: &Shell, packages: &[&str]) -> Result<()> {
    const STATUS: &str = "--showformat=${db:Status-Status}";
    let installed = |package: &str| {
        let query = cmd!(shell, "dpkg-query --show {STATUS} {package}");
        query.quiet().ignore_stderr().read().is_ok_and(|status| status == "installed")
    };
    let missing: Vec<&str> = packages.iter().copied().filter(|package| !installed(package)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    ensure!(is_root(shell), "some tools are missing; run: sudo apt-get install {}", missing.join(" "));
    let _unattended = shell.push_env("DEBIAN_FRONTEND", "noninteractive");
    cmd!(shell, "apt-get update -qq").run()?;
    cmd!(shell, "apt-get install -qq --no-install-recommends {missing...}").run()?;
    Ok(())
}

/// Builds a crate's program of the same name under `target/tools`, once, and returns its path. Such a program
/// leaves the work to LLVM or cargo, so it is not optimised.
pub fn cargo_program(shell: &Shell, name: &str, version: &str) -> Result<PathBuf> {
    let root = shell.current_dir().join("target/tools");
    let program = root.join("bin").join(name);
    if !program.exists() {
        cmd!(shell, "cargo install {name}@{version} --locked --debug --root {root}")
            .run()
            .with_context(|| format!("cannot install {name}"))?;
    }
    Ok(program)
}

/// Installs a package from PyPI under `target/tools`, once, and returns the Python that has it.
pub fn python_with(shell: &Shell, name: &str, version: &str) -> Result<PathBuf> {
    let root = shell.current_dir().join(format!("target/tools/{name}-{version}"));
    let (python, is_whole) = (root.join("bin/python"), root.join("installed"));
    if !is_whole.exists() {
        cmd!(shell, "python3 -m venv {root}").run()?;
        cmd!(shell, "{python} -m pip install --quiet --no-compile {name}=={version}").run()?;
        shell.write_file(is_whole, "")?;
    }
    Ok(python)
}
