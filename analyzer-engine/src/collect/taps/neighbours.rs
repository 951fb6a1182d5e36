//! What ARP and neighbour discovery show: when an address last spoke, and who has asked for it since.
//!
//! Requests are broadcast and replies are not, so a tap may see the one without the other. A switch may also reply in
//! a host's place.

use rocemon_common::tap::{Counters, NeighbourMessage};

use super::counters;
use crate::bounded::RecentMap;
use crate::model::{Address, Timestamp};

const MAX_ADDRESSES: usize = 32_768;
const MAX_ASKERS: usize = 8;

/// The requests for an address since it last spoke. A mirror's duplicates count too.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unanswered {
    pub first: Timestamp,
    pub latest: Timestamp,
    pub requests: u64,
    /// The first few to ask.
    pub askers: Vec<Address>,
}

#[derive(Default)]
struct Neighbour {
    last_heard: Option<Timestamp>,
    unanswered: Option<Unanswered>,
}

pub struct Neighbours {
    addresses: RecentMap<Address, Neighbour>,
    dropped: u64,
    last_missed: Option<Timestamp>,
}

impl Default for Neighbours {
    fn default() -> Self {
        Self { addresses: RecentMap::new(MAX_ADDRESSES), dropped: 0, last_missed: None }
    }
}

impl Neighbours {
    pub fn take(&mut self, message: &NeighbourMessage) {
        let time = Timestamp(message.time);
        let sender = self.addresses.entry(message.sender);
        (sender.last_heard, sender.unanswered) = (sender.last_heard.max(Some(time)), None);
        let Some(target) = message.asked_for().map(|target| self.addresses.entry(target)) else { return };
        let new = || Unanswered { first: time, latest: time, requests: 0, askers: Vec::new() };
        let unanswered = target.unanswered.get_or_insert_with(new);
        (unanswered.latest, unanswered.requests) = (unanswered.latest.max(time), unanswered.requests + 1);
        if unanswered.askers.len() < MAX_ASKERS && !unanswered.askers.contains(&message.sender) {
            unanswered.askers.push(message.sender);
        }
    }

    pub fn read(&mut self, counters: &[Counters], now: Timestamp) {
        let dropped = counters::sum(counters, |cpu| cpu.neighbours_dropped);
        if std::mem::replace(&mut self.dropped, dropped) < dropped {
            self.last_missed = Some(now);
        }
    }

    pub fn last_heard(&self, address: Address) -> Option<Timestamp> {
        self.addresses.get(&address)?.last_heard
    }

    pub fn unanswered(&self, address: Address) -> Option<&Unanswered> {
        self.addresses.get(&address)?.unanswered.as_ref()
    }

    /// A busy ring has skipped some of these packets shortly before, so a request until then may have been answered.
    pub fn last_missed(&self) -> Option<Timestamp> {
        self.last_missed
    }
}

#[cfg(test)]
mod tests {
    use zerocopy::FromZeros;

    use super::*;

    fn host(number: u16) -> Address {
        std::net::IpAddr::from([0xfd00, 0, 0, 0, 0, 0, 0, number]).into()
    }

    #[test]
    fn requests_add_up_until_the_address_speaks() {
        let mut neighbours = Neighbours::default();
        neighbours.take(&NeighbourMessage::new(5, host(1), None));
        for (time, asker) in [(10, 2), (11, 3), (20, 2)] {
            neighbours.take(&NeighbourMessage::new(time, host(asker), Some(host(1))));
        }
        let (first, latest, askers) = (Timestamp(10), Timestamp(20), vec![host(2), host(3)]);
        assert_eq!(neighbours.unanswered(host(1)), Some(&Unanswered { first, latest, requests: 3, askers }));
        assert_eq!([1, 2].map(|it| neighbours.last_heard(host(it))), [5, 20].map(Timestamp).map(Some));

        neighbours.take(&NeighbourMessage::new(30, host(1), Some(host(9))));
        assert_eq!(
            (neighbours.unanswered(host(1)), neighbours.last_heard(host(1))),
            (None, Some(Timestamp(30)))
        );
    }

    #[test]
    fn many_askers_are_counted_and_few_are_kept() {
        let mut neighbours = Neighbours::default();
        (2..102).for_each(|asker| neighbours.take(&NeighbourMessage::new(1, host(asker), Some(host(1)))));
        let unanswered = neighbours.unanswered(host(1)).unwrap();
        assert_eq!((unanswered.requests, unanswered.askers.len()), (100, MAX_ASKERS));
    }

    #[test]
    fn it_knows_when_the_ring_last_skipped_one() {
        let (mut neighbours, mut cpu) = (Neighbours::default(), Counters::new_zeroed());
        for (time, dropped) in [(1, 0), (2, 4), (3, 4)] {
            cpu.neighbours_dropped = dropped;
            neighbours.read(&[cpu], Timestamp(time));
        }
        assert_eq!(neighbours.last_missed(), Some(Timestamp(2)));
    }
}
