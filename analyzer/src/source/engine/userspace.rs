//! The probe's work, done in this process. It hands out slots in the probe's order, so their reports are equal.

use anyhow::Result;
use hashbrown::HashTable;
use rocemon_common::flow::{HeaderRing, Signal, Slot, Urgency, step_in_order, step_unusual};
use rocemon_common::probe::SetupHeader;
use rocemon_common::tap::{Counters, Rules, classify, setup_message};
use rocemon_common::wire::{Arrival, Class, FlowKey, Headers};
use zerocopy::FromZeros;

use super::{Engine, Numbered};
use crate::analysis::table::{FlowTable, Record, SlotId};
use crate::source::AnalysisOptions;

pub struct Userspace {
    rules: Rules,
    seed: [u64; 4],
    capacity: u32,
    index: HashTable<SlotId>,
    slots: Vec<Aligned>,
    free: Vec<SlotId>,
    /// `None` unless the flight recorder is on.
    header_rings: Option<Vec<HeaderRing>>,
    counters: Box<Counters>,
    packet: Headers,
    records: Vec<Record>,
}

/// Keeps what an ordinary packet touches within three cache lines.
#[repr(align(64))]
struct Aligned(Slot);

impl Userspace {
    pub fn new(options: &AnalysisOptions) -> Result<Self> {
        Ok(Self {
            rules: super::rules(options)?,
            seed: super::random_seed(),
            capacity: options.max_flows,
            index: HashTable::new(),
            slots: Vec::new(),
            free: Vec::new(),
            header_rings: options.record.then(Vec::new),
            counters: Box::new(Counters::new_zeroed()),
            packet: Headers::default(),
            records: Vec::new(),
        })
    }

    #[inline(always)]
    fn track(&mut self, frame: &Numbered<'_>) {
        let key = &self.packet.key;
        let found = self
            .index
            .find(hash(key, &self.seed), |slot| self.slots[slot.index()].0.key.same_as(key))
            .copied();
        if let Some(slot) = found
            && self.header_rings.is_none()
            && step_in_order(&mut self.slots[slot.index()].0.flow, &self.packet, frame.time.0)
        {
            return;
        }
        self.track_unusual(found, frame);
    }

    #[inline(never)]
    fn track_unusual(&mut self, found: Option<SlotId>, frame: &Numbered<'_>) {
        let Some(id) = found.or_else(|| self.insert(frame)) else {
            return self.counters.count_untracked(self.packet.length);
        };
        let (slot, time) = (&mut self.slots[id.index()].0, frame.time.0);
        let mut signal = Signal::new_zeroed();
        let urgency = match step_in_order(&mut slot.flow, &self.packet, time) {
            true => Urgency::NoSignal,
            false => step_unusual(slot, &self.packet, time, &mut signal),
        };
        if urgency != Urgency::NoSignal {
            (signal.slot, signal.time, signal.frame) = (id.0, time, frame.number);
            self.counters.count_signal(&signal);
            self.records.push(Record::Signal(signal));
        }
        if let Some(ring) = self.header_rings.as_mut().map(|rings| &mut rings[id.index()])
            && ring.record((id.0, slot.life), &self.packet, time, urgency == Urgency::Needed)
        {
            self.records.push(Record::Headers(Box::new(*ring)));
        }
    }

    fn insert(&mut self, frame: &Numbered<'_>) -> Option<SlotId> {
        let id = self.free.pop().or_else(|| {
            let fresh = Some(self.extent()).filter(|&fresh| fresh < self.capacity)?;
            self.slots.push(Aligned(Slot::new_zeroed()));
            self.header_rings.iter_mut().for_each(|rings| rings.push(HeaderRing::new_zeroed()));
            Some(SlotId(fresh))
        })?;
        self.slots[id.index()].0.claim(&self.packet, frame.time.0);
        let hash_of = |slot: &SlotId| hash(&self.slots[slot.index()].0.key, &self.seed);
        self.index.insert_unique(hash_of(&id), id, hash_of);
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

/// The table takes its place from the low bits, and those of a product are its weakest.
#[inline(always)]
fn hash(key: &FlowKey, seed: &[u64; 4]) -> u64 {
    let hash = key.hash(seed);
    hash ^ hash >> 32
}

impl Engine for Userspace {
    fn table(&mut self) -> &mut dyn FlowTable {
        self
    }

    #[inline(always)]
    fn feed(&mut self, frame: &Numbered<'_>) -> Result<bool> {
        let arrival = Arrival { interface: frame.interface, ..Arrival::default() };
        let class =
            classify(frame.data, frame.link, arrival, &self.rules, &mut self.packet, &mut self.counters);
        if class == Class::Roce {
            self.track(frame);
        }
        let message = setup_message(class, &self.packet);
        message.into_iter().for_each(|place| self.pass_setup(class, place, frame));
        Ok(message.is_some())
    }

    fn skip(&mut self, class: Class) {
        self.counters.frames[class as usize] += 1;
    }
}

impl FlowTable for Userspace {
    fn capacity(&self) -> u32 {
        self.capacity
    }

    fn extent(&self) -> u32 {
        self.slots.len() as u32
    }

    fn version(&self, slot: SlotId) -> u32 {
        let slot = &self.slots[slot.index()].0;
        (slot.frames() as u32).wrapping_add(slot.flow.epoch.into()) << 1
    }

    fn read(&self, slot: SlotId) -> Option<Slot> {
        self.slots.get(slot.index()).map(|slot| &slot.0).filter(|slot| slot.is_used()).copied()
    }

    fn header_ring(&self, slot: SlotId) -> Option<HeaderRing> {
        self.header_rings.as_ref()?.get(slot.index()).copied()
    }

    fn drain(&mut self, records: &mut Vec<Record>) {
        records.append(&mut self.records);
    }

    fn forget(&mut self, slot: SlotId) -> bool {
        self.slots[slot.index()].0.flow.forget();
        true
    }

    fn evict(&mut self, id: SlotId, frames: u64) -> bool {
        let slot = &mut self.slots[id.index()].0;
        let entry = self.index.find_entry(hash(&slot.key, &self.seed), |&other| other == id);
        let Some(entry) = entry.ok().filter(|_| slot.frames() == frames) else { return false };
        entry.remove();
        slot.release();
        self.free.push(id);
        true
    }

    fn counters(&self) -> Vec<Counters> {
        vec![*self.counters]
    }

    fn signals_dropped(&self) -> u64 {
        0
    }
}
