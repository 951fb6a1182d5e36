//! In a ring a host passes on as many messages as it gets. When it has passed on more, it is waiting for its sender.
//! That shows a wait even where collectives overlap compute, and no pause does.

use std::time::Duration;

use foldhash::HashMap;

use super::EdgeId;
use super::edge::LiveEdge;
use crate::model::{Address, Psn, Timestamp};

/// The range of a lead is taken over one to two of these. It spans several collectives of any job.
const PERIOD: Duration = Duration::from_secs(20);
/// A host with more edges than this is in an all-to-all.
const MAX_RINGS: usize = 16;

#[derive(Default)]
pub struct Level {
    /// The edge on which the receiver passes the data on.
    pub next: Option<EdgeId>,
    /// The least and the most by which that edge has led: in the period before, and in this one.
    ranges: [Option<[i16; 2]>; 2],
    period: u8,
    is_behind: bool,
}

impl Level {
    pub fn is_behind(&self) -> bool {
        self.is_behind
    }

    /// Whether this edge is behind the next. `None` if the two do not keep level, as after a broadcast, which gives
    /// the edges of its root a lead for good.
    pub fn compare(&mut self, lead: Option<i32>, has_moved: bool, now: Timestamp) -> Option<bool> {
        self.is_behind = false;
        let lead = lead?.clamp(i16::MIN.into(), i16::MAX.into()) as i16;
        let period = (now.since(Timestamp(0)).as_secs() / PERIOD.as_secs()) as u8;
        if has_moved && std::mem::replace(&mut self.period, period) != period {
            self.ranges = [self.ranges[1], None];
        }
        let widened = |[least, most]: [i16; 2], [low, high]: [i16; 2]| [least.min(low), most.max(high)];
        self.ranges[1] = Some(self.ranges[1].map_or([lead; 2], |range| widened(range, [lead; 2])));
        let [least, most] = self.ranges.into_iter().flatten().reduce(widened)?;
        // A host that waits has sent all that it can. A smaller lead is an offset, or data on its way.
        self.is_behind = least <= 0 && lead > 0 && lead > most / 2;
        (least <= 0 && most >= 0).then_some(self.is_behind)
    }
}

/// Gives each edge the one of its receiver whose count is nearest to its own. Only where data goes one way: in a
/// pipeline a stage gets before it sends.
pub fn choose_next_edges(edges: &mut [LiveEdge], active: &[EdgeId]) {
    let is_one_way = |edges: &[LiveEdge], id: EdgeId| {
        edges[id.index()].got != Psn::default() && !edges[id.reverse().index()].has_data()
    };
    let mut by_sender = HashMap::<Address, Vec<EdgeId>>::default();
    for &id in active.iter().filter(|&&id| is_one_way(edges, id)) {
        by_sender.entry(edges[id.index()].ends[0]).or_default().push(id);
    }
    for &id in active {
        let edge = &edges[id.index()];
        let onward =
            by_sender.get(&edge.ends[1]).filter(|all| all.len() <= MAX_RINGS && is_one_way(edges, id));
        let distance = |next: &EdgeId| edges[next.index()].got.ahead_of(edge.got).unsigned_abs();
        // The present one stays on a tie.
        let present = edge.level.next.filter(|next| onward.is_some_and(|all| all.contains(next)));
        let next = present.into_iter().chain(onward.into_iter().flatten().copied()).min_by_key(distance);
        if next != edge.level.next {
            edges[id.index()].level = Level { next, ..Level::default() };
        }
    }
}
