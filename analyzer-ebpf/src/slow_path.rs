//! Takes any frame: copies its headers, parses them, finds or adds its flow, and steps that under its lock.

use core::cell::Cell;

use rocemon_common::flow::{Parsed, Urgency, fast_step};
use rocemon_common::probe::{Contended, RecordKind};
use rocemon_common::tap::{self, NeighbourMessage, setup_message};
use rocemon_common::wire::{Arrival, Bytes, Class, HEADER_BYTES, Link, Psn, Vlan};

use crate::datapath::{Around, cpu_number};
use crate::frame::Copied;
use crate::hooks::Hook;
use crate::machine::{add_atomically, global, swap};
use crate::maps::{self, Cpu, settings};
use crate::{ring, stages, table, window};

/// `link` is in bits.
#[inline(always)]
pub fn take(cpu: &mut Cpu, hook: &impl Hook, link: u32, arrival: Arrival, frame_len: u32) -> Option<()> {
    let scratch = cpu.scratch.get()?;
    let first_buffer_len = if settings().replaying == 0 { hook.first_buffer().len() } else { frame_len };
    (scratch.packet.frame_len, scratch.packet.first_buffer_len) = (frame_len, first_buffer_len);
    let len = hook.copy(0, frame_len.min(HEADER_BYTES as u32), &mut scratch.message.bytes);
    let class = classify(cpu, link, len, arrival.interface, arrival.vlan.tag().map_or(u32::MAX, u32::from));
    if class == Class::Roce as u32 {
        let line = find_or_predict(cpu);
        if line == PREDICTED {
            return Some(());
        }
        track(cpu, line);
    } else if class == Class::Dropped as u32 {
        report_sighting(cpu, RecordKind::DROPPED.0, 0);
        return Some(());
    } else if class == Class::Neighbour as u32 {
        report_neighbour(cpu, len);
        return Some(());
    } else if class != Class::TcpSetup as u32 {
        return Some(());
    }
    let packet = &cpu.scratch.get()?.packet;
    if (class == Class::TcpSetup as u32 || packet.is_management()) && locate_setup(cpu, class) != 0 {
        let scratch = cpu.scratch.get()?;
        let (at, message) = (scratch.message_at, &mut scratch.message);
        let len = u32::from(message.header.len).min(frame_len.saturating_sub(at));
        message.header.len = hook.copy(at, len, &mut message.bytes) as u16;
        ring::send_setup(message);
    }
    Some(())
}

global! {
    /// Parses the `len` bytes in the scratch, leaves the packet there, and returns its class. `tag` is a VLAN tag that
    /// the device has stripped, if it fits 16 bits.
    fn classify as rocemon_classify(cpu, link: u32, len: u32, interface: u32, tag: u32) -> u32 {
        let Some((scratch, counters)) = cpu.scratch.get().zip(cpu.counters.get()) else { return u32::MAX };
        let frame = Copied { bytes: &scratch.message.bytes, len: len as usize, barrier: &scratch.verifier_barrier };
        let arrival = Arrival { interface, vlan: u16::try_from(tag).map_or(Vlan::NONE, Vlan::tagged) };
        tap::classify(&frame, Link::from_bits(link), arrival, &settings().rules, &mut scratch.packet, counters, ring::precise_time) as u32
    }
}

const PREDICTED: u32 = table::NONE - 1;

global! {
    /// The line of the packet in the scratch, or [`table::NONE`]. The fast path cannot read every form of frame, so the
    /// packet may still be just what its flow expects: then it is counted, and the result is [`PREDICTED`].
    fn find_or_predict as rocemon_find_or_predict(cpu) -> u32 {
        let number = table::find(cpu);
        let (Some(scratch), Some(line)) = (cpu.scratch.get(), maps::line(number)) else { return table::NONE };
        let packet = &Parsed { headers: &scratch.packet, seed: &settings().seed, cpu: cpu_number() };
        if !fast_step::<false>(line, packet, &Around::<false>(&Cell::new(number))) {
            return number;
        } else if settings().record != 0 {
            ring::record(number, ring::precise_time(), false, packet);
        }
        PREDICTED
    }
}

/// Counts the packet in the scratch, whose flow was found at this `line` or not at all. A flow that is evicted between
/// being found and being locked is added again.
#[inline(always)]
fn track(cpu: &mut Cpu, line: u32) -> Option<()> {
    if line != table::NONE && step(cpu, line) != 0 {
        return Some(());
    }
    let line = table::insert(cpu);
    if line == table::NONE || step(cpu, line) == 0 {
        cpu.counters.get()?.count_untracked(&cpu.scratch.get()?.packet);
    }
    Some(())
}

global! {
    /// Steps the flow that has this line over the packet in the scratch. Returns 0 if it has not counted the packet.
    fn step as rocemon_step(cpu, line: u32) -> u32 {
        step_locked(cpu, line).is_some().into()
    }
}

#[inline(always)]
fn step_locked(cpu: &mut Cpu, line: u32) -> Option<()> {
    let index = maps::slot_of_line(line)?.get();
    let Some(slot) = maps::lock_slot(index) else {
        return (count_contended(cpu, index, line) != 0).then_some(());
    };
    if unpack(cpu, index, line) == 0 {
        return None;
    }
    // Before the flow's first packet has been stepped, they would hide that it is the first.
    let has_contended =
        slot.contended.get() != Contended::NONE.0 && cpu.scratch.get()?.slot.flow.packets != 0;
    if has_contended {
        Contended(swap(&slot.contended, Contended::NONE.0)).add_to(&mut cpu.scratch.get()?.slot.flow);
    }
    let urgency = stages::run(cpu, index, line, has_contended);
    if cpu.scratch.get().is_some_and(|it| it.slot.flow.needs_window(&it.packet, &it.window)) {
        window::update(cpu, index, line);
    }
    if cpu.scratch.get().is_some_and(|scratch| scratch.window.is_duplicate) {
        follow_copy(cpu);
    } else if cpu.scratch.get().is_some_and(|it| it.slot.flow.may_be_storage(&it.packet)) {
        step_storage(cpu, line);
    }
    pack(cpu, index);
    // Under the lock, so that a flow's signals stay in order.
    if urgency != Urgency::NoSignal as u32 || settings().record != 0 {
        report(cpu, line, urgency);
    }
    Some(())
}

global! {
    /// Unpacks a locked slot into the scratch, with what its window says. Returns 0 if it is not the packet's.
    fn unpack as rocemon_unpack(cpu, index: u32, line: u32) -> u32 {
        let Some(scratch) = cpu.scratch.get() else { return 0 };
        let Some(stored) = table::slot_if_it_holds(index, line, &scratch.packet.key) else { return 0 };
        table::unpack(index, stored, &mut scratch.slot);
        window::look_up(scratch, index);
        1
    }
}

global! {
    fn pack as rocemon_pack(cpu, index: u32) -> u32 {
        if let Some((scratch, stored)) = cpu.scratch.get().zip(maps::slot(index)) {
            table::pack(index, stored, &mut scratch.slot);
        }
        0
    }
}

global! {
    /// For a packet whose slot stayed locked for too long. Returns 0 if it has not counted the packet.
    fn count_contended as rocemon_count_contended(cpu, index: u32, line: u32) -> u32 {
        let Some(packet) = cpu.scratch.get().map(|scratch| &scratch.packet) else { return 0 };
        let Some(slot) = table::slot_if_it_holds(index, line, &packet.key) else { return 0 };
        let add = || Contended(add_atomically(&slot.contended, Contended::of(packet).0));
        (Contended(slot.contended.get()).has_room() && !add().is_closed()).into()
    }
}

global! {
    /// For the duplicate in the scratch: see `Slot::follow_copy`.
    fn follow_copy as rocemon_follow_copy(cpu) -> u32 {
        if let Some(expected) = cpu.scratch.get().and_then(|it| it.slot.follow_copy(&it.packet)) {
            report_sighting(cpu, RecordKind::COPY.0, expected.get());
        }
        0
    }
}

global! {
    /// Reports the packet in the scratch if it is sampled, unless that would crowd out the judge's signals.
    fn step_storage as rocemon_step_storage(cpu, line: u32) -> u32 {
        let (Some(it), Some(line)) = (cpu.scratch.get(), maps::line(line)) else { return 0 };
        let len = (it.packet.frame_len as usize).min(HEADER_BYTES);
        let frame = Copied { bytes: &it.message.bytes, len, barrier: &it.verifier_barrier };
        let start = frame.get(it.packet.payload_at());
        if it.slot.flow.step_storage(line, &it.packet, start, &it.news.signal, &mut it.storage) && ring::has_room_to_spare() {
            ring::send(&it.storage, size_of_val(&it.storage));
        }
        0
    }
}

global! {
    /// Sends the packet in the scratch, unless that would crowd out the judge's signals.
    fn report_sighting as rocemon_report_sighting(cpu, kind: u32, expected: u32) -> u32 {
        let time = ring::precise_time();
        if let Some(scratch) = cpu.scratch.get().filter(|_| ring::has_room_to_spare()) {
            let sighting = &mut scratch.sighting;
            (sighting.kind, sighting.expected, sighting.time) = (RecordKind(kind), Psn::new(expected), time);
            sighting.packet = scratch.packet;
            ring::send(sighting, size_of_val(sighting));
        }
        0
    }
}

global! {
    /// Sends what the `len` bytes in the scratch say of a neighbour, unless that would crowd out the judge's signals.
    fn report_neighbour as rocemon_report_neighbour(cpu, len: u32) -> u32 {
        let time = ring::precise_time();
        let Some(scratch) = cpu.scratch.get() else { return 0 };
        let frame = Copied { bytes: &scratch.message.bytes, len: len as usize, barrier: &scratch.verifier_barrier };
        if let Some(message) = NeighbourMessage::read(&frame, &scratch.packet, time) && ring::has_room_to_spare() {
            ring::send(&message, size_of_val(&message));
        }
        0
    }
}

global! {
    /// Sends the signal in the scratch, and records its packet.
    fn report as rocemon_report(cpu, line: u32, urgency: u32) -> u32 {
        let (Some(scratch), Some(counters)) = (cpu.scratch.get(), cpu.counters.get()) else { return 0 };
        let (signal, is_needed) = (&scratch.news.signal, urgency == Urgency::Needed as u32);
        if is_needed {
            counters.count_signal(signal);
            maps::asked_for().inspect(|asked_for| asked_for.note(signal));
            ring::send_needed(signal);
        } else if urgency == Urgency::Optional as u32 && ring::has_room_to_spare() {
            ring::send(signal, size_of_val(signal));
        }
        if settings().record != 0 {
            ring::record(line, signal.time, is_needed, &Parsed { headers: &scratch.packet, seed: &settings().seed, cpu: 0 });
        }
        0
    }
}

global! {
    /// Starts a set-up record. Returns 0 if there is no message, or no room for it.
    fn locate_setup as rocemon_locate_setup(cpu, class: u32) -> u32 {
        let (Some((scratch, counters)), Some(control)) = (cpu.scratch.get().zip(cpu.counters.get()), maps::control()) else { return 0 };
        let is_tcp = class == Class::TcpSetup as u32;
        let class = if is_tcp { Class::TcpSetup } else { Class::Roce };
        let Some((at, len)) = setup_message(class, &scratch.packet) else { return 0 };
        // A flood of these must not crowd out the signals of established flows.
        if !ring::has_room_to_spare() {
            counters.setups_dropped += 1;
            return 0;
        }
        let header = &mut scratch.message.header;
        (header.kind, header.time, header.frame) = (RecordKind::SETUP, ring::precise_time(), control.frame.get());
        (header.packet, header.is_tcp, header.len) = (scratch.packet, is_tcp.into(), len as u16);
        scratch.message_at = at;
        1
    }
}
