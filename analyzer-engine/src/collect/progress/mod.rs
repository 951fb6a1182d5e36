//! Polls the slots for how far the data of each pair of addresses has come. It takes only counters that every slot
//! keeps anyway, so the probe does nothing for it, and no flow is left out.

mod acks;
mod edge;
mod level;
mod rate;

use std::hint::black_box;
use std::time::Duration;

use foldhash::HashMap;
use rocemon_common::flow::{Signal, Slot};

use self::edge::{LiveEdge, Reply};
use super::flows::Flows;
use super::storage::Storage;
use super::table::{FlowTable, PerSlot, SlotId, TICK};
use crate::evidence::{Edge, Latest, Pair, Table};
use crate::model::{Address, Qpn, Timestamp};

/// A flow is polled for this long after its data has moved. Longer pauses are timed well enough by the scans.
const POLLED_FOR: Duration = Duration::from_secs(10);
/// Each tick may read so many slots, which takes about 1% of a core. With more flows, polls are further apart.
const READS_PER_TICK: usize = 2000;
/// A replay may read one more for so many frames. A read costs about five frames, so that adds a sixth at most.
const FRAMES_PER_READ: usize = 32;
/// NCCL's clear-to-send has 64 bytes for each of up to eight receives. Anything larger is data.
const MAX_CONTROL_BYTES: u64 = 512;
/// An ACK that has not come after this long is not merely on its way.
const ACK_WAIT: Duration = Duration::from_secs(1);

/// An edge's place in [`Progress::edges`]. The two directions of a pair lie side by side.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
struct EdgeId(u32);

impl EdgeId {
    fn reverse(self) -> Self {
        Self(self.0 ^ 1)
    }

    fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Default)]
struct FlowProgress {
    edge: Option<EdgeId>,
    version: u32,
    /// The low halves will do, since only changes matter.
    goodput: u32,
    messages: u32,
    /// What it adds to the opposite edge.
    reply: Reply,
    is_polled: bool,
    /// It has sent requests whose ACK has not been looked for yet.
    awaits_ack: bool,
}

#[derive(Default)]
pub struct Progress {
    flows: PerSlot<FlowProgress>,
    edges: Vec<LiveEdge>,
    /// By the lower address and then the higher: the first of a pair's edges, and how many flows it has.
    pairs: HashMap<Pair, (EdgeId, u32)>,
    free: Vec<EdgeId>,
    polled: Vec<(SlotId, Timestamp)>,
    /// Those that have moved within [`POLLED_FOR`], or whose receiver is waiting.
    active: Vec<EdgeId>,
    rates: rate::Rates,
    /// The flows of mirrors that show only ACKs.
    acks: HashMap<SlotId, acks::Acknowledged>,
    found: Table<Pair, Edge>,
    polled_at: Timestamp,
    read_budget: usize,
}

impl Progress {
    pub fn start(&mut self, time: Timestamp) {
        self.polled_at = time;
    }

    pub fn add_flow(&mut self, slot: SlotId, contents: &Slot, now: Timestamp) {
        let (key, mut flow) = (&contents.key, FlowProgress { version: u32::MAX, ..FlowProgress::default() });
        if key.qpn() != Qpn::MANAGEMENT && key.src != key.dst && !key.dst.is_multicast() {
            flow.edge = Some(self.edge_between(key.src, key.dst));
        }
        self.flows.set(slot, flow);
        self.watch(slot, now);
    }

    fn edge_between(&mut self, src: Address, dst: Address) -> EdgeId {
        let pair @ [low, high] = [src.min(dst), src.max(dst)];
        let (first, flows) = self.pairs.entry(pair).or_insert_with(|| {
            let first = self.free.pop().unwrap_or(EdgeId(self.edges.len() as u32));
            self.edges.resize_with(self.edges.len().max(first.index() + 2), LiveEdge::default);
            self.edges[first.index()].reset(pair);
            self.edges[first.reverse().index()].reset([high, low]);
            (first, 0)
        });
        *flows += 1;
        if src == low { *first } else { first.reverse() }
    }

    pub fn remove_flow(&mut self, slot: SlotId) {
        self.acks.remove(&slot);
        let flow = &mut self.flows[slot];
        let Some(id) = flow.edge.take() else { return };
        self.rates.forget(id);
        let edge = &mut self.edges[id.reverse().index()];
        edge.replace_reply(flow.reply, Reply::default());
        let pair = [edge.ends[0].min(edge.ends[1]), edge.ends[0].max(edge.ends[1])];
        if let Some((first, flows)) = self.pairs.get_mut(&pair) {
            *flows -= 1;
            if *flows == 0 {
                self.free.push(*first);
                self.pairs.remove(&pair);
            }
        }
    }

    /// Has a flow polled that a scan has found to be moving.
    pub fn watch(&mut self, slot: SlotId, now: Timestamp) {
        let flow = &mut self.flows[slot];
        if flow.edge.is_some() && !std::mem::replace(&mut flow.is_polled, true) {
            self.polled.push((slot, now));
        }
    }

    pub fn preload(&self, slot: SlotId) {
        black_box(self.flows.get(slot).map(|flow| flow.edge));
    }

    pub fn take_signal(&mut self, signal: &Signal) {
        let Some(edge) = self.flows[SlotId(signal.slot)].edge else { return };
        if let Some(rate) = self.rates.take(edge, signal) {
            self.found.at(self.edges[edge.index()].ends).rates.note(rate);
        }
    }

    /// `frames` have come since the last tick, if that is known. With `is_forced` it polls whatever that costs.
    pub fn poll(
        &mut self,
        now: Timestamp,
        frames: Option<u64>,
        is_forced: bool,
        storage: &Storage,
        table: &dyn FlowTable,
    ) {
        self.read_budget += frames.unwrap_or(0) as usize / FRAMES_PER_READ;
        let by_time =
            READS_PER_TICK as f64 * now.since(self.polled_at).div_duration_f64(TICK).round().max(1.0);
        if !is_forced
            && self.read_budget.saturating_add(by_time as usize) < self.polled.len() + self.active.len()
        {
            return;
        }
        self.read_budget = 0;
        let mut polled = std::mem::take(&mut self.polled);
        // Slots are not read at one instant. In turns from either end, no edge always seems to be behind.
        polled.reverse();
        polled.retain_mut(|(slot, moved_at)| {
            if self.read_flow(*slot, storage, table) {
                *moved_at = now;
            }
            let flow = &mut self.flows[*slot];
            flow.is_polled = flow.edge.is_some() && now.since(*moved_at) < POLLED_FOR;
            flow.is_polled
        });
        self.polled = polled;
        let elapsed = now.since(std::mem::replace(&mut self.polled_at, now));
        for &id in &self.active {
            let next = self.edges[id.index()].level.next;
            let after = next.and_then(|next| self.edges[next.index()].level.next);
            let got = [next, after].map(|edge| Some(self.edges[edge?.index()].got));
            self.edges[id.index()].compare(got, now);
        }
        level::count_laggards(&mut self.edges, &self.active);
        for &id in &self.active {
            let has_one_cause = level::has_one_laggard(&self.edges, id);
            let edge = &mut self.edges[id.index()];
            if let Some(burst) = edge.end_poll(now, elapsed, has_one_cause) {
                let found = self.found.at(edge.ends);
                found.bursts.push(burst);
                found.newest_flow = edge.newest_flow;
            }
        }
    }

    /// True if it has had packets.
    fn read_flow(&mut self, slot: SlotId, storage: &Storage, table: &dyn FlowTable) -> bool {
        let flow = &mut self.flows[slot];
        let Some(id) = flow.edge else { return false };
        let version = table.version(slot);
        let Some(Slot { flow: state, origin, .. }) =
            (version != flow.version).then(|| table.read(slot)).flatten()
        else {
            return false;
        };
        flow.version = version;
        let goodput = state.proven_goodput();
        let new_bytes = (goodput as u32).wrapping_sub(std::mem::replace(&mut flow.goodput, goodput as u32));
        let has_new_message = std::mem::replace(&mut flow.messages, state.messages as u32) != flow.messages;
        if storage.has(slot) {
            self.edges[id.reverse().index()].replace_reply(std::mem::take(&mut flow.reply), Reply::default());
            return false;
        }
        let newest_flow = &mut self.edges[id.index()].newest_flow;
        *newest_flow = Timestamp(origin.first_seen).max(*newest_flow);
        let [requested, responded] = state.last_seen.map(Timestamp);
        flow.awaits_ack |= has_new_message;

        let is_data = goodput > MAX_CONTROL_BYTES * state.messages.max(1);
        let reply = if is_data { Reply::default() } else { Reply::of(&state) };
        let opposite = &mut self.edges[id.reverse().index()];
        opposite.replace_reply(std::mem::replace(&mut flow.reply, reply), reply);
        if !is_data && new_bytes > 0 {
            opposite.note_clear_to_send(requested);
        }
        if !is_data && opposite.has_data() {
            self.activate(id.reverse());
        }
        // Keep-alives have no payload, and retransmissions no new one.
        if is_data && new_bytes > 0 {
            let is_by_requests = has_new_message || state.has_open_message();
            self.edges[id.index()]
                .note_data(new_bytes, if is_by_requests { requested } else { requested.max(responded) });
            self.activate(id);
        }
        self.read_acks(slot, id.reverse(), &state);
        true
    }

    fn activate(&mut self, id: EdgeId) {
        if !std::mem::replace(&mut self.edges[id.index()].is_active, true) {
            self.active.push(id);
        }
    }

    /// What has been found since the last call. Poll first.
    pub fn take_evidence(
        &mut self,
        now: Timestamp,
        flows: &Flows,
        table: &dyn FlowTable,
    ) -> Table<Pair, Edge> {
        self.look_for_acks(now, flows, table);
        level::choose_next_edges(&mut self.edges, &self.active);
        self.active.retain(|id| {
            let edge = &mut self.edges[id.index()];
            let (burst, state) = edge.take_news();
            if burst.is_some() || state.is_some() {
                let found = self.found.at(edge.ends);
                found.bursts.extend(burst);
                found.newest_flow = edge.newest_flow;
                found.state = state.map_or(found.state, |state| Latest::at(now, state));
            }
            edge.is_active = edge.stays_active(now, POLLED_FOR);
            edge.is_active
        });
        std::mem::take(&mut self.found)
    }

    /// A request that is never acknowledged shows that the network, and no rank, has stopped.
    fn look_for_acks(&mut self, now: Timestamp, flows: &Flows, table: &dyn FlowTable) {
        for &(slot, _) in self.polled.iter().filter(|&&(_, moved_at)| now.since(moved_at) >= ACK_WAIT) {
            let flow = &mut self.flows[slot];
            let Some(id) = flow.edge.filter(|_| std::mem::take(&mut flow.awaits_ack)) else { continue };
            let is_acknowledged = || {
                let (next, peer) = (table.read(slot)?.flow.next_request()?, flows.get(slot)?.peer?);
                Some(table.read(peer)?.flow.acked()?.ahead_of(next) >= -1)
            };
            // A clear-to-send belongs to the edge that it clears.
            let edge = if self.edges[id.index()].has_data() { id } else { id.reverse() };
            is_acknowledged().into_iter().for_each(|it| self.edges[edge.index()].note_acknowledgement(it));
        }
    }
}
