//! What rocemon's tests, benchmarks and fuzz targets need, and the product does not.

pub mod analysis;
pub mod capture;
pub mod clickhouse;
pub mod fabric;
pub mod fuzz;
pub mod monitor;
pub mod overlapped;
pub mod probe;
pub mod process;
pub mod screen;
pub mod sflow;
pub mod spraying;
pub mod storage;
pub mod thin;
pub mod traffic;
pub mod training;
pub mod tunnel;
pub mod wire;

use std::net::IpAddr;
use std::path::{Path, PathBuf};

pub fn host(number: u8) -> IpAddr {
    IpAddr::from([10, 0, 0, number])
}

/// One of the project's sample captures.
pub fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../captures").join(name)
}
