//! The probe's entry points. All protocol knowledge is in `rocemon-common`.
//!
//! The fast path is inlined into the entry points, since a return is slow where the kernel guards against its
//! speculation. The slow path is made of [global functions](machine::global).
#![no_std]
#![no_main]
#![feature(asm_experimental_arch, core_intrinsics)]
#![allow(internal_features, reason = "the target has no other way to atomic read-modify-write")]

mod command;
mod datapath;
mod frame;
mod hooks;
mod log;
mod machine;
mod maps;
mod ring;
mod slow_path;
mod stages;
mod table;
mod window;

use aya_ebpf::bindings::{TC_ACT_SHOT, TC_ACT_UNSPEC};
use aya_ebpf::macros::{classifier, xdp};
use aya_ebpf::programs::{TcContext, XdpContext};

use crate::hooks::{FlatXdp, Hook, Tc, Xdp};
use crate::maps::{Cpu, settings, xdp_verdict};

#[xdp(frags)]
#[inline(always)]
fn rocemon_xdp(context: XdpContext) -> u32 {
    // SAFETY: this is an entry point.
    let cpu = &mut unsafe { Cpu::enter() };
    datapath::ethernet(cpu, &Xdp(context.ctx));
    xdp_verdict()
}

/// For kernels before 5.18, which have no frags.
#[xdp]
#[inline(always)]
fn rocemon_xdp_flat(context: XdpContext) -> u32 {
    // SAFETY: this is an entry point.
    let cpu = &mut unsafe { Cpu::enter() };
    datapath::ethernet(cpu, &FlatXdp(context.ctx));
    xdp_verdict()
}

#[classifier]
#[inline(always)]
fn rocemon_tc(context: TcContext) -> i32 {
    // SAFETY: this is an entry point.
    let cpu = &mut unsafe { Cpu::enter() };
    datapath::ethernet(cpu, &Tc::ethernet(context));
    tc_verdict()
}

/// For devices with no Ethernet header: IPoIB and tun.
#[classifier]
#[inline(always)]
fn rocemon_tc_ip(context: TcContext) -> i32 {
    // SAFETY: this is an entry point.
    let cpu = &mut unsafe { Cpu::enter() };
    let (hook, link) = Tc::from_network_header(context);
    slow_path::take(cpu, &hook, link.to_bits(), hook.arrival(), hook.frame_len());
    tc_verdict()
}

/// Never attached: userspace runs it on a [`rocemon_common::probe::Command`].
#[xdp]
#[inline(always)]
fn rocemon_command(context: XdpContext) -> u32 {
    command::execute(&FlatXdp(context.ctx)).unwrap_or(0)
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
