//! Writing results and errors. A reader that has gone away is no error.

use std::io::{self, BufWriter, ErrorKind, IsTerminal, Write};

use anstream::AutoStream;
use anstream::stream::RawStream;
use anyhow::{Context, Result};

use super::flags::Output;
use crate::model::Snapshot;
use crate::report::{self, Format};
use crate::text;

/// For the commands whose output has no CSV form.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum AnswerFormat {
    #[default]
    Text,
    Json,
}

pub fn to_stdout(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    buffered(io::stdout().lock(), write)
}

pub fn json_line(value: &impl serde::Serialize) -> Result<()> {
    to_stdout(|out| {
        serde_json::to_writer(&mut *out, value)?;
        writeln!(out)
    })
}

/// Its colours are dropped unless stdout is a terminal.
pub fn coloured(text: &str) -> Result<()> {
    buffered(AutoStream::auto(io::stdout().lock()), |out| out.write_all(text.as_bytes()))
}

fn buffered(out: impl Write, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, out);
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write the output"),
    }
}

/// Only text can hold colours, so only text goes through the stream that drops them where they do not belong.
pub fn report(
    snapshot: &Snapshot,
    output: Output,
    out: impl RawStream + anstream::stream::AsLockedWrite,
) -> Result<()> {
    if output.format == Format::Csv {
        report::csv_omissions(snapshot, output.table).iter().for_each(|omissions| diagnose(omissions));
    }
    let write = |out: &mut dyn Write| report::write(snapshot, output.format, output.table, out);
    if output.format == Format::Text { buffered(AutoStream::auto(out), write) } else { buffered(out, write) }
}

pub fn has_terminal() -> bool {
    io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|terminal| terminal != "dumb")
}

/// Diagnostics quote names, files and hooks, none of which may steer the terminal.
pub fn diagnose(message: &str) {
    let lines: String = message.lines().map(|line| format!("{}\n", text::safe(line))).collect();
    let _ = io::stderr().write_all(lines.as_bytes());
}

pub fn complain(error: &anyhow::Error) {
    diagnose(&format!("rocemon: {error:#}"));
}
