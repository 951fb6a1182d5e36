//! Makes a tarball and a Debian package under `target/dist`, both from one tree of files.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::{artifacts, tools};

const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Each file or folder of the checkout, and where it goes under the prefix.
const COPIED: [(&str, &str); 9] = [
    ("deploy/systemd/rocemon.service", "lib/systemd/system"),
    ("deploy/systemd/rocemon-fleet.service", "lib/systemd/system"),
    ("deploy/systemd/rocemon.toml", "share/rocemon"),
    ("deploy/prometheus/rules.yml", "share/rocemon"),
    ("deploy/grafana/dashboard.json", "share/rocemon"),
    ("README.md", "share/doc/rocemon"),
    ("docs", "share/doc/rocemon"),
    ("LICENSE-APACHE", "share/doc/rocemon"),
    ("LICENSE-MIT", "share/doc/rocemon"),
];

/// The arguments with which rocemon prints a file, and where that goes.
const PRINTED: [(&[&str], &str); 4] = [
    (&["man"], "share/man/man1/rocemon.1"),
    (&["completions", "bash"], "share/bash-completion/completions/rocemon"),
    (&["completions", "zsh"], "share/zsh/site-functions/_rocemon"),
    (&["completions", "fish"], "share/fish/vendor_completions.d/rocemon.fish"),
];

#[derive(clap::Args)]
pub struct Args {
    /// Package this rocemon instead of making a release build
    #[arg(long)]
    binary: Option<PathBuf>,
}

pub fn run(shell: &Shell, args: &Args) -> Result<()> {
    tools::debian_packages(shell, &["dpkg-dev"])?;
    let binary = artifacts::rocemon(shell, args.binary.as_deref())?;
    shell.remove_path("target/dist")?;
    let out = shell.create_dir("target/dist")?;
    let scratch = tempfile::tempdir()?;
    // The same commit gives the same archives.
    let committed = cmd!(shell, "git log -1 --format=%ct").quiet().ignore_stderr().read();
    let time = shell.var("SOURCE_DATE_EPOCH").or(committed).unwrap_or_else(|_| "0".to_owned());
    let _time = shell.push_env("SOURCE_DATE_EPOCH", &time);

    let name = format!("rocemon-{VERSION}-{}-linux", std::env::consts::ARCH);
    let (folder, prefix) = (scratch.path(), scratch.path().join(&name));
    fill_prefix(shell, &binary, &prefix)?;
    let tarball = out.join(format!("{name}.tar.gz"));
    cmd!(
        shell,
        "tar -czf {tarball} -C {folder} --sort=name --owner=root --group=root --mtime=@{time} {name}"
    )
    .quiet()
    .run()?;
    debian_package(shell, &prefix, folder, &out)?;

    let _inside = shell.push_dir(&out);
    let made = shell.read_dir(&out)?;
    let names = made.iter().filter_map(|path| path.file_name());
    shell.write_file("SHA256SUMS", cmd!(shell, "sha256sum {names...}").read()? + "\n")?;
    made.iter().for_each(|path| println!("{}", path.display()));
    Ok(())
}

fn fill_prefix(shell: &Shell, binary: &Path, prefix: &Path) -> Result<()> {
    shell.copy_file(binary, shell.create_dir(prefix.join("bin"))?.join("rocemon"))?;
    for (source, folder) in COPIED {
        let folder = shell.create_dir(prefix.join(folder))?;
        cmd!(shell, "cp -r {source} {folder}").quiet().run()?;
    }
    for (arguments, path) in PRINTED {
        shell.write_file(prefix.join(path), cmd!(shell, "{binary} {arguments...}").read()? + "\n")?;
    }
    cmd!(shell, "gzip -9 --no-name {prefix}/share/man/man1/rocemon.1").quiet().run()?;
    Ok(cmd!(shell, "chmod -R u=rwX,go=rX {prefix}").quiet().run()?)
}

/// Moves `prefix` into the package as its `/usr`.
fn debian_package(shell: &Shell, prefix: &Path, scratch: &Path, out: &Path) -> Result<()> {
    let root = shell.create_dir(scratch.join("package"))?;
    cmd!(shell, "cp -r deploy/debian {root}/DEBIAN").quiet().run()?;
    let libraries = needed_libraries(shell, &prefix.join("bin/rocemon"), scratch)?;

    let _inside = shell.push_dir(&root);
    shell.create_dir("etc/rocemon")?;
    for (from, to) in [
        (prefix, "usr"),
        (Path::new("usr/share/rocemon/rocemon.toml"), "etc/rocemon"),
        (Path::new("usr/share/zsh/site-functions"), "usr/share/zsh/vendor-completions"),
    ] {
        cmd!(shell, "mv {from} {to}").quiet().run()?;
    }
    let choice = "rocemon is under the Apache License 2.0 (LICENSE-APACHE) or, at your option, this one:\n\n";
    let mit = shell.read_file("usr/share/doc/rocemon/LICENSE-MIT")?;
    shell.write_file("usr/share/doc/rocemon/copyright", format!("{choice}{mit}"))?;

    let size = cmd!(shell, "du --summarize --apparent-size --block-size=1K usr").read()?;
    let control = shell
        .read_file("DEBIAN/control")?
        .replace("@VERSION@", VERSION)
        .replace("@ARCHITECTURE@", &cmd!(shell, "dpkg --print-architecture").read()?)
        .replace("@SIZE@", size.split_whitespace().next().context("du printed no size")?)
        .replace("@LIBRARIES@", &libraries);
    shell.write_file("DEBIAN/control", control)?;
    cmd!(shell, "chmod -R u=rwX,go=rX .").quiet().run()?;
    Ok(cmd!(shell, "dpkg-deb --root-owner-group --build . {out}").quiet().ignore_stdout().run()?)
}

fn needed_libraries(shell: &Shell, binary: &Path, scratch: &Path) -> Result<String> {
    // dpkg-shlibdeps runs only in what looks like a source package.
    let _inside = shell.push_dir(scratch);
    shell.write_file("debian/control", "Source: rocemon\n")?;
    let found = cmd!(shell, "dpkg-shlibdeps --warnings=0 -O {binary}").ignore_stderr().read()?;
    Ok(found.strip_prefix("shlibs:Depends=").context("dpkg-shlibdeps named no libraries")?.to_owned())
}
