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
/// NCCL's buffer holds so many on each connection.
const SLICES_IN_FLIGHT: u32 = 8;

/// How far the next edge of a ring is ahead.
pub struct Lead {
    pub messages: i32,
    /// The edge after that is further ahead still.
    pub goes_on: bool,
    /// NCCL's connections on this edge.
    pub flows: u32,
}

#[derive(Default)]
pub struct Level {
    /// The edge on which the receiver passes the data on.
    pub next: Option<EdgeId>,
    /// The least and the most by which that edge has led: in the period before, and in this one.
    ranges: [Option<[i16; 2]>; 2],
    period: u8,
    /// At the last poll. `None` if the two do not keep level, as after a broadcast, which gives the edges of its root a
    /// lead for good.
    standing: Option<Standing>,
    /// One edge stands for all that follow each other.
    ring: EdgeId,
    /// Of that one: how many hosts the ring was waiting for at the last poll.
    laggards: u8,
    /// Of the edge before it, if that is cleared to send.
    before: Option<Standing>,
}

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    Behind,
    Level,
    Other,
}

impl Level {
    pub fn is_behind(&self) -> bool {
        self.standing == Some(Standing::Behind)
    }

    pub fn is_compared(&self) -> bool {
        self.standing.is_some()
    }

    pub fn compare(&mut self, lead: Option<Lead>, has_moved: bool, now: Timestamp) {
        (self.standing, self.laggards, self.before) = (self.standing_of(lead, has_moved, now), 0, None);
    }

    fn standing_of(&mut self, lead: Option<Lead>, has_moved: bool, now: Timestamp) -> Option<Standing> {
        let Lead { messages, goes_on, flows } = lead?;
        let lead = messages.clamp(i16::MIN.into(), i16::MAX.into()) as i16;
        let period = (now.since(Timestamp(0)).as_secs() / PERIOD.as_secs()) as u8;
        if has_moved && std::mem::replace(&mut self.period, period) != period {
            self.ranges = [self.ranges[1], None];
        }
        let widened = |[least, most]: [i16; 2], [low, high]: [i16; 2]| [least.min(low), most.max(high)];
        self.ranges[1] = Some(self.ranges[1].map_or([lead; 2], |range| widened(range, [lead; 2])));
        let [least, most] = self.ranges.into_iter().flatten().reduce(widened)?;
        // A ring that waits all the time is never level. Each host is then ahead of the one before, up to the first that
        // has not been cleared, whereas a broadcast leaves one step.
        let is_near = |lead: i16| u32::from(lead.unsigned_abs()) <= SLICES_IN_FLIGHT * flows;
        ((least <= 0 || is_near(least)) && (most >= 0 || is_near(most))).then_some(match lead {
            0 => Standing::Level,
            // A host that waits has sent all that it can. A smaller lead is an offset, or data on its way.
            1.. if lead > most / 2 && (least <= 0 || goes_on) => Standing::Behind,
            _ => Standing::Other,
        })
    }
}

/// Even of healthy GPUs one is the slowest, and the others run ahead of it. It costs the job time only while they have all
/// arrived, so this counts, for each ring, the hosts that have not.
pub fn count_laggards(edges: &mut [LiveEdge], active: &[EdgeId]) {
    for id in active {
        let edge = &edges[id.index()];
        if let Some(next) = edge
            .level
            .next
            .filter(|_| edge.is_known_to_be_cleared() || edge.is_cleared() && edge.level.is_behind())
        {
            edges[next.index()].level.before = edge.level.standing;
        }
    }
    for id in active {
        let edge = &edges[id.index()];
        let count = match edge.level.before {
            _ if !edge.level.is_behind() || !edge.is_cleared() => continue,
            Some(Standing::Behind) => continue,
            // The host before it has sent nothing either.
            Some(Standing::Level) => 2,
            _ => 1,
        };
        let laggards = &mut edges[edge.level.ring.index()].level.laggards;
        *laggards = laggards.saturating_add(count);
    }
}

pub fn has_one_laggard(edges: &[LiveEdge], id: EdgeId) -> bool {
    edges[edges[id.index()].level.ring.index()].level.laggards <= 1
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
    let mut rings = HashMap::<EdgeId, EdgeId>::default();
    for &first in active {
        let mut path = Vec::new();
        let mut at = Some(first);
        while let Some(id) = at.filter(|id| !rings.contains_key(id) && edges[id.index()].is_active) {
            rings.insert(id, first);
            path.push(id);
            at = edges[id.index()].level.next;
        }
        let ring = at.and_then(|id| rings.get(&id).copied()).unwrap_or(first);
        for id in path {
            rings.insert(id, ring);
            edges[id.index()].level.ring = ring;
        }
    }
}
