//! What the user expects of the node or the fabric.

use anyhow::{Context, Result};
use clap::value_parser;

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Thresholds")]
pub struct Thresholds {
    /// WARN below this bandwidth [default for perftest: 90% of the link rate, or else 50]
    #[arg(long, value_name = "GBPS", value_parser = amount)]
    pub min_gbps: Option<f64>,
    /// WARN above this median latency
    #[arg(long, value_name = "US", default_value_t = 10.0, value_parser = amount)]
    pub max_latency_us: f64,
    /// FAIL unless all data has this DSCP
    #[arg(long, value_name = "DSCP", value_parser = value_parser!(u8).range(..64))]
    pub expect_dscp: Option<u8>,
    /// FAIL unless this is the path MTU (256, 512, 1024, 2048, 4096) or, if another number, the interface's
    #[arg(long, value_name = "BYTES", value_parser = value_parser!(u32).range(256..=65535))]
    pub expect_mtu: Option<u32>,
    /// FAIL unless this many ports are active; further ports may then be down or slower
    #[arg(long, value_name = "COUNT", value_parser = value_parser!(u16).range(1..))]
    pub expect_ports: Option<u16>,
    /// FAIL if an active port is slower than this, unless it is the front end or a further one
    #[arg(long, value_name = "GBPS", value_parser = amount)]
    pub expect_rate: Option<f64>,
}

fn amount(text: &str) -> Result<f64> {
    text.parse()
        .ok()
        .filter(|number: &f64| number.is_finite() && *number >= 0.0)
        .context("expected a number, 0 or more")
}
