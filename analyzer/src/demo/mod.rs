//! Sample traffic, for trying rocemon without RDMA hardware.

use anyhow::Result;

use crate::source::{AnalysisOptions, Session};

/// An endless made-up job. Call it before starting threads: with privileges it enters a network namespace.
pub fn open(_options: &AnalysisOptions) -> Result<Box<dyn Session>> {
    anyhow::bail!("the demo is not built yet")
}
