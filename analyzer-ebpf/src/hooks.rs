//! What XDP and tc each offer of a frame.

use core::ffi::c_void;

use aya_ebpf::bindings::bpf_hdr_start_off::BPF_HDR_START_NET;
use aya_ebpf::bindings::{__sk_buff, xdp_md};
use aya_ebpf::helpers::generated::{
    bpf_probe_read_kernel, bpf_skb_load_bytes, bpf_skb_load_bytes_relative, bpf_xdp_get_buff_len,
    bpf_xdp_load_bytes,
};
use aya_ebpf::programs::TcContext;
use rocemon_common::wire::{Arrival, Link, Vlan};

use crate::frame::InPlace;
use crate::machine::{opaque, opaque_anew, read_once};
use crate::maps::BUFFER;

pub trait Hook: Copy {
    fn first_buffer(&self) -> InPlace;
    fn frame_len(&self) -> u32;
    fn arrival(&self) -> Arrival;

    /// # Safety
    /// `to` must have room for `len` bytes.
    unsafe fn load(&self, at: u32, to: *mut c_void, len: u32) -> i64;

    /// Copies `len` bytes from `at` on, or as many as fit. Returns how many, which is none unless the frame has them all.
    #[inline(always)]
    fn copy<const N: usize>(&self, at: u32, len: u32, to: &mut [u8; N]) -> u32 {
        // In this form the verifier sees that the length is neither 0 nor too large.
        let mut last = opaque((len as usize).wrapping_sub(1) as u32 as usize);
        if len == 0 {
            return 0;
        } else if last > N - 1 {
            last = N - 1;
        }
        let len = opaque(last) as u32 + 1;
        // SAFETY: `len` is within the buffer.
        let has_loaded = unsafe { self.load(at, to.as_mut_ptr().cast(), len) } == 0;
        // If the caller's test for 0 moved before the load, Linux 6.1 would believe that the length can be 0.
        if has_loaded { opaque_anew(len as usize) as u32 } else { 0 }
    }
}

#[inline(always)]
fn xdp_fields(context: &*mut xdp_md) -> &xdp_md {
    // SAFETY: the kernel passes a valid context.
    unsafe { &**context }
}

#[inline(always)]
fn xdp_buffer(context: &*mut xdp_md) -> InPlace {
    let fields = xdp_fields(context);
    InPlace {
        start: read_once(&fields.data) as usize as *const u8,
        end: read_once(&fields.data_end) as usize as *const u8,
    }
}

#[derive(Clone, Copy)]
pub struct Xdp(pub *mut xdp_md);

impl Hook for Xdp {
    #[inline(always)]
    fn first_buffer(&self) -> InPlace {
        xdp_buffer(&self.0)
    }

    #[inline(always)]
    fn frame_len(&self) -> u32 {
        // SAFETY: the kernel passes a valid context.
        unsafe { bpf_xdp_get_buff_len(self.0) as u32 }
    }

    #[inline(always)]
    fn arrival(&self) -> Arrival {
        Arrival { interface: read_once(&xdp_fields(&self.0).ingress_ifindex), vlan: Vlan::NONE }
    }

    #[inline(always)]
    unsafe fn load(&self, at: u32, to: *mut c_void, len: u32) -> i64 {
        // SAFETY: as the caller promises.
        unsafe { bpf_xdp_load_bytes(self.0, at, to, len) }
    }
}

/// XDP with the whole frame in one buffer, using nothing newer than Linux 5.15.
#[derive(Clone, Copy)]
pub struct FlatXdp(pub *mut xdp_md);

impl Hook for FlatXdp {
    #[inline(always)]
    fn first_buffer(&self) -> InPlace {
        xdp_buffer(&self.0)
    }

    #[inline(always)]
    fn frame_len(&self) -> u32 {
        self.first_buffer().len()
    }

    #[inline(always)]
    fn arrival(&self) -> Arrival {
        Arrival { interface: read_once(&xdp_fields(&self.0).ingress_ifindex), vlan: Vlan::NONE }
    }

    #[inline(always)]
    unsafe fn load(&self, at: u32, to: *mut c_void, len: u32) -> i64 {
        if at + len > self.frame_len() {
            return -1;
        }
        let from = self.first_buffer().start.wrapping_add(opaque(at as usize) % BUFFER);
        // SAFETY: as the caller promises, and the bytes lie inside the frame.
        unsafe { bpf_probe_read_kernel(to, len, from.cast()) }
    }
}

#[derive(Clone, Copy)]
pub struct Tc {
    skb: *mut __sk_buff,
    /// Bytes of link header that are not part of the frame.
    skipped: u32,
}

impl Tc {
    #[inline(always)]
    pub fn ethernet(context: TcContext) -> Self {
        Self { skb: context.skb.skb, skipped: 0 }
    }

    /// tc is not told how long the link header is, and IPoIB's has changed over the years, so this looks for the
    /// network header's first bytes at each length in use.
    #[inline(always)]
    pub fn from_network_header(context: TcContext) -> (Self, Link) {
        let mut hook = Self::ethernet(context);
        let skb = hook.skb.cast();
        let (mut wanted, mut found) = (0u64, 0u64);
        // SAFETY: `wanted` has room for eight bytes, and the helper checks the rest.
        unsafe { bpf_skb_load_bytes_relative(skb, 0, (&raw mut wanted).cast(), 8, BPF_HDR_START_NET) };
        for length in [0, 24, 4, 14] {
            // SAFETY: likewise.
            if unsafe { bpf_skb_load_bytes(skb, length, (&raw mut found).cast(), 8) } == 0 && found == wanted
            {
                hook.skipped = length;
                break;
            }
        }
        let link = Link::EtherType(u16::from_be(read_once(&hook.fields().protocol) as u16));
        (hook, link)
    }

    #[inline(always)]
    fn fields(&self) -> &__sk_buff {
        // SAFETY: the kernel passes a valid context.
        unsafe { &*self.skb }
    }
}

impl Hook for Tc {
    #[inline(always)]
    fn first_buffer(&self) -> InPlace {
        InPlace {
            start: read_once(&self.fields().data) as usize as *const u8,
            end: read_once(&self.fields().data_end) as usize as *const u8,
        }
    }

    #[inline(always)]
    fn frame_len(&self) -> u32 {
        read_once(&self.fields().len).saturating_sub(self.skipped)
    }

    #[inline(always)]
    fn arrival(&self) -> Arrival {
        let fields = self.fields();
        let is_tagged = read_once(&fields.vlan_present) != 0;
        let vlan = if is_tagged { Vlan::tagged(read_once(&fields.vlan_tci) as u16) } else { Vlan::NONE };
        Arrival { interface: read_once(&fields.ifindex), vlan }
    }

    #[inline(always)]
    unsafe fn load(&self, at: u32, to: *mut c_void, len: u32) -> i64 {
        // SAFETY: as the caller promises.
        unsafe { bpf_skb_load_bytes(self.skb.cast(), self.skipped + at, to, len) }
    }
}
