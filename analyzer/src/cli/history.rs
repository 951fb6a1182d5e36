use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::flags::{ConfigFlag, QUESTION};
use super::output::{self, AnswerFormat};
use super::store::StoreFlag;
use crate::history;
use crate::store::{Access, Store};
use crate::why::{Host, When};

const EXAMPLES: &str = "\
Examples:
  sudo rocemon history --since 12h             What broke last night?
  sudo rocemon history --host gpu-3            Has this host done it before?
  rocemon history --store job.db --from 2026-03-01 --until 2026-03-02 --format json";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct History {
    #[command(flatten)]
    config: ConfigFlag,
    #[command(flatten)]
    store: StoreFlag,
    /// Only what names this worker, address or subnet, or a label such as leaf=leaf-3
    #[arg(long, help_heading = QUESTION)]
    host: Option<Host>,
    /// From this long ago (12h), or from this time (2026-03-01T14:05:00Z)
    #[arg(long, visible_alias = "from", value_name = "TIME", help_heading = QUESTION)]
    since: Option<When>,
    /// Up to this time, given in the same way
    #[arg(long, value_name = "TIME", help_heading = QUESTION)]
    until: Option<When>,
    /// The form of the report
    #[arg(long, value_enum, default_value_t, ignore_case = true, help_heading = QUESTION)]
    format: AnswerFormat,
}

impl History {
    pub fn run(self) -> Result<ExitCode> {
        let (now, host) = (crate::clock::now(), self.host.as_ref());
        let span = When::span(self.since, self.until, now);
        ensure!(!span.is_empty(), "--since is later than --until");
        let location = self.store.for_reading()?;
        let found = history::History::read(&mut Store::open(&location, Access::Read)?, &span, host, now)
            .map_err(|error| error.context(format!("cannot read the store {location}")))?;
        let found = history::History { store: location.to_string(), ..found };
        match self.format {
            AnswerFormat::Json => output::json_line(&found)?,
            AnswerFormat::Text => {
                let has_span = self.since.or(self.until).is_some();
                output::coloured(&crate::wording::history::page(&found, host, has_span).into_text())?
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
