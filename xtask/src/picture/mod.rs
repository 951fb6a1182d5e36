//! Runs the real demo on a pseudo-terminal and draws what it shows.

mod svg;

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};
use nix::pty::{Winsize, openpty};
use xshell::Shell;

use crate::artifacts;

/// Each view's name, and the keys that lead to it from the one before.
const TOUR: [(&str, &str); 16] = [
    ("diagnoses", "0"),
    ("diagnosis", "\r"),
    ("overview", "1"),
    ("worker", "\r"),
    ("flow", "\r"),
    ("incident", "\r"),
    ("groups", "1b"),
    ("flows", "2"),
    ("connections", "3"),
    ("incidents", "4"),
    ("congestion", "5"),
    ("map", "6"),
    ("marks", "mmm"),
    ("tap", "7"),
    ("job", "8"),
    ("help", "?"),
];

#[derive(clap::Args)]
pub struct Args {
    /// Draw every view, dark and light, into this folder instead of redrawing docs/screen.svg
    #[arg(long, value_name = "FOLDER")]
    tour: Option<PathBuf>,
    /// Use this program rather than build one
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
    #[arg(long, default_value_t = 124)]
    columns: u16,
    #[arg(long, default_value_t = 35)]
    rows: u16,
    /// How long to let the demo run first
    #[arg(long, default_value_t = 60)]
    seconds: u64,
}

pub fn run(shell: &Shell, args: &Args) -> Result<()> {
    let rocemon = artifacts::rocemon(shell, args.binary.as_deref())?;
    let mut demo = Demo::start(&rocemon, args.columns, args.rows)?;
    thread::sleep(Duration::from_secs(args.seconds));
    let Some(folder) = &args.tour else {
        return Ok(shell.write_file("docs/screen.svg", svg::draw(&demo.after("1")?, &svg::DARK))?);
    };
    for (view, keys) in TOUR {
        let screen = demo.after(keys)?;
        for (name, palette) in [("dark", &svg::DARK), ("light", &svg::LIGHT)] {
            shell.write_file(folder.join(format!("{view}-{name}.svg")), svg::draw(&screen, palette))?;
        }
    }
    Ok(())
}

struct Demo {
    child: Child,
    keyboard: File,
    terminal: Arc<Mutex<vt100::Parser>>,
}

impl Demo {
    fn start(binary: &Path, columns: u16, rows: u16) -> Result<Self> {
        let pty = openpty(&Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 }, None)?;
        let child = Command::new("setsid")
            .args(["--ctty".as_ref(), binary.as_os_str(), "demo".as_ref()])
            .envs([("TERM", "xterm-256color"), ("LC_ALL", "C.UTF-8"), ("NO_COLOR", "")])
            .stdin(pty.slave.try_clone()?)
            .stdout(pty.slave)
            .spawn()?;
        let terminal = Arc::new(Mutex::new(vt100::Parser::new(rows, columns, 0)));
        let (mut output, mut display) = (File::from(pty.master.try_clone()?), Display(terminal.clone()));
        thread::spawn(move || io::copy(&mut output, &mut display));
        Ok(Self { child, keyboard: pty.master.into(), terminal })
    }

    fn after(&mut self, keys: &str) -> Result<vt100::Screen> {
        ensure!(self.child.try_wait()?.is_none(), "the demo ended early");
        self.keyboard.write_all(keys.as_bytes())?;
        thread::sleep(Duration::from_millis(600));
        Ok(self.terminal.lock().expect("no holder panics").screen().clone())
    }
}

impl Drop for Demo {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

struct Display(Arc<Mutex<vt100::Parser>>);

impl Write for Display {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().expect("no holder panics").write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
