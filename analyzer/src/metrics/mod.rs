//! Prometheus metrics.

mod collectors;
mod devices;
mod jobs;
mod location;
mod page;
mod series;
mod server;
mod storage;
#[cfg(test)]
mod tests;

use std::net::{Ipv4Addr, SocketAddr};

use anyhow::{Context, Result};
pub use series::free_labels;
pub use server::serve;

/// How many workers, and how many flows, get series of their own. Each slow client holds on to a whole page.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub workers: usize,
    pub flows: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self { workers: 2048, flows: 0 }
    }
}

/// `ADDRESS:PORT`, or a bare port, which binds to loopback.
pub fn parse_address(text: &str) -> Result<SocketAddr> {
    let port = text.strip_prefix("localhost:").unwrap_or(text);
    let on_loopback = port.parse::<u16>().map(|port| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
    on_loopback.or_else(|_| text.parse()).ok().with_context(|| {
        format!(
            "{text:?} is neither a port (9791, on loopback) nor an address and port (0.0.0.0:9791, [::]:9791)"
        )
    })
}
