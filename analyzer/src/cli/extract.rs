use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::ValueHint;

use super::flags::{Analysis, ConfigFlag, QUESTION, is_same_file, time_bound};
use super::output;
use crate::extract::{Choice, Extraction};
use crate::model::Qpn;
use crate::source::TimeBound;
use crate::text;
use crate::why::Host;

const EXAMPLES: &str = "\
Examples:
  rocemon extract job.pcap --incident 3 -w ticket.pcapng
  rocemon extract job.pcap --host 10.0.0.2 --qpn 0x4b --from 90s --until 2m -w qp.pcapng
  rocemon extract job.pcap --host rank-3 --workers names.csv -w - | tshark -r -";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Extract {
    /// pcap or pcapng files, compressed or not, merged by time
    #[arg(value_name = "FILE", required = true, value_hint = ValueHint::FilePath)]
    files: Vec<PathBuf>,
    /// The pcapng file to write; - is stdout
    #[arg(short, long, value_name = "OUT", value_hint = ValueHint::FilePath)]
    write: PathBuf,
    /// Keep the payloads, which hold the application's data
    #[arg(long)]
    payload: bool,
    #[command(flatten)]
    config: ConfigFlag,
    /// An address, a subnet or a worker's name
    #[arg(long, help_heading = QUESTION)]
    host: Option<Host>,
    /// The QPN of either end, in decimal or 0x hex; both directions are written
    #[arg(long, help_heading = QUESTION, value_parser = str::parse::<Qpn>)]
    qpn: Option<Qpn>,
    /// The connection of this incident, around its time; `replay` of the same files gives the IDs
    #[arg(long, value_name = "ID", help_heading = QUESTION)]
    incident: Option<u64>,
    /// Skip frames before this time (2026-03-01T14:05:00Z), or this long after the first (90s)
    #[arg(long, alias = "since", value_name = "TIME", value_parser = time_bound, help_heading = QUESTION)]
    from: Option<TimeBound>,
    /// Skip frames after this time, given in the same way
    #[arg(long, alias = "to", value_name = "TIME", value_parser = time_bound, help_heading = QUESTION)]
    until: Option<TimeBound>,
    #[command(flatten)]
    analysis: Analysis,
}

impl Extract {
    pub fn run(self) -> Result<ExitCode> {
        let Self { files, write: path, payload, host, qpn, incident, from, until, analysis, .. } = self;
        for file in &files {
            let is_stream = file == "-" || file.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir());
            ensure!(
                !is_stream,
                "{} cannot be read twice, as `extract` must; save it to a file",
                file.display()
            );
            ensure!(!is_same_file(file, &path), "-w would write over {}", file.display());
        }
        ensure!(path != *"-" || !io::stdout().is_terminal(), "stdout is a terminal; give -w a file");

        let choice = Choice { host, qpn, incident, from, until };
        let extraction = Extraction::analyse(files, analysis.options()?, choice, output::diagnose)?;
        let result = save(&path, |out| extraction.write(out, payload));
        match result {
            Ok(frames) => output::diagnose(&format!("wrote {}", text::plural(frames, "frame"))),
            Err(error) if is_broken_pipe(&error) => {}
            Err(error) => return Err(error.context(format!("cannot write {}", path.display()))),
        }
        Ok(if extraction.damaged { super::TROUBLE.into() } else { ExitCode::SUCCESS })
    }
}

/// A file appears whole or not at all, and only its owner can read it. Links and devices are written through.
fn save(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<u64>) -> Result<u64> {
    let buffered = |out: &mut dyn Write| {
        let mut out = BufWriter::with_capacity(1 << 16, out);
        let frames = write(&mut out)?;
        out.flush()?;
        Ok(frames)
    };
    if path == "-" {
        return buffered(&mut io::stdout().lock());
    } else if path.symlink_metadata().is_ok_and(|it| !it.is_file()) {
        return buffered(&mut File::create(path)?);
    }
    let folder = path.parent().context("it is no file's name")?;
    let mut draft = tempfile::Builder::new().prefix(".draft-").tempfile_in(folder)?;
    let frames = buffered(&mut draft)?;
    draft.persist(path)?;
    Ok(frames)
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error
        .chain()
        .filter_map(|cause| cause.downcast_ref())
        .any(|it: &io::Error| it.kind() == io::ErrorKind::BrokenPipe)
}
