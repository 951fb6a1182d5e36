//! Builds the probe, which is checked in so that users need only stable Rust.

mod count;
mod interpreter;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};
use xshell::{Cmd, Shell, cmd};

use crate::tools;

const OBJECT: &str = "analyzer/probe/rocemon.o";
/// The hash of the object's sources, then the compiler that built it.
const RECORD: &str = "analyzer/probe/built-from.txt";
const SOURCES: [&str; 4] =
    ["analyzer-common/src", "analyzer-ebpf/src", "analyzer-ebpf/Cargo.toml", "analyzer-ebpf/Cargo.lock"];
const LINKER_VERSION: &str = "0.10.4";

#[derive(clap::Args)]
pub struct Args {
    /// Change nothing, and fail if the checked-in probe is stale
    #[arg(long)]
    check: bool,
}

pub fn run(shell: &Shell, args: &Args) -> Result<()> {
    if args.check {
        return check(shell);
    }
    shell.write_file(OBJECT, build_probe(shell)?)?;
    shell.write_file(RECORD, format!("{}\n{}\n", source_hash(shell)?, compiler(shell)?))?;
    count::check(&shell.read_binary_file(OBJECT)?)
}

pub fn check(shell: &Shell) -> Result<()> {
    const FIX: &str = "run `cargo xtask probe` and commit the result";
    let record = shell.read_file(RECORD)?;
    let (hash, built_by) = record.trim().split_once('\n').context(FIX)?;
    ensure!(hash == source_hash(shell)?, "{OBJECT} is older than its sources: {FIX}");
    count::check(&shell.read_binary_file(OBJECT)?)?;
    if built_by != compiler(shell)? {
        eprintln!("skipped: comparing the probe byte for byte, since it was built by {built_by}");
        return Ok(());
    }
    let is_same = build_probe(shell)? == shell.read_binary_file(OBJECT)?;
    ensure!(is_same, "{OBJECT} is not what its sources give: {FIX}");
    Ok(())
}

/// BTF is made from DWARF, which is of no use afterwards and is most of the file.
fn build_probe(shell: &Shell) -> Result<Vec<u8>> {
    let built = shell.read_binary_file(build(shell, "rocemon-ebpf")?)?;
    let mut elf = object::build::elf::Builder::read(built.as_slice())?;
    for section in &mut elf.sections {
        section.delete = section.name.starts_with(b".debug") || section.name.starts_with(b".rel.debug");
    }
    // A mangled name holds a hash of the checkout's path.
    for symbol in &mut elf.symbols {
        if let Ok(name) = rustc_demangle::try_demangle(str::from_utf8(&symbol.name)?) {
            symbol.name = format!("{name:#}").into_bytes().into();
        }
    }
    // LLVM keeps section names among the symbols' names, and the writer wants them apart.
    let names = elf.sections.add();
    (names.name, names.sh_type) = (b".shstrtab"[..].into(), object::elf::SHT_STRTAB);
    names.data = object::build::elf::SectionData::SectionString;
    let mut stripped = Vec::new();
    elf.write(&mut stripped)?;
    Ok(stripped)
}

/// Builds one of the probe crate's programs, and returns the object's path.
pub fn build(shell: &Shell, program: &str) -> Result<PathBuf> {
    cargo(shell, "build")?.args(["--bin", program]).run()?;
    Ok(shell.current_dir().join("target/probe/bpfel-unknown-none/release").join(program))
}

pub fn lint(shell: &Shell) -> Result<()> {
    cmd!(shell, "cargo fmt --check --manifest-path analyzer-ebpf/Cargo.toml").run()?;
    Ok(cargo(shell, "clippy")?.args(["--", "-Dwarnings"]).run()?)
}

fn cargo<'a>(shell: &'a Shell, subcommand: &str) -> Result<Cmd<'a>> {
    let root = shell.current_dir();
    let linker = tools::cargo_program(shell, "bpf-linker", LINKER_VERSION)?;
    let library = standard_library(shell)?;
    let home = std::env::var_os("CARGO_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(".cargo")));

    // No path of the build machine may end up in the object. Later prefixes win.
    let mut prefixes = vec![(root.clone(), "rocemon"), (library.clone(), "library")];
    let registries = home.and_then(|home| shell.read_dir(home.join("registry/src")).ok());
    prefixes.extend(registries.into_iter().flatten().map(|registry| (registry, "crates")));
    let mut flags = [
        "-Ctarget-cpu=v3",
        "-Clink-arg=--btf",
        "-Clink-arg=--cpu-features=+allows-misaligned-mem-access",
        "-Clink-arg=--disable-memory-builtins",
    ]
    .map(String::from)
    .to_vec();
    flags.extend(prefixes.iter().map(|(from, to)| format!("--remap-path-prefix={}={to}", from.display())));

    Ok(cmd!(shell, "cargo {subcommand} --release --locked --manifest-path analyzer-ebpf/Cargo.toml")
        .args(["--target", "bpfel-unknown-none", "-Zbuild-std=core", "--target-dir", "target/probe"])
        .env("RUSTC_BOOTSTRAP", "1")
        .env("__CARGO_TESTS_ONLY_SRC_ROOT", library)
        .env("CARGO_TARGET_BPFEL_UNKNOWN_NONE_LINKER", linker)
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f")))
}

/// The source of `core`: from rustup, or from conda-forge where rustup cannot download.
fn standard_library(shell: &Shell) -> Result<PathBuf> {
    const INSIDE: &str = "lib/rustlib/src/rust/library";
    let own = PathBuf::from(cmd!(shell, "rustc --print sysroot").read()?).join(INSIDE);
    let prefix = shell.current_dir().join("target/tools/rust-src");
    if !own.exists()
        && !prefix.exists()
        && cmd!(shell, "rustup component add rust-src").ignore_stderr().run().is_err()
    {
        let compiler = compiler(shell)?;
        let version = compiler.split(' ').nth(1).context("rustc did not name its version")?;
        cmd!(
            shell,
            "micromamba create --yes --quiet --prefix {prefix} --channel conda-forge rust-src={version}"
        )
        .run()
        .context("the probe needs Rust's source: run `rustup component add rust-src`")?;
    }
    Ok(if own.exists() { own } else { prefix.join(INSIDE) }.canonicalize()?)
}

fn compiler(shell: &Shell) -> Result<String> {
    Ok(cmd!(shell, "rustc --version").read()?)
}

fn source_hash(shell: &Shell) -> Result<String> {
    fn add(shell: &Shell, path: &Path, hasher: &mut Sha256) -> Result<()> {
        if !path.is_dir() {
            hasher.update(shell.read_binary_file(path)?);
            return Ok(());
        }
        shell.read_dir(path)?.iter().try_for_each(|entry| add(shell, entry, hasher))
    }
    let mut hasher = Sha256::new();
    SOURCES.iter().try_for_each(|source| add(shell, &shell.current_dir().join(source), &mut hasher))?;
    Ok(format!("{:x}", hasher.finalize()))
}
