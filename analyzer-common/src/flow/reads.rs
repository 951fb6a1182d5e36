//! A READ request takes one PSN for each packet of its response, so how many depends on the path MTU, which no
//! header states.

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::FlowState;
use super::state::{Expected, flag};
use crate::wire::{Headers, Operation, Psn};

/// Path MTUs run from 256 to 4096.
const SMALLEST_SHIFT: u32 = 8;
const LARGEST_SHIFT: u32 = 12;

/// A lost request can make one READ fit too small a path MTU exactly, but not this many in a row.
const CONFIRMATIONS: u8 = 8;

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct LastRead {
    psn: Psn,
    length: u32,
    address: u32,
}

impl LastRead {
    #[inline(always)]
    pub fn exists(&self) -> bool {
        self.length != 0
    }
}

#[inline(always)]
fn span(length: u32, shift: u32) -> u32 {
    (length.saturating_sub(1) >> shift) + 1
}

/// 1 if a READ that starts `distance` PSNs into one of `length` is shorter by just so many packets. Where its PSN could as
/// well be that of the next request, the path MTU must have shown before. It is all arithmetic, since the verifiers up to
/// Linux 6.12 give up on so many more branches.
#[inline(always)]
fn skips_whole_packets(length: u32, skipped: u32, distance: u32, smallest: u32, confirmations: u8) -> u64 {
    let is_zero = |value: u64| core::hint::black_box(value.wrapping_sub(1)) >> 63;
    let (mut whole, mut next) = (0, 0);
    for shift in SMALLEST_SHIFT..LARGEST_SHIFT + 1 {
        whole |= is_zero((u64::from(distance) << shift) ^ u64::from(skipped)) << shift;
        next |= is_zero((span(length, shift) ^ distance).into()) << shift;
    }
    let (whole, next) = (whole >> smallest, next >> smallest);
    (1 ^ is_zero(whole)) & is_zero(next) | whole & (1 ^ is_zero(confirmations.into()))
}

impl FlowState {
    /// Known from a First or Middle packet.
    #[inline(always)]
    pub fn path_mtu(&self) -> Option<u32> {
        let payload = self.largest / 2;
        (self.largest & 1 == 1 && payload & payload.wrapping_sub(1) == 0 && (256..=4096).contains(&payload))
            .then_some(payload)
    }

    /// The first PSN of the last long READ on the slow path, and how many it takes at this path MTU.
    pub fn last_read(&self, path_mtu: u32) -> Option<(Psn, u32)> {
        self.last_read.exists().then(|| (self.last_read.psn, self.last_read.length.div_ceil(path_mtu)))
    }

    /// The path MTU by which the sender counts its READs' PSNs, unless requests were lost right after them.
    pub fn read_mtu(&self) -> Option<u32> {
        let has_been_shown = self.mtu_floor != 0 || self.mtu_confirmations != 0;
        self.last_read
            .exists()
            .then(|| self.path_mtu().or(has_been_shown.then(|| 1 << self.mtu_shifts().0)))
            .flatten()
    }

    /// The smallest and largest path MTU still possible, as shifts.
    #[inline(always)]
    pub(super) fn mtu_shifts(&self) -> (u32, u32) {
        let payload = self.largest / 2;
        let above = |shift: u32| (1u32 << shift).wrapping_sub(payload) >> 31;
        let by_payload = SMALLEST_SHIFT + above(8) + above(9) + above(10) + above(11);
        match self.path_mtu() {
            Some(_) => (by_payload, by_payload),
            None => {
                let floor = SMALLEST_SHIFT + u32::from(self.mtu_floor & 7);
                let is_confirmed = self.mtu_confirmations >= CONFIRMATIONS && floor >= by_payload;
                (by_payload.max(floor), if is_confirmed { floor } else { LARGEST_SHIFT })
            }
        }
    }

    /// How many PSNs a request most likely takes.
    #[inline(always)]
    pub(super) fn likely_span(&self, packet: &Headers) -> u32 {
        if packet.info.is(Operation::Read) && packet.extension != Headers::TRUNCATED {
            span(packet.extension, self.mtu_shifts().0)
        } else {
            1
        }
    }

    /// Whether it is a READ that starts inside the last one, and so is no copy of an earlier request.
    #[inline(always)]
    pub(super) fn asks_for_rest_of_read(&self, packet: &Headers) -> bool {
        let read = self.last_read;
        packet.info.is(Operation::Read)
            && packet.psn.within(read.psn.plus(1), span(read.length, self.mtu_shifts().0) - 1)
    }

    /// Notes a new READ, and returns the fewest PSNs it can take.
    #[inline(always)]
    pub(super) fn note_read(&mut self, packet: &Headers) -> u32 {
        if packet.extension == Headers::TRUNCATED {
            self.flags |= flag::UNSEQUENCED;
            return 1;
        }
        let (smallest, largest) = self.mtu_shifts();
        let (most, fewest) = (span(packet.extension, smallest), span(packet.extension, largest));
        // A READ of one packet takes the fast path, and must leave the same state there.
        if most > 1 {
            self.last_read = LastRead { psn: packet.psn, length: packet.extension, address: packet.address };
        }
        if most != fewest {
            self.flags |= flag::READ_UNSURE;
        }
        if most > 1 << 16 {
            self.flags |= flag::HUGE_READS;
        }
        fewest
    }

    /// Uses the request after an unsure READ to decide how many PSNs that took.
    #[inline(always)]
    pub(super) fn settle_read(&mut self, packet: &Headers) {
        let read = self.last_read;
        if packet.psn.ahead_of(read.psn) <= 0 {
            return;
        }
        let distance = packet.psn.since(read.psn);
        let skipped = read.length.wrapping_sub(packet.extension);
        let smallest = self.mtu_shifts().0;
        let skips_whole_packets =
            skips_whole_packets(read.length, skipped, distance, smallest, self.mtu_confirmations) != 0;
        let asks_for_the_rest = packet.info.is(Operation::Read)
            && packet.extension < read.length
            && (packet.address == read.address.wrapping_add(skipped) || skips_whole_packets);
        for shift in SMALLEST_SHIFT..LARGEST_SHIFT + 1 {
            // A lost request only widens the distance, so the first MTU that fits is a firm lower bound.
            let fits = if asks_for_the_rest {
                u64::from(distance) << shift >= skipped.into()
            } else {
                span(read.length, shift) <= distance
            };
            if shift >= smallest && fits {
                let fits_exactly = shift == smallest && span(read.length, shift) == distance;
                if !fits_exactly {
                    self.mtu_confirmations = 0;
                } else if span(read.length, shift + 1) != distance {
                    self.mtu_confirmations += 1;
                }
                self.mtu_floor = (shift - SMALLEST_SHIFT) as u8;
                self.expected[0] = Expected::at(read.psn.plus(span(read.length, shift)));
                if asks_for_the_rest {
                    self.flags &= !flag::READ_UNSURE;
                }
                return;
            }
        }
    }
}
