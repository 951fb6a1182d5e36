//! The ring buffer to userspace, which polls it: no record wakes anyone.

use core::ffi::c_void;

use aya_ebpf::bindings::{BPF_RB_AVAIL_DATA, BPF_RB_NO_WAKEUP};
use aya_ebpf::helpers::generated::{bpf_ktime_get_ns, bpf_ringbuf_output};
use rocemon_common::probe::{BUFFER, Control, Message};

use crate::machine::{read_once, opaque};
use crate::maps::{RING, settings};

/// Sends the first `len` bytes of `record`. False if the ring is full.
#[inline(always)]
pub fn send<T>(record: &T, len: usize) -> bool {
    let (ring, record) = (&raw const RING as *mut c_void, core::ptr::from_ref(record) as *mut c_void);
    // SAFETY: the verifier checks that `len` bytes are readable.
    unsafe { bpf_ringbuf_output(ring, record, len as u64, BPF_RB_NO_WAKEUP.into()) == 0 }
}

#[inline(always)]
pub fn send_setup(message: &Message) {
    let len = opaque(message.header.len as usize | 1) % BUFFER;
    send(message, size_of_val(&message.header) + len);
}

/// What the judge can do without may take up half of the ring.
#[inline(always)]
pub fn has_room_to_spare() -> bool {
    RING.query(BPF_RB_AVAIL_DATA.into()) < u64::from(settings().ring_bytes / 2)
}

#[inline(always)]
pub fn precise_time(control: &Control) -> u64 {
    if settings().replaying != 0 {
        return control.now;
    }
    // SAFETY: the helper takes no arguments.
    unsafe { bpf_ktime_get_ns() }.wrapping_add(read_once(&control.clock_offset))
}
