use std::process::ExitCode;

use anyhow::Result;

use super::page::{self, BAD, BOLD, DOUBTFUL, GOOD, NEUTRAL, PLAIN, Page, plain};
use super::{Common, Traffic};
use crate::cli::TROUBLE;
use crate::cli::output::diagnose;
use crate::host::doctor::{Diagnosis, Examination, Level};
use crate::host::watch::Interrupt;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    traffic: Traffic,
    #[command(flatten)]
    common: Common,
}

pub fn run(Arguments { traffic, common }: Arguments) -> Result<ExitCode> {
    let examination = Examination {
        tree: common.tree()?,
        analysis: traffic.analysis(),
        interfaces: traffic.interfaces,
        duration: traffic.duration,
        interrupt: Interrupt::on_signals()?,
    };
    let diagnosis = if traffic.files.is_empty() {
        examination.of_interfaces(|names, duration| {
            diagnose(&format!(
                "listening on {} for {}",
                names.join(", "),
                humantime::format_duration(duration)
            ));
        })?
    } else {
        examination.of_captures(traffic.files)?
    };
    page::print(&diagnosis, &diagnosis.warnings, common.format, draw)?;
    Ok(if diagnosis.damaged { TROUBLE.into() } else { ExitCode::SUCCESS })
}

fn draw(diagnosis: &Diagnosis, page: &mut Page) {
    let mut rows = Vec::new();
    for finding in &diagnosis.findings {
        let (style, level) = match finding.level {
            Level::Ok => (GOOD, "ok"),
            Level::Note => (NEUTRAL, "note"),
            Level::Warning => (DOUBTFUL, "warning"),
            Level::Problem => (BAD, "problem"),
        };
        let place = finding.interface.as_ref().map(|name| format!("{name}: ")).unwrap_or_default();
        rows.push(vec![(style, level.to_owned()), plain(finding.check), plain(place + &finding.text)]);
        for (number, step) in finding.fix.iter().flat_map(|fix| fix.lines()).enumerate() {
            rows.push(vec![
                plain(""),
                (BOLD, if number == 0 { "  fix:" } else { "" }.to_owned()),
                plain(step),
            ]);
        }
    }
    page.table(0, &rows);
    if let Some(tap) = diagnosis.tap {
        page.line(PLAIN, "");
        page.line(BOLD, &format!("This tap is {}.", tap.description()));
    }
}
