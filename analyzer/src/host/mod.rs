//! What this host's files say about its RDMA devices and interfaces.

use anyhow::Result;

/// What bare `rocemon` watches, and what to tell the user about it.
pub struct DefaultInterfaces {
    pub names: Vec<String>,
    pub notices: Vec<String>,
}

/// The host's RDMA and IPoIB interfaces. With none, the error lists the candidates.
pub fn default_interfaces() -> Result<DefaultInterfaces> {
    anyhow::bail!("not built yet")
}
