//! One test as the client asks for it, and the checks that it must pass before it becomes a command line.

use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::value_parser;
use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray};

use crate::host::rdma::PortId;

/// Each is named as its executable is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, Display, VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[expect(clippy::enum_variant_names, reason = "perftest's own names")]
pub enum Program {
    IbWriteBw,
    IbReadBw,
    IbWriteLat,
    IbReadLat,
}

impl Program {
    pub fn measures_bandwidth(self) -> bool {
        matches!(self, Self::IbWriteBw | Self::IbReadBw)
    }

    fn reads(self) -> bool {
        matches!(self, Self::IbReadBw | Self::IbReadLat)
    }
}

// What the user chose for every test of a run. A doc comment here would become part of the help.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Settings {
    /// The GID to use [default: the port's RoCE v2 GID, IPv4 first]
    #[arg(long, value_name = "INDEX", requires = "either_end")]
    pub gid_index: Option<u16>,
    /// Message size of the bandwidth tests [default: perftest's, 65536]
    #[arg(long, value_name = "BYTES", requires = "perftest", value_parser = value_parser!(u32).range(Request::SIZES))]
    pub size: Option<u32>,
    /// Message size of the latency tests [default: perftest's, 2]
    #[arg(long, value_name = "BYTES", requires = "perftest", value_parser = value_parser!(u32).range(Request::SIZES))]
    pub latency_size: Option<u32>,
    /// Messages in each test [default: perftest's]
    #[arg(long, value_name = "COUNT", requires = "perftest", value_parser = value_parser!(u32).range(Request::ITERATIONS))]
    pub iterations: Option<u32>,
    /// Further arguments for both ends, as in '-q 4 --tclass=106'; with --serve, further ones to accept
    #[arg(long, value_name = "ARGUMENTS", requires = "either_end", allow_hyphen_values = true)]
    perftest_args: Vec<String>,
}

impl Settings {
    pub fn arguments(&self) -> Vec<String> {
        self.perftest_args.join(" ").split_whitespace().map(str::to_owned).collect()
    }

    pub fn request(&self, program: Program, port: PortId, timeout: Duration) -> Request {
        let Self { gid_index, iterations, .. } = *self;
        let size = if program.measures_bandwidth() { self.size } else { self.latency_size };
        Request { program, port, gid_index, size, iterations, arguments: self.arguments(), timeout }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    pub program: Program,
    /// The client's port. The server only compares it with the names of its own.
    pub port: PortId,
    pub gid_index: Option<u16>,
    pub size: Option<u32>,
    pub iterations: Option<u32>,
    pub arguments: Vec<String>,
    pub timeout: Duration,
}

impl Request {
    pub const SIZES: RangeInclusive<i64> = 1..=1 << 23;
    pub const ITERATIONS: RangeInclusive<i64> = 5..=100_000_000;
    pub const MAX_TIMEOUT: Duration = Duration::from_secs(3600);

    /// Accepts only numbers within bounds, the options of [`SAFE_OPTIONS`], and those that the server's operator
    /// gave in `trusted`, value and all.
    pub fn check(&self, trusted: &[String]) -> Result<()> {
        let within =
            |value: Option<u32>, range: RangeInclusive<i64>| value.is_none_or(|n| range.contains(&n.into()));
        ensure!(within(self.size, Self::SIZES), "the size is outside {:?}", Self::SIZES);
        ensure!(
            within(self.iterations, Self::ITERATIONS),
            "the iterations are outside {:?}",
            Self::ITERATIONS
        );
        ensure!(self.timeout <= Self::MAX_TIMEOUT, "the time limit is over an hour");
        let trusted = options(trusted);
        for option in options(&self.arguments).into_iter().filter(|option| !trusted.contains(option)) {
            check_option(option).with_context(|| {
                format!("the server takes {:?} only if its own --perftest-args has it too", option.join(" "))
            })?;
        }
        Ok(())
    }

    /// Why the program cannot run this test. Without the option it would measure something else.
    pub fn impossibility(&self) -> Option<&'static str> {
        options(&self.arguments).into_iter().find_map(|option| {
            let (name, attached) = split(&option[0]);
            match (name, attached.or(option.get(1).map(String::as_str))) {
                ("-c" | "--connection", Some("UC")) if self.program.reads() => Some("UC has no READ"),
                _ if name.starts_with("--use_cuda") && self.program == Program::IbWriteLat => {
                    Some("it cannot use GPU memory; ib_read_lat does")
                }
                _ => None,
            }
        })
    }

    /// The arguments of either side, without the peer's address.
    pub fn command_line(&self, port: &PortId, gid_index: Option<u16>, tcp_port: u16) -> Vec<String> {
        // -F: a CPU that scales its frequency is no reason to give up.
        let mut words = vec!["-d".to_owned(), port.device.clone(), "-F".to_owned()];
        let numbers = [
            ("-i", Some(port.port)),
            ("-p", Some(tcp_port.into())),
            ("-x", gid_index.map(u32::from)),
            ("-s", self.size),
            ("-n", self.iterations),
        ];
        for (flag, number) in numbers {
            words.extend(number.into_iter().flat_map(|number| [flag.to_owned(), number.to_string()]));
        }
        let applies = |option: &&[String]| match split(&option[0]).0 {
            "-o" | "--outs" => self.program.reads(),
            "-I" | "--inline_size" => !self.program.reads(),
            name => self.program.measures_bandwidth() || value_of(name, BANDWIDTH_OPTIONS).is_none(),
        };
        words.extend(options(&self.arguments).into_iter().filter(applies).flatten().cloned());
        words
    }
}

enum Value {
    Nothing,
    UpTo(u32),
    OneOf(&'static [&'static str]),
}

/// All the spellings of some options, and the value that each of them takes.
type Options = &'static [(&'static [&'static str], Value)];

/// Options that name no file or address and cannot keep a test running.
const SAFE_OPTIONS: Options = &[
    (
        &["-a", "--all", "-F", "--CPU-freq", "-R", "--rdma_cm", "--report_gbits", "--ipv6", "--odp"],
        Value::Nothing,
    ),
    (&["--use_hugepages", "--use_old_post_send", "--use_cuda_dmabuf", "--perform_warm_up"], Value::Nothing),
    (&["-c", "--connection"], Value::OneOf(&["RC", "UC", "XRC", "DC"])),
    (&["-m", "--mtu"], Value::OneOf(&["256", "512", "1024", "2048", "4096"])),
    (&["-o", "--outs"], Value::UpTo(256)),
    (&["-I", "--inline_size"], Value::UpTo(16384)),
    (&["-T", "--tos", "--tclass", "-L", "--hop_limit", "--pkey_index"], Value::UpTo(255)),
    (&["-u", "--qp-timeout", "-S", "--sl", "--retry_count", "--use_cuda", "--use_rocm"], Value::UpTo(31)),
    (&["-D", "--duration", "-f", "--margin"], Value::UpTo(3600)),
];

/// Equally safe options, which the latency programs refuse.
const BANDWIDTH_OPTIONS: Options = &[
    (&["-b", "--bidirectional", "-N", "--noPeak", "--reversed"], Value::Nothing),
    (&["-q", "--qp", "-l", "--post_list"], Value::UpTo(256)),
    (&["-t", "--tx-depth", "-Q", "--cq-mod"], Value::UpTo(16384)),
];

fn value_of(name: &str, options: Options) -> Option<&'static Value> {
    options.iter().find(|(names, _)| names.contains(&name)).map(|(_, value)| value)
}

/// Each option with the words that follow it.
fn options(words: &[String]) -> Vec<&[String]> {
    words.chunk_by(|_, next| !next.starts_with('-')).collect()
}

/// The name and attached value of `--qp=4` or `-q4`.
fn split(word: &str) -> (&str, Option<&str>) {
    let parts = if word.starts_with("--") { word.split_once('=') } else { word.split_at_checked(2) };
    parts
        .filter(|(name, _)| name.len() < word.len())
        .map_or((word, None), |(name, value)| (name, Some(value)))
}

fn check_option(option: &[String]) -> Result<()> {
    let (name, attached) = split(&option[0]);
    let values: Vec<&str> = attached.into_iter().chain(option[1..].iter().map(String::as_str)).collect();
    let expected = value_of(name, SAFE_OPTIONS)
        .or(value_of(name, BANDWIDTH_OPTIONS))
        .context("it is not known to be harmless")?;
    let is_valid = match (expected, &values[..]) {
        (Value::Nothing, []) => true,
        (Value::OneOf(choices), [value]) => choices.contains(value),
        (Value::UpTo(max), [value]) => value.parse::<u32>().is_ok_and(|number| number <= *max),
        _ => false,
    };
    ensure!(is_valid, "its value is missing or out of range");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(text: &str) -> Vec<String> {
        text.split_whitespace().map(str::to_owned).collect()
    }

    fn request(program: Program, arguments: &str) -> Request {
        let perftest_args = vec![arguments.to_owned()];
        let settings =
            Settings { size: Some(4096), iterations: Some(10), perftest_args, ..Settings::default() };
        settings.request(program, PortId { device: "mlx5_0".to_owned(), port: 1 }, Duration::from_secs(1))
    }

    #[test]
    fn only_harmless_or_trusted_options_pass() {
        let passes = |arguments| request(Program::IbWriteBw, arguments).check(&words("--mmap /a")).is_ok();
        for arguments in ["", "-q 4 -b", "-q4 --tclass=106 -c XRC", "--qp 2 -m 1024", "--mmap /a -R"] {
            assert!(passes(arguments), "{arguments}");
        }
        for arguments in
            ["--mmap /b", "/a", "-b host", "-q 4 5", "-q 257", "-q", "-q -1", "-bx", "--", "-", "é"]
        {
            assert!(!passes(arguments), "{arguments}");
        }
    }

    #[test]
    fn latency_tests_get_no_bandwidth_options() {
        let line = |program| {
            let request = request(program, "-q 4 -u 17 --tx-depth=8");
            request.command_line(&request.port, Some(3), 18515).join(" ")
        };
        assert_eq!(
            line(Program::IbReadBw),
            "-d mlx5_0 -F -i 1 -p 18515 -x 3 -s 4096 -n 10 -q 4 -u 17 --tx-depth=8"
        );
        assert_eq!(line(Program::IbReadLat), "-d mlx5_0 -F -i 1 -p 18515 -x 3 -n 10 -u 17");
    }
}
