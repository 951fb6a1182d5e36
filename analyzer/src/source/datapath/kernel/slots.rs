//! Reads the probe's slots with no lock, and frees the lines of evicted flows.

use std::collections::VecDeque;
use std::sync::atomic::{Ordering, fence};
use std::time::{Duration, Instant};

use anyhow::Result;
use aya::Ebpf;
use rocemon_common::flow::{CoarseClock, FlowState, HotLine, Slot};
use rocemon_common::probe::{Contended, Settings, SharedAddressing, Spill, StoredSlot, line_count};
use rocemon_engine::collect::table::SlotId;
use zerocopy::FromZeros;

use super::mapped::Mapped;
use super::paged::{Paged, PagedMaps, page_words};

/// The fast path takes no lock, so a CPU may be counting a packet in a line while its flow is evicted. It has long
/// finished after this, unless a hypervisor has stopped it.
const GRACE: Duration = Duration::from_millis(20);

pub fn spill_maps(settings: &Settings) -> PagedMaps {
    PagedMaps(["SPILLS", "SPILL_PAGES"], settings.slots)
}

/// The line of a flow that is being evicted, and its [`HotLine::packets`] before.
pub struct RetiredLine {
    number: usize,
    packets: u32,
}

pub struct Slots {
    stored: Mapped<StoredSlot>,
    lines: Mapped<HotLine>,
    addressings: Mapped<SharedAddressing>,
    spills: Paged<Spill, { page_words::<Spill>() }>,
    /// Oldest first, each with the time from which it may be freed. It holds no line twice.
    retired: VecDeque<(Instant, RetiredLine)>,
    grace: Duration,
}

impl Slots {
    pub fn new(object: &mut Ebpf, settings: &Settings) -> Result<Self> {
        Ok(Self {
            stored: Mapped::new(object, "SLOTS", settings.slots)?,
            lines: Mapped::new(object, "LINES", line_count(settings.buckets))?,
            addressings: Mapped::new(object, "ADDRESSINGS", settings.addressings)?,
            spills: Paged::new(object, spill_maps(settings))?,
            retired: VecDeque::new(),
            // In replay the probe runs only while this thread waits for it.
            grace: if settings.replaying == 0 { GRACE } else { Duration::ZERO },
        })
    }

    /// A free slot gives some line.
    fn line_of(&self, stored: &StoredSlot) -> &HotLine {
        &self.lines.items()[stored.line.get() as usize]
    }

    pub fn version(&self, slot: SlotId) -> u32 {
        let stored = &self.stored.items()[slot.index()];
        self.line_of(stored).version((stored.lock.get() / 2).wrapping_add(stored.contended.get() as u32))
    }

    /// A slot's generation and state. `None` if the slow path was changing them meanwhile.
    pub fn copy_state(&self, slot: SlotId, clock: CoarseClock) -> Option<Slot> {
        let (stored, mut copy) = (&self.stored.items()[slot.index()], Slot::new_zeroed());
        let before = stored.lock.get();
        fence(Ordering::Acquire);
        copy.generation = stored.generation.get();
        copy.flow
            .unpack(&stored.state, |flow| self.spills.read(slot.0, |spill| flow.unpack_rare(&spill.state)));
        copy.bring_up_to_date(self.line_of(stored), clock);
        Contended(stored.contended.get()).add_to(&mut copy.flow);
        fence(Ordering::Acquire);
        (before & 1 == 0 && stored.lock.get() == before).then_some(copy)
    }

    /// Adds the key and the origin of a slot in use. Only this thread evicts flows, so they cannot change.
    pub fn with_addressing(&self, slot: SlotId, flow: FlowState) -> Option<Slot> {
        let stored = &self.stored.items()[slot.index()];
        let addressing = match self.addressings.items().get(stored.addressing.get() as usize) {
            Some(shared) => shared.addressing.get(),
            None => self.spills.read(slot.0, |spill| spill.addressing.get())?,
        };
        Some(addressing.slot(stored, self.line_of(stored), flow))
    }

    /// Sends the flow's packets down the slow path, where the lock orders them with the eviction that is to follow. The
    /// system call for that takes far longer than a packet that has already been predicted.
    pub fn stop_predicting(&self, slot: SlotId) -> RetiredLine {
        let stored = &self.stored.items()[slot.index()];
        let line = self.line_of(stored);
        line.stop_predicting();
        fence(Ordering::SeqCst);
        RetiredLine { number: stored.line.get() as usize, packets: line.packets() }
    }

    pub fn retire(&mut self, line: RetiredLine) {
        self.retired.push_back((Instant::now() + self.grace, line));
    }

    /// Returns how many packets these lines have counted too late, on a CPU that was interrupted in the middle of one.
    pub fn free_lines(&mut self) -> u64 {
        let mut late_packets = 0;
        while let Some((_, retired)) = self.retired.pop_front_if(|(due, _)| *due <= Instant::now()) {
            let line = &self.lines.items()[retired.number];
            late_packets += u64::from(line.packets() != retired.packets);
            line.free();
        }
        late_packets
    }
}
