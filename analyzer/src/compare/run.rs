//! One side of a comparison: a capture, or a saved JSON report of any release.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::model::{SCHEMA, Snapshot};
use crate::source::{self, AnalysisOptions, ReplayOptions, job_log};

const MAX_REPORT_MIB: u64 = 512;
const HOW_TO_SAVE: &str = "save one with `rocemon replay --format json`";

pub struct Run {
    pub name: String,
    pub report: Snapshot,
    /// False for a report from before rocemon timed jobs and made diagnoses.
    pub has_timing: bool,
    pub notes: Vec<String>,
    pub is_damaged: bool,
}

/// Every field of a [`Snapshot`] has a default, so this is what tells a report from other JSON.
#[derive(Deserialize)]
struct Outline {
    schema: u32,
    #[serde(rename = "totals")]
    _totals: IgnoredAny,
    jobs: Option<IgnoredAny>,
}

impl Run {
    pub fn read(path: &Path, options: &AnalysisOptions) -> Result<Self> {
        let name = if path == "-" { "stdin".to_owned() } else { path.display().to_string() };
        let run = if job_log::starts_as_json(path) {
            Self::of_report(path, name)?
        } else {
            Self::of_capture(path, name, options)?
        };
        ensure!(
            run.report.totals.packets > 0,
            "{} has nothing to compare. {}",
            run.name,
            run.report.health.headline
        );
        Ok(run)
    }

    fn of_capture(path: &Path, name: String, options: &AnalysisOptions) -> Result<Self> {
        let replay = ReplayOptions { files: vec![path.to_owned()], ..ReplayOptions::default() };
        let (report, is_damaged) = source::run_to_end(source::open_replay(options, &replay)?, drop)?;
        Ok(Self { name, notes: report.source.notes.clone(), report, has_timing: true, is_damaged })
    }

    fn of_report(path: &Path, name: String) -> Result<Self> {
        let mut text = Vec::new();
        job_log::open_text(path)
            .and_then(|file| file.take((MAX_REPORT_MIB << 20) + 1).read_to_end(&mut text))
            .with_context(|| format!("cannot read {name}"))?;
        ensure!(
            text.len() as u64 <= MAX_REPORT_MIB << 20,
            "{name} is larger than the limit of {MAX_REPORT_MIB} MiB"
        );
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text);
        let no_report = || format!("{name} is not one whole JSON report; {HOW_TO_SAVE}");
        let outline: Outline = serde_json::from_slice(text).with_context(no_report)?;
        ensure!(
            outline.schema == SCHEMA,
            "{name} has schema {}, and this rocemon reads only {SCHEMA}",
            outline.schema
        );
        let report = serde_json::from_slice(text).with_context(no_report)?;
        Ok(Self { name, report, has_timing: outline.jobs.is_some(), notes: Vec::new(), is_damaged: false })
    }

    pub fn duration_s(&self) -> f64 {
        self.report.time.since(self.report.started.unwrap_or(self.report.time)).as_secs_f64()
    }
}
