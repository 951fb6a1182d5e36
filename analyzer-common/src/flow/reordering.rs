//! When a flow gets a [`Window`], when it counts as reordered, and how the slow path keeps the window up to date.

use super::state::flag;
use super::window::{STEP_SHIFT, WINDOW_DEPTH};
use super::{Event, FlowState, HotLine, Lookup, Marks, Role, Signal, Window, WindowCopy};
use crate::wire::{Headers, Operation, Psn};

/// A flow is reordered after so many late packets within so many PSNs, with no retransmission among them.
const LATE_PACKETS: u8 = 8;
const LATE_WITHIN_SHIFT: u32 = 13;
/// No retransmission timer in use is shorter.
pub const MIN_TIMEOUT_NS: u64 = 1_000_000;

/// What a slow step needs to know of its flow's window, and leaves for [`FlowState::update_window`].
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct WindowStep {
    pub lookup: Lookup,
    /// The packets before this PSN that the window does not know of came in order.
    pub(super) in_order_until: Psn,
    pub(super) is_merely_late: bool,
    pub is_duplicate: bool,
}

impl FlowState {
    /// Whether its packets in this role are constantly out of order.
    #[inline(always)]
    pub fn is_reordered(&self, role: Role) -> bool {
        self.has(flag::REORDERED << role as u32)
    }

    /// By how many PSNs a packet has been overtaken, if the flow is reordered.
    pub fn reorder_depth(&self) -> Option<u16> {
        (self.is_reordered(Role::Request) || self.is_reordered(Role::Response)).then_some(self.reorder_depth)
    }

    #[inline(always)]
    pub fn has_window(&self, role: Role) -> bool {
        self.has(flag::HAS_WINDOW << role as u32)
    }

    /// Whether a PSN behind the expected one has not come yet.
    #[inline(always)]
    pub(super) fn lacks(&self, role: Role, psn: Psn, lookup: Lookup) -> bool {
        if lookup.has(Lookup::INSIDE) {
            !lookup.has(Lookup::SEEN)
        } else {
            !(lookup.has(Lookup::BEHIND) && self.is_reordered(role)) && self.gaps[role as usize].holds(psn)
        }
    }

    /// Whether a PSN is too far back to say if it has come.
    #[inline(always)]
    pub(super) fn may_have_forgotten(&self, role: Role, psn: Psn, lookup: Lookup) -> bool {
        let is_unsure = self.is_reordered(role) || self.gaps[role as usize].may_have_dropped(psn);
        is_unsure && !lookup.has(Lookup::INSIDE)
    }

    /// Whether a packet that fills a gap has merely been overtaken. `min_timeout` allows for the coarse clock.
    #[inline(always)]
    pub(super) fn is_merely_late(
        packet: &Headers,
        signal: &Signal,
        lookup: Lookup,
        min_timeout: u64,
    ) -> bool {
        // When its timer fires, a selective-repeat sender sends the oldest unacknowledged packet, and asks for an ACK.
        let is_timers =
            signal.silence >= min_timeout && packet.ack_request != 0 && lookup.has(Lookup::FOLLOWS_NO_GAP);
        !lookup.has(Lookup::ASKED_FOR) && !is_timers
    }

    #[inline(always)]
    pub(super) fn count_late_packet(&mut self, psn: Psn, expected: Psn) {
        let period = (expected.get() >> LATE_WITHIN_SHIFT) as u8;
        if period.wrapping_sub(self.late_since) > 1 {
            (self.late_packets, self.late_since) = (0, period);
        }
        self.late_packets = self.late_packets.saturating_add(1);
        self.reorder_depth = self.reorder_depth.max((expected.since(psn) - 1).min(u16::MAX.into()) as u16);
    }

    /// Whether [`FlowState::update_window`] should follow the slow step that has taken this packet.
    #[inline(always)]
    pub fn needs_window(&self, packet: &Headers, step: &WindowStep) -> bool {
        // UC's receiver drops what comes out of order, so there every gap counts.
        let is_sequenced = packet.info.is_sequenced_request() && !packet.info.is_unreliable()
            || packet.info.is(Operation::ReadResponse);
        let role = Role::of(packet.info);
        is_sequenced
            && !step.is_duplicate
            && (self.has_window(role)
                || self.late_packets >= LATE_PACKETS
                || self.gaps[role as usize]
                    .is_full_since(self.expected[role as usize].psn().minus(WINDOW_DEPTH)))
    }

    /// Gives the flow its window if it has none yet.
    #[inline(always)]
    pub fn open_window(&mut self, role: Role, window: &Window) {
        if self.has_window(role) {
            return;
        }
        self.flags |= flag::HAS_WINDOW << role as u32;
        let highest = self.expected[role as usize].psn().minus(1);
        window.start(highest);
        window.mark(Window::start_for(highest), 2048, true);
        for (start, len) in self.gaps[role as usize].ranges() {
            window.mark(start, len, false);
        }
    }

    /// True if PSNs have left the window without having come, which `expired` then shows.
    #[inline(always)]
    pub fn update_window(
        &mut self,
        role: Role,
        (line, window): (&HotLine, &Window),
        step: &WindowStep,
        signal: &mut Signal,
        expired: &mut WindowCopy,
    ) -> bool {
        let known = window.highest().plus(1);
        let highest = self.expected[role as usize].psn().minus(1);
        // The gaps between READ responses may be the PSNs of SENDs and WRITEs.
        let is_told = self.is_reordered(role) && role == Role::Request && window.must_slide_for(highest);
        if is_told {
            window.copy_to(expired);
            // A long READ request moves the window past its own PSNs.
            expired.end = signal.psn.minus(signal.psn.ahead_of(Window::start_for(highest)).max(0) as u32);
        }
        let has_expired = window.slide(highest) && is_told;
        window.mark(known, step.in_order_until.ahead_of(known).max(0) as u32, true);
        if signal.psn.ahead_of(signal.expected) >= 0 {
            window.mark(signal.psn, highest.plus(1).since(signal.psn), true);
        } else if signal.psn.ahead_of(Window::start_for(highest)) >= 0 {
            window.take(signal.psn, true);
            window.mark(signal.psn, signal.span, true);
        }
        window.depth.set(u32::from(self.reorder_depth).min(WINDOW_DEPTH));
        window.step_shift.set(self.sample_shift(role).min(STEP_SHIFT).into());

        let is_late = signal.event == Event::OldPsn && signal.marks.has(Marks::FILLS_GAP);
        if is_late && self.late_packets >= LATE_PACKETS && !self.is_reordered(role) {
            self.flags |= flag::REORDERED << role as u32;
            (signal.event, self.runs[role as usize].packets, self.late_packets) = (Event::Reordered, 0, 0);
            line.stop_predicting();
        }
        has_expired
    }
}
