//! Who is who: the host behind an address, and the rank of a process.

use foldhash::{HashMap, HashSet};
use serde::Serialize;

use super::entry::Process;
use super::hosts::{Alias, HostId, Hosts, Unique};
use super::rows::Row;
use super::{Ends, Event, Peer, Writer};
use crate::model::{Address, Name, Qpn};

/// With more than this, the name is one that many containers share.
const MAX_RANKS_OF_HOST: usize = 256;

/// What the workers file calls an address.
pub type WorkerNames<'a> = &'a dyn Fn(Address) -> Option<Name>;

/// One end of a failed connection, or a rank, with all that the logs tell of it.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Party {
    pub host: Option<Name>,
    /// Its rank or, if that is unknown, those of its host.
    pub ranks: Vec<u32>,
    pub device: Option<Name>,
    /// Its GID, which is the address of its RoCE packets, or its LID.
    pub address: Option<Address>,
    pub bootstrap_address: Option<Address>,
    pub qpn: Option<Qpn>,
    /// The file that it wrote, if nothing else is known of it.
    #[serde(skip)]
    pub writer_of: Option<Name>,
    #[serde(skip)]
    pub id: Option<HostId>,
}

#[derive(Default)]
pub(super) struct Directory {
    pub hosts: Hosts,
    bootstrap_of_gid: Unique<Address, Address>,
    rank_of_process: Unique<Process, u32>,
    host_of_rank: Unique<u32, Name>,
    /// The rank that logged a failure from the first GID to the second.
    rank_of_path: Unique<(Address, Address), u32>,
    ranks_of_host: HashMap<Name, Vec<u32>>,
    /// The size of the largest communicator.
    pub world: u32,
}

fn failures(rows: &[Row]) -> impl Iterator<Item = (&Row, &Ends)> + Clone {
    rows.iter().filter_map(|row| match &row.event {
        Event::Failure(_, ends, _) => Some((row, ends)),
        _ => None,
    })
}

impl Directory {
    /// `ranked` are further writers, whose ranks their own lines do not give.
    pub fn new(rows: &[Row], ranked: &[Writer], workers: WorkerNames<'_>) -> Self {
        let mut directory = Self::default();
        directory.learn_ranks(rows, ranked);
        // The most trusted evidence comes first, since a later join that contradicts it is refused.
        directory.join_own_addresses(rows);
        directory.join_peers(rows);
        directory.join_workers(rows, workers);
        directory.join_queue_pairs(rows);
        for (row, ends) in failures(rows) {
            directory.rank_of_path.learn(ends.gid.zip(ends.peer_gid), directory.rank_of(&row.writer));
        }
        directory
    }

    fn learn_ranks(&mut self, rows: &[Row], ranked: &[Writer]) {
        for writer in rows.iter().map(|row| &row.writer).chain(ranked) {
            self.rank_of_process.learn(writer.process(), writer.rank);
            self.host_of_rank.learn(writer.rank, writer.host.clone());
        }
        let communicators = rows.iter().filter_map(|row| match &row.event {
            Event::Communicator(communicator) => Some((&row.writer, communicator)),
            _ => None,
        });
        self.world = communicators.clone().map(|(_, it)| it.size).max().unwrap_or(0);
        // The largest communicator is the whole job only if there is just one of that size.
        let largest = communicators.filter(|(_, it)| it.size == self.world);
        let mut claims = Unique::default();
        largest.clone().for_each(|(writer, it)| claims.learn(Some(it.rank), writer.host.as_ref()));
        if claims.contested().next().is_none() {
            for (writer, communicator) in largest {
                if self.rank_of_process.get(writer.process().as_ref()).is_none() {
                    self.rank_of_process.learn(writer.process(), Some(communicator.rank));
                    self.host_of_rank.learn(Some(communicator.rank), writer.host.clone());
                }
            }
        }
        for (rank, host) in self.host_of_rank.iter() {
            self.ranks_of_host.entry(host.clone()).or_default().push(*rank);
        }
        self.ranks_of_host.retain(|_, ranks| ranks.len() <= MAX_RANKS_OF_HOST);
        self.ranks_of_host.values_mut().for_each(|ranks| ranks.sort_unstable());
    }

    fn join_own_addresses(&mut self, rows: &[Row]) {
        let mut pairs = Vec::new();
        for row in rows {
            let address = match &row.event {
                Event::Bootstrap(address) => Some(*address),
                Event::Failure(_, ends, _) => ends.gid,
                _ => None,
            };
            let name = self.host_of(&row.writer).map(|name| self.hosts.add_own_name(&name));
            let address = address.map(Alias::Address);
            self.hosts.add(address.as_ref().unwrap_or(&Alias::WriterOf(row.first.file.clone())));
            pairs.extend(name.zip(address).map(<[_; 2]>::from));
        }
        self.hosts.join(pairs);
    }

    fn join_peers(&mut self, rows: &[Row]) {
        let mut pairs = Vec::new();
        for (_, ends) in failures(rows) {
            let peer = ends.peer.as_ref().map(|peer| match peer {
                Peer::Host(name) => self.hosts.add_given_name(name),
                Peer::Address(address) => {
                    self.bootstrap_of_gid.learn(ends.peer_gid, Some(*address));
                    Alias::Address(*address)
                }
            });
            let gid = ends.peer_gid.map(Alias::Address);
            for alias in gid.iter().chain(&peer) {
                self.hosts.add(alias);
            }
            pairs.extend(gid.zip(peer).map(<[_; 2]>::from));
        }
        self.hosts.join(pairs);
    }

    fn join_workers(&mut self, rows: &[Row], workers: WorkerNames<'_>) {
        // A worker at both ends of a connection is a group of hosts, such as a subnet.
        let at_both_ends = |(_, ends): (_, &Ends)| {
            workers(ends.gid?).filter(|own| Some(own) == ends.peer_gid.and_then(workers).as_ref())
        };
        let groups = HashSet::from_iter(failures(rows).filter_map(at_both_ends));
        let addresses = self.hosts.aliases().filter_map(|alias| match alias {
            Alias::Address(address) => Some(*address),
            _ => None,
        });
        let mut addresses = Vec::from_iter(addresses);
        addresses.sort_unstable();
        let named = addresses.into_iter().filter_map(|address| Some((address, workers(address)?)));
        let pairs = (named.filter(|(_, name)| !groups.contains(name)))
            .map(|(address, name)| [Alias::Address(address), self.hosts.add_given_name(&name)])
            .collect();
        self.hosts.join(pairs);
    }

    /// If two hosts log the same two QPNs the other way round, each is the other's peer. Identical hosts hand out
    /// the same QPNs, so this holds only where no third host logs them.
    fn join_queue_pairs(&mut self, rows: &[Row]) {
        let halves = failures(rows).filter_map(|(row, ends)| {
            Some(([ends.qpn?, ends.peer_qpn?], (Alias::name(&self.host_of(&row.writer)?), ends.peer_gid?)))
        });
        let halves = Vec::from_iter(halves);
        let mut by_qpns: HashMap<_, HashSet<_>> = HashMap::default();
        for (qpns, half) in &halves {
            by_qpns.entry(*qpns).or_default().insert(half);
        }
        let mut pairs = Vec::new();
        for &([own, other], ref half) in &halves {
            let Some(mirrored) = by_qpns.get(&[other, own]) else { continue };
            let hosts = by_qpns[&[own, other]].len() + if own == other { 0 } else { mirrored.len() };
            let Some(opposite) = mirrored.iter().find(|it| **it != half).filter(|_| hosts == 2) else {
                continue;
            };
            let [gid, opposite_gid] = [half.1, opposite.1].map(Alias::Address);
            let id = |alias: &Alias| self.hosts.find([Some(alias.clone())]);
            // The workers file, or a host's own line, may already say that an address is another host's.
            let may_have = |host: &Alias, gid: &Alias| {
                id(host) == id(gid) || id(gid).is_none_or(|id| !self.hosts.has_own_name(id))
            };
            let is_free = may_have(&half.0, &opposite_gid) && may_have(&opposite.0, &gid);
            if is_free && half.0 != opposite.0 && id(&gid) != id(&opposite_gid) {
                pairs.push([half.0.clone(), opposite_gid]);
            }
        }
        self.hosts.join(pairs);
    }

    fn rank_of(&self, writer: &Writer) -> Option<u32> {
        writer.rank.or_else(|| self.rank_of_process.get(writer.process().as_ref()))
    }

    fn host_of(&self, writer: &Writer) -> Option<Name> {
        writer.host.clone().or_else(|| self.host_of_rank.get(writer.rank.as_ref()))
    }

    pub fn rank(&self, rank: u32) -> Party {
        Party { host: self.host_of_rank.get(Some(&rank)), ranks: vec![rank], ..Party::default() }
    }

    pub fn ranks_of(&self, host: Option<&Name>) -> Vec<u32> {
        host.and_then(|host| self.ranks_of_host.get(host)).cloned().unwrap_or_default()
    }

    pub fn reporter(&self, row: &Row, ends: &Ends) -> Party {
        let (rank, name) = (self.rank_of(&row.writer), self.host_of(&row.writer));
        // Lines that have only ranks come from many hosts.
        let is_unknown = name.is_none() && ends.gid.is_none() && rank.is_none();
        let writer_of = is_unknown.then(|| row.first.file.clone());
        let id = self.hosts.find([
            name.as_deref().map(Alias::name),
            ends.gid.map(Alias::Address),
            writer_of.clone().map(Alias::WriterOf),
        ]);
        let (ranks, device) = (Vec::from_iter(rank), ends.device.clone());
        self.complete(Party {
            ranks,
            device,
            address: ends.gid,
            qpn: ends.qpn,
            writer_of,
            id,
            ..Party::default()
        })
    }

    pub fn peer(&self, ends: &Ends) -> Party {
        let (alias, bootstrap_address) = match &ends.peer {
            Some(Peer::Address(address)) => (Some(Alias::Address(*address)), Some(*address)),
            Some(Peer::Host(name)) => (Some(Alias::name(name)), None),
            None => (None, None),
        };
        self.complete(Party {
            ranks: Vec::from_iter(self.rank_of_path.get(ends.peer_gid.zip(ends.gid).as_ref())),
            address: ends.peer_gid,
            bootstrap_address,
            qpn: ends.peer_qpn,
            id: self.hosts.find([ends.peer_gid.map(Alias::Address), alias]),
            ..Party::default()
        })
    }

    fn complete(&self, party: Party) -> Party {
        let bootstrap_address =
            party.bootstrap_address.or_else(|| self.bootstrap_of_gid.get(party.address.as_ref()));
        let host = party.id.and_then(|id| self.hosts.name(id));
        let ranks = if party.ranks.is_empty() { self.ranks_of(host.as_ref()) } else { party.ranks };
        Party { host, ranks, bootstrap_address, ..party }
    }
}
