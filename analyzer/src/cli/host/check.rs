use std::ffi::OsString;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::ArgGroup;

use super::print::print;
use super::{Common, Traffic};
use crate::cli::output::{AnswerFormat, diagnose};
use crate::cli::{FINDING, TROUBLE};
use crate::host::Host;
use crate::host::check::{Check, Job, Report, Span, Thresholds, Verdict};
use crate::host::interrupt::Interrupt;
use crate::host::perftest::{self, CONTROL_PORT, Request, Server, Settings};
use crate::host::rdma::PortChoice;
use crate::text::page::{BAD, Cell, GOOD, NEUTRAL, PLAIN, Page, WARNING, cell, plain};
use crate::text::values::positive_duration;
use crate::text::{known, listed, plural, tallied};

const DEFAULT_DURATION: Duration = Duration::from_secs(10);
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Debug, clap::Args)]
#[command(
    group = ArgGroup::new("either_end").args(["perftest", "serve"]).conflicts_with_all(["files", "duration", "command"]),
    after_help = "Exit status: 1 on any FAIL, and on WARN with --strict; 2 if everything was skipped."
)]
pub struct Arguments {
    #[command(flatten)]
    traffic: Traffic,
    /// Listen while this command runs
    #[arg(last = true, requires = "interfaces", conflicts_with_all = ["duration", "files"])]
    command: Vec<OsString>,
    /// Judge only this RDMA device or port, as mlx5_0 or mlx5_0:1
    #[arg(short, long = "device", value_name = "DEVICE[:PORT]", value_delimiter = ',')]
    devices: Vec<PortChoice>,
    /// Kill the command, or each perftest program, after this long [default: 60s for perftest]
    #[arg(long, value_name = "TIME", value_parser = positive_duration)]
    timeout: Option<Duration>,
    /// Exit 1 on WARN too
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    common: Common,
    #[command(flatten)]
    thresholds: Thresholds,
    #[command(flatten)]
    tests: Tests,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Perftest")]
struct Tests {
    /// Run ib_write_bw, ib_read_bw, ib_write_lat and ib_read_lat against a peer that runs --serve, or localhost
    #[arg(long, value_name = "PEER[:PORT]")]
    perftest: Option<String>,
    /// Serve one run of --perftest, then exit
    #[arg(long, value_name = "ADDRESS:PORT", num_args = 0..=1, default_missing_value = "0.0.0.0:18516")]
    #[arg(value_parser = listen_address, conflicts_with = "interfaces")]
    serve: Option<SocketAddr>,
    #[command(flatten)]
    settings: Settings,
}

fn listen_address(text: &str) -> Result<SocketAddr> {
    (text.parse().ok())
        .or_else(|| Some((text.parse::<IpAddr>().ok()?, CONTROL_PORT).into()))
        .or_else(|| Some((Ipv4Addr::UNSPECIFIED, text.parse().ok()?).into()))
        .context("expected an address, a port, or both, as in 10.0.0.1:18516")
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let Arguments { traffic, command, devices, timeout, strict, common, thresholds, tests } = arguments;
    let host = Host::read(&common.tree()?);
    let ports = host.chosen_ports(&devices)?;
    let interrupt = Interrupt::on_signals()?;
    if let Some(address) = tests.serve {
        let server = Server::new(&ports, &tests.settings);
        let served = Served { tests: perftest::serve(address, server, &interrupt, diagnose)? };
        print(&served, &host.warnings, common.format, Served::draw)?;
        return Ok(ExitCode::SUCCESS);
    }

    let asks_about_host = common.root.is_some()
        || !devices.is_empty()
        || thresholds.expect_ports.is_some()
        || thresholds.expect_rate.is_some();
    let check = Check {
        host: &host,
        ports: (traffic.files.is_empty() || asks_about_host).then_some(ports),
        thresholds,
        analysis: traffic.analysis(),
        attach_mode: traffic.attach_mode,
        interrupt,
        progress: diagnose,
    };
    let report = if let Some(peer) = &tests.perftest {
        let timeout = timeout.unwrap_or(DEFAULT_TIMEOUT);
        ensure!(timeout <= Request::MAX_TIMEOUT, "--timeout is at most 1h for perftest");
        check.with_perftest(peer, &tests.settings, timeout, &traffic.interfaces)?
    } else if !traffic.files.is_empty() {
        check.of_captures(traffic.files, traffic.duration)?
    } else if !command.is_empty() {
        let job = Job {
            words: command,
            time_limit: timeout,
            keep_stdout_clear: common.format == AnswerFormat::Json,
        };
        check.of_interfaces(&traffic.interfaces, Span::While(job))?
    } else if !traffic.interfaces.is_empty() {
        check.of_interfaces(&traffic.interfaces, Span::For(traffic.duration.unwrap_or(DEFAULT_DURATION)))?
    } else {
        ensure!(traffic.duration.is_none(), "--duration needs an interface to listen on: -i IFACE");
        check.of_ports()
    };
    print(&report, &report.warnings, common.format, draw)?;
    Ok(match report.verdict {
        _ if report.damaged => TROUBLE.into(),
        Verdict::Skip => TROUBLE.into(),
        Verdict::Fail => FINDING.into(),
        Verdict::Warn if strict => FINDING.into(),
        Verdict::Warn | Verdict::Pass => ExitCode::SUCCESS,
    })
}

#[derive(serde::Serialize)]
struct Served {
    tests: usize,
}

impl Served {
    fn draw(&self, page: &mut Page) {
        let tests = plural(self.tests as u64, "test");
        page.line(PLAIN, &format!("Served {tests}; the client has the results."));
    }
}

fn label(verdict: Verdict) -> Cell {
    match verdict {
        Verdict::Pass => cell(GOOD, "PASS"),
        Verdict::Warn => cell(WARNING, "WARN"),
        Verdict::Fail => cell(BAD, "FAIL"),
        Verdict::Skip => cell(NEUTRAL, "SKIP"),
    }
}

fn draw(report: &Report, page: &mut Page) {
    let mut rows = Vec::new();
    for item in &report.checks {
        let subject = known(item.subject.as_ref(), |subject| format!("{subject}: "));
        rows.push(vec![label(item.verdict), plain(item.check), plain(subject + &item.text)]);
        rows.extend(item.details.iter().map(|detail| vec![plain(""), plain(""), plain(detail)]));
    }
    page.grid(0, &rows);

    let kinds = [
        (Verdict::Fail, "failed"),
        (Verdict::Warn, "warned"),
        (Verdict::Pass, "passed"),
        (Verdict::Skip, "skipped"),
    ];
    let count = |verdict| report.checks.iter().filter(|item| item.verdict == verdict).count() as u64;
    let tally = listed(kinds.map(|(verdict, word)| tallied(count(verdict), word)));
    page.blank_line();
    page.grid(0, &[vec![label(report.verdict), plain(tally)]]);
}
