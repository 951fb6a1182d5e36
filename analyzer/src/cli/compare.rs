use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::ValueHint;

use super::flags::{Analysis, ConfigFlag, QUESTION};
use super::output;
use crate::compare::{Comparison, Run};
use crate::report::html;

const EXAMPLES: &str = "\
Examples:
  rocemon compare yesterday.pcap today.pcap
  rocemon compare baseline.json today.pcap --workers hosts.csv --format html > changes.html";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Compare {
    /// A capture or a saved JSON report of a run that went well; - is stdin
    #[arg(value_hint = ValueHint::FilePath)]
    good: PathBuf,
    /// The same of the run in question
    #[arg(value_hint = ValueHint::FilePath)]
    bad: PathBuf,
    #[command(flatten)]
    config: ConfigFlag,
    /// The form of the report
    #[arg(long, value_enum, default_value_t, ignore_case = true, help_heading = QUESTION)]
    format: Format,
    #[command(flatten)]
    analysis: Analysis,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    #[default]
    Text,
    Json,
    Html,
}

impl Compare {
    pub fn run(self) -> Result<ExitCode> {
        ensure!([&self.good, &self.bad].iter().any(|&path| path != "-"), "only one of the two can be stdin");
        let options = self.analysis.options()?;
        let (good, bad) = (Run::read(&self.good, &options)?, Run::read(&self.bad, &options)?);
        let comparison = Comparison::of([&good, &bad]);
        match self.format {
            Format::Text => output::coloured(&comparison.text())?,
            Format::Html => output::to_stdout(|out| {
                out.write_all(html::comparison::render(&comparison, [&good, &bad]).as_bytes())
            })?,
            Format::Json => output::json_line(&comparison)?,
        }
        Ok(if good.is_damaged || bad.is_damaged { super::TROUBLE.into() } else { ExitCode::SUCCESS })
    }
}
