//! Programs for the benchmark: two baselines, and a driver that turns one frame into the traffic of many.
#![no_std]
#![no_main]
#![feature(core_intrinsics)]
#![allow(internal_features, reason = "the target has no other way to atomic read-modify-write")]

mod flood;

use core::intrinsics::{
    AtomicOrdering::{Relaxed, SeqCst},
    atomic_xadd,
};

use aya_ebpf::bindings::xdp_action::{XDP_DROP, XDP_PASS};
use aya_ebpf::helpers::generated::bpf_xdp_load_bytes;
use aya_ebpf::macros::{map, xdp};
use aya_ebpf::maps::{Array, HashMap, ProgramArray};
use aya_ebpf::programs::XdpContext;

/// Ethernet, IPv4, GRE with a sequence number, and ERSPAN III.
const ERSPAN_III: usize = 14 + 20 + 8 + 12;
const VLAN_TAG: usize = 4;
const HEADERS: usize = 58;
/// How much longer than IPv4's its header is.
const IPV6: usize = 20;

/// Connections; sent so far; the script's length; the form of the frames.
#[map]
static PLAN: Array<[u64; 4]> = Array::with_max_entries(1, 0);
/// Opcode, PSN, how many PSNs that end takes in all of the script, UDP length, and the syndrome or a READ's length.
#[map]
static SCRIPT: Array<[u32; 5]> = Array::with_max_entries(256, 0);
#[map]
static TARGET: ProgramArray = ProgramArray::with_max_entries(1, 0);
/// By the probe's flow key.
#[map]
static COUNTS: HashMap<[u64; 5], [u64; 2]> = HashMap::with_max_entries(131_072, 0);

#[xdp(frags)]
fn empty(_: XdpContext) -> u32 {
    XDP_PASS
}

#[xdp(frags)]
fn counter(context: XdpContext) -> u32 {
    let in_place = || match bytes::<HEADERS>(&context, 0)? {
        outer if outer[23] == 47 => count(bytes(&context, ERSPAN_III)?),
        tagged if tagged[12] == 0x81 => count(bytes(&context, VLAN_TAG)?),
        frame if frame[12] == 0x86 => count_ipv6(bytes(&context, 0)?),
        frame => count(frame),
    };
    in_place();
    XDP_PASS
}

/// For headers outside the first buffer.
#[xdp(frags)]
fn copying_counter(context: XdpContext) -> u32 {
    let mut copy = [0; HEADERS];
    // SAFETY: the buffer has room, and the helper checks the frame.
    if unsafe { bpf_xdp_load_bytes(context.ctx, 0, copy.as_mut_ptr().cast(), HEADERS as u32) } == 0 {
        count(&copy);
    }
    XDP_PASS
}

#[inline(always)]
fn count(frame: &[u8; HEADERS]) -> Option<()> {
    let word =
        |at: usize| u64::from(u32::from_ne_bytes([frame[at], frame[at + 1], frame[at + 2], frame[at + 3]]));
    let half = |at: usize| u16::from_be_bytes([frame[at], frame[at + 1]]);
    if (half(12), frame[23], half(36)) != (0x0800, 17, 4791) {
        return None;
    }
    add([0, word(26), 0, word(30), word(46)], half(38).into())
}

#[inline(always)]
fn count_ipv6(frame: &[u8; HEADERS + IPV6]) -> Option<()> {
    let word = |at: usize| u64::from_ne_bytes(frame[at..].first_chunk().copied().unwrap_or_default());
    let half = |at: usize| u16::from_be_bytes([frame[at], frame[at + 1]]);
    if (frame[20], half(56)) != (17, 4791) {
        return None;
    }
    add([word(22), word(30), word(38), word(46), u64::from(word(66) as u32)], half(58).into())
}

#[inline(always)]
fn add(key: [u64; 5], length: u64) -> Option<()> {
    let Some(counts) = COUNTS.get_ptr_mut(key) else { return COUNTS.insert(key, [1, length], 0).ok() };
    // SAFETY: the map's value is valid and aligned.
    unsafe {
        atomic_xadd::<u64, u64, { Relaxed }>(counts.cast(), 1);
        atomic_xadd::<u64, u64, { Relaxed }>(counts.cast::<u64>().add(1), length);
    }
    Some(())
}

/// Makes the next packet, and hands it to the program under test.
#[xdp(frags)]
fn drive(context: XdpContext) -> u32 {
    if plan().and_then(|plan| rewrite(&context, plan)).is_some() {
        // SAFETY: nothing is left to do if the call succeeds.
        unsafe { TARGET.tail_call(&context, 0) };
    }
    XDP_DROP
}

/// Each round gives every connection its script's next packet, in an order of its own that no prefetcher guesses.
#[inline(always)]
fn rewrite(context: &XdpContext, plan: &mut [u64; 4]) -> Option<()> {
    let [connections, sent, script_len, form] = plan.map(|field| field as u32);
    let (round, turn) = (sent.checked_div(connections)?, sent.checked_rem(connections)?);
    let stride = (round.wrapping_mul(2_654_435_761) >> 8).checked_rem(connections - 1)? | 1;
    let connection = turn.wrapping_mul(stride).checked_rem(connections)?;
    let position = round + connection.checked_rem(script_len)?;
    let &[opcode, offset, script_psns, udp_len, extension] = SCRIPT.get(position.checked_rem(script_len)?)?;
    let first_psn = connection.wrapping_mul(0x9e_3779);
    let psn = first_psn.wrapping_add(position.checked_div(script_len)? * script_psns + offset) & 0xff_ffff;
    // The top bit of a PSN marks the other end's requests.
    let is_back = u32::from(opcode >= 0x0d) ^ offset >> 23;

    let host = 0x0a00_0000 + connection % 32 * 2;
    let (src, dst) = (host + is_back, host + 1 - is_back);
    let set =
        |frame: &mut [u8], at: usize, value: u32| frame[at..at + 4].copy_from_slice(&value.to_be_bytes());
    let frame = match form {
        0 => Some(bytes::<{ HEADERS + 12 }>(context, 0)?),
        1 => Some(bytes(context, VLAN_TAG)?),
        2 => {
            set(bytes::<42>(context, 0)?, 38, sent);
            Some(bytes(context, ERSPAN_III)?)
        }
        3 => Some(bytes(context, IPV6)?),
        _ => None,
    };
    if let Some(frame) = frame {
        if form == 3 {
            set(frame, 14, src);
        } else {
            set(frame, 16, (udp_len + 20) << 16 | round & 0xffff);
            set(frame, 26, src);
        }
        set(frame, 30, dst);
        set(frame, 34, (0xc000 | connection) << 16 | 4791);
        set(frame, 38, udp_len << 16);
        set(frame, 42, opcode << 24 | 0xffff);
        set(frame, 46, 2 + 2 * connection + is_back);
        set(frame, 50, psn);
        // A SEND starts as an NVMe read does.
        set(frame, 54, if opcode == 0x04 { 0x0240_0000 } else { extension << 24 });
        set(frame, 66, if opcode == 0x04 { 0 } else { extension });
    }
    // An atomic waits for the work above. Otherwise only a program that reads the frame would, and be charged for it.
    // SAFETY: a reference is valid and aligned.
    unsafe { atomic_xadd::<u64, u64, { SeqCst }>(&mut plan[1], 1) };
    Some(())
}

#[inline(always)]
fn plan() -> Option<&'static mut [u64; 4]> {
    // SAFETY: one CPU drives.
    PLAN.get_ptr_mut(0).map(|plan| unsafe { &mut *plan })
}

#[inline(always)]
fn bytes<const N: usize>(context: &XdpContext, at: usize) -> Option<&'static mut [u8; N]> {
    let start = context.data() + at;
    // SAFETY: the bytes lie inside the packet.
    (start + N <= context.data_end()).then(|| unsafe { &mut *(start as *mut [u8; N]) })
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}

#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";
