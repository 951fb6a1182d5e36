//! Lists an RDMA device's QPs, each with its process.

mod nldev;
mod owner;
mod saved;

use std::sync::Arc;

use anyhow::Result;
use foldhash::HashMap;

use super::Tree;
use crate::model::{Name, Process, QueuePair};

/// A QP, and the thread that made it unless that is the kernel, has ended, or is in another PID namespace.
type Listed = (QueuePair, Option<u32>);

pub struct QueuePairReader {
    tree: Tree,
    /// The owners found at the last listing of each device, by thread.
    owners: HashMap<Name, HashMap<u32, Arc<Process>>>,
}

impl QueuePairReader {
    pub fn new(tree: Tree) -> Self {
        Self { tree, owners: HashMap::default() }
    }

    /// A device that is absent has none.
    pub fn list(&mut self, device: &Name) -> Result<Vec<QueuePair>> {
        let listed = match self.tree.at("sys/class/infiniband").at(device).exists() {
            false => Vec::new(),
            true if self.tree.is_this_host() => nldev::list(device)?,
            true => saved::list(&self.tree, device)?,
        };
        let owners = self.owners.entry(device.clone()).or_default();
        let mut known = std::mem::take(owners);
        let with_owner = |(qp, thread): Listed| {
            let Some(thread) = thread else { return qp };
            let read = || {
                let found = owner::of_thread(&self.tree, thread);
                Arc::new(Process { command: found.command.or_else(|| qp.owner.command.clone()), ..found })
            };
            let owner =
                owners.entry(thread).or_insert_with(|| known.remove(&thread).unwrap_or_else(read)).clone();
            QueuePair { owner, ..qp }
        };
        Ok(listed.into_iter().map(with_owner).collect())
    }
}

fn owner_named(command: Option<String>) -> Arc<Process> {
    Arc::new(Process { command, ..Process::default() })
}
