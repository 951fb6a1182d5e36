//! The ring buffer to userspace, which polls it: no record wakes anyone.

use core::ffi::c_void;

use aya_ebpf::bindings::{BPF_RB_AVAIL_DATA, BPF_RB_NO_WAKEUP};
use aya_ebpf::helpers::generated::{bpf_ktime_get_ns, bpf_ringbuf_output};
use rocemon_common::flow::{PacketFields, RecordedHeader};

use crate::log;
use crate::machine::{add_atomically, opaque};
use crate::maps::{self, BUFFER, Message, RING, settings};

/// Sends the first `len` bytes of `record`. False if the ring is full.
#[inline(always)]
pub fn send<T>(record: &T, len: usize) -> bool {
    let (ring, record) = (&raw const RING as *mut c_void, core::ptr::from_ref(record) as *mut c_void);
    // SAFETY: the verifier checks that `len` bytes are readable.
    unsafe { bpf_ringbuf_output(ring, record, len as u64, BPF_RB_NO_WAKEUP.into()) == 0 }
}

/// Sends a record that the judge needs, or counts it as dropped.
#[inline(always)]
pub fn send_needed<T>(record: &T) {
    if !send(record, size_of::<T>()) {
        count_dropped();
    }
}

/// Tells userspace that the judge has missed something, so that verdicts from now are uncertain.
#[inline(always)]
pub fn count_dropped() {
    if let Some(control) = maps::control() {
        add_atomically(&control.signals_dropped, 1);
        log::ring_is_full(control.signals_dropped.get());
    }
}

#[inline(always)]
pub fn send_setup(message: &Message) {
    send(message, size_of_val(&message.header) + opaque(message.header.len.into()) % BUFFER);
}

/// What the judge can do without may take up half of the ring.
#[inline(always)]
pub fn has_room_to_spare() -> bool {
    RING.query(BPF_RB_AVAIL_DATA.into()) < u64::from(settings().ring_bytes / 2)
}

/// Adds a packet to its flow's flight recorder, and passes that on if it is due.
#[inline(always)]
pub fn record(line: u32, time: u64, has_signal: bool, packet: &impl PacketFields) {
    if let Some(headers) = maps::slot_of_line(line).and_then(|slot| maps::header_ring(slot.get()))
        && headers.record(RecordedHeader::of(packet), time, has_signal)
        && has_room_to_spare()
    {
        send(headers, size_of_val(headers));
    }
}

#[inline(always)]
pub fn precise_time() -> u64 {
    let Some(control) = maps::control() else { return 0 };
    if settings().replaying != 0 {
        return control.time.get();
    }
    // SAFETY: the helper takes no arguments.
    unsafe { bpf_ktime_get_ns() }.wrapping_add(control.clock_offset.get())
}
