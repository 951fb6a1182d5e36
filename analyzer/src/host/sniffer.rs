//! Whether tcpdump can read an RDMA device, which takes an NVIDIA NIC and a libpcap built with RDMA.

use std::time::{Duration, Instant};

use super::interrupt::Interrupt;
use super::perftest::Process;
use super::shell_word;

const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub enum Sniffer {
    Unchecked,
    NotInstalled,
    Unable,
    Able,
}

impl Sniffer {
    /// libpcap lists every RDMA device or none. Opening one would start to sniff a running job, so that is not tried.
    pub fn check(device: &str, driver: Option<&str>) -> Self {
        if !driver.into_iter().chain([device]).any(|name| name.starts_with("mlx")) {
            return Self::Unable;
        }
        let Ok(mut tcpdump) = Process::start("tcpdump", &["-D".to_owned()]) else {
            return Self::NotInstalled;
        };
        let status = tcpdump.wait_until(Instant::now() + TIMEOUT, &Interrupt::default());
        // `3.mlx5_0 (RDMA sniffer)`
        let names =
            |line: &str| line.split_once('.').is_some_and(|(_, rest)| rest.split(' ').next() == Some(device));
        match status.filter(|status| status.success()) {
            None => Self::Unchecked,
            Some(_) if tcpdump.output().lines().any(names) => Self::Able,
            Some(_) => Self::Unable,
        }
    }

    pub fn advice(self, device: &str) -> String {
        let device = shell_word(device);
        let command = format!("tcpdump -i {device} -U -w - | rocemon replay --tui -");
        match self {
            Self::Able => format!("or: {command}"),
            Self::Unchecked => format!("or, on NVIDIA NICs if tcpdump -D lists {device}: {command}"),
            Self::NotInstalled => {
                format!("or install tcpdump, which can read {device} if tcpdump -D lists it")
            }
            Self::Unable => format!(
                "this tcpdump cannot open {device}: that takes an NVIDIA NIC, and a libpcap built with RDMA"
            ),
        }
    }
}
