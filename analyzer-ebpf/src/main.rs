//! The probe's entry points. All protocol knowledge is in `rocemon-common`.
//!
//! Functions named `rocemon_*` that are not entry points are BPF global functions: the verifier checks each
//! once, however many paths lead to it. They take only numbers or the context, and find the rest in the maps.
//! Up to Linux 6.12 a chain of calls has 512 bytes of stack in all, of which an entry point may take half.
#![no_std]
#![no_main]
#![feature(asm_experimental_arch, core_intrinsics)]
#![allow(internal_features, reason = "the target has no other way to atomic read-modify-write")]

mod frame;
mod hooks;
mod machine;
mod maps;
mod ring;
mod table;
mod datapath;

use aya_ebpf::bindings::{TC_ACT_SHOT, TC_ACT_UNSPEC, xdp_action};
use aya_ebpf::macros::{classifier, xdp};
use aya_ebpf::programs::{TcContext, XdpContext};

use crate::hooks::{FlatXdp, Hook, Tc, Xdp};
use crate::maps::settings;

#[xdp(frags)]
fn rocemon_xdp(context: XdpContext) -> u32 {
    datapath::ethernet(&Xdp(context));
    xdp_verdict()
}

/// For kernels before 5.18, which have no frags.
#[xdp]
fn rocemon_xdp_flat(context: XdpContext) -> u32 {
    datapath::ethernet(&FlatXdp(context));
    xdp_verdict()
}

#[classifier]
fn rocemon_tc(context: TcContext) -> i32 {
    datapath::ethernet(&Tc::ethernet(context));
    tc_verdict()
}

/// For devices with no Ethernet header: IPoIB and tun.
#[classifier]
fn rocemon_tc_ip(context: TcContext) -> i32 {
    let (hook, link) = Tc::from_network_header(context);
    datapath::copied(&hook, link.to_bits(), hook.arrival(), hook.frame_len());
    tc_verdict()
}

/// Never attached: userspace runs it on a [`rocemon_common::probe::Command`].
#[xdp]
fn rocemon_command(context: XdpContext) -> u32 {
    table::execute(&FlatXdp(context)).unwrap_or(0)
}

#[inline(always)]
fn xdp_verdict() -> u32 {
    if settings().consume == 0 { xdp_action::XDP_PASS } else { xdp_action::XDP_DROP }
}

/// "Unspecified" lets other programs run. With `--consume` the loader attaches nothing at egress.
#[inline(always)]
fn tc_verdict() -> i32 {
    if settings().consume == 0 { TC_ACT_UNSPEC } else { TC_ACT_SHOT }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // The verifier refuses an endless loop, so a probe that could panic does not load.
    loop {}
}

#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";
