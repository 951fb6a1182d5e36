//! A driver for the benchmark from end to end. Its own time counts there, so it does as little as it can: WRITEs over
//! bare IPv4, on 1,024 connections whose state userspace has laid out.

use aya_ebpf::bindings::xdp_action::XDP_DROP;
use aya_ebpf::bindings::xdp_md;
use aya_ebpf::macros::{map, xdp};
use aya_ebpf::maps::Array;
use aya_ebpf::programs::XdpContext;

use crate::{HEADERS, SCRIPT, TARGET, bytes};

const CONNECTIONS: u32 = 1024;
/// The kernel allows 33 tail calls in one run.
const BURST: u32 = 32;

#[repr(C)]
struct Flood {
    sent: u32,
    script_len: u32,
    /// How many turns of an empty loop follow each burst.
    delay: u32,
}

#[repr(C)]
struct Connection {
    /// The requester and the responder.
    hosts: [u32; 2],
    step: u32,
    /// The PSN at which its script last began.
    psn: u32,
}

#[map]
static FLOOD: Array<Flood> = Array::with_max_entries(1, 0);
#[map]
static FLOODING: Array<Connection> = Array::with_max_entries(CONNECTIONS, 0);

#[xdp(frags)]
fn flood(context: XdpContext) -> u32 {
    for _ in 0..BURST {
        core::hint::black_box(send(context.ctx));
    }
    for turn in 0..FLOOD.get(0).map_or(0, |flood| flood.delay.min(1 << 14)) {
        core::hint::black_box(turn);
    }
    XDP_DROP
}

/// A tail call from a function returns to that function's caller.
#[inline(never)]
fn send(context: *mut xdp_md) -> u32 {
    let context = XdpContext::new(context);
    if rewrite(&context).is_some() {
        // SAFETY: nothing is left to do if the call succeeds.
        unsafe { TARGET.tail_call(&context, 0) };
    }
    core::hint::black_box(XDP_DROP)
}

/// Each round gives every connection its next packet, in an order of its own.
#[inline(always)]
fn rewrite(context: &XdpContext) -> Option<()> {
    // SAFETY: one CPU drives.
    let flood = unsafe { &mut *FLOOD.get_ptr_mut(0)? };
    let round = flood.sent / CONNECTIONS;
    let number = flood.sent.wrapping_mul(round.wrapping_mul(2_654_435_761) >> 8 | 1) % CONNECTIONS;
    // SAFETY: likewise.
    let connection = unsafe { &mut *FLOODING.get_ptr_mut(number)? };
    let &[opcode, offset, script_psns, udp_len, syndrome] = SCRIPT.get(connection.step)?;
    let psn = connection.psn.wrapping_add(offset) & 0xff_ffff;
    (flood.sent, connection.step) = (flood.sent + 1, connection.step + 1);
    if connection.step == flood.script_len {
        (connection.step, connection.psn) = (0, connection.psn.wrapping_add(script_psns));
    }

    let (frame, is_back) = (bytes::<HEADERS>(context, 0)?, u32::from(opcode >= 0x0d));
    let hosts = u64::from(connection.hosts[0]) << 32 | u64::from(connection.hosts[1]);
    frame[26..34].copy_from_slice(&if is_back == 0 { hosts } else { hosts.rotate_left(32) }.to_be_bytes());
    let mut set = |at: usize, value: u32| frame[at..at + 4].copy_from_slice(&value.to_be_bytes());
    set(16, (udp_len + 20) << 16 | round & 0xffff);
    set(34, (0xc000 | number) << 16 | 4791);
    set(38, udp_len << 16);
    set(42, opcode << 24 | 0xffff);
    set(46, 2 + 2 * number + is_back);
    set(50, psn);
    set(54, syndrome << 24);
    Some(())
}
