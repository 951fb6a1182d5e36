//! The probe's work, done in this process. It hands out slots in the probe's order, so their reports are equal.

use std::cell::Cell;

use anyhow::Result;
use hashbrown::HashTable;
use rocemon_common::flow::{
    AskedFor, CoarseClock, HeaderRing, HotLine, Lookup, MIN_TIMEOUT_NS, Now, PacketFields, Parsed,
    RecordedHeader, Role, SharedHeaderRing, Signal, Slot, StoragePacket, Surroundings, Urgency, Window,
    WindowCopy, WindowStep, fast_step, slow_step,
};
use rocemon_common::probe::{Expired, RecordKind, SetupHeader, Sighting, window_count};
use rocemon_common::tap::{self, Counters, NeighbourMessage, Rules, classify, fast_path, setup_message};
use rocemon_common::wire::{Arrival, Class, FlowKey, Headers, Path, Ports, Psn};
use rocemon_engine::collect::table::{Digest, FlowTable, Record, SlotId};
use zerocopy::FromZeros;

use super::slot_cache::{FlowHint, SlotCache};
use super::{Numbered, ReplayTable};
use crate::source::AnalysisOptions;
use crate::source::prefetch::prefetch;

pub struct Userspace {
    rules: Rules,
    seed: [u64; 4],
    capacity: u32,
    index: HashTable<(Digest, SlotId)>,
    slot_cache: SlotCache,
    lines: Vec<HotLine>,
    slots: Vec<Slot>,
    /// As [`rocemon_common::probe::Control::free_slot`] and the list after it.
    free: Vec<SlotId>,
    evicted: Vec<SlotId>,
    windows: Vec<Option<Box<Window>>>,
    asked_for: Box<AskedFor>,
    /// `None` unless the flight recorder is on.
    header_rings: Option<Vec<SharedHeaderRing>>,
    counters: Box<Counters>,
    packet: Headers,
    records: Vec<Record>,
    /// Tests turn it off, to show that it changes no report.
    pub uses_fast_path: bool,
}

fn digest(hash: u64) -> Digest {
    Digest((hash >> 32) as u32)
}

struct FastPath<'a> {
    table: &'a mut Userspace,
    frame: &'a Numbered<'a>,
    hint: FlowHint,
}

impl tap::Datapath for FastPath<'_> {
    #[inline(always)]
    fn seed(&self) -> &[u64; 4] {
        &self.table.seed
    }

    #[inline(always)]
    fn ports(&self) -> &Ports {
        &self.table.rules.ports
    }

    #[inline(always)]
    fn arrival(&self) -> Path {
        Path::arriving(self.frame.interface)
    }

    #[inline(always)]
    fn cpu(&self) -> u32 {
        0
    }

    #[inline(always)]
    fn surroundings(&self, slot: &Cell<u32>) -> impl Surroundings {
        Around { table: self.table, slot: SlotId(slot.get()), time: self.frame.time.0 }
    }

    #[inline(always)]
    fn guess_line(&self, _: &impl PacketFields) -> u32 {
        self.table.slot_cache.get(self.hint).0
    }

    #[inline(always)]
    fn line(&self, packet: &impl PacketFields, slot: &Cell<u32>) -> Option<&HotLine> {
        let (hosts, qpn) = (packet.hosts(), packet.qpn());
        let line = self.table.lines.get(slot.get() as usize);
        if line.is_some_and(|line| line.holds(hosts, qpn)) {
            return line;
        }
        slot.set(self.table.slot_by_digest(hosts, qpn)?.0);
        self.table.lines.get(slot.get() as usize).filter(|line| line.holds(hosts, qpn))
    }

    #[inline(always)]
    fn counters(&mut self) -> Option<&mut Counters> {
        Some(&mut self.table.counters)
    }

    #[inline(always)]
    fn record(&mut self, slot: u32, packet: &impl PacketFields) {
        if self.table.header_rings.is_some() {
            self.table.record(SlotId(slot), RecordedHeader::of(packet), self.frame.time.0, false);
        }
    }
}

struct Around<'a> {
    table: &'a Userspace,
    slot: SlotId,
    time: u64,
}

impl Surroundings for Around<'_> {
    #[inline(always)]
    fn ticks(&self) -> u64 {
        self.time
    }

    #[inline(always)]
    fn min_timeout_ticks(&self) -> u64 {
        MIN_TIMEOUT_NS
    }

    #[inline(always)]
    fn window(&self, role: Role) -> Option<(&Window, &AskedFor)> {
        Some((self.table.windows[self.table.window_index(self.slot, role)].as_ref()?, &self.table.asked_for))
    }
}

impl Userspace {
    #[inline(always)]
    fn window_index(&self, slot: SlotId, role: Role) -> usize {
        Window::index(slot.0, role, self.windows.len() as u32) as usize
    }

    pub fn new(options: &AnalysisOptions) -> Result<Self> {
        Ok(Self {
            rules: super::rules(options)?,
            seed: super::random_seed(),
            capacity: options.max_flows,
            index: HashTable::new(),
            slot_cache: SlotCache::new(),
            lines: Vec::new(),
            slots: Vec::new(),
            free: Vec::new(),
            evicted: Vec::new(),
            windows: (0..window_count(options.max_flows)).map(|_| None).collect(),
            asked_for: Box::new(AskedFor::new_zeroed()),
            header_rings: options.record.then(Vec::new),
            counters: Box::new(Counters::new_zeroed()),
            packet: Headers::default(),
            records: Vec::new(),
            uses_fast_path: true,
        })
    }

    /// It may be another flow's.
    #[cold]
    #[inline(never)]
    fn slot_by_digest(&self, hosts: u64, qpn: u32) -> Option<SlotId> {
        let digest = digest(FlowKey::hash(hosts, qpn, &self.seed));
        Some(self.index.find(digest.spread(), |&(other, _)| other == digest)?.1)
    }

    /// True if the frame held a set-up message.
    #[inline(never)]
    fn slow_path(&mut self, frame: Numbered<'_>) -> bool {
        // A step reads most of the slot.
        let guess = self.slot_cache.get(FlowHint::of(frame.data));
        let start = guess.index() * size_of::<Slot>();
        (0..=size_of::<Slot>().div_ceil(64)).for_each(|line| prefetch(&self.slots[..], start + 64 * line));
        let arrival = Arrival { interface: frame.interface, ..Arrival::default() };
        (self.packet.frame_len, self.packet.first_buffer_len) =
            (frame.data.len() as u32, frame.data.len() as u32);
        let class = classify(
            frame.data,
            frame.link,
            arrival,
            &self.rules,
            &mut self.packet,
            &mut self.counters,
            || frame.time.0,
        );
        if class == Class::Roce {
            self.track(&frame, guess);
        } else if class == Class::Dropped {
            self.report_sighting(RecordKind::DROPPED, Psn::new(0), frame.time.0);
        } else if class == Class::Neighbour {
            let message = NeighbourMessage::read(frame.data, &self.packet, frame.time.0);
            self.records.extend(message.map(Record::Neighbour));
        }
        let Some((at, len)) = setup_message(class, &self.packet) else { return false };
        let bytes = frame.data.get(at as usize..).unwrap_or_default();
        let bytes = bytes[..bytes.len().min(len as usize)].to_vec();
        let header = SetupHeader {
            kind: RecordKind::SETUP,
            is_tcp: (class == Class::TcpSetup).into(),
            len: bytes.len() as u16,
            time: frame.time.0,
            frame: frame.number,
            packet: self.packet,
        };
        self.records.push(Record::Setup(Box::new((header, bytes))));
        true
    }

    /// A right guess saves the two cache misses of a look-up in the index.
    fn find_or_insert(&mut self, frame: &Numbered<'_>, guess: SlotId) -> Option<SlotId> {
        let key = &self.packet.key;
        if self.slots.get(guess.index()).is_some_and(|slot| slot.key == *key) {
            return Some(guess);
        }
        let digest = digest(key.own_hash(&self.seed));
        let holds_key =
            |&(other, slot): &(Digest, SlotId)| other == digest && self.slots[slot.index()].key == *key;
        let found = self.index.find(digest.spread(), holds_key).map(|&(_, slot)| slot);
        found.or_else(|| self.insert(digest, frame))
    }

    fn track(&mut self, frame: &Numbered<'_>, guess: SlotId) {
        let time = frame.time.0;
        let Some(slot) = self.find_or_insert(frame, guess) else {
            return self.counters.count_untracked(&self.packet);
        };
        let parsed = Parsed { headers: &self.packet, seed: &self.seed, cpu: 0 };
        let header = self.header_rings.is_some().then(|| RecordedHeader::of(&parsed));
        let is_predicted = self.uses_fast_path
            && fast_step::<false>(&self.lines[slot.index()], &parsed, &Around { table: self, slot, time });
        let has_signal = !is_predicted && self.step(slot, frame) == Urgency::Needed;
        header.into_iter().for_each(|header| self.record(slot, header, time, has_signal));
    }

    fn step(&mut self, id: SlotId, frame: &Numbered<'_>) -> Urgency {
        let (time, role) = (frame.time.0, Role::of(self.packet.info));
        let now = Now { time, ticks: time, clock: CoarseClock::EXACT, cpu: 0, has_contended: false };
        let (at, mut step, mut signal) =
            (self.window_index(id, role), WindowStep::default(), Signal::new_zeroed());
        (signal.kind, signal.slot, signal.frame) = (RecordKind::SIGNAL, id.0, frame.number);
        let (slot, line, packet) = (&mut self.slots[id.index()], &self.lines[id.index()], &self.packet);
        step.lookup = Lookup::of(
            packet.psn,
            slot.flow.has_window(role).then(|| self.windows[at].as_deref()).flatten(),
            &self.asked_for,
        );
        let urgency = slow_step(slot, line, packet, &now, &mut step, &mut signal);

        if slot.flow.needs_window(packet, &step) {
            let (window, mut expired) =
                (&**self.windows[at].get_or_insert_default(), WindowCopy::new_zeroed());
            if [0, id.0 + 1].contains(&window.owner.get()) {
                window.owner.set(id.0 + 1);
                slot.flow.open_window(role, window);
                if slot.flow.update_window(role, (line, window), &step, &mut signal, &mut expired) {
                    self.records.push(Record::Expired(Box::new(Expired { window: expired, signal })));
                }
            }
        }
        if let Some(expected) = step.is_duplicate.then(|| slot.follow_copy(packet)).flatten() {
            self.report_sighting(RecordKind::COPY, expected, time);
        } else if !step.is_duplicate && slot.flow.may_be_storage(packet) {
            let (start, mut sampled) = (frame.data.get(packet.payload_at()..), StoragePacket::new_zeroed());
            if slot.flow.step_storage(
                line,
                packet,
                start.and_then(<[u8]>::first_chunk),
                &signal,
                &mut sampled,
            ) {
                self.records.push(Record::Storage(sampled));
            }
        }
        if urgency != Urgency::NoSignal {
            self.counters.count_signal(&signal);
            self.asked_for.note(&signal);
            self.records.push(Record::Signal(signal));
        }
        urgency
    }

    #[cold]
    fn report_sighting(&mut self, kind: RecordKind, expected: Psn, time: u64) {
        self.records.push(Record::Sighting(Box::new(Sighting { kind, expected, time, packet: self.packet })));
    }

    #[inline(never)]
    fn record(&mut self, slot: SlotId, header: RecordedHeader, time: u64, has_signal: bool) {
        let ring = self.header_rings.as_ref().map(|rings| &rings[slot.index()]);
        let due = ring.filter(|ring| ring.record(header, time, has_signal));
        self.records.extend(due.map(|ring| Record::Headers(Box::new(ring.copy()))));
    }

    fn insert(&mut self, digest: Digest, frame: &Numbered<'_>) -> Option<SlotId> {
        if self.free.is_empty() {
            std::mem::swap(&mut self.free, &mut self.evicted);
        }
        let id = self.free.pop().or_else(|| {
            let unused = Some(self.extent()).filter(|&unused| unused < self.capacity)?;
            self.slots.push(Slot::new_zeroed());
            self.lines.push(HotLine::default());
            self.header_rings.iter_mut().for_each(|rings| rings.push(SharedHeaderRing::default()));
            Some(SlotId(unused))
        })?;
        let slot = &mut self.slots[id.index()];
        slot.claim(&self.lines[id.index()], &self.packet, &self.seed, frame.time.0);
        self.header_rings.iter().for_each(|rings| rings[id.index()].claim(id.0, slot.generation));
        self.slot_cache.set(FlowHint::of(frame.data), id);
        self.index.insert_unique(digest.spread(), (digest, id), |(digest, _)| digest.spread());
        Some(id)
    }
}

impl ReplayTable for Userspace {
    fn feed(&mut self, frame: &Numbered<'_>) -> Result<bool> {
        Ok(self.slow_path(*frame))
    }

    #[inline(always)]
    fn feed_if_predicted(&mut self, frame: &Numbered<'_>, hint: FlowHint) -> bool {
        self.uses_fast_path && fast_path::<true>(frame.data, &mut FastPath { table: self, frame, hint })
    }

    #[inline(always)]
    fn prefetch(&self, sooner: FlowHint, later: FlowHint) {
        self.slot_cache.prefetch(later);
        prefetch(&self.lines[..], self.slot_cache.get(sooner).index() * size_of::<HotLine>());
    }

    fn other_datagrams(&self) -> Option<u64> {
        Some(self.counters.frames[Class::Udp as usize] + self.counters.frames[Class::Sflow as usize])
    }

    fn skip(&mut self, class: Class) {
        self.counters.frames[class as usize] += 1;
    }

    fn table(&mut self) -> &mut dyn FlowTable {
        self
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
        let contents = &self.slots[slot.index()];
        self.lines[slot.index()].version((contents.frames() as u32).wrapping_add(contents.flow.epoch.into()))
    }

    fn read(&self, slot: SlotId) -> Option<Slot> {
        let mut copy = *self.slots.get(slot.index()).filter(|slot| slot.is_used())?;
        copy.bring_up_to_date(&self.lines[slot.index()], CoarseClock::EXACT);
        Some(copy)
    }

    fn header_ring(&self, slot: SlotId) -> Option<HeaderRing> {
        Some(self.header_rings.as_ref()?.get(slot.index())?.copy())
    }

    fn window(&self, slot: SlotId) -> Option<WindowCopy> {
        self.windows[self.window_index(slot, Role::Request)].as_ref()?.copy(slot.0)
    }

    fn drain(&mut self) -> Vec<Record> {
        let next = Vec::with_capacity(self.records.len());
        std::mem::replace(&mut self.records, next)
    }

    fn reset(&mut self, slot: SlotId) -> bool {
        self.slots[slot.index()].reset(&self.lines[slot.index()], CoarseClock::EXACT);
        true
    }

    fn sample_storage(&mut self, slot: SlotId, credit: u16) {
        self.slots[slot.index()].flow.sample_storage(&self.lines[slot.index()], credit);
    }

    fn set_thin(&mut self, slot: SlotId, is_thin: bool) -> bool {
        self.slots[slot.index()].flow.set_thin(&self.lines[slot.index()], is_thin);
        true
    }

    fn evict(&mut self, id: SlotId, frames: u64) -> bool {
        let Some(slot) = self.read(id).filter(|slot| slot.frames() == frames) else { return false };
        if let Ok(entry) =
            self.index.find_entry(digest(slot.key.own_hash(&self.seed)).spread(), |&(_, it)| it == id)
        {
            entry.remove();
        }
        self.slots[id.index()].release(&self.lines[id.index()]);
        for role in [Role::Request, Role::Response] {
            self.windows[self.window_index(id, role)].iter().for_each(|window| window.release(id.0));
        }
        self.evicted.push(id);
        true
    }

    fn counters(&self) -> Vec<Counters> {
        vec![*self.counters]
    }

    fn signals_dropped(&self) -> u64 {
        0
    }
}
