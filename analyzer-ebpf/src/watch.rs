//! A frame's way through the probe.

use core::cell::Cell;

use rocemon_common::flow::{Urgency, step, step_in_order};
use rocemon_common::tap::{classify, setup_message};
use rocemon_common::wire::{Arrival, Class, HEADER_BYTES, Headers, Link, Vlan};

use crate::frame::{Copied, Frame};
use crate::hooks::Hook;
use crate::machine::{add_atomically, fresh, try_lock, unlock};
use crate::maps::{self, settings};
use crate::{ring, table};

#[inline(always)]
pub fn ethernet(hook: &impl Hook) -> Option<()> {
    let (mut frame_len, mut arrival) = (hook.frame_len(), hook.arrival());
    if settings().replaying != 0 {
        let control = maps::control()?;
        (frame_len, arrival.interface) = (control.frame_len, control.interface);
        // The kernel takes no frame shorter than an Ethernet header, so replay pads those.
        if control.link != Link::Ethernet.to_bits() || frame_len < 14 {
            return copied(hook, Link::from_bits(control.link), frame_len);
        }
    }
    let memory = hook.first_buffer();
    let in_first_buffer = memory.end - memory.start;
    if settings().always_copy != 0 || (in_first_buffer < HEADER_BYTES && in_first_buffer < frame_len as usize)
    {
        return copied(hook, Link::Ethernet, frame_len);
    }

    let scratch = maps::scratch()?;
    let frame =
        Frame { memory, frame_len: frame_len as usize, laundry: Cell::from_mut(&mut scratch.laundry) };
    let class = classify(
        &frame,
        Link::Ethernet,
        arrival,
        &settings().rules,
        &mut scratch.packet,
        &mut scratch.counters,
    );
    if follow_up(class, &scratch.packet) {
        pass_setup(hook, frame_len)?;
    }
    Some(())
}

/// For frames whose headers are not all in the first buffer.
#[inline(always)]
pub fn copied(hook: &impl Hook, link: Link, frame_len: u32) -> Option<()> {
    let scratch = maps::scratch()?;
    let len = hook.copy(0, frame_len.min(HEADER_BYTES as u32), &mut scratch.message.bytes);
    let arrival = hook.arrival();
    let interface = if settings().replaying == 0 { arrival.interface } else { maps::control()?.interface };
    let tag = arrival.vlan.tag().map_or(u32::MAX, u32::from);
    if rocemon_watch_copy(link.to_bits(), len, frame_len, interface, tag) != 0 {
        pass_setup(hook, frame_len)?;
    }
    Some(())
}

/// Returns what [`follow_up`] does.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn rocemon_watch_copy(link: u32, len: u32, frame_len: u32, interface: u32, tag: u32) -> u32 {
    let Some(scratch) = maps::scratch() else { return 0 };
    let memory = Copied { bytes: &scratch.message.bytes, len: len as usize };
    let frame =
        Frame { memory, frame_len: frame_len as usize, laundry: Cell::from_mut(&mut scratch.laundry) };
    let arrival = Arrival { interface, vlan: u16::try_from(tag).map_or(Vlan::NONE, Vlan::tagged) };
    let (link, rules) = (Link::from_bits(link), &settings().rules);
    let class = classify(&frame, link, arrival, rules, &mut scratch.packet, &mut scratch.counters);
    follow_up(class, &scratch.packet).into()
}

/// Tracks a RoCE packet. True if the frame holds a set-up message, whose place is then noted in the scratch.
#[inline(always)]
fn follow_up(class: Class, packet: &Headers) -> bool {
    if class == Class::Roce {
        if settings().record == 0 && track_in_order(packet).is_some() {
            return false;
        }
        if rocemon_track() == 0 {
            return false;
        }
    } else if class != Class::TcpSetup {
        return false;
    }
    rocemon_locate_setup((class == Class::TcpSetup).into()) != 0
}

/// The whole life of a healthy packet: one index entry, one lock, no clock and no ring. `None` changes nothing.
#[inline(always)]
fn track_in_order(packet: &Headers) -> Option<()> {
    let slot = maps::slot(table::guess(&packet.key)?)?;
    let now = fresh(&maps::control()?.now);
    if !try_lock(&mut slot.lock) {
        return None;
    }
    let is_done = slot.key.same_as(&packet.key) && step_in_order(&mut slot.flow, packet, now);
    unlock(&mut slot.lock);
    is_done.then_some(())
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
                packet.traits.ends() && (packet.traits.is_sequenced_request() || packet.traits.is_datagram());
            add_atomically(&mut slot.spilled_packets, 1);
            add_atomically(&mut slot.spilled_bytes, packet.length.into());
            add_atomically(&mut slot.spilled_messages, is_message.into());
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
    let urgency = step(slot, &scratch.packet, fresh(&control.now), &mut scratch.signal);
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
        && headers.record((index, slot.life), &scratch.packet, time, is_needed)
        && ring::has_room_to_spare()
    {
        ring::send(headers, size_of_val(headers));
    }
    1
}

/// Starts a set-up record. Returns 0 if there is no message, or no room for it.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn rocemon_locate_setup(is_tcp: u32) -> u32 {
    let (Some(scratch), Some(control)) = (maps::scratch(), maps::control()) else { return 0 };
    let class = if is_tcp == 0 { Class::Roce } else { Class::TcpSetup };
    let Some((at, len)) = setup_message(class, &scratch.packet) else { return 0 };
    // A flood of these must not crowd out the signals of established flows.
    if !ring::has_room_to_spare() {
        scratch.counters.setups_dropped += 1;
        return 0;
    }
    let header = &mut scratch.message.header;
    (header.time, header.frame, header.packet) = (ring::precise_time(control), control.frame, scratch.packet);
    (header.is_tcp, header.len, scratch.laundry) = (is_tcp, len, at.into());
    1
}

#[inline(always)]
fn pass_setup(hook: &impl Hook, frame_len: u32) -> Option<()> {
    let scratch = maps::scratch()?;
    let (at, message) = (fresh(&scratch.laundry) as u32, &mut scratch.message);
    message.header.len =
        hook.copy(at, message.header.len.min(frame_len.saturating_sub(at)), &mut message.bytes);
    ring::send_setup(message);
    Some(())
}
