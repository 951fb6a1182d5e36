//! A frame's way through the probe.

use rocemon_common::flow::{Slot, Urgency, step};
use rocemon_common::probe::{Control, Message};
use rocemon_common::tap::{Counters, Destination, classify, plain_fast_path, setup_message, fast_path};
use rocemon_common::wire::{Arrival, Bytes, Class, FlowKey, HEADER_BYTES, Link, Vlan};

use crate::frame::{Copied, Frame};
use crate::hooks::Hook;
use crate::machine::{add_atomically, read_once, try_lock, unlock};
use crate::maps::{self, settings};
use crate::{ring, table};

/// Enough for IPv6 inside IPv6. Headers that lie deeper take the long way.
const FAST_PATH_BYTES: u32 = 160;

/// Tries the short way in place, then on a copy, then the long way. The first is no function of its own, since
/// returns are slow where the kernel guards against their speculation.
#[inline(always)]
pub fn ethernet(hook: &impl Hook) {
    let (link, arrival) = origin(hook);
    let may_be_ordinary = settings().record == 0 && link == Link::Ethernet.to_bits();
    let mut is_done = None;
    if may_be_ordinary && settings().always_copy == 0 {
        let frame = Frame { memory: hook.first_buffer(), frame_len: || frame_len(hook) };
        is_done = plain_fast_path::<{ !cfg!(feature = "without-tunnels") }, _>(
            &frame,
            arrival,
            &settings().rules,
            &mut Maps,
        );
    }
    if is_done == Some(true) {
        return;
    }
    // Read again, or they would take up registers all the way here.
    let ((link, arrival), frame_len) = (origin(hook), frame_len(hook));
    if !(is_done.is_none() && may_be_ordinary && fast_path_on_copy(hook, arrival, frame_len)) {
        copied(hook, link, arrival, frame_len);
    }
}

#[inline(always)]
fn fast_path_on_copy(hook: &impl Hook, arrival: Arrival, frame_len: u32) -> bool {
    let Some(scratch) = maps::scratch() else { return false };
    let len = hook.copy(0, frame_len.min(FAST_PATH_BYTES), &mut scratch.message.bytes);
    let (interface, tag) = (arrival.interface, tag_of(arrival));
    match rocemon_plain_fast_path(len, frame_len, interface, tag) {
        NOT_PLAIN => rocemon_fast_path(len, frame_len, interface, tag) != 0,
        is_done => is_done != 0,
    }
}

#[inline(always)]
fn replayed() -> Option<&'static mut Control> {
    if settings().replaying == 0 { None } else { maps::control() }
}

/// The frame's link, in bits, and how it arrived.
#[inline(always)]
fn origin(hook: &impl Hook) -> (u32, Arrival) {
    match replayed() {
        Some(control) => (control.link, Arrival { interface: control.interface, vlan: Vlan::NONE }),
        None => (Link::Ethernet.to_bits(), hook.arrival()),
    }
}

#[inline(always)]
fn frame_len(hook: &impl Hook) -> u32 {
    replayed().map_or_else(|| hook.frame_len(), |control| control.frame_len)
}

/// The long way, which takes any frame. `link` is in bits.
#[inline(always)]
pub fn copied(hook: &impl Hook, link: u32, arrival: Arrival, frame_len: u32) -> Option<()> {
    let scratch = maps::scratch()?;
    let len = hook.copy(0, frame_len.min(HEADER_BYTES as u32), &mut scratch.message.bytes);
    let class = rocemon_classify_copy(link, len, frame_len, arrival.interface, tag_of(arrival));
    let has_message =
        if class == Class::Roce as u32 { rocemon_track() != 0 } else { class == Class::TcpSetup as u32 };
    if has_message && rocemon_locate_setup(class) != 0 {
        let (at, message) = (read_once(&scratch.message_at), &mut scratch.message);
        let len = read_once(&message.header.len).min(frame_len.saturating_sub(at));
        message.header.len = hook.copy(at, len, &mut message.bytes);
        ring::send_setup(message);
    }
    Some(())
}

/// An [`Arrival`] crosses a call as two numbers.
#[inline(always)]
fn tag_of(arrival: Arrival) -> u32 {
    arrival.vlan.tag().map_or(u32::MAX, u32::from)
}

#[inline(always)]
fn arrival_of(interface: u32, tag: u32) -> Arrival {
    Arrival { interface, vlan: u16::try_from(tag).map_or(Vlan::NONE, Vlan::tagged) }
}

#[inline(always)]
fn copy_in(message: &Message, len: u32, frame_len: u32) -> impl Bytes {
    Frame { memory: Copied { bytes: &message.bytes, len: len as usize }, frame_len: move || frame_len }
}

const NOT_PLAIN: u32 = 2;

/// Apart from [`rocemon_fast_path`], since together they would take too much stack.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn rocemon_plain_fast_path(len: u32, frame_len: u32, interface: u32, tag: u32) -> u32 {
    let Some(scratch) = maps::scratch() else { return 0 };
    let (frame, arrival) = (copy_in(&scratch.message, len, frame_len), arrival_of(interface, tag));
    plain_fast_path::<true, _>(&frame, arrival, &settings().rules, &mut Maps).map_or(NOT_PLAIN, u32::from)
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn rocemon_fast_path(len: u32, frame_len: u32, interface: u32, tag: u32) -> u32 {
    let Some(scratch) = maps::scratch() else { return 0 };
    let (frame, arrival) = (copy_in(&scratch.message, len, frame_len), arrival_of(interface, tag));
    fast_path(&frame, arrival, &settings().rules, &mut Maps).into()
}

/// Leaves the packet in the scratch, and returns its class.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn rocemon_classify_copy(link: u32, len: u32, frame_len: u32, interface: u32, tag: u32) -> u32 {
    let Some(scratch) = maps::scratch() else { return u32::MAX };
    let frame = copy_in(&scratch.message, len, frame_len);
    let (link, arrival) = (Link::from_bits(link), arrival_of(interface, tag));
    classify(&frame, link, arrival, &settings().rules, &mut scratch.packet, &mut scratch.counters) as u32
}

struct Maps;

impl Destination for Maps {
    /// The whole generation of a healthy packet: one index line, one lock, no clock and no ring.
    #[inline(always)]
    fn with_slot<T>(&mut self, key: &FlowKey, step: impl FnOnce(&mut Slot, u64) -> Option<T>) -> Option<T> {
        let slot = maps::slot(table::guess(key)?)?;
        let control = maps::control()?;
        if !try_lock(&mut slot.lock) {
            return None;
        }
        let outcome = step(slot, read_once(&control.now));
        unlock(&mut slot.lock);
        outcome
    }

    #[inline(always)]
    fn counters(&mut self) -> Option<&mut Counters> {
        maps::scratch().map(|scratch| &mut scratch.counters)
    }
}

/// Tracks the packet in the scratch, whatever that takes. Returns 1 if it is for the connection manager.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn rocemon_track() -> u32 {
    let Some(scratch) = maps::scratch() else { return 0 };
    let packet = &scratch.packet;
    let mut index = table::rocemon_find();
    if index == table::NONE {
        index = table::rocemon_insert();
    }
    let mut is_tracked = false;
    if let Some(slot) = maps::slot(index) {
        if table::rocemon_lock(index) != 0 {
            // The flow may have been evicted since it was found.
            is_tracked = slot.key.same_as(&packet.key) && rocemon_step(index) != 0;
            unlock(&mut slot.lock);
        } else {
            let is_message =
                packet.info.ends() && (packet.info.is_sequenced_request() || packet.info.is_datagram());
            add_atomically(&mut slot.contended_packets, 1);
            add_atomically(&mut slot.contended_bytes, packet.length.into());
            add_atomically(&mut slot.contended_messages, is_message.into());
            is_tracked = true;
        }
    }
    if !is_tracked {
        scratch.counters.count_untracked(packet.length);
    }
    packet.is_management().into()
}

/// Steps a locked slot. Its signal goes on the ring under the lock, so that a flow's signals stay in order.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn rocemon_step(index: u32) -> u32 {
    let (Some(scratch), Some(slot), Some(control)) = (maps::scratch(), maps::slot(index), maps::control())
    else {
        return 0;
    };
    let urgency = step(slot, &scratch.packet, read_once(&control.now), &mut scratch.signal);
    if urgency != Urgency::NoSignal || settings().record != 0 {
        return rocemon_report(index, urgency as u32);
    }
    1
}

#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn rocemon_report(index: u32, urgency: u32) -> u32 {
    let (Some(scratch), Some(slot), Some(control)) = (maps::scratch(), maps::slot(index), maps::control())
    else {
        return 0;
    };
    let (time, is_needed) = (ring::precise_time(control), urgency == Urgency::Needed as u32);
    if urgency != Urgency::NoSignal as u32 {
        (scratch.signal.slot, scratch.signal.time, scratch.signal.frame) = (index, time, control.frame);
        scratch.counters.count_signal(&scratch.signal);
        if is_needed {
            if !ring::send(&scratch.signal, size_of_val(&scratch.signal)) {
                add_atomically(&mut control.signals_dropped, 1);
            }
        } else if ring::has_room_to_spare() {
            ring::send(&scratch.signal, size_of_val(&scratch.signal));
        }
    }
    if settings().record != 0
        && let Some(headers) = maps::header_ring(index)
        && headers.record((index, slot.generation), &scratch.packet, time, is_needed)
        && ring::has_room_to_spare()
    {
        ring::send(headers, size_of_val(headers));
    }
    1
}

/// Starts a set-up record. Returns 0 if there is no message, or no room for it.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn rocemon_locate_setup(class: u32) -> u32 {
    let (Some(scratch), Some(control)) = (maps::scratch(), maps::control()) else { return 0 };
    let is_tcp = class == Class::TcpSetup as u32;
    let class = if is_tcp { Class::TcpSetup } else { Class::Roce };
    let Some((at, len)) = setup_message(class, &scratch.packet) else { return 0 };
    // A flood of these must not crowd out the signals of established flows.
    if !ring::has_room_to_spare() {
        scratch.counters.setups_dropped += 1;
        return 0;
    }
    let header = &mut scratch.message.header;
    (header.time, header.frame, header.packet) = (ring::precise_time(control), control.frame, scratch.packet);
    (header.is_tcp, header.len, scratch.message_at) = (is_tcp.into(), len, at);
    1
}
