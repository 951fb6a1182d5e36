//! The loaded probe, as a flow table.

use std::mem::offset_of;
use std::sync::atomic::{Ordering, fence};

use anyhow::{Context, Result};
use aya::maps::{MapData, PerCpuArray, RingBuf};
use aya::programs::{TestRun, TestRunOptions, Xdp};
use aya::{Ebpf, EbpfLoader, VerifierLogLevel};
use rocemon_common::flow::{HeaderRing, Signal, Slot};
use rocemon_common::probe::{Command, Control, INDEX_LINE, Scratch, Settings, SetupHeader};
use rocemon_common::tap::Counters;
use zerocopy::{FromBytes, FromZeros, IntoBytes, TryFromBytes};

use super::mapped::Mapped;
use super::{Entry, Numbered, Programs, require_privileges, told_kernel_lacks};
use crate::model::{Timestamp, nanos};
use crate::source::AnalysisOptions;
use rocemon_engine::table::{FlowTable, Record, SlotId};

static OBJECT: &[u8] = aya::include_bytes_aligned!("../../../probe/rocemon.o");
/// Some 47,000 signals.
const RING_BYTES: u32 = 4 << 20;
const INDEX_ENTRIES_PER_SLOT: u32 = 3;
const READ_ATTEMPTS: usize = 32;
/// The probe never looks further into a frame, and the kernel refuses to test-run very large ones.
const REPLAYED_BYTES: usize = 2048;

#[derive(Clone, Copy, Default)]
pub struct ProbeMode<'a> {
    pub is_replay: bool,
    pub consume: bool,
    pub verifier_log: bool,
    /// As if no header were in the first buffer.
    pub always_copy: bool,
    /// Another build of the probe, for the benchmark.
    pub object: Option<&'a [u8]>,
}

#[derive(Clone, Copy)]
#[repr(transparent)]
struct SharedScratch(Scratch);

// SAFETY: the probe starts from zeros and stores only valid values; of these, only the integer counters are read.
unsafe impl aya::Pod for SharedScratch {}

pub struct Probe {
    pub object: Ebpf,
    capacity: u32,
    slots: Mapped<Slot>,
    control: Mapped<Control>,
    header_rings: Option<Mapped<HeaderRing>>,
    ring: RingBuf<MapData>,
    scratch: PerCpuArray<MapData, SharedScratch>,
    /// In replay: records taken off the ring early, and the count of frames that the probe never got.
    pub(super) backlog: Vec<Record>,
    pub(super) skipped: Box<Counters>,
}

impl Probe {
    /// Creates the maps. Whoever attaches or runs an entry point loads it.
    pub fn load(options: &AnalysisOptions, mode: ProbeMode<'_>) -> Result<Self> {
        require_privileges()?;
        let capacity = options.max_flows;
        // Tests make the ring overflow by making it small.
        let ring_bytes = if told_kernel_lacks("ring-space") { 16 << 10 } else { RING_BYTES };
        let settings = Settings {
            seed: super::random_seed(),
            rules: super::rules(options)?,
            slots: capacity,
            index_lines: (capacity * INDEX_ENTRIES_PER_SLOT).div_ceil(INDEX_LINE as u32).max(64),
            ring_bytes,
            consume: mode.consume.into(),
            record: options.record.into(),
            replaying: mode.is_replay.into(),
            always_copy: (mode.always_copy || told_kernel_lacks("first-buffer")).into(),
            ordered_stores: cfg!(target_arch = "x86_64").into(),
            padding: [0; 7],
        };
        let mut object = EbpfLoader::new()
            // The probe reads no kernel structures, and parsing the kernel's types is slow.
            .btf(None)
            .verifier_log_level(if mode.verifier_log { VerifierLogLevel::default() } else { VerifierLogLevel::STATS })
            .override_global("SETTINGS", settings.as_bytes(), true)
            .map_max_entries("SLOTS", capacity + 1)
            .map_max_entries("INDEX", settings.index_lines)
            .map_max_entries("HEADER_RINGS", if options.record { capacity } else { 1 })
            .map_max_entries("RING", ring_bytes)
            .load(mode.object.unwrap_or(OBJECT))
            .with_context(|| format!("cannot create the probe's maps for {capacity} flows; if memory is short, lower --max-flows"))?;
        Programs { verifier_log: mode.verifier_log }.entry(&mut object, Entry::Command)?;

        Ok(Self {
            capacity,
            slots: Mapped::new(&object, "SLOTS", capacity + 1)?,
            control: Mapped::new(&object, "CONTROL", 1)?,
            header_rings: options
                .record
                .then(|| Mapped::new(&object, "HEADER_RINGS", capacity))
                .transpose()?,
            ring: object.take_map("RING").context("the probe has no ring")?.try_into()?,
            scratch: object.take_map("SCRATCH").context("the probe has no scratch")?.try_into()?,
            backlog: Vec::new(),
            skipped: Box::new(Counters::new_zeroed()),
            object,
        })
    }

    /// Sets the clock that ordinary packets read.
    pub fn set_time(&self, now: Timestamp) {
        self.control.word(0, offset_of!(Control, now)).store(now.0, Ordering::Relaxed);
    }

    /// Ties the probe's precise clock to the time of day, and returns a clock that agrees with it and that a
    /// change of the system's time does not move.
    pub fn start_clock(&self) -> impl Fn() -> Timestamp + use<> {
        let monotonic = || {
            let time = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
            nanos(time.try_into().unwrap_or_default())
        };
        let offset = Timestamp::now().0.wrapping_sub(monotonic());
        self.control.word(0, offset_of!(Control, clock_offset)).store(offset, Ordering::Relaxed);
        move || Timestamp(monotonic().wrapping_add(offset))
    }

    /// Runs a loaded entry point on one frame of a file.
    pub fn replay(&self, program: &str, frame: &Numbered<'_>) -> Result<()> {
        let set = |offset, value| self.control.word(0, offset).store(value, Ordering::Relaxed);
        let halves = |low: u32, high: u32| -> u64 { zerocopy::transmute!([low, high]) };
        self.set_time(frame.time);
        set(offset_of!(Control, frame), frame.number);
        set(offset_of!(Control, link), halves(frame.link.to_bits(), frame.data.len() as u32));
        set(offset_of!(Control, interface), halves(frame.interface, 0));
        let mut data = frame.data[..frame.data.len().min(REPLAYED_BYTES)].to_vec();
        data.resize(data.len().max(14), 0);
        self.run(program, &data)
            .with_context(|| format!("the kernel would not run the probe on frame {}", frame.number))?;
        Ok(())
    }

    fn run(&self, program: &str, data: &[u8]) -> Result<u32> {
        let program: &Xdp = self.object.program(program).context("the probe lacks a program")?.try_into()?;
        Ok(program.test_run(TestRunOptions { data_in: Some(data), ..TestRunOptions::new() })?.return_value)
    }

    fn command(&self, action: u32, slot: SlotId, frames: u64) -> bool {
        let command = Command { action, slot: slot.0, frames };
        self.run(Entry::Command.name(), command.as_bytes()).is_ok_and(|result| result == Command::DONE)
    }

    /// Copies something that the slot's lock guards, at a moment when the probe is not changing it.
    fn between_changes<T>(&self, slot: SlotId, copy: impl Fn() -> T) -> Option<T> {
        let lock = |order| self.slots.half(slot.index(), offset_of!(Slot, lock), order);
        (0..READ_ATTEMPTS).find_map(|_| {
            let before = lock(Ordering::Acquire);
            let contents = copy();
            fence(Ordering::Acquire);
            (before & 1 == 0 && lock(Ordering::Relaxed) == before).then_some(contents)
        })
    }
}

impl FlowTable for Probe {
    fn capacity(&self) -> u32 {
        self.capacity
    }

    fn extent(&self) -> u32 {
        self.control.half(0, offset_of!(Control, unused_slot), Ordering::Acquire).min(self.capacity)
    }

    fn version(&self, slot: SlotId) -> u32 {
        self.slots.half(slot.index(), offset_of!(Slot, lock), Ordering::Acquire) & !1
    }

    fn read(&self, slot: SlotId) -> Option<Slot> {
        if self.slots.half(slot.index(), offset_of!(Slot, generation), Ordering::Relaxed) & 1 == 0 {
            return None;
        }
        let under_the_lock = || {
            (0..READ_ATTEMPTS)
                .any(|_| self.command(Command::COPY, slot, 0))
                .then(|| self.slots.copy(self.capacity as usize))
        };
        self.between_changes(slot, || self.slots.copy(slot.index()))
            .or_else(under_the_lock)
            .filter(Slot::is_used)
    }

    fn header_ring(&self, slot: SlotId) -> Option<HeaderRing> {
        let rings = self.header_rings.as_ref()?;
        self.between_changes(slot, || rings.copy(slot.index()))
    }

    fn drain(&mut self, records: &mut Vec<Record>) {
        records.append(&mut self.backlog);
        // A ring's worth at most, or a storm would never let the analysis go on.
        for _ in 0..RING_BYTES as usize / size_of::<Signal>() {
            let Some(bytes) = self.ring.next() else { return };
            records.extend(decode(&bytes));
        }
    }

    fn reset(&mut self, slot: SlotId) -> bool {
        self.command(Command::FORGET, slot, 0)
    }

    fn evict(&mut self, slot: SlotId, frames: u64) -> bool {
        self.command(Command::EVICT, slot, frames)
    }

    fn counters(&self) -> Vec<Counters> {
        let cpus = self.scratch.get(&0, 0);
        cpus.iter().flat_map(|cpus| cpus.iter()).map(|cpu| cpu.0.counters).chain([*self.skipped]).collect()
    }

    fn signals_dropped(&self) -> u64 {
        self.control.word(0, offset_of!(Control, signals_dropped)).load(Ordering::Relaxed)
    }
}

fn decode(bytes: &[u8]) -> Option<Record> {
    if bytes.len() % 2 == 1 {
        let (header, rest) = SetupHeader::read_from_prefix(bytes).ok()?;
        return Some(Record::Setup(Box::new((header, rest.get(..header.len as usize)?.to_vec()))));
    }
    let signal = Signal::try_read_from_bytes(bytes).ok().map(Record::Signal);
    signal.or_else(|| Some(Record::Headers(Box::new(HeaderRing::read_from_bytes(bytes).ok()?))))
}
