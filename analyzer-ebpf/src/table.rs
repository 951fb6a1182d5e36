//! The flow table: dense arrays of hot lines and of slots, and an index with three entries or more for each.
//!
//! A key may stand in either of two index lines. An entry holds a slot's number and a tag from the key's hash,
//! and is 0 when free. With the index a third full, only the slots run out.

use aya_ebpf::helpers::generated::bpf_jiffies64;
use rocemon_common::probe::{Command, Control, DirectLines, INDEX_LINE, IndexHash, SLOT_MASK, Settings};
use rocemon_common::tap::Cursor;
use rocemon_common::wire::FlowKey;
use zerocopy::IntoBytes;

use rocemon_common::Shared;

use crate::hooks::Hook;
use crate::machine::{global, publish, unlock};
use crate::maps::{self, SlotGuard, rocemon_lock_table, settings};
use crate::{log, ring, window};

pub const NONE: u32 = u32::MAX;
/// Enough for 99 flows in 100 when the table is full. The rest are found by the slow path.
const GUESSES: usize = 5;

/// The first of the key's entries that `accept` takes.
#[inline(always)]
fn search(hash: IndexHash, mut accept: impl FnMut(u32) -> bool) -> Option<&'static Shared<u32>> {
    for choice in 0..2 {
        let line = maps::index_line(hash.line(choice, settings()))?;
        for attempt in 0..INDEX_LINE {
            let entry = &line[hash.position(attempt)];
            if accept(entry.get()) {
                return Some(entry);
            }
        }
    }
    None
}

/// The slot that most likely holds this flow.
#[inline(always)]
pub fn guess(hosts: u64, qpn: u32, settings: &Settings) -> Option<u32> {
    let hash = IndexHash(FlowKey::hash(hosts, qpn, &settings.seed));
    let line = maps::index_line(hash.line(0, settings))?;
    (0..GUESSES).find_map(|attempt| hash.slot_of(line[hash.position(attempt)].get()))
}

global! {
    /// The slot of the packet in the scratch, or [`NONE`].
    pub fn find as rocemon_find(cpu) -> u32 {
        let Some(scratch) = cpu.scratch.get() else { return NONE };
        let (key, seed) = (&scratch.packet.key, &settings().seed);
        let (hosts, qpn) = (key.hosts(seed), key.qpn().as_on_the_wire());
        let position = DirectLines::position(hosts, qpn);
        if let Some(direct) = maps::direct_lines().filter(|direct| direct.at(position).holds(hosts, qpn)) {
            return direct.slot(position).get();
        }
        let hash = IndexHash(FlowKey::hash(hosts, qpn, seed));
        let holds_key = |entry| hash.slot_of(entry).and_then(maps::slot_line).is_some_and(|line| line.holds(hosts, qpn));
        search(hash, holds_key).map_or(NONE, |entry| entry.get() & SLOT_MASK)
    }
}

global! {
    /// Gives the packet in the scratch a slot, or returns [`NONE`].
    pub fn insert as rocemon_insert(cpu) -> u32 {
        let Some(control) = maps::control() else { return NONE };
        let is_full = control.free_slot.get() == 0 && control.unused_slot.get() >= settings().slots;
        // Adding a flow touches cold memory, so this lock is worth a longer wait than a slot's.
        if is_full || (0..16).all(|_| rocemon_lock_table() == 0) {
            return NONE;
        }
        // Another CPU may have had the same flow's first packet.
        let mut index = find(cpu);
        if index == NONE {
            index = claim(cpu, control).unwrap_or(NONE);
        }
        unlock(&control.table_lock);
        index
    }
}

#[inline(always)]
fn claim(cpu: &mut maps::Cpu, control: &Control) -> Option<u32> {
    let (packet, seed) = (&cpu.scratch.get()?.packet, &settings().seed);
    let hash = IndexHash(packet.key.own_hash(seed));
    let entry = search(hash, |entry| entry == 0)?;
    let freed = control.free_slot.get().checked_sub(1);
    let index = freed.unwrap_or(control.unused_slot.get());
    let mut slot = maps::lock_slot(index).filter(|_| index < settings().slots)?;
    let (line, direct_lines) = (maps::slot_line(index)?, maps::direct_lines()?);
    slot.claim(line, packet, seed, ring::precise_time());
    let (hosts, qpn) = line.key();
    let position = DirectLines::position(hosts, qpn);
    if direct_lines.at(position).is_free() {
        direct_lines.slot(position).set(index);
        direct_lines.at(position).claim(hosts, qpn);
    }
    if let Some(headers) = maps::header_ring(index).filter(|_| settings().record != 0) {
        headers.claim(index, slot.generation);
    }
    if freed.is_some() {
        control.free_slot.set(slot.next_free);
    } else {
        control.unused_slot.set(index + 1);
        log::table_has_grown(index + 1, settings().slots);
    }
    drop(slot);
    publish(entry, hash.tag() | index);
    Some(index)
}

/// Carries out the [`Command`] that the frame holds.
#[inline(always)]
pub fn execute(hook: &impl Hook) -> Option<u32> {
    let (command, control) = (Command::from_bytes(hook.first_buffer().first()?), maps::control()?);
    if command.action == Command::READ_JIFFIES {
        // SAFETY: the helper takes no arguments.
        control.jiffies.set(unsafe { bpf_jiffies64() });
        return Some(Command::DONE);
    }
    let (mut slot, line) = (maps::lock_slot(command.slot)?, maps::hot_line(command.slot)?);
    match command.action {
        Command::RESET => slot.reset(line, control.coarse_clock()),
        Command::COPY => {
            slot.bring_up_to_date(line, control.coarse_clock());
            let mut spare = maps::lock_slot(settings().slots)?;
            // Not by assignment, which would go through the stack.
            spare.as_mut_bytes().copy_from_slice(slot.as_bytes());
        }
        _ => {
            slot.bring_up_to_date(line, control.coarse_clock());
            let frames = slot.frames() + slot.shared().contended[0].get();
            if !slot.is_used() || frames != command.frames || rocemon_lock_table() == 0 {
                return None;
            }
            evict(&mut slot, command.slot, control);
            slot.release(line);
            maps::slot_line(command.slot).inspect(|line| line.release());
            unlock(&control.table_lock);
        }
    }
    Some(Command::DONE)
}

#[inline(always)]
fn evict(slot: &mut SlotGuard, index: u32, control: &Control) {
    let hash = IndexHash(slot.key.own_hash(&settings().seed));
    if let Some(entry) = search(hash, |entry| entry == hash.tag() | index) {
        publish(entry, 0);
    }
    slot.shared().contended.iter().for_each(|counter| counter.set(0));
    window::release(index);
    slot.next_free = control.free_slot.get();
    control.free_slot.set(index + 1);
}
