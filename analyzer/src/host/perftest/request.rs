//! One test as the client asks for it, and the checks that it must pass before it becomes a command line.

use std::ops::RangeInclusive;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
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
}

/// What the user chose for every test of a run.
#[derive(Clone, Debug)]
pub struct Settings {
    pub gid_index: Option<u16>,
    pub size: Option<u32>,
    pub latency_size: Option<u32>,
    pub iterations: Option<u32>,
    pub arguments: Vec<String>,
    pub timeout: Duration,
}

impl Settings {
    pub fn request(&self, program: Program, port: &PortId) -> Request {
        Request {
            program,
            port: port.clone(),
            gid_index: self.gid_index,
            size: if program.measures_bandwidth() { self.size } else { self.latency_size },
            iterations: self.iterations,
            arguments: self.arguments.clone(),
            timeout: self.timeout,
        }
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
        let applies = |option: &&[String]| {
            self.program.measures_bandwidth() || !BANDWIDTH_ONLY.contains(&split(&option[0]).0)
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

/// Options that name no file or address and cannot keep a test running, by all their spellings.
const SAFE_OPTIONS: &[(&[&str], Value)] = &[
    (&["-a", "--all", "-b", "--bidirectional", "-N", "--noPeak", "-F", "--CPU-freq"], Value::Nothing),
    (&["-R", "--rdma_cm", "--report_gbits", "--reversed", "--perform_warm_up", "--ipv6"], Value::Nothing),
    (&["--use_hugepages", "--odp", "--use_old_post_send", "--use_cuda_dmabuf"], Value::Nothing),
    (&["-c", "--connection"], Value::OneOf(&["RC", "UC", "XRC", "DC"])),
    (&["-m", "--mtu"], Value::OneOf(&["256", "512", "1024", "2048", "4096"])),
    (&["-q", "--qp", "-l", "--post_list", "-o", "--outs"], Value::UpTo(256)),
    (&["-t", "--tx-depth", "-Q", "--cq-mod", "-I", "--inline_size"], Value::UpTo(16384)),
    (&["-T", "--tos", "--tclass", "-L", "--hop_limit", "--pkey_index"], Value::UpTo(255)),
    (&["-u", "--qp-timeout", "-S", "--sl", "--retry_count", "--use_cuda", "--use_rocm"], Value::UpTo(31)),
    (&["-D", "--duration", "-f", "--margin"], Value::UpTo(3600)),
];

/// The latency programs refuse these.
const BANDWIDTH_ONLY: &[&str] = &[
    "-q",
    "--qp",
    "-t",
    "--tx-depth",
    "-b",
    "--bidirectional",
    "-l",
    "--post_list",
    "-Q",
    "--cq-mod",
    "-N",
    "--noPeak",
    "--reversed",
];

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
    let Some((_, expected)) = SAFE_OPTIONS.iter().find(|(names, _)| names.contains(&name)) else {
        bail!("it is not known to be harmless")
    };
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
        let settings = Settings {
            gid_index: None,
            size: Some(4096),
            latency_size: None,
            iterations: Some(10),
            arguments: words(arguments),
            timeout: Duration::from_secs(1),
        };
        settings.request(program, &PortId { device: "mlx5_0".to_owned(), port: 1 })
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
