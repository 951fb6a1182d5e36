//! The packets that switches report dropping, and the incidents that those caused. Either may come first.

use std::sync::Arc;
use std::time::Duration;

use rocemon_common::wire::FlowKey;

use crate::bounded::RecentMap;
use crate::collect::verdict::PsnRange;
use crate::evidence::{Dropped, Pair, Sum, Table};
use crate::model::{DropSite, Psn, Timestamp};

/// Of sites and pairs of hosts. Past this, a site's further pairs are one row; past twice this, no site is added.
const MAX_ROWS: usize = 32_768;
/// How many PSNs of an incident are looked for among the drops.
const MAX_PSNS: u32 = 256;
/// An agent holds a report back for up to a second, and a timeout may come seconds after its drop.
const SAME_PACKET: Duration = Duration::from_secs(10);

pub struct Drops {
    whole_run: Table<(DropSite, Pair), Dropped>,
    new: Table<(DropSite, Pair), Dropped>,
    packets: RecentMap<(FlowKey, Psn), (Timestamp, Arc<DropSite>)>,
    /// The IDs of incidents that no report has explained so far.
    incidents: RecentMap<(FlowKey, Psn), (Timestamp, u64)>,
}

impl Default for Drops {
    fn default() -> Self {
        Self {
            whole_run: Table::default(),
            new: Table::default(),
            packets: RecentMap::new(32_768),
            incidents: RecentMap::new(8192),
        }
    }
}

impl Drops {
    /// Returns the ID of the incident that it has caused, if that is already settled.
    pub fn add(
        &mut self,
        site: DropSite,
        named: &Arc<DropSite>,
        packet: (FlowKey, Psn),
        now: Timestamp,
    ) -> Option<u64> {
        for table in [&mut self.whole_run, &mut self.new] {
            let keys = [
                ((site.clone(), [packet.0.src, packet.0.dst]), MAX_ROWS),
                ((site.clone(), Pair::default()), 2 * MAX_ROWS),
            ];
            if let Some((key, _)) =
                keys.into_iter().find(|(key, limit)| table.len() < *limit || table.contains_key(key))
            {
                table.at(key).add(&Dropped { packets: 1, first: now.into(), last: now });
            }
        }
        self.packets.insert(packet, (now, named.clone()));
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
        let count = if self.whole_run.is_empty() { 0 } else { psns.count().min(MAX_PSNS) };
        let reports = (0..count).filter_map(|offset| self.packets.get(&(flow, psns.start.plus(offset))));
        let site =
            reports.filter(|(time, _)| now.since(*time) <= SAME_PACKET).map(|(_, site)| site.clone()).next();
        if site.is_none() {
            self.incidents.insert((flow, psns.start), (now, id));
        }
        site
    }

    pub fn is_full(&self) -> bool {
        self.whole_run.len() >= MAX_ROWS
    }

    pub fn whole_run(&self) -> &Table<(DropSite, Pair), Dropped> {
        &self.whole_run
    }

    pub fn take_new(&mut self) -> Table<(DropSite, Pair), Dropped> {
        std::mem::take(&mut self.new)
    }
}
