//! The probe's work, done in this process. It hands out slots in the probe's order, so their reports are equal.

use anyhow::Result;
use rocemon_common::flow::{HeaderRing, Signal, Slot, Urgency, step};
use rocemon_common::probe::SetupHeader;
use rocemon_common::tap::{
    Counters, Destination, Rules, classify, fast_path, plain_fast_path, setup_message,
};
use rocemon_common::wire::{Arrival, Class, FlowKey, Headers, Link, Plain, parse};
use zerocopy::FromZeros;

use super::index::Index;
use super::{Datapath, LOOK_AHEAD, Numbered, prefetch};
use crate::source::AnalysisOptions;
use crate::source::file::Frame;
use rocemon_engine::table::{Digest, FlowTable, Record, SlotId};

const SLOTS_THAT_STAY_CACHED: usize = 4096;

pub struct Userspace {
    rules: Rules,
    capacity: u32,
    table: Table,
    free: Vec<SlotId>,
    /// `None` unless the flight recorder is on.
    header_rings: Option<Vec<HeaderRing>>,
    packet: Headers,
    records: Vec<Record>,
}

/// What an ordinary packet needs.
struct Table {
    index: Index,
    slots: Vec<Aligned>,
    counters: Box<Counters>,
    /// In a large table: the likely slots of the frames to come, by their numbers.
    guesses: [SlotId; 2 * LOOK_AHEAD],
}

impl Table {
    #[inline(always)]
    fn is_large(&self) -> bool {
        self.slots.len() > SLOTS_THAT_STAY_CACHED
    }
}

struct InOrder<'a> {
    table: &'a mut Table,
    frame: &'a Numbered<'a>,
}

impl Destination for InOrder<'_> {
    #[inline(always)]
    fn with_slot<T>(&mut self, key: &FlowKey, step: impl FnOnce(&mut Slot, u64) -> Option<T>) -> Option<T> {
        let Self { table, frame } = self;
        let slot = match table.is_large() {
            true => table.guesses[frame.number as usize % table.guesses.len()],
            false => table.index.guess(table.index.digest(key))?,
        };
        step(&mut table.slots[slot.index()].0, frame.time.0)
    }

    #[inline(always)]
    fn counters(&mut self) -> Option<&mut Counters> {
        Some(&mut self.table.counters)
    }
}

/// Keeps what an ordinary packet touches within three cache lines.
#[repr(align(64))]
struct Aligned(Slot);

impl Userspace {
    pub fn new(options: &AnalysisOptions) -> Result<Self> {
        Ok(Self {
            rules: super::rules(options)?,
            capacity: options.max_flows,
            table: Table {
                index: Index::new(),
                slots: Vec::new(),
                counters: Box::new(Counters::new_zeroed()),
                guesses: [SlotId(0); _],
            },
            free: Vec::new(),
            header_rings: options.record.then(Vec::new),
            packet: Headers::default(),
            records: Vec::new(),
        })
    }

    #[inline(never)]
    fn digest_of_any(&self, frame: &Frame<'_>) -> Option<Digest> {
        let mut packet = Headers::default();
        let class =
            parse::<1, _>(frame.data, frame.link?, Arrival::default(), &self.rules.ports, &mut packet);
        (class == Class::Roce).then(|| self.table.index.digest(&packet.key))
    }

    /// True if the frame held a set-up message.
    #[inline(never)]
    fn slow_path(&mut self, frame: Numbered<'_>, arrival: Arrival) -> bool {
        let class = classify(
            frame.data,
            frame.link,
            arrival,
            &self.rules,
            &mut self.packet,
            &mut self.table.counters,
        );
        if class == Class::Roce {
            self.track(&frame);
        }
        let message = setup_message(class, &self.packet);
        if let Some(place) = message {
            self.pass_setup(class, place, &frame);
        }
        message.is_some()
    }

    fn track(&mut self, frame: &Numbered<'_>) {
        let key = &self.packet.key;
        let found = self.table.index.find(key, |slot| self.table.slots[slot.index()].0.key.same_as(key));
        let Some(id) = found.or_else(|| self.insert(frame)) else {
            return self.table.counters.count_untracked(self.packet.length);
        };
        let (slot, time) = (&mut self.table.slots[id.index()].0, frame.time.0);
        let mut signal = Signal::new_zeroed();
        let urgency = step(slot, &self.packet, time, &mut signal);
        if urgency != Urgency::NoSignal {
            (signal.slot, signal.time, signal.frame) = (id.0, time, frame.number);
            self.table.counters.count_signal(&signal);
            self.records.push(Record::Signal(signal));
        }
        if let Some(ring) = self.header_rings.as_mut().map(|rings| &mut rings[id.index()])
            && ring.record((id.0, slot.generation), &self.packet, time, urgency == Urgency::Needed)
        {
            self.records.push(Record::Headers(Box::new(*ring)));
        }
    }

    fn insert(&mut self, frame: &Numbered<'_>) -> Option<SlotId> {
        let id = self.free.pop().or_else(|| {
            let fresh = Some(self.extent()).filter(|&fresh| fresh < self.capacity)?;
            self.table.slots.push(Aligned(Slot::new_zeroed()));
            self.header_rings.iter_mut().for_each(|rings| rings.push(HeaderRing::new_zeroed()));
            Some(SlotId(fresh))
        })?;
        self.table.slots[id.index()].0.claim(&self.packet, frame.time.0);
        self.table.index.insert(&self.packet.key, id);
        Some(id)
    }

    #[cold]
    fn pass_setup(&mut self, class: Class, (at, len): (u32, u32), frame: &Numbered<'_>) {
        let bytes = frame.data.get(at as usize..).unwrap_or_default();
        let bytes = &bytes[..bytes.len().min(len as usize)];
        let is_tcp = (class == Class::TcpSetup).into();
        let header = SetupHeader {
            time: frame.time.0,
            frame: frame.number,
            packet: self.packet,
            is_tcp,
            len: bytes.len() as u32,
        };
        self.records.push(Record::Setup(Box::new((header, bytes.to_vec()))));
    }
}

impl Datapath for Userspace {
    fn table(&mut self) -> &mut dyn FlowTable {
        self
    }

    #[inline(always)]
    fn looks_ahead(&self) -> bool {
        self.table.is_large()
    }

    #[inline(always)]
    fn expect(&mut self, frame: &Frame<'_>, number: u64) {
        let ports = &self.rules.ports;
        let digest = match Plain::of(frame.data, Arrival::default()).and_then(|it| it.likely_flow(ports)) {
            Some(key) => Some(self.table.index.digest(&key)),
            None => self.digest_of_any(frame),
        };
        let Some(slot) = digest.and_then(|digest| self.table.index.guess(digest)) else { return };
        self.table.guesses[number as usize % self.table.guesses.len()] = slot;
        let flow = &self.table.slots[slot.index()].0.flow;
        [&flow.packets, &flow.goodput, &flow.congestion_marks, &flow.cnps].into_iter().for_each(prefetch);
    }

    #[inline(always)]
    fn feed(&mut self, frame: &Numbered<'_>) -> Result<bool> {
        let arrival = Arrival { interface: frame.interface, ..Arrival::default() };
        let (rules, to) = (&self.rules, &mut InOrder { table: &mut self.table, frame });
        let is_done = frame.link == Link::Ethernet
            && self.header_rings.is_none()
            && match plain_fast_path::<true, _>(frame.data, arrival, rules, to) {
                Some(is_done) => is_done,
                None => fast_path(frame.data, arrival, rules, to),
            };
        Ok(!is_done && self.slow_path(*frame, arrival))
    }

    fn skip(&mut self, class: Class) {
        self.table.counters.frames[class as usize] += 1;
    }
}

impl FlowTable for Userspace {
    fn capacity(&self) -> u32 {
        self.capacity
    }

    fn extent(&self) -> u32 {
        self.table.slots.len() as u32
    }

    fn version(&self, slot: SlotId) -> u32 {
        let slot = &self.table.slots[slot.index()].0;
        (slot.frames() as u32).wrapping_add(slot.flow.epoch.into()) << 1
    }

    fn read(&self, slot: SlotId) -> Option<Slot> {
        self.table.slots.get(slot.index()).map(|slot| &slot.0).filter(|slot| slot.is_used()).copied()
    }

    fn header_ring(&self, slot: SlotId) -> Option<HeaderRing> {
        self.header_rings.as_ref()?.get(slot.index()).copied()
    }

    fn drain(&mut self, records: &mut Vec<Record>) {
        records.append(&mut self.records);
    }

    fn reset(&mut self, slot: SlotId) -> bool {
        self.table.slots[slot.index()].0.flow.forget();
        true
    }

    fn evict(&mut self, id: SlotId, frames: u64) -> bool {
        let slot = &mut self.table.slots[id.index()].0;
        if !slot.is_used() || slot.frames() != frames {
            return false;
        }
        self.table.index.remove(&slot.key, id);
        slot.release();
        self.free.push(id);
        true
    }

    fn counters(&self) -> Vec<Counters> {
        vec![*self.table.counters]
    }

    fn signals_dropped(&self) -> u64 {
        0
    }
}
