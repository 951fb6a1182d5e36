//! The groups that the workers file puts hosts in, such as leaves and rails.

use std::collections::{BTreeMap, BTreeSet};

use super::Directory;
use crate::model::{Address, Label};

/// The holders of each label that several workers have, and not all.
pub fn shared_labels(
    hosts: impl Iterator<Item = Address>,
    directory: &dyn Directory,
) -> BTreeMap<Label, Vec<Address>> {
    let (mut holders, mut count) = (BTreeMap::<_, (BTreeSet<_>, Vec<_>)>::new(), 0);
    for host in hosts {
        let identity = directory.identity(host);
        for (name, value) in identity.labels {
            let (names, addresses) = holders.entry(Label { name, value }).or_default();
            names.extend((names.len() < 2).then(|| identity.name.clone()));
            addresses.push(host);
        }
        count += 1;
    }
    let shared =
        holders.into_iter().filter(|(_, (names, addresses))| names.len() > 1 && addresses.len() < count);
    shared.map(|(label, (_, addresses))| (label, addresses)).collect()
}
