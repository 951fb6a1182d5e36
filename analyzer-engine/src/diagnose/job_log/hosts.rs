//! One host under several names and addresses is one host.

use std::hash::Hash;

use foldhash::{HashMap, HashSet};

use crate::model::{Address, Name};

/// A host's name up to the first dot, which is where NCCL cuts its own. An address stays whole.
pub fn short_name(host: &str) -> &str {
    let first = host.split('.').next().filter(|first| !first.bytes().all(|byte| byte.is_ascii_digit()));
    first.unwrap_or(host)
}

/// Something by which a log refers to a host.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Alias {
    /// Short, and in lower case.
    Name(String),
    Address(Address),
    /// Whoever wrote the lines of this file that give no name or address.
    WriterOf(Name),
}

impl Alias {
    pub fn name(name: &str) -> Self {
        Self::Name(short_name(name).to_ascii_lowercase())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostId(usize);

#[derive(Clone, Default)]
struct Host {
    /// The host that it turned out to be.
    same_as: Option<HostId>,
    /// What it calls itself. Two of these are never one host.
    own_name: Option<Name>,
    /// What a peer or the workers file calls it.
    given_name: Option<Name>,
    has_address: bool,
    aliases: usize,
}

#[derive(Default)]
pub(super) struct Hosts {
    ids: HashMap<Alias, HostId>,
    hosts: Vec<Host>,
    /// Those that several hosts have, as containers may have one address.
    shared: HashSet<Alias>,
}

impl Hosts {
    pub fn add(&mut self, alias: &Alias) -> HostId {
        if !self.ids.contains_key(alias) {
            self.ids.insert(alias.clone(), HostId(self.hosts.len()));
            let has_address = matches!(alias, Alias::Address(_));
            self.hosts.push(Host { has_address, aliases: 1, ..Host::default() });
        }
        self.root(self.ids[alias])
    }

    pub fn add_own_name(&mut self, name: &Name) -> Alias {
        let id = self.add(&Alias::name(name));
        self.hosts[id.0].own_name.get_or_insert_with(|| name.clone());
        Alias::name(name)
    }

    pub fn add_given_name(&mut self, name: &Name) -> Alias {
        let id = self.add(&Alias::name(name));
        self.hosts[id.0].given_name.get_or_insert_with(|| name.clone());
        Alias::name(name)
    }

    /// Each pair is one host, unless its second is paired with two hosts that are known to differ.
    pub fn join(&mut self, pairs: Vec<[Alias; 2]>) {
        let mut owners = Unique::default();
        for [known, other] in &pairs {
            let id = self.add(known);
            owners.learn(Some(other), self.hosts[id.0].own_name.clone());
        }
        self.shared.extend(owners.contested().map(|&alias| alias.clone()));
        for pair in &pairs {
            let [a, b] = pair.each_ref().map(|alias| self.add(alias));
            let are_two = self.hosts[a.0].own_name.is_some() && self.hosts[b.0].own_name.is_some();
            if a != b && !are_two && !pair.iter().any(|alias| self.shared.contains(alias)) {
                self.merge(a, b);
            }
        }
    }

    /// The smaller goes into the larger, which keeps the chains of `same_as` short.
    fn merge(&mut self, a: HostId, b: HostId) {
        let [one, other] = [a, b].map(|id| self.hosts[id.0].clone());
        let (kept, gone) = if one.aliases >= other.aliases { (a, b) } else { (b, a) };
        self.hosts[gone.0].same_as = Some(kept);
        self.hosts[kept.0] = Host {
            same_as: None,
            own_name: one.own_name.or(other.own_name),
            given_name: one.given_name.or(other.given_name),
            has_address: one.has_address || other.has_address,
            aliases: one.aliases + other.aliases,
        };
    }

    fn root(&self, mut id: HostId) -> HostId {
        while let Some(other) = self.hosts[id.0].same_as {
            id = other;
        }
        id
    }

    /// By the first of these aliases that only one host has, or else by the first.
    pub fn find(&self, aliases: impl IntoIterator<Item = Option<Alias>>) -> Option<HostId> {
        let best = aliases.into_iter().flatten().min_by_key(|alias| self.shared.contains(alias))?;
        self.ids.get(&best).map(|&id| self.root(id))
    }

    pub fn name(&self, id: HostId) -> Option<Name> {
        self.hosts[id.0].own_name.clone().or_else(|| self.hosts[id.0].given_name.clone())
    }

    pub fn has_own_name(&self, id: HostId) -> bool {
        self.hosts[id.0].own_name.is_some()
    }

    pub fn has_address(&self, id: HostId) -> bool {
        self.hosts[id.0].has_address
    }

    pub fn aliases(&self) -> impl Iterator<Item = &Alias> {
        self.ids.keys()
    }
}

/// A map that has no answer for a key that was given two values.
pub(super) struct Unique<K, V>(HashMap<K, Option<V>>);

impl<K, V> Default for Unique<K, V> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<K: Hash + Eq, V: PartialEq + Clone> Unique<K, V> {
    pub fn learn(&mut self, key: Option<K>, value: Option<V>) {
        let (Some(key), Some(value)) = (key, value) else { return };
        self.0.entry(key).or_insert_with(|| Some(value.clone())).take_if(|known| *known != value);
    }

    pub fn get(&self, key: Option<&K>) -> Option<V> {
        self.0.get(key?)?.clone()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.0.iter().filter_map(|(key, value)| Some((key, value.as_ref()?)))
    }

    pub fn contested(&self) -> impl Iterator<Item = &K> {
        self.0.iter().filter(|(_, value)| value.is_none()).map(|(key, _)| key)
    }
}
