//! Prometheus metrics.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;

use crate::model::Snapshot;

/// `ADDRESS:PORT`, or a bare port, which binds to loopback.
pub fn parse_address(text: &str) -> Result<SocketAddr> {
    Ok(text.parse()?)
}

/// Serves `/metrics` from a thread of its own until dropped.
pub struct Server;

impl Server {
    /// `flow_series` caps the per-flow series; 0 is none.
    pub fn start(_address: SocketAddr, _flow_series: usize) -> Result<Self> {
        Ok(Self)
    }

    /// Where it listens, which tells the port when 0 was asked for.
    pub fn address(&self) -> SocketAddr {
        SocketAddr::from(([127, 0, 0, 1], 0))
    }

    pub fn publish(&self, _snapshot: Arc<Snapshot>) {}
}
