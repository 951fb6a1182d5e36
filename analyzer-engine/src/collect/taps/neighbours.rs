//! What ARP and neighbour discovery show: when an address last spoke, and who calls for it in vain.
//!
//! Requests are broadcast and replies are not, so a tap may see the one without the other. Only a host that asks
//! again at once shows that it got no reply.

use std::time::Duration;

use rocemon_common::tap::NeighbourMessage;

use crate::bounded::RecentMap;
use crate::evidence::{Host, Latest, Pair, Sum, Table};
use crate::model::{Address, Timestamp};

const MAX_PAIRS: usize = 32_768;
/// Linux asks again after a second. A copy that comes much sooner is the mirror's, and one much later a new question.
const RETRY: std::ops::Range<Duration> = Duration::from_millis(200)..Duration::from_secs(3);

#[derive(Default)]
struct Asked {
    times: u64,
    first: Timestamp,
    latest: Timestamp,
}

pub struct Neighbours {
    /// By who asks, and for whom.
    asked: RecentMap<Pair, Asked>,
    new: Table<Address, Host>,
}

impl Default for Neighbours {
    fn default() -> Self {
        Self { asked: RecentMap::new(MAX_PAIRS), new: Table::default() }
    }
}

impl Neighbours {
    /// `uses_roce` tells the addresses that matter from the rest of the subnet.
    pub fn take(&mut self, message: &NeighbourMessage, uses_roce: impl Fn(Address) -> bool) {
        let time = Timestamp(message.time);
        if uses_roce(message.sender) {
            self.new.at(message.sender).last_heard.add(&time);
        }
        let Some(target) = message.asked_for().filter(|&it| uses_roce(it)) else { return };
        let asked = self.asked.entry([message.sender, target]);
        let pause = time.since(asked.latest);
        if asked.times == 0 || pause >= RETRY.end {
            *asked = Asked { times: 1, first: time, latest: time };
        } else if pause >= RETRY.start {
            (asked.times, asked.latest) = (asked.times + 1, time);
            let solicitations = Latest::at(time, (asked.times, asked.first));
            self.new.at(target).add(&Host { solicitations, last_solicited: time, ..Host::default() });
        }
    }

    pub fn take_evidence(&mut self) -> Table<Address, Host> {
        std::mem::take(&mut self.new)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host(number: u16) -> Address {
        std::net::IpAddr::from([0xfd00, 0, 0, 0, 0, 0, 0, number]).into()
    }

    /// Each request for host 1 is given as its millisecond and who asks.
    fn times_in_a_row(requests: &[(u64, u16)]) -> Option<u64> {
        let mut neighbours = Neighbours::default();
        for &(millis, asker) in requests {
            neighbours.take(&NeighbourMessage::new(millis * 1_000_000, host(asker), Some(host(1))), |_| true);
        }
        Some(neighbours.take_evidence().get(&host(1))?.solicitations.get()?.0)
    }

    #[test]
    fn retries_add_up_without_the_mirrors_copies() {
        assert_eq!(times_in_a_row(&[(5, 2), (6, 2), (1005, 2), (1006, 2), (2005, 2)]), Some(3));
    }

    #[test]
    fn hosts_that_ask_once_have_had_their_reply() {
        assert_eq!(times_in_a_row(&[(5, 2), (1005, 3), (2005, 4), (30_000, 2), (60_000, 2)]), None);
    }
}
