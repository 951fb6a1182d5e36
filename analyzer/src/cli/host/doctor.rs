use std::process::ExitCode;

use anyhow::Result;

use super::print::print;
use super::{Common, Traffic};
use crate::cli::TROUBLE;
use crate::cli::output::diagnose;
use crate::host::doctor::{Diagnosis, Examination, Level};
use crate::host::interrupt::Interrupt;
use crate::text::page::{BAD, GOOD, NEUTRAL, Page, STRONG, WARNING, cell, plain};
use crate::text::{known, when};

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
        attach_mode: traffic.attach_mode,
        interfaces: traffic.interfaces,
        duration: traffic.duration,
        interrupt: Interrupt::on_signals()?,
    };
    let diagnosis = if traffic.files.is_empty() {
        examination.of_interfaces(|names, duration| {
            let duration = humantime::format_duration(duration);
            diagnose(&format!("listening on {} for {duration}", names.join(", ")));
        })?
    } else {
        examination.of_captures(traffic.files)?
    };
    print(&diagnosis, &diagnosis.warnings, common.format, draw)?;
    Ok(if diagnosis.damaged { TROUBLE.into() } else { ExitCode::SUCCESS })
}

fn draw(diagnosis: &Diagnosis, page: &mut Page) {
    let mut rows = Vec::new();
    for finding in &diagnosis.findings {
        let level = match finding.level {
            Level::Ok => cell(GOOD, "ok"),
            Level::Note => cell(NEUTRAL, "note"),
            Level::Warning => cell(WARNING, "warning"),
            Level::Problem => cell(BAD, "problem"),
        };
        let place = known(finding.interface.as_ref(), |name| format!("{name}: "));
        rows.push(vec![level, plain(finding.check), plain(place + &finding.text)]);
        for (number, step) in finding.fix.iter().flat_map(|fix| fix.lines()).enumerate() {
            rows.push(vec![plain(""), (STRONG, when(number == 0, "  fix:")), plain(step)]);
        }
    }
    page.grid(0, &rows);
    if let Some(tap) = diagnosis.tap {
        page.blank_line();
        page.line(STRONG, &format!("This tap is {}.", tap.description()));
    }
}
