use std::ffi::OsString;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{ArgGroup, value_parser};

use super::print::print;
use super::{Common, Traffic};
use crate::cli::output::{AnswerFormat, diagnose};
use crate::cli::{FINDING, TROUBLE};
use crate::host::Host;
use crate::host::check::{Check, Job, Report, Span, Step, Thresholds, Verdict};
use crate::host::perftest::{self, CONTROL_PORT, Request, Server, Settings};
use crate::host::rdma::PortChoice;
use crate::host::watch::Interrupt;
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
    limits: Limits,
    #[command(flatten)]
    tests: Tests,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Thresholds")]
struct Limits {
    /// WARN below this bandwidth [default for perftest: 90% of the link rate, or else 50]
    #[arg(long, value_name = "GBPS", value_parser = amount)]
    min_gbps: Option<f64>,
    /// WARN above this median latency
    #[arg(long, value_name = "US", default_value_t = 10.0, value_parser = amount)]
    max_latency_us: f64,
    /// FAIL unless all data has this DSCP
    #[arg(long, value_name = "DSCP", value_parser = value_parser!(u8).range(..64))]
    expect_dscp: Option<u8>,
    /// FAIL unless this is the path MTU (256, 512, 1024, 2048, 4096) or, if another number, the interface's
    #[arg(long, value_name = "BYTES", value_parser = value_parser!(u32).range(256..=65535))]
    expect_mtu: Option<u32>,
    /// FAIL unless this many ports are active; further ports may then be down
    #[arg(long, value_name = "COUNT", value_parser = value_parser!(u16).range(1..))]
    expect_ports: Option<u16>,
    /// FAIL if an active port is slower than this
    #[arg(long, value_name = "GBPS", value_parser = amount)]
    expect_rate: Option<f64>,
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
    /// The GID to use [default: the port's RoCE v2 GID, IPv4 first]
    #[arg(long, value_name = "INDEX", requires = "either_end")]
    gid_index: Option<u16>,
    /// Message size of the bandwidth tests [default: perftest's, 65536]
    #[arg(long, value_name = "BYTES", requires = "perftest", value_parser = value_parser!(u32).range(Request::SIZES))]
    size: Option<u32>,
    /// Message size of the latency tests [default: perftest's, 2]
    #[arg(long, value_name = "BYTES", requires = "perftest", value_parser = value_parser!(u32).range(Request::SIZES))]
    latency_size: Option<u32>,
    /// Messages in each test [default: perftest's]
    #[arg(long, value_name = "COUNT", requires = "perftest", value_parser = value_parser!(u32).range(Request::ITERATIONS))]
    iterations: Option<u32>,
    /// Further arguments for both ends, as in '-q 4 --tclass=106'; with --serve, further ones to accept
    #[arg(long, value_name = "ARGUMENTS", requires = "either_end", allow_hyphen_values = true)]
    perftest_args: Vec<String>,
}

fn amount(text: &str) -> Result<f64> {
    text.parse()
        .ok()
        .filter(|number: &f64| number.is_finite() && *number >= 0.0)
        .context("expected a number, 0 or more")
}

fn listen_address(text: &str) -> Result<SocketAddr> {
    (text.parse().ok())
        .or_else(|| Some((text.parse::<IpAddr>().ok()?, CONTROL_PORT).into()))
        .or_else(|| Some((Ipv4Addr::UNSPECIFIED, text.parse().ok()?).into()))
        .context("expected an address, a port, or both, as in 10.0.0.1:18516")
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let Arguments { traffic, command, devices, timeout, strict, common, limits, tests } = arguments;
    let host = Host::read(&common.tree()?);
    let ports = host.chosen_ports(&devices)?;
    let interrupt = Interrupt::on_signals()?;
    let settings = tests.settings(timeout);
    if let Some(address) = tests.serve {
        let server = Server::new(&ports, settings.gid_index, &settings.arguments);
        let served = Served { tests: perftest::serve(address, server, &interrupt, diagnose)? };
        print(&served, &host.warnings, common.format, Served::draw)?;
        return Ok(ExitCode::SUCCESS);
    }

    let asks_about_host = common.root.is_some()
        || !devices.is_empty()
        || limits.expect_ports.is_some()
        || limits.expect_rate.is_some();
    let check = Check {
        host: &host,
        ports: (traffic.files.is_empty() || asks_about_host).then_some(ports),
        thresholds: limits.thresholds(),
        analysis: traffic.analysis(),
        interrupt,
        progress,
    };
    let report = if let Some(peer) = &tests.perftest {
        ensure!(settings.timeout <= Request::MAX_TIMEOUT, "--timeout is at most 1h for perftest");
        check.with_perftest(peer, &settings, &traffic.interfaces)?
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

impl Limits {
    fn thresholds(&self) -> Thresholds {
        Thresholds {
            min_gbps: self.min_gbps,
            max_latency_us: self.max_latency_us,
            dscp: self.expect_dscp,
            mtu: self.expect_mtu,
            ports: self.expect_ports.map(usize::from),
            rate_gbps: self.expect_rate,
        }
    }
}

impl Tests {
    fn settings(&self, timeout: Option<Duration>) -> Settings {
        Settings {
            gid_index: self.gid_index,
            size: self.size,
            latency_size: self.latency_size,
            iterations: self.iterations,
            arguments: self.perftest_args.join(" ").split_whitespace().map(str::to_owned).collect(),
            timeout: timeout.unwrap_or(DEFAULT_TIMEOUT),
        }
    }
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

fn progress(step: Step) {
    diagnose(&match step {
        Step::Listening(interfaces) => format!("listening on {}", interfaces.join(", ")),
        Step::Running(program, port) => format!("running {program} on {}", port.id),
    });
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
