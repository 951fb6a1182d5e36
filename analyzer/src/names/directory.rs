//! The rules of a workers file. Those that test the same bits share a hash table, so a look-up costs one probe
//! for each kind of rule, however many workers there are.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use foldhash::HashMap;

use super::Identity;
use super::pattern::{Fields, Pattern, Viewpoint, specificity};
use crate::model::Name;

const MOST_RULES: usize = 250_000;
const MOST_KINDS: usize = 256;
const LONGEST_NAME: usize = 255;

#[derive(Debug, Default)]
pub struct Directory {
    workers: Vec<Identity>,
    by_name: HashMap<Name, WorkerIndex>,
    /// Most specific first.
    kinds: Vec<Kind>,
    rules: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WorkerIndex(usize);

#[derive(Debug)]
struct Kind {
    masks: Fields,
    /// With the line of each rule.
    rules: HashMap<Fields, (WorkerIndex, usize)>,
}

/// What to do when two workers have the very same rule.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum OnClash {
    Refuse,
    KeepFirst,
}

impl Directory {
    pub fn is_empty(&self) -> bool {
        self.rules == 0
    }

    pub fn find(&self, end: &Viewpoint) -> Option<&Identity> {
        let (worker, _) = self.kinds.iter().find_map(|kind| kind.rules.get(&end.masked(&kind.masks)?))?;
        Some(&self.workers[worker.0])
    }

    /// A name given again is the same worker. Its labels keep their first values.
    pub fn add_worker(&mut self, name: &str, labels: BTreeMap<String, String>) -> Result<WorkerIndex> {
        ensure!(!name.trim().is_empty(), "the worker has no name");
        ensure!(name.len() <= LONGEST_NAME, "the name is longer than the limit of {LONGEST_NAME} bytes");
        let worker = *self.by_name.entry(name.trim().into()).or_insert_with_key(|name| {
            self.workers.push(Identity { name: name.clone(), ..Identity::default() });
            WorkerIndex(self.workers.len() - 1)
        });
        for (label, value) in labels {
            self.workers[worker.0].labels.entry(label).or_insert(value);
        }
        Ok(worker)
    }

    pub fn add_rule(
        &mut self,
        worker: WorkerIndex,
        pattern: &Pattern,
        line: usize,
        clash: OnClash,
    ) -> Result<()> {
        self.rules += 1;
        ensure!(self.rules <= MOST_RULES, "more than the limit of 250,000 rules; use subnets");
        let kind = self.kind_of(pattern.masks())?;
        let (owner, first_line) = *kind.rules.entry(pattern.values()).or_insert((worker, line));
        if owner != worker && clash == OnClash::Refuse {
            bail!(
                "{:?} matches the same packets as {:?} on line {first_line}; workers that share an address need a \
                 TOML file with a `qpn`, `local_qpn`, `peer` or `pkey` to tell them apart",
                self.workers[worker.0].name,
                self.workers[owner.0].name
            );
        }
        Ok(())
    }

    fn kind_of(&mut self, masks: Fields) -> Result<&mut Kind> {
        let position = match self.kinds.iter().position(|kind| kind.masks == masks) {
            Some(known) => known,
            None => {
                ensure!(
                    self.kinds.len() < MOST_KINDS,
                    "more than the limit of {MOST_KINDS} combinations of masks"
                );
                let place =
                    self.kinds.partition_point(|kind| specificity(&kind.masks) >= specificity(&masks));
                self.kinds.insert(place, Kind { masks, rules: HashMap::default() });
                place
            }
        };
        Ok(&mut self.kinds[position])
    }
}
