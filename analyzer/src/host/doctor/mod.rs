//! Why an interface shows nothing, or less than it should.

mod link;
mod system;
mod tap;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;

use super::interrupt::Interrupt;
use super::watch::{Watch, Watched};
use super::{Host, Tree};
use crate::source::{AnalysisOptions, AttachMode};
use link::Link;
pub use tap::Tap;

const DEFAULT_DURATION: Duration = Duration::from_secs(3);

#[derive(Debug, Default, Serialize)]
pub struct Diagnosis {
    /// What this tap is; the most serious kind, if several apply. Null when there was no way to tell.
    pub tap: Option<Tap>,
    pub findings: Vec<Finding>,
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub damaged: bool,
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub level: Level,
    pub interface: Option<String>,
    pub text: String,
    /// Each line is one step or one alternative.
    pub fix: Option<String>,
    /// The kind of tap that it shows, if any.
    #[serde(skip)]
    tap: Option<Tap>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Level {
    Ok,
    Note,
    /// Some traffic or detail is missed.
    Warning,
    /// There will be no analysis.
    Problem,
}

impl Level {
    fn finding(self, check: &'static str, text: impl Into<String>) -> Finding {
        Finding { check, level: self, interface: None, text: text.into(), fix: None, tap: None }
    }
}

impl Finding {
    fn fix(self, fix: impl Into<String>) -> Self {
        Self { fix: Some(fix.into()), ..self }
    }

    fn on(self, interface: &str) -> Self {
        Self { interface: Some(interface.to_owned()), ..self }
    }
}

pub struct Examination {
    pub tree: Tree,
    /// The host's RDMA interfaces when empty.
    pub interfaces: Vec<String>,
    /// When given, even a saved copy's interfaces are listened to.
    pub duration: Option<Duration>,
    pub analysis: AnalysisOptions,
    pub attach_mode: AttachMode,
    pub interrupt: Interrupt,
}

impl Examination {
    pub fn of_captures(&self, files: Vec<PathBuf>) -> Result<Diagnosis> {
        let watched = Watch::replay(&self.analysis, files, self.duration, &self.interrupt)?;
        Ok(Diagnosis::default().with_traffic(watched, &[]))
    }

    /// Calls `on_listening` once no packet can be missed.
    pub fn of_interfaces(&self, on_listening: impl FnOnce(&[String], Duration)) -> Result<Diagnosis> {
        let host = Host::read(&self.tree);
        let is_here = self.tree.is_this_host() || self.duration.is_some();
        let mut names = self.interfaces.clone();
        if names.is_empty() {
            names.extend(host.rdma_interfaces().iter().map(|interface| interface.name.clone()));
        }
        let find = |name: &String| {
            if is_here { Link::on_this_host(name, &host) } else { Link::saved(name, &host, &self.tree) }
        };
        let links = names.iter().map(find).collect::<Result<Vec<_>>>()?;

        let kernel = system::Kernel::read(&self.tree);
        let mut diagnosis = Diagnosis { warnings: host.warnings.clone(), ..Diagnosis::default() };
        diagnosis.findings.push(kernel.finding(false));
        let privileges = is_here.then(system::privileges);
        let may_listen = privileges.as_ref().is_some_and(|finding| finding.level == Level::Ok);
        diagnosis.findings.extend(privileges);
        if links.is_empty() {
            let text = format!("no RDMA or IPoIB interface; candidates for a mirror: {}", host.candidates());
            diagnosis.findings.push(Level::Note.finding("interfaces", text).fix("rocemon doctor -i IFACE"));
            return Ok(diagnosis);
        }

        let listened = may_listen.then(|| self.listen(&host, &names, on_listening));
        if matches!(listened, Some(Ok(_))) {
            diagnosis.findings[0] = kernel.finding(true);
        }
        for link in &links {
            let watched = listened.iter().flatten().flat_map(|watched| &watched.snapshot.source.interfaces);
            let attached = watched.into_iter().find(|interface| interface.name == link.name);
            diagnosis.findings.extend(link.findings(&kernel, attached));
        }
        let why_not_listened = match listened {
            Some(Ok(watched)) => return Ok(diagnosis.with_traffic(watched, &links)),
            Some(Err(error)) => (Level::Problem
                .finding("listen", format!("the probe cannot run: {error:#}")))
            .fix("record with tcpdump -s 128 -w FILE, then: rocemon doctor FILE"),
            None if is_here => Level::Note.finding("listen", "skipped: no privileges"),
            None => (Level::Note.finding("listen", "skipped: --root is a saved copy"))
                .fix("add --duration 3s if its interfaces are this machine's"),
        };
        diagnosis.findings.push(why_not_listened);
        // Only a hardware endpoint can be recognised without listening.
        diagnosis.findings.extend(tap::hardware_endpoint(&links));
        diagnosis.tap = diagnosis.findings.last().and_then(|finding| finding.tap);
        Ok(diagnosis)
    }

    fn listen(
        &self,
        host: &Host,
        names: &[String],
        on_listening: impl FnOnce(&[String], Duration),
    ) -> Result<Watched> {
        let duration = self.duration.unwrap_or(DEFAULT_DURATION);
        // A PSN gap has to get its verdict within the few seconds that doctor listens.
        let gap_wait = (duration / 3).clamp(Duration::from_secs(1), self.analysis.gap_wait);
        let analysis = AnalysisOptions { gap_wait, ..self.analysis.clone() };
        let mut watch = Watch::live(&analysis, host, names, self.attach_mode)?;
        on_listening(names, duration);
        watch.listen(Some(duration), &self.interrupt)?;
        watch.finish()
    }
}

impl Diagnosis {
    fn with_traffic(mut self, watched: Watched, links: &[Link]) -> Self {
        self.findings.extend(tap::judge(&watched.snapshot, links));
        self.warnings.extend(watched.notices);
        let tap = self.findings.iter().filter_map(|finding| finding.tap).min();
        Self { tap, damaged: watched.damaged, ..self }
    }
}
