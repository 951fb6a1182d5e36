//! The way of an ordinary frame. It runs the same parser as [`super::classify`], but into local variables and
//! with no interest in why a frame fails, so that the compiler keeps only a short straight line of it.

use super::{Counters, Rules};
use crate::flow::{Slot, fast_step};
use crate::wire::{Arrival, Bytes, Class, FlowKey, Headers, Link, Mirror, Plain, parse};

pub trait Destination {
    /// Lends `step` the slot that most likely holds this flow, and the time. `None` if there is none to lend.
    fn with_slot<T>(&mut self, key: &FlowKey, step: impl FnOnce(&mut Slot, u64) -> Option<T>) -> Option<T>;
    fn counters(&mut self) -> Option<&mut Counters>;
}

/// Deals with an Ethernet frame that is in order or is not RoCE. False means that nothing was done. Try
/// [`plain_fast_path`] first, which is faster.
#[inline(always)]
pub fn fast_path<B: Bytes + ?Sized>(
    frame: &B,
    arrival: Arrival,
    rules: &Rules,
    to: &mut impl Destination,
) -> bool {
    let mut packet = Headers::default();
    let class = parse::<1, B>(frame, Link::Ethernet, arrival, &rules.ports, &mut packet);
    if class != Class::Roce {
        return count_other(class, &packet.mirror, to);
    }
    // An AETH that is not in the probe's short copy may yet be in the frame.
    packet.extension != Headers::TRUNCATED
        && track(frame, &packet.key, &packet, || (class, packet), rules, to)
}

/// As [`fast_path`], for a [`Plain`] frame, bare or, with `ERSPAN`, in that; `None` for another. The probe does no
/// more in place: with offsets that vary, packet pointers take the verifier of Linux 6.1 past its million steps.
#[inline(always)]
pub fn plain_fast_path<const ERSPAN: bool, B: Bytes + ?Sized>(
    frame: &B,
    arrival: Arrival,
    rules: &Rules,
    to: &mut impl Destination,
) -> Option<bool> {
    let plain = Plain::of(frame, arrival)?;
    // Two copies of the code, so that a bare frame pays nothing for the other.
    if ERSPAN && plain.is_gre() {
        deliver(frame, plain.mirrored(frame, &rules.ports)?, rules, to)
    } else {
        deliver(frame, plain, rules, to)
    }
}

#[inline(always)]
fn deliver<B: Bytes + ?Sized>(
    frame: &B,
    plain: Plain<'_>,
    rules: &Rules,
    to: &mut impl Destination,
) -> Option<bool> {
    let Some(key) = plain.likely_flow(&rules.ports) else {
        let (class, _) = plain.parse(&rules.ports);
        return (class != Class::TunnelTooDeep).then(|| count_other(class, &plain.so_far().mirror, to));
    };
    // Parsed once the slot is at hand, since the probe has too few registers to carry the fields that far.
    Some(track(
        frame,
        &key,
        plain.so_far(),
        #[inline(always)]
        || plain.parse(&rules.ports),
        rules,
        to,
    ))
}

/// `outside` needs only what comes before the packet's network header.
#[inline(always)]
fn track<B: Bytes + ?Sized>(
    frame: &B,
    key: &FlowKey,
    outside: &Headers,
    parse: impl FnOnce() -> (Class, Headers),
    rules: &Rules,
    to: &mut impl Destination,
) -> bool {
    if !rules.filter.admits_tags(outside) {
        return false;
    }
    let stepped = to.with_slot(
        key,
        #[inline(always)]
        |slot, now| {
            let (class, packet) = parse();
            (class == Class::Roce && slot.key.same_as(&packet.key) && fast_step(&mut slot.flow, &packet, now))
                .then(|| packet.end())
        },
    );
    let Some(end) = stepped else { return false };
    count(Class::Roce, frame.is_shorter_than(end), &outside.mirror, to);
    true
}

#[inline(always)]
fn count_other(class: Class, mirror: &Mirror, to: &mut impl Destination) -> bool {
    let needs_no_more = matches!(class, Class::Tcp | Class::Udp | Class::Ip | Class::NonIp);
    if needs_no_more {
        count(class, false, mirror, to);
    }
    needs_no_more
}

#[inline(always)]
fn count(class: Class, is_cut: bool, mirror: &Mirror, to: &mut impl Destination) {
    if let Some(counters) = to.counters() {
        counters.frames[class as usize % Class::COUNT] += 1;
        if is_cut {
            counters.truncated += 1;
        }
        if mirror.kind >= Mirror::SESSION {
            counters.count_erspan(mirror);
        }
    }
}
