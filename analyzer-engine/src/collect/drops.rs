//! The packets that switches report dropping, and the incidents that those caused. Either may come first.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use rocemon_common::wire::FlowKey;

use crate::bounded::RecentMap;
use crate::collect::statistics::{WorkerId, Workers, most_first};
use crate::collect::verdict::PsnRange;
use crate::collect::windowed::{Window, Windowed};
use crate::model::{DropReport, DropSite, Name, Psn, Timestamp};

const MAX_SITES: usize = 1024;
const MAX_PAIRS: usize = 256;
const MAX_NAMES: usize = 16;
/// How many PSNs of an incident are looked for among the drops.
const MAX_PSNS: u32 = 256;
/// An agent holds a report back for up to a second, and a timeout may come seconds after its drop.
const SAME_PACKET: Duration = Duration::from_secs(10);

#[derive(Default)]
struct Account {
    packets: Windowed<u64>,
    by_pair: BTreeMap<[WorkerId; 2], Windowed<u64>>,
    last: Timestamp,
}

/// The drops at one site within some window.
pub struct Dropped {
    pub report: DropReport,
    pub by_pair: Vec<([WorkerId; 2], u64)>,
}

pub struct Drops {
    sites: BTreeMap<Arc<DropSite>, Account>,
    packets: RecentMap<(FlowKey, Psn), (Timestamp, Arc<DropSite>)>,
    /// The IDs of incidents that no report has explained so far.
    incidents: RecentMap<(FlowKey, Psn), (Timestamp, u64)>,
}

impl Default for Drops {
    fn default() -> Self {
        Self { sites: BTreeMap::new(), packets: RecentMap::new(32_768), incidents: RecentMap::new(8192) }
    }
}

impl Drops {
    /// Returns the ID of the incident that it has caused, if that is already settled.
    pub fn add(
        &mut self,
        site: &Arc<DropSite>,
        packet: (FlowKey, Psn),
        workers: [WorkerId; 2],
        now: Timestamp,
    ) -> Option<u64> {
        if self.sites.len() >= MAX_SITES && !self.sites.contains_key(site) {
            let stalest = self.sites.iter().min_by_key(|(_, it)| it.last).map(|(site, _)| site.clone());
            self.sites.remove(&stalest?);
        }
        let account = self.sites.entry(site.clone()).or_default();
        account.packets.add(1, now);
        account.last = now;
        if account.by_pair.len() < MAX_PAIRS || account.by_pair.contains_key(&workers) {
            account.by_pair.entry(workers).or_default().add(1, now);
        }
        self.packets.insert(packet, (now, site.clone()));
        self.incidents.remove(&packet).filter(|&(time, _)| now.since(time) <= SAME_PACKET).map(|(_, id)| id)
    }

    /// Where one of the `psns` of this incident was dropped. If no switch has said so yet, one still may.
    pub fn explain(
        &mut self,
        id: u64,
        flow: FlowKey,
        psns: PsnRange,
        now: Timestamp,
    ) -> Option<Arc<DropSite>> {
        let count = if self.sites.is_empty() { 0 } else { psns.count().min(MAX_PSNS) };
        let reports = (0..count).filter_map(|offset| self.packets.get(&(flow, psns.start.plus(offset))));
        let site =
            reports.filter(|(time, _)| now.since(*time) <= SAME_PACKET).map(|(_, site)| site.clone()).next();
        if site.is_none() {
            self.incidents.insert((flow, psns.start), (now, id));
        }
        site
    }

    /// The sites that have dropped a packet from `since` on, the one with most first.
    pub fn within(&self, window: Window, since: Timestamp, workers: &Workers) -> Vec<Dropped> {
        let dropped = |(site, account): (&Arc<DropSite>, &Account)| {
            let by_pair = account.by_pair.iter().map(|(&pair, packets)| (pair, packets.get(window)));
            let by_pair: Vec<_> = by_pair.filter(|&(_, packets)| packets > 0).collect();
            let [senders, receivers] = [0, 1].map(|end| names(&by_pair, end, workers));
            let (site, packets) = (DropSite::clone(site), account.packets.get(window));
            Dropped { report: DropReport { site, packets, senders, receivers }, by_pair }
        };
        let mut all: Vec<_> = self.sites.iter().filter(|(_, it)| it.last >= since).map(dropped).collect();
        all.sort_by_key(|it| Reverse(it.report.packets));
        all
    }
}

/// The senders (`end` 0) or the receivers (1), those with most drops first.
fn names(by_pair: &[([WorkerId; 2], u64)], end: usize, workers: &Workers) -> Vec<Name> {
    let totals = most_first(by_pair.iter().map(|&(pair, packets)| (pair[end], packets)));
    totals.into_iter().take(MAX_NAMES).map(|(worker, _)| workers.name(worker)).collect()
}
