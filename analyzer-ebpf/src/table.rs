//! The flow table: a dense array of slots, and an index with three entries for each.
//!
//! A key may stand in either of two index lines. An entry holds a slot's number and a tag from the key's hash,
//! and is 0 when free. With the index a third full, only the slots run out.

use rocemon_common::probe::{Command, INDEX_LINE, SLOT_BITS};
use rocemon_common::wire::FlowKey;

use crate::frame::Memory;
use crate::hooks::Hook;
use crate::machine::{read_once, publish, try_lock, unlock};
use crate::maps::{self, settings};

pub const NONE: u32 = u32::MAX;
/// Stands for the table's own lock in [`rocemon_lock`].
const TABLE: u32 = u32::MAX - 1;
const SLOT_MASK: u32 = (1 << SLOT_BITS) - 1;
/// Enough for 99 flows in 100 when the table is full. The rest take the long way.
const GUESSES: usize = 5;
/// Some microseconds: far longer than any holder needs, unless its virtual CPU has been stopped.
const SPINS: u32 = 512;

#[derive(Clone, Copy)]
struct Bucket(u64);

impl Bucket {
    #[inline(always)]
    fn of(key: &FlowKey) -> Self {
        Self(key.hash(&settings().seed))
    }

    #[inline(always)]
    fn line(self, choice: usize) -> Option<&'static mut [u32; INDEX_LINE]> {
        let hash = if choice == 0 { self.0 } else { self.0.rotate_left(32).wrapping_mul(settings().seed[0]) };
        maps::index_line((((hash >> 32) * u64::from(settings().index_lines)) >> 32) as u32)
    }

    /// The entry of a line to try at this attempt.
    #[inline(always)]
    fn position(self, attempt: usize) -> usize {
        ((self.0 >> 28) as usize + attempt) % INDEX_LINE
    }

    #[inline(always)]
    fn tag(self) -> u32 {
        ((self.0 as u32) << 4 | 1 << SLOT_BITS) & !SLOT_MASK
    }

    #[inline(always)]
    fn slot_of(self, entry: u32) -> Option<u32> {
        Some(entry ^ self.tag()).filter(|&slot| slot <= SLOT_MASK)
    }

    /// The first of the key's entries that `accept` takes.
    #[inline(always)]
    fn search(self, mut accept: impl FnMut(u32) -> bool) -> Option<&'static mut u32> {
        for choice in 0..2 {
            let line = self.line(choice)?;
            for attempt in 0..INDEX_LINE {
                if accept(read_once(&line[self.position(attempt)])) {
                    return Some(&mut line[self.position(attempt)]);
                }
            }
        }
        None
    }
}

/// The slot that most likely holds `key`. The caller compares keys under the lock.
#[inline(always)]
pub fn guess(key: &FlowKey) -> Option<u32> {
    let bucket = Bucket::of(key);
    let line = bucket.line(0)?;
    (0..GUESSES).find_map(|attempt| bucket.slot_of(read_once(&line[bucket.position(attempt)])))
}

/// The slot of the packet in the scratch, or [`NONE`].
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn rocemon_find() -> u32 {
    let Some(scratch) = maps::scratch() else { return NONE };
    let key = &scratch.packet.key;
    let bucket = Bucket::of(key);
    let holds_key =
        |entry| bucket.slot_of(entry).and_then(maps::slot).is_some_and(|slot| slot.key.same_as(key));
    bucket.search(holds_key).map_or(NONE, |entry| read_once(entry) & SLOT_MASK)
}

/// Gives the packet in the scratch a slot, or returns [`NONE`].
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn rocemon_insert() -> u32 {
    let Some(control) = maps::control() else { return NONE };
    let is_full = read_once(&control.free_slot) == 0 && read_once(&control.unused_slot) >= settings().slots;
    // Adding a flow touches cold memory, so this lock is worth a longer wait than a slot's.
    if is_full || (0..16).all(|_| rocemon_lock(TABLE) == 0) {
        return NONE;
    }
    // Another CPU may have had the same flow's first packet.
    let mut index = rocemon_find();
    if index == NONE {
        index = claim().unwrap_or(NONE);
    }
    unlock(&mut control.table_lock);
    index
}

#[inline(always)]
fn claim() -> Option<u32> {
    let (packet, control) = (&maps::scratch()?.packet, maps::control()?);
    let bucket = Bucket::of(&packet.key);
    let entry = bucket.search(|entry| entry == 0)?;
    let index = read_once(&control.free_slot).checked_sub(1).unwrap_or(read_once(&control.unused_slot));
    let slot = maps::slot(index)?;
    if index >= settings().slots || rocemon_lock(index) == 0 {
        return None;
    }
    slot.claim(packet, read_once(&control.now));
    unlock(&mut slot.lock);
    if control.free_slot == 0 {
        control.unused_slot = index + 1;
    } else {
        control.free_slot = slot.next_free;
    }
    publish(entry, bucket.tag() | index);
    Some(index)
}

/// Returns 1 once it holds the lock of a slot, or of [`TABLE`]; 0 if it gives up.
#[unsafe(no_mangle)]
#[inline(never)]
pub extern "C" fn rocemon_lock(index: u32) -> u32 {
    let lock = match index {
        TABLE => maps::control().map(|control| &mut control.table_lock),
        _ => maps::slot(index).map(|slot| &mut slot.lock),
    };
    lock.is_some_and(|lock| (0..SPINS).any(|_| try_lock(lock))).into()
}

/// Carries out the [`Command`] that the frame holds.
#[inline(always)]
pub fn execute(hook: &impl Hook) -> Option<u32> {
    let memory = hook.first_buffer();
    let command = Command::from_bytes(memory.get(0)?);
    let (slot, spare, control) = (maps::slot(command.slot)?, maps::slot(settings().slots)?, maps::control()?);
    if rocemon_lock(command.slot) == 0 {
        return None;
    }
    let mut result = Some(Command::DONE);
    match command.action {
        Command::FORGET => slot.flow.forget(),
        Command::COPY => *spare = *slot,
        _ if slot.is_used() && slot.frames() == command.frames && rocemon_lock(TABLE) != 0 => {
            let bucket = Bucket::of(&slot.key);
            if let Some(entry) = bucket.search(|entry| entry == bucket.tag() | command.slot) {
                publish(entry, 0);
            }
            slot.release();
            (slot.next_free, control.free_slot) = (control.free_slot, command.slot + 1);
            unlock(&mut control.table_lock);
        }
        _ => result = None,
    }
    unlock(&mut slot.lock);
    result
}
