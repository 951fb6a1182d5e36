//! `check`: pass or fail for a node or a fabric.

mod command;
mod mtu;
mod ports;
mod thresholds;
mod trial;
mod verdict;
mod wire;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use rocemon_engine::diagnose::summary::path_mtus;
use serde::Serialize;
use strum::VariantArray;

use super::Host;
use super::interrupt::Interrupt;
use super::net::Visibility;
use super::perftest::{Peer, Program, Server, Settings};
use super::rdma::Port;
use super::watch::{Watch, Watched};
use crate::source::{AnalysisOptions, AttachMode};
pub use command::Job;
use ports::{Baseline, Ports};
pub use thresholds::Thresholds;
use trial::Trial;
pub use verdict::{Item, Verdict};

#[derive(Debug, Default, Serialize)]
pub struct Report {
    /// The worst of all; SKIP only when everything was skipped.
    pub verdict: Verdict,
    pub checks: Vec<Item>,
    pub perftest: Vec<Trial>,
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub damaged: bool,
}

/// How long an interface is watched.
pub enum Span {
    For(Duration),
    While(Job),
}

pub struct Check<'a> {
    pub host: &'a Host,
    /// `None` when this host has nothing to do with the traffic.
    pub ports: Option<Vec<&'a Port>>,
    pub thresholds: Thresholds,
    pub analysis: AnalysisOptions,
    pub attach_mode: AttachMode,
    pub interrupt: Interrupt,
    /// Shows the user a line of progress.
    pub progress: fn(&str),
}

/// What a run gathered beyond the state of the ports.
struct Evidence {
    /// The traffic that was watched, or the reason why none was.
    watched: Result<Watched, String>,
    /// Perftest's verdicts on bandwidth and latency, which take the place of the wire's.
    speed: Option<Vec<Item>>,
    trials: Vec<Trial>,
    others: Vec<Item>,
}

impl Evidence {
    fn of(watched: Result<Watched, String>) -> Self {
        Self { watched, speed: None, trials: Vec::new(), others: Vec::new() }
    }
}

impl Check<'_> {
    pub fn of_ports(&self) -> Report {
        self.report(Evidence::of(Err("needs a capture, -i IFACE or --perftest PEER".to_owned())))
    }

    pub fn of_captures(&self, files: Vec<PathBuf>, duration: Option<Duration>) -> Result<Report> {
        let watched = Watch::replay(&self.analysis, files, duration, &self.interrupt)?;
        Ok(self.report(Evidence::of(Ok(watched))))
    }

    pub fn of_interfaces(&self, interfaces: &[String], span: Span) -> Result<Report> {
        let owners: Vec<_> =
            interfaces.iter().filter_map(|name| self.host.interface(name)?.rdma_device.as_ref()).collect();
        let own_ports: Vec<_> =
            self.active_ports().filter(|port| owners.contains(&&port.id.device)).collect();
        let mut watch = self.listen(interfaces)?;
        let baseline = Baseline::take(&own_ports);
        let command = match span {
            Span::For(duration) => watch.listen(Some(duration), &self.interrupt).map(|()| None)?,
            Span::While(job) => {
                let interrupt = &self.interrupt;
                watch.during(|| job.run(interrupt))??
            }
        };
        let others = baseline.judge().into_iter().chain(command).collect();
        Ok(self.report(Evidence { others, ..Evidence::of(Ok(watch.finish()?)) }))
    }

    /// Runs perftest while watching `interfaces`. If none are given, it watches the ports' own interfaces,
    /// provided that RDMA traffic is visible there.
    pub fn with_perftest(
        &self,
        peer: &str,
        settings: &Settings,
        timeout: Duration,
        interfaces: &[String],
    ) -> Result<Report> {
        let ports: Vec<_> = self.active_ports().collect();
        let is_local = peer == "localhost";
        let mut watch = match interfaces {
            [] if is_local => Err("traffic to this host's own address crosses no interface".to_owned()),
            [] => self.listen_on_own(&ports),
            named => Ok(self.listen(named)?),
        };
        let baseline = Baseline::take(&ports);
        let peer = match is_local {
            true => Ok(Peer::ThisHost(Server::new(&ports, settings))),
            false => Peer::connect(peer, &self.interrupt),
        };

        let (mut speed, mut trials) = (Vec::new(), Vec::new());
        match peer {
            Err(error) => speed.push(Verdict::Fail.on("peer", format!("{error:#}"))),
            Ok(mut peer) => {
                for (port, program) in
                    ports.iter().flat_map(|port| Program::VARIANTS.iter().map(|&program| (*port, program)))
                {
                    if self.interrupt.raised() {
                        speed.push(Verdict::Fail.on(trial::check_of(program), "interrupted"));
                        break;
                    }
                    (self.progress)(&format!("running {program} on {}", port.id));
                    let request = settings.request(program, port.id.clone(), timeout);
                    let (trial, outcome) =
                        Trial::run(&mut peer, &request, port, watch.as_mut().ok(), &self.interrupt)?;
                    speed.push(trial.judge(outcome, port, &self.thresholds));
                    trials.push(trial);
                }
            }
        }
        if trials.is_empty() {
            let why = if ports.is_empty() {
                "no active RDMA port to run perftest on"
            } else {
                "perftest did not run"
            };
            speed.extend(["bandwidth", "latency"].map(|check| Verdict::Skip.on(check, why)));
        }

        // If no test ran, counters that did not rise prove nothing.
        let any_ran = trials.iter().any(|trial| trial.results.is_some());
        let others =
            baseline.judge().into_iter().filter(|item| any_ran || item.verdict != Verdict::Pass).collect();
        let watched = match watch {
            Ok(watch) => Ok(watch.finish()?),
            Err(why) => Err(why),
        };
        Ok(self.report(Evidence { watched, speed: Some(speed), trials, others }))
    }

    fn active_ports(&self) -> impl Iterator<Item = &Port> {
        self.ports.iter().flatten().copied().filter(|port| port.is_active())
    }

    fn listen(&self, interfaces: &[String]) -> Result<Watch> {
        let watch = Watch::live(&self.analysis, self.host, interfaces, self.attach_mode)?;
        (self.progress)(&format!("listening on {}", interfaces.join(", ")));
        Ok(watch)
    }

    fn listen_on_own(&self, ports: &[&Port]) -> Result<Watch, String> {
        let serves_a_port =
            |device: &Option<String>| ports.iter().any(|port| device.as_ref() == Some(&port.id.device));
        let visible: Vec<_> = (self.host.rdma_interfaces().into_iter())
            .filter(|interface| {
                interface.sees_roce == Visibility::Yes && serves_a_port(&interface.rdma_device)
            })
            .map(|interface| interface.name.clone())
            .collect();
        if visible.is_empty() {
            return Err("no interface here shows RDMA traffic; name a mirror of it with -i".to_owned());
        }
        let first_line =
            |error: anyhow::Error| format!("{error:#}").lines().next().unwrap_or_default().to_owned();
        self.listen(&visible).map_err(first_line)
    }

    fn report(&self, evidence: Evidence) -> Report {
        let Evidence { watched, speed, trials, others } = evidence;
        let thresholds = &self.thresholds;
        let wire = match &watched {
            Ok(watched) if watched.snapshot.totals.packets > 0 => Ok(&watched.snapshot),
            Ok(_) => Err("no RoCE traffic was seen; rocemon doctor says why"),
            Err(why) => Err(why.as_str()),
        };

        let ports = self.ports.as_ref().map(|ports| Ports::new(self.host, ports));
        let mut checks = match &ports {
            Some(ports) => ports.judge(thresholds),
            None => vec![Verdict::Skip.on("ports", "a capture shows none; --root / adds this host's")],
        };
        checks.extend(speed.unwrap_or_else(|| wire::speed(wire, thresholds).into()));
        checks.extend(wire::faults(wire));
        checks.extend(thresholds.expect_dscp.map(|expected| wire::dscp(wire, expected)));
        if let Some(expected) = thresholds.expect_mtu {
            let mut used = wire.map_or(BTreeSet::new(), path_mtus);
            used.extend(trials.iter().filter_map(|trial| trial.results?.path_mtu).map(u32::from));
            let interfaces = ports.map(|ports| ports.interface_mtus(self.host)).unwrap_or_default();
            checks.push(mtu::judge(expected, &used, &interfaces));
        }
        checks.extend(others);

        let mut warnings = if self.ports.is_some() { self.host.warnings.clone() } else { Vec::new() };
        let damaged = watched.as_ref().is_ok_and(|watched| watched.damaged);
        warnings.extend(watched.into_iter().flat_map(|watched| watched.notices));
        let verdict = checks.iter().map(|item| item.verdict).max().unwrap_or_default();
        Report { verdict, checks, perftest: trials, warnings, damaged }
    }
}
