//! Which hosts have lately sent IP traffic that is not RoCE. It shows that a host which does not acknowledge is alive.

use rocemon_common::tap::Counters;

use crate::bounded::RecentMap;
use crate::model::{Address, Timestamp};

pub struct OtherTraffic {
    /// By CPU.
    last_read: Vec<[[u32; 2]; 256]>,
    read_at: Timestamp,
    /// By [`Address::fingerprint`].
    heard_after: RecentMap<u32, Timestamp>,
}

impl Default for OtherTraffic {
    fn default() -> Self {
        Self { last_read: Vec::new(), read_at: Timestamp(0), heard_after: RecentMap::new(32_768) }
    }
}

impl OtherTraffic {
    /// The probe reads no clock for such frames, so each is only known to have come after the reading before.
    pub fn read(&mut self, counters: &[Counters], now: Timestamp) {
        self.last_read.resize(counters.len(), [[0; 2]; 256]);
        for (before, cpu) in
            self.last_read.iter_mut().zip(counters).filter(|(before, cpu)| **before != cpu.heard)
        {
            for (_, &[sender, _]) in before.iter().zip(&cpu.heard).filter(|(before, now)| before != now) {
                self.heard_after.insert(sender, self.read_at);
            }
            *before = cpu.heard;
        }
        self.read_at = now;
    }

    pub fn last_heard(&self, host: Address) -> Option<Timestamp> {
        self.heard_after.get(&host.fingerprint()).copied()
    }
}
