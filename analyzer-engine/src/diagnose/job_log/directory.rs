//! Who is who: the host behind an address, and the rank of a process.

use std::hash::Hash;

use foldhash::HashMap;
use serde::Serialize;

use super::{Ends, MAX_ROWS, Peer, Writer};
use crate::model::{Address, Name, Qpn};

/// With more than this, the name is one that many containers share.
const MAX_RANKS_OF_HOST: usize = 256;

/// One end of a failed connection, or a rank, with all that the logs tell of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Party {
    pub host: Option<Name>,
    /// Its rank or, if that is unknown, those of its host.
    pub ranks: Vec<u32>,
    pub device: Option<Name>,
    /// Its GID, which is the address of its RoCE packets.
    pub address: Option<Address>,
    pub bootstrap_address: Option<Address>,
    pub qpn: Option<Qpn>,
}

/// Tells hosts apart by the best that is known of each.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum HostKey {
    Name(Name),
    Address(Address),
}

impl Party {
    pub(super) fn key(&self) -> Option<HostKey> {
        self.host.clone().map(HostKey::Name).or(self.bootstrap_address.or(self.address).map(HostKey::Address))
    }
}

/// A map that has no answer for a key that was given two values. Containers, for one, may all have one address.
struct Unique<K, V>(HashMap<K, Option<V>>);

impl<K, V> Default for Unique<K, V> {
    fn default() -> Self {
        Self(HashMap::default())
    }
}

impl<K: Hash + Eq, V: PartialEq + Clone> Unique<K, V> {
    fn learn(&mut self, key: Option<K>, value: Option<V>) {
        let (Some(key), Some(value)) = (key, value) else { return };
        if self.0.len() < MAX_ROWS || self.0.contains_key(&key) {
            self.0.entry(key).or_insert_with(|| Some(value.clone())).take_if(|known| *known != value);
        }
    }

    fn get(&self, key: Option<&K>) -> Option<V> {
        self.0.get(key?)?.clone()
    }

    fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        self.0.iter().filter_map(|(key, value)| Some((key, value.as_ref()?)))
    }
}

type Process = (Name, u32);

fn process(writer: &Writer) -> Option<Process> {
    writer.host.clone().zip(writer.pid)
}

#[derive(Default)]
pub(super) struct Directory {
    host_of_gid: Unique<Address, Name>,
    host_of_bootstrap: Unique<Address, Name>,
    bootstrap_of_gid: Unique<Address, Address>,
    /// From a launcher's prefix.
    rank_of_process: Unique<Process, u32>,
    /// The size of each process's largest communicator, and its rank there.
    communicators: HashMap<Process, (u32, u32)>,
    host_of_rank: Unique<u32, Name>,
    /// The rank that logged a failure from the first GID to the second.
    rank_of_path: Unique<(Address, Address), u32>,
    ranks_of_host: HashMap<Name, Vec<u32>>,
    /// The size of the largest communicator.
    pub world: u32,
}

impl Directory {
    pub fn note_writer(&mut self, writer: &Writer) {
        self.rank_of_process.learn(process(writer), writer.rank);
    }

    pub fn note_bootstrap(&mut self, writer: &Writer, address: Address) {
        self.host_of_bootstrap.learn(Some(address), writer.host.clone());
    }

    pub fn note_communicator(&mut self, writer: &Writer, rank: u32, size: u32) {
        self.world = self.world.max(size);
        if let Some(process) = process(writer).filter(|_| self.communicators.len() < MAX_ROWS) {
            let largest = self.communicators.entry(process).or_insert((size, rank));
            if size > largest.0 {
                *largest = (size, rank);
            }
        }
    }

    pub fn note_ends(&mut self, writer: &Writer, ends: &Ends) {
        self.host_of_gid.learn(ends.gid, writer.host.clone());
        match &ends.peer {
            Some(Peer::Address(address)) => self.bootstrap_of_gid.learn(ends.peer_gid, Some(*address)),
            Some(Peer::Host(host)) => self.host_of_gid.learn(ends.peer_gid, Some(host.clone())),
            None => {}
        }
    }

    /// Draws the conclusions that need every line.
    pub fn finish<'a>(&mut self, failures: impl Iterator<Item = (&'a Writer, &'a Ends)>) {
        for (gid, bootstrap) in self.bootstrap_of_gid.iter() {
            self.host_of_bootstrap.learn(Some(*bootstrap), self.host_of_gid.get(Some(gid)));
        }
        // The largest communicator is the whole job only if there is just one of that size.
        let largest = || self.communicators.iter().filter(|(_, (size, _))| *size == self.world);
        let mut claims = Unique::default();
        largest().for_each(|((host, _), (_, rank))| claims.learn(Some(*rank), Some(host)));
        if claims.iter().count() == claims.0.len() {
            for (process, (_, rank)) in largest() {
                self.rank_of_process.0.entry(process.clone()).or_insert(Some(*rank));
            }
        }
        for ((host, _), rank) in self.rank_of_process.iter() {
            self.host_of_rank.learn(Some(*rank), Some(host.clone()));
        }
        for (rank, host) in self.host_of_rank.iter() {
            self.ranks_of_host.entry(host.clone()).or_default().push(*rank);
        }
        self.ranks_of_host.retain(|_, ranks| ranks.len() <= MAX_RANKS_OF_HOST);
        self.ranks_of_host.values_mut().for_each(|ranks| ranks.sort_unstable());
        for (writer, ends) in failures {
            self.rank_of_path.learn(ends.gid.zip(ends.peer_gid), self.rank_of(writer));
        }
    }

    fn rank_of(&self, writer: &Writer) -> Option<u32> {
        writer.rank.or_else(|| self.rank_of_process.get(process(writer).as_ref()))
    }

    pub fn rank(&self, rank: u32) -> Party {
        Party { host: self.host_of_rank.get(Some(&rank)), ranks: vec![rank], ..Party::default() }
    }

    pub fn ranks_of(&self, host: Option<&Name>) -> Vec<u32> {
        host.and_then(|host| self.ranks_of_host.get(host)).cloned().unwrap_or_default()
    }

    /// The writer's end, then its peer's.
    pub fn parties(&self, writer: &Writer, ends: &Ends) -> [Party; 2] {
        let rank = self.rank_of(writer);
        let host = writer.host.clone().or_else(|| self.host_of_rank.get(rank.as_ref()));
        let own =
            Party { host, ranks: Vec::from_iter(rank), device: ends.device.clone(), ..Party::default() };
        let mut peer = match &ends.peer {
            Some(Peer::Address(address)) => Party { bootstrap_address: Some(*address), ..Party::default() },
            Some(Peer::Host(host)) => Party { host: Some(host.clone()), ..Party::default() },
            None => Party::default(),
        };
        peer.ranks.extend(self.rank_of_path.get(ends.peer_gid.zip(ends.gid).as_ref()));
        [self.complete(own, ends.gid, ends.qpn), self.complete(peer, ends.peer_gid, ends.peer_qpn)]
    }

    fn complete(&self, party: Party, address: Option<Address>, qpn: Option<Qpn>) -> Party {
        let bootstrap_address =
            party.bootstrap_address.or_else(|| self.bootstrap_of_gid.get(address.as_ref()));
        let host = (party.host.or_else(|| self.host_of_gid.get(address.as_ref())))
            .or_else(|| self.host_of_bootstrap.get(bootstrap_address.or(address).as_ref()));
        let ranks = if party.ranks.is_empty() { self.ranks_of(host.as_ref()) } else { party.ranks };
        Party { host, ranks, address, bootstrap_address, qpn, ..party }
    }
}
