//! The probe on real interfaces.

use anyhow::Result;

use super::LiveOptions;
use crate::model::Interface;

/// Fails, naming what is missing and how to get it, unless this process may load and attach the probe.
pub fn require_privileges() -> Result<()> {
    Ok(())
}

/// The probe's hold on the watched interfaces. Dropping it lets go of them all.
pub struct Attachments;

#[derive(Debug, Default)]
pub struct Changes {
    pub notices: Vec<String>,
    /// Indexes that went down, away or came back: frames may have been missed there.
    pub blind: Vec<u32>,
}

impl Attachments {
    /// Loads the programs it needs from `object` and attaches them.
    pub fn attach(_object: &mut aya::Ebpf, _options: &LiveOptions) -> Result<Self> {
        anyhow::bail!("attaching is not built yet")
    }

    /// Follows interfaces that go and come. Called every 20 ms, so nearly free when nothing changed.
    pub fn refresh(&mut self, _object: &mut aya::Ebpf) -> Changes {
        Changes::default()
    }

    pub fn interfaces(&self) -> Vec<Interface> {
        Vec::new()
    }

    /// The name of every interface index that has been attached to.
    pub fn names(&self) -> Vec<(u32, String)> {
        Vec::new()
    }
}
