//! When each worker has sent requests to each other: the bursts of all their flows together.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use rocemon_common::flow::{Event, Origin, Role, Signal, Slot};
use rocemon_common::wire::FlowKey;

use super::rhythm::{self, Span};
use crate::collect::flows::Flows;
use crate::collect::statistics::WorkerId;
use crate::collect::table::{FlowTable, PerSlot, SlotId};
use crate::model::{FlowId, Psn, Timestamp};

const PAUSE_NS: u64 = 1 << 23;
pub const PAUSE: Duration = Duration::from_nanos(PAUSE_NS);
const MAX_EDGES: usize = 8192;
const MAX_BURSTS: usize = 256;
const MAX_MESSAGES: usize = 64;
/// An edge is forgotten after this long without a request.
const IDLE: Duration = Duration::from_secs(15 * 60);
/// NCCL's clear-to-send has 64 bytes for each of up to eight receives. Anything larger is data.
const MAX_CONTROL_BYTES: u64 = 512;
/// A shorter message says little of the rate at which it was sent.
const MIN_TIMED_PACKETS: u32 = 8;

/// A sender and a receiver.
pub type Ends = [WorkerId; 2];

#[derive(Clone, Copy, Debug)]
pub struct Burst {
    pub span: Span,
    pub begins_with_data: bool,
}

/// A sampled message, from its First packet to its Last.
#[derive(Clone, Copy, Debug)]
pub struct TimedMessage {
    pub span: Span,
    pub bytes: u64,
}

#[derive(Default)]
pub struct Edge {
    /// In order of their starts. Those of different flows may overlap.
    pub bursts: VecDeque<Burst>,
    /// Bursts up to this time have been dropped for lack of room.
    pub incomplete_until: Timestamp,
    pub messages: VecDeque<TimedMessage>,
    pub bytes: u64,
    message_count: u64,
    pub last_request: Timestamp,
    pub last_retransmission: Timestamp,
    /// How many CNPs have told the sender to slow down, and about when the last did.
    pub cnps: u64,
    pub last_cnp: Timestamp,
    /// One of its flows.
    pub flow: Option<(FlowKey, Origin)>,
    /// How often its bursts come, if they are regular.
    pub period: Option<Duration>,
    bursts_since_period: usize,
}

impl Edge {
    pub fn carries_data(&self) -> bool {
        self.bytes > MAX_CONTROL_BYTES * self.message_count.max(1)
    }

    /// True when so many bursts have come that some may soon be dropped unread.
    fn begin_burst(&mut self, time: Timestamp, begins_with_data: bool) -> bool {
        self.last_request = self.last_request.max(time);
        let burst = Burst { span: Span { start: time, end: time }, begins_with_data };
        match self.bursts.back_mut() {
            // Signals from different CPUs may be slightly out of order.
            Some(last) if time < last.span.start => {
                *last = Burst { span: Span { start: time, ..last.span }, begins_with_data }
            }
            Some(last) if time.since(last.span.end) < PAUSE => last.span.end = last.span.end.max(time),
            _ => {
                if self.bursts.len() == MAX_BURSTS {
                    self.incomplete_until = self.bursts.pop_front().map_or(time, |oldest| oldest.span.end);
                }
                self.bursts.push_back(burst);
                self.bursts_since_period += 1;
            }
        }
        self.bursts_since_period >= MAX_BURSTS / 2
    }

    /// Extends the burst that a flow joined at `began` to `until`.
    fn extend_burst(&mut self, began: Timestamp, until: Timestamp) {
        self.last_request = self.last_request.max(until);
        let at = self.bursts.iter().rposition(|burst| burst.span.start <= began);
        if let Some(burst) = self.bursts.get_mut(at.unwrap_or(0)) {
            burst.span.end = burst.span.end.max(until);
        }
    }

    /// Parallel QPs send their messages at the same time, and then those are one measurement.
    fn add_message(&mut self, message: TimedMessage) {
        if self.messages.back().is_some_and(|last| message.span.start < last.span.end) {
            return;
        } else if self.messages.len() == MAX_MESSAGES {
            self.messages.pop_front();
        }
        self.messages.push_back(message);
    }

    /// The more bursts there are, the more new ones it takes to change the answer.
    pub fn update_period(&mut self) {
        if self.bursts_since_period > self.bursts.len() / 8 {
            let spans = rhythm::merged(self.bursts.iter().map(|burst| burst.span));
            // Among many random pauses, a few of the longest are often evenly spaced.
            let (min_steps, max_chance) =
                ((3 + spans.len() / 8).min(9), if spans.len() <= 12 { 0.3 } else { 0.03 });
            let rhythm = rhythm::find(&spans, min_steps).filter(|rhythm| rhythm.chance <= max_chance);
            self.period = rhythm.map(|rhythm| rhythm.period);
            self.bursts_since_period = 0;
        }
    }

    pub fn drop_bursts_before(&mut self, time: Timestamp) {
        self.bursts.retain(|burst| burst.span.end >= time);
    }
}

#[derive(Default)]
struct FlowTiming {
    id: FlowId,
    ends: Option<Ends>,
    burst_began: Timestamp,
    /// Its slot is to be read, for the end of that burst.
    is_active: bool,
    counted: Counts,
    /// The First packet of a sampled message, and its payload.
    message: Option<(Timestamp, Psn, u16)>,
}

#[derive(Clone, Copy, Default)]
struct Counts {
    bytes: u64,
    messages: u64,
}

/// The slots of the active flows. The ring must be drained before they are used, or a pause whose signal is still
/// there would pass for part of a burst.
pub struct SlotsRead {
    time: Timestamp,
    slots: Vec<(SlotId, FlowId, Option<Box<Slot>>)>,
}

#[derive(Default)]
pub struct Edges {
    pub all: BTreeMap<Ends, Edge>,
    flows: PerSlot<FlowTiming>,
    active: Vec<SlotId>,
    pub is_filling_up: bool,
    /// When a flow last sent that there was no room to time.
    pub last_overflow: Option<Timestamp>,
}

impl Edges {
    /// Whether [`Edges::take`] has any use for the signal.
    pub fn wants(signal: &Signal) -> bool {
        signal.role == Role::Request && signal.opcode.info().is_sequenced_request()
    }

    pub fn has_active_flows(&self) -> bool {
        !self.active.is_empty()
    }

    pub fn take(&mut self, signal: &Signal, id: FlowId, workers: impl FnOnce() -> Option<Ends>) {
        let (slot, time, info) = (SlotId(signal.slot), Timestamp(signal.time), signal.opcode.info());
        if self.flows.get(slot).is_none_or(|flow| flow.id != id) {
            let is_active = self.flows.get(slot).is_some_and(|flow| flow.is_active);
            self.flows.set(slot, FlowTiming { id, is_active, ..FlowTiming::default() });
        }
        let flow = &mut self.flows[slot];
        let edge = |ends: Option<Ends>| ends.filter(|[sender, receiver]| sender != receiver);
        if signal.event == Event::OldPsn {
            // A wait for a retransmission is part of the burst, and no pause.
            flow.message = None;
            if let Some(edge) = flow.ends.and_then(|ends| self.all.get_mut(&ends)) {
                edge.last_retransmission = time;
                edge.extend_burst(flow.burst_began, time);
            }
        } else if signal.silence >= PAUSE_NS {
            if let Some(edge) = flow.ends.and_then(|ends| self.all.get_mut(&ends)) {
                edge.extend_burst(flow.burst_began, time.minus(Duration::from_nanos(signal.silence)));
            }
            (flow.ends, flow.burst_began, flow.message) = (edge(workers()), time, None);
            let Some(ends) = flow.ends else { return };
            if self.all.len() >= MAX_EDGES && !self.all.contains_key(&ends) {
                self.last_overflow = Some(time);
                return;
            }
            let is_data = !info.ends() || u64::from(signal.payload) > MAX_CONTROL_BYTES;
            self.is_filling_up |= self.all.entry(ends).or_default().begin_burst(time, is_data);
            if !std::mem::replace(&mut flow.is_active, true) {
                self.active.push(slot);
            }
        }

        if signal.event == Event::Timed && info.starts() {
            flow.message = Some((time, signal.psn, signal.payload));
        } else if info.ends()
            && let Some((start, first, payload)) = flow.message.take()
            && signal.psn.ahead_of(first) >= MIN_TIMED_PACKETS as i32 - 1
            && let Some(edge) = flow.ends.and_then(|ends| self.all.get_mut(&ends))
        {
            // A packet is stamped when it has passed, so the First is not part of the time.
            let bytes =
                u64::from(signal.psn.since(first) - 1) * u64::from(payload) + u64::from(signal.payload);
            edge.add_message(TimedMessage { span: Span { start, end: time }, bytes });
        }
    }

    pub fn read_slots(&self, time: Timestamp, flows: &Flows, table: &dyn FlowTable) -> SlotsRead {
        let read = |&slot: &SlotId| {
            (slot, flows.get(slot).map_or(FlowId(0), |flow| flow.id), table.read(slot).map(Box::new))
        };
        SlotsRead { time, slots: self.active.iter().map(read).collect() }
    }

    pub fn take_slots(&mut self, read: SlotsRead) {
        for (slot, id, contents) in read.slots {
            let flow = &mut self.flows[slot];
            let edge = flow.ends.and_then(|ends| self.all.get_mut(&ends)).filter(|_| flow.id == id);
            let Some(edge) = edge else {
                flow.is_active = false;
                continue;
            };
            let Some(contents) = contents else { continue };
            let last = Timestamp(contents.flow.last_seen[Role::Request as usize]);
            let counts = Counts { bytes: contents.flow.goodput, messages: contents.flow.messages };
            let before = std::mem::replace(&mut flow.counted, counts);
            edge.bytes += counts.bytes.saturating_sub(before.bytes);
            edge.message_count += counts.messages.saturating_sub(before.messages);
            edge.flow = Some((contents.key, contents.origin));
            edge.extend_burst(flow.burst_began, last);
            flow.is_active = read.time.since(last.max(flow.burst_began)) < 4 * PAUSE;
        }
        self.active.retain(|&slot| self.flows[slot].is_active);
        self.all.retain(|_, edge| read.time.since(edge.last_request) < IDLE);
        self.is_filling_up = false;
    }

    /// The flows that have sent requests, each with its workers.
    pub fn flows<'a>(&'a self, flows: &'a Flows) -> impl Iterator<Item = (SlotId, Ends)> {
        let is_current =
            |(slot, flow): &(SlotId, &FlowTiming)| flows.get(*slot).is_some_and(|it| it.id == flow.id);
        self.flows.iter().filter(is_current).filter_map(|(slot, flow)| Some((slot, flow.ends?)))
    }
}
