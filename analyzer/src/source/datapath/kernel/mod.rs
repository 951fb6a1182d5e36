//! The loaded probe, as a flow table.

mod mapped;
mod paged;
mod slots;
#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use aya::maps::{Array, MapData, PerCpuArray, RingBuf};
use aya::programs::{TestRun, TestRunOptions, Xdp};
use aya::{Ebpf, EbpfLoader, VerifierLogLevel};
use aya_log::EbpfLogger;
use mapped::Mapped;
use paged::{Paged, PagedMaps, page_words};
use rocemon_common::flow::{
    CoarseClock, HeaderRing, Role, SharedHeaderRing, Signal, Slot, StoragePacket, Window, WindowCopy,
};
use rocemon_common::probe::{
    Command, Control, Expired, RecordKind, Settings, SetupHeader, Sighting, addressing_count, bucket_count,
    line_count, window_count,
};
use rocemon_common::tap::{Counters, NeighbourMessage};
use rocemon_engine::collect::table::{FlowTable, Record, SlotId};
use rustix::time::{ClockId, clock_getres, clock_gettime};
use slots::{Slots, spill_maps};
use zerocopy::{FromBytes, FromZeros, IntoBytes, TryFromBytes};

use super::{Entry, Numbered, Programs, require_privileges, told_kernel_lacks};
use crate::model::{Timestamp, nanos};
use crate::source::AnalysisOptions;

static OBJECT: &[u8] = aya::include_bytes_aligned!("../../../../probe/rocemon.o");
/// Some 47,000 signals.
const RING_BYTES: u32 = 4 << 20;
const XDP_DROP: u32 = 1;
const XDP_PASS: u32 = 2;
const READ_ATTEMPTS: usize = 32;
const MAX_LOCK_WAIT: Duration = Duration::from_secs(5);
/// The probe never looks further into a frame, and the kernel refuses to test-run very large ones.
const REPLAYED_BYTES: usize = 2048;

#[derive(Clone, Copy, Default)]
pub struct ProbeMode {
    pub is_replay: bool,
    pub consume: bool,
    pub verifier_log: bool,
    /// For tests: copy every frame's headers, as if they were not in its first buffer.
    pub always_copy: bool,
}

#[derive(Clone, Copy, FromBytes, IntoBytes)]
#[repr(transparent)]
struct CpuCounters(Counters);

// SAFETY: the derives prove that any bytes are a valid value, and that there is no padding.
unsafe impl aya::Pod for CpuCounters {}

pub struct Probe {
    pub object: Ebpf,
    capacity: u32,
    slots: Slots,
    command_slot: Array<MapData, [u64; size_of::<Slot>() / 8]>,
    windows: Paged<Window, { page_words::<Window>() }>,
    control: Mapped<Control>,
    header_rings: Option<Mapped<SharedHeaderRing>>,
    ring: RingBuf<MapData>,
    counters: PerCpuArray<MapData, CpuCounters>,
    logger: EbpfLogger<&'static dyn log::Log>,
    /// In replay: records taken off the ring early.
    pub(super) backlog: Vec<Record>,
    /// Frames that the probe has not counted itself.
    pub(super) skipped: Box<Counters>,
}

impl Probe {
    /// Creates the maps. Whoever attaches or runs an entry point loads it.
    pub fn load(options: &AnalysisOptions, mode: ProbeMode) -> Result<Self> {
        require_privileges()?;
        let capacity = options.max_flows;
        // Tests make the ring overflow by making it small.
        let ring_bytes = if told_kernel_lacks("ring-space") { 16 << 10 } else { RING_BYTES };
        let always_copy = mode.always_copy || told_kernel_lacks("first-buffer");
        let settings = Settings {
            seed: super::random_seed(),
            rules: super::rules(options)?,
            slots: capacity,
            buckets: bucket_count(capacity),
            ring_bytes,
            windows: window_count(capacity),
            addressings: addressing_count(capacity),
            xdp_verdict: if mode.consume { XDP_DROP } else { XDP_PASS },
            consume: mode.consume.into(),
            record: options.record.into(),
            replaying: mode.is_replay.into(),
            always_copy: always_copy.into(),
            is_special: (options.record || mode.is_replay || always_copy).into(),
            ordered_stores: cfg!(target_arch = "x86_64").into(),
            padding: [0; 2],
        };
        let window_maps = PagedMaps(["WINDOWS", "WINDOW_PAGES"], settings.windows);
        let mut loader = EbpfLoader::new();
        [spill_maps(&settings), window_maps].into_iter().for_each(|maps| maps.set_sizes(&mut loader));
        let mut object = loader
            // The probe reads no kernel structures, and parsing the kernel's types is slow.
            .btf(None)
            .verifier_log_level(if mode.verifier_log { VerifierLogLevel::default() } else { VerifierLogLevel::STATS })
            .override_global("SETTINGS", settings.as_bytes(), true)
            .map_max_entries("LINES", line_count(settings.buckets))
            .map_max_entries("LINE_SLOTS", line_count(settings.buckets) / 2)
            .map_max_entries("TAGS", settings.buckets)
            .map_max_entries("SLOTS", capacity)
            .map_max_entries("ADDRESSINGS", settings.addressings)
            .map_max_entries("HEADER_RINGS", if options.record { capacity } else { 1 })
            .map_max_entries("RING", ring_bytes)
            .load(OBJECT)
            .with_context(|| format!("cannot create the probe's maps for {capacity} flows; if memory is short, lower --max-flows"))?;
        Programs { verifier_log: mode.verifier_log }.entry(&mut object, Entry::Command)?;

        let probe = Self {
            capacity,
            slots: Slots::new(&mut object, &settings)?,
            command_slot: object
                .take_map("COMMAND_SLOT")
                .context("the probe has no spare slot")?
                .try_into()?,
            windows: Paged::new(&mut object, window_maps)?,
            control: Mapped::new(&object, "CONTROL", 1)?,
            header_rings: options
                .record
                .then(|| Mapped::new(&object, "HEADER_RINGS", capacity))
                .transpose()?,
            ring: object.take_map("RING").context("the probe has no ring")?.try_into()?,
            counters: object.take_map("COUNTERS").context("the probe has no counters")?.try_into()?,
            backlog: Vec::new(),
            skipped: Box::new(Counters::new_zeroed()),
            logger: EbpfLogger::init(&mut object).context("cannot read the probe's log")?,
            object,
        };
        probe.set_coarse_clock(CoarseClock::EXACT);
        Ok(probe)
    }

    /// Ties the probe's two clocks to the time of day. Returns a clock that agrees with them and that a change of the
    /// system's time does not move, and how far the coarse one may lag.
    pub fn start_clock(&self) -> Result<(impl Fn() -> Timestamp + use<>, Duration)> {
        let read = |clock| nanos(clock_gettime(clock).try_into().unwrap_or_default());
        let offset = crate::clock::now().0.wrapping_sub(read(ClockId::Monotonic));
        self.control().clock_offset.set(offset);

        // The coarse monotonic clock moves with the jiffies, so a reading of both within one tick ties them together.
        let tick_ns = nanos(clock_getres(ClockId::MonotonicCoarse).try_into()?);
        let reading = (0..READ_ATTEMPTS).find_map(|_| {
            let before = read(ClockId::MonotonicCoarse);
            let is_done = self.command(Command::READ_JIFFIES, SlotId(0), 0);
            (is_done && read(ClockId::MonotonicCoarse) == before).then_some(before)
        });
        let now = reading.context("cannot read the kernel's clock through the probe")?.wrapping_add(offset);
        self.set_coarse_clock(CoarseClock {
            origin_ns: now.wrapping_sub(self.control().jiffies.get().wrapping_mul(tick_ns)),
            tick_ns,
        });
        Ok((
            move || Timestamp(read(ClockId::Monotonic).wrapping_add(offset)),
            Duration::from_nanos(2 * tick_ns),
        ))
    }

    fn set_coarse_clock(&self, clock: CoarseClock) {
        self.control()
            .coarse_clock
            .iter()
            .zip([clock.origin_ns, clock.tick_ns])
            .for_each(|(field, value)| field.set(value));
    }

    fn control(&self) -> &Control {
        &self.control.items()[0]
    }

    /// Runs a loaded entry point on one frame of a file.
    pub fn replay(&self, program: &str, frame: &Numbered<'_>) -> Result<()> {
        let control = self.control();
        control.time.set(frame.time.0);
        control.frame.set(frame.number);
        control.link.set(frame.link.to_bits());
        control.frame_len.set(frame.data.len() as u32);
        control.interface.set(frame.interface);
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

    /// The probe holds a lock for nanoseconds, but a hypervisor can stop its CPU meanwhile for far longer. Giving up
    /// then would make the flow seem to be gone.
    fn command_once_unlocked(&self, action: u32, slot: SlotId) -> bool {
        let deadline = Instant::now() + MAX_LOCK_WAIT;
        while !(0..READ_ATTEMPTS).any(|_| self.command(action, slot, 0)) {
            if Instant::now() >= deadline {
                return false;
            }
            std::thread::sleep(Duration::from_micros(100));
        }
        true
    }

    fn copy_state_under_lock(&self, slot: SlotId) -> Option<Slot> {
        self.command_once_unlocked(Command::COPY, slot).then_some(())?;
        Some(zerocopy::transmute!(self.command_slot.get(&0, 0).ok()?))
    }

    fn free_lines(&mut self) {
        self.skipped.untracked_packets += self.slots.free_lines();
    }
}

impl FlowTable for Probe {
    fn capacity(&self) -> u32 {
        self.capacity
    }

    fn extent(&self) -> u32 {
        self.control().unused_slot.get().min(self.capacity)
    }

    fn version(&self, slot: SlotId) -> u32 {
        self.slots.version(slot)
    }

    fn read(&self, slot: SlotId) -> Option<Slot> {
        let copy =
            (0..READ_ATTEMPTS).find_map(|_| self.slots.copy_state(slot, self.control().coarse_clock()));
        let copy = copy.or_else(|| self.copy_state_under_lock(slot)).filter(Slot::is_used)?;
        self.slots.with_addressing(slot, copy.flow)
    }

    fn header_ring(&self, slot: SlotId) -> Option<HeaderRing> {
        Some(self.header_rings.as_ref()?.items().get(slot.index())?.copy())
    }

    fn window(&self, slot: SlotId) -> Option<WindowCopy> {
        let number = Window::index(slot.0, Role::Request, window_count(self.capacity));
        self.windows.read(number, |window| window.copy(slot.0))?
    }

    fn drain(&mut self) -> Vec<Record> {
        self.logger.flush();
        self.free_lines();
        let mut records = std::mem::take(&mut self.backlog);
        // A ring's worth at most, or a storm would never let the analysis go on.
        for _ in 0..RING_BYTES as usize / size_of::<Signal>() {
            let Some(bytes) = self.ring.next() else { break };
            records.extend(decode(&bytes));
        }
        records
    }

    fn reset(&mut self, slot: SlotId) -> bool {
        self.command_once_unlocked(Command::RESET, slot)
    }

    fn sample_storage(&mut self, slot: SlotId, credit: u16) {
        self.command(Command::SAMPLE_STORAGE, slot, credit.into());
    }

    fn set_thin(&mut self, slot: SlotId, is_thin: bool) -> bool {
        self.command(if is_thin { Command::THIN } else { Command::WHOLE }, slot, 0)
    }

    fn evict(&mut self, slot: SlotId, frames: u64) -> bool {
        let line = self.slots.stop_predicting(slot);
        let is_evicted = self.command(Command::EVICT, slot, frames);
        if is_evicted {
            self.slots.retire(line);
        }
        is_evicted
    }

    fn counters(&self) -> Vec<Counters> {
        let cpus = self.counters.get(&0, 0);
        cpus.iter().flat_map(|cpus| cpus.iter()).map(|cpu| cpu.0).chain([*self.skipped]).collect()
    }

    fn signals_dropped(&self) -> u64 {
        self.control().signals_dropped.get()
    }
}

fn decode(bytes: &[u8]) -> Option<Record> {
    match RecordKind::read_from_prefix(bytes).ok()?.0 {
        RecordKind::SIGNAL => Signal::try_read_from_bytes(bytes).ok().map(Record::Signal),
        RecordKind::WINDOW => Some(Record::Expired(Box::new(Expired::try_read_from_bytes(bytes).ok()?))),
        RecordKind::HEADERS => Some(Record::Headers(Box::new(HeaderRing::read_from_bytes(bytes).ok()?))),
        RecordKind::COPY | RecordKind::DROPPED => {
            Some(Record::Sighting(Box::new(Sighting::read_from_bytes(bytes).ok()?)))
        }
        RecordKind::NEIGHBOUR => NeighbourMessage::read_from_bytes(bytes).ok().map(Record::Neighbour),
        RecordKind::STORAGE => StoragePacket::try_read_from_bytes(bytes).ok().map(Record::Storage),
        RecordKind::SETUP => {
            let (header, message) = SetupHeader::read_from_prefix(bytes).ok()?;
            Some(Record::Setup(Box::new((header, message.to_vec()))))
        }
        _ => None,
    }
}
