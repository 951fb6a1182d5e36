//! The flow table: finds a flow's hot line, adds a flow, and removes one.
//!
//! A line is found with no lock and no barrier, so the slot that it names is only a guess until
//! [`slot_if_it_holds`] has confirmed it under the slot's lock. A line predicts nothing before that has happened.

use core::cell::Cell;

use rocemon_common::flow::{HotLine, Slot};
use rocemon_common::probe::{
    Addressing, BUCKET_CHOICES, Choice, Contended, Control, StoredSlot, direct_line, place_of_tag,
};
use rocemon_common::wire::FlowKey;

use crate::machine::{add_atomically, global, swap, swap_if, unlock};
use crate::maps::{self, Cpu, SlotGuard, rocemon_lock_table, settings};
use crate::{log, ring, window};

pub const NONE: u32 = u32::MAX;
/// How many entries of the table of addressings a flow tries before it keeps its own.
const ADDRESSING_PROBES: u32 = 4;

/// A key as a line holds it.
#[inline(always)]
fn short_key(key: &FlowKey) -> (u64, u32) {
    (key.hosts(&settings().seed), key.qpn().as_on_the_wire())
}

/// Leaves the line's number in `number`. `key` is read anew each time, which is cheaper than keeping it.
#[inline(always)]
pub fn find_in_buckets(
    key: impl Fn() -> (u64, u32),
    choices: u32,
    number: &Cell<u32>,
) -> Option<&'static HotLine> {
    let mut choice = Choice::first(key().0, key().1, settings());
    for _ in 0..choices {
        if let Some(tagged) = choice.tagged_line(maps::tags(choice.bucket(settings()))?.get(), settings()) {
            number.set(tagged);
            if let Some(line) = maps::line_at(number).filter(|line| line.holds(key().0, key().1)) {
                return Some(line);
            }
        }
        choice = choice.next(settings());
    }
    None
}

/// The line of the packet in the scratch, or [`NONE`].
#[inline(always)]
pub fn find(cpu: &mut Cpu) -> u32 {
    let Some(scratch) = cpu.scratch.get() else { return NONE };
    let (hosts, qpn) = short_key(&scratch.packet.key);
    let direct = direct_line(hosts, qpn);
    // A line that has never been used holds the key of all zeros.
    let is_direct = maps::line(direct).is_some_and(|line| line.holds(hosts, qpn) && !line.is_free());
    if is_direct { direct } else { search(cpu) }
}

global! {
    /// As [`find`], in the buckets.
    fn search as rocemon_search(cpu) -> u32 {
        let Some((scratch, control)) = cpu.scratch.get().zip(maps::control()) else { return NONE };
        let key = short_key(&scratch.packet.key);
        let (choices, number) = (control.choices_used.get().min(BUCKET_CHOICES), Cell::new(NONE));
        find_in_buckets(|| key, choices, &number).map_or(NONE, |_| number.get())
    }
}

#[inline(always)]
pub fn slot_if_it_holds(index: u32, line: u32, key: &FlowKey) -> Option<&'static StoredSlot> {
    let (hosts, qpn) = short_key(key);
    let slot = maps::slot(index).filter(|slot| slot.is_used() && slot.line.get() == line)?;
    maps::line(line)?.holds(hosts, qpn).then_some(slot)
}

#[inline(always)]
pub fn unpack(index: u32, stored: &StoredSlot, slot: &mut Slot) {
    slot.generation = stored.generation.get();
    slot.flow.unpack(
        &stored.state,
        #[inline(always)]
        |flow| maps::spills().get(index).map(|spill| flow.unpack_rare(&spill.state)),
    );
}

#[inline(always)]
pub fn pack(index: u32, stored: &StoredSlot, slot: &mut Slot) {
    if !slot.flow.pack(&stored.state, || Some(&maps::spills().get_or_allocate(index)?.state)) {
        ring::count_dropped();
    }
}

global! {
    /// Gives the packet in the scratch a slot, and returns its line or [`NONE`].
    pub fn insert as rocemon_insert(cpu) -> u32 {
        let Some(control) = maps::control() else { return NONE };
        let is_full = control.evicted_slot.get() | control.free_slot.get() == 0
            && control.unused_slot.get() >= settings().slots;
        // Adding a flow touches cold memory, so this lock is worth a longer wait than a slot's.
        let is_locked = !is_full && (0..16).any(|_| rocemon_lock_table() != 0);
        // Another CPU may have had the same flow's first packet.
        let mut line = find(cpu);
        if is_locked {
            if line == NONE {
                line = claim(cpu, control).unwrap_or(NONE);
            }
            unlock(&control.table_lock);
        }
        line
    }
}

#[inline(always)]
fn claim(cpu: &mut Cpu, control: &Control) -> Option<u32> {
    if control.free_slot.get() == 0 {
        // So that no other CPU finds both lists empty meanwhile.
        control.free_slot.set(control.evicted_slot.get());
        control.free_slot.set(swap(&control.evicted_slot, 0));
    }
    let freed = control.free_slot.get().checked_sub(1);
    let index = freed.unwrap_or(control.unused_slot.get());
    let (slot, number) = (maps::lock_slot(index)?, choose_line(cpu));
    let (line, line_slot) = (maps::line(number)?, maps::slot_of_line(number)?);
    if give_addressing(cpu, index) == 0 {
        retire(line, number);
        line.free();
        return None;
    } else if freed.is_some() {
        control.free_slot.set(slot.line.get());
    } else {
        control.unused_slot.set(index + 1);
        log::table_has_grown(index + 1, settings().slots);
    }
    slot.state.clear();
    slot.contended.set(Contended::NONE.0);
    slot.first_seen.set(ring::precise_time());
    slot.line.set(number);
    slot.generation.set(slot.generation.get().wrapping_add(1));
    if let Some(headers) = maps::header_ring(index).filter(|_| settings().record != 0) {
        headers.claim(index, slot.generation.get());
    }
    line_slot.set(index);
    let (hosts, qpn) = short_key(&cpu.scratch.get()?.packet.key);
    line.claim(hosts, qpn);
    Some(number)
}

global! {
    /// A free line for the packet in the scratch, or [`NONE`]. One in a bucket has been given its tag.
    fn choose_line as rocemon_choose_line(cpu) -> u32 {
        let Some((scratch, control)) = cpu.scratch.get().zip(maps::control()) else { return NONE };
        let (hosts, qpn) = short_key(&scratch.packet.key);
        let is_free = |&number: &u32| maps::line(number).is_some_and(HotLine::is_free);
        if is_free(&direct_line(hosts, qpn)) {
            return direct_line(hosts, qpn);
        }
        let mut choice = Choice::first(hosts, qpn, settings());
        for tried in 0..BUCKET_CHOICES {
            if let Some(tags) = maps::tags(choice.bucket(settings()))
                && let Some(number) = choice.untagged_line(tags.get(), settings()).filter(is_free)
                && let Some((_, shift)) = place_of_tag(number)
            {
                control.choices_used.set(control.choices_used.get().max(tried + 1));
                add_atomically(tags, choice.tag() << shift);
                return number;
            }
            choice = choice.next(settings());
        }
        NONE
    }
}

global! {
    /// Gives a locked slot the addressing of the packet in the scratch. Returns 0 if there is no memory for it.
    fn give_addressing as rocemon_give_addressing(cpu, index: u32) -> u32 {
        let Some((scratch, slot)) = cpu.scratch.get().zip(maps::slot(index)) else { return 0 };
        scratch.addressing = Addressing::of(&scratch.packet);
        let (addressing, home) = (&scratch.addressing, scratch.addressing.hash(&settings().seed));
        for probe in 0..ADDRESSING_PROBES {
            let number = home.wrapping_add(probe) & settings().addressings.wrapping_sub(1);
            let Some(shared) = maps::addressing(number) else { return 0 };
            if shared.flows.get() == 0 {
                shared.addressing.set(addressing);
            } else if !shared.addressing.is(addressing) {
                continue;
            }
            add_atomically(&shared.flows, 1);
            slot.addressing.set(number);
            return 1;
        }
        slot.addressing.set(StoredSlot::OWN_ADDRESSING);
        maps::spills().get_or_allocate(index).map(|spill| spill.addressing.set(addressing)).is_some().into()
    }
}

#[inline(always)]
fn retire(line: &HotLine, number: u32) {
    line.retire();
    if let Some((bucket, shift)) = place_of_tag(number)
        && let Some(tags) = maps::tags(bucket)
    {
        add_atomically(tags, (tags.get() & 0xff << shift).wrapping_neg());
    }
}

/// Frees a slot at once. Userspace frees its line later, when no CPU can be using it.
#[inline(always)]
pub fn remove(slot: SlotGuard, index: u32, line: &HotLine, control: &Control) -> Option<()> {
    retire(line, slot.line.get());
    slot.generation.set(slot.generation.get().wrapping_add(1));
    if let Some(shared) = maps::addressing(slot.addressing.get()) {
        add_atomically(&shared.flows, u64::MAX);
    }
    window::release(index);
    drop(slot);
    // Nothing else adds to the list, so it can only have been emptied meanwhile.
    let next = &maps::slot(index)?.line;
    next.set(control.evicted_slot.get());
    if !swap_if(&control.evicted_slot, next.get(), index + 1) {
        next.set(0);
        swap(&control.evicted_slot, index + 1);
    }
    Some(())
}
