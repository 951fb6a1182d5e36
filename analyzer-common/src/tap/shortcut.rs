//! The way of an ordinary frame. It runs the same parser as [`super::classify`], but into local variables and
//! with no interest in why a frame fails, so that the compiler keeps only a short straight line of it.

use super::{Counters, Rules};
use crate::wire::{Arrival, Bytes, Class, Headers, Link, Mirror, Plain, parse, parse_mirrored};

pub trait Destination {
    /// Takes a packet if it is the next in order of a known flow. If not, it changes nothing.
    fn track_in_order(&mut self, packet: &Headers) -> bool;
    fn counters(&mut self) -> Option<&mut Counters>;
}

/// Deals with an Ethernet frame that is in order or is not RoCE. False means that nothing was done.
#[inline(always)]
pub fn shortcut<B: Bytes + ?Sized>(
    frame: &B,
    arrival: Arrival,
    rules: &Rules,
    to: &mut impl Destination,
) -> bool {
    if let Some(is_done) = plain_shortcut(frame, arrival, rules, to) {
        return is_done;
    }
    let mut packet = Headers::default();
    let class = parse::<1, B>(frame, Link::Ethernet, arrival, &rules.ports, &mut packet);
    deliver(frame, class, &packet, rules, to)
}

/// As [`shortcut`], for a [`Plain`] frame, bare or in ERSPAN; `None` for another. The probe does no more in place:
/// with offsets that vary, packet pointers take the verifier of Linux 6.1 past its million steps.
#[inline(always)]
pub fn plain_shortcut<B: Bytes + ?Sized>(
    frame: &B,
    arrival: Arrival,
    rules: &Rules,
    to: &mut impl Destination,
) -> Option<bool> {
    let mut packet = Headers::default();
    let head = Plain::of(frame, 0)?;
    let class = parse::<0, _>(&head, Link::Ethernet, arrival, &rules.ports, &mut packet);
    if class != Class::TunnelTooDeep {
        return Some(deliver(frame, class, &packet, rules, to));
    }
    let mut packet = Headers::default();
    let class = parse_mirrored(frame, &head, arrival, &rules.ports, &mut packet)?;
    Some(deliver(frame, class, &packet, rules, to))
}

#[inline(always)]
fn deliver<B: Bytes + ?Sized>(
    frame: &B,
    class: Class,
    packet: &Headers,
    rules: &Rules,
    to: &mut impl Destination,
) -> bool {
    let is_taken = match class {
        Class::Roce => {
            (rules.filtering == 0 || rules.filter.admits(class, packet)) && to.track_in_order(packet)
        }
        _ => matches!(class, Class::Tcp | Class::Udp | Class::Ip | Class::NonIp),
    };
    if !is_taken {
        return false;
    }
    let is_cut = class == Class::Roce && frame.is_shorter_than(packet.end());
    if let Some(counters) = to.counters() {
        counters.frames[class as usize % Class::COUNT] += 1;
        if is_cut {
            counters.truncated += 1;
        }
        if packet.mirror.kind >= Mirror::SESSION {
            counters.count_erspan(&packet.mirror);
        }
    }
    true
}
