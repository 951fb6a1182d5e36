use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::FlowState;
use super::state::Expected;
use crate::wire::{Headers, Operation, Psn};

/// What a SwitchML switch keeps for a queue pair.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct SwitchMl {
    messages: u64,
    violations: u32,
    /// The expected PSN, and above it the error flag.
    expected: u32,
}

const ERROR: u32 = 1 << 24;

impl SwitchMl {
    /// Takes a UC packet. The rule misses some losses; rocemon's own verdicts do not rest on it.
    /// `may_skip` says that the mirror leaves out the Middle packets before this one.
    #[inline(always)]
    pub fn step(&mut self, packet: &Headers, may_skip: bool) {
        if !packet.info.is(Operation::Write) {
            return;
        }
        if packet.info.starts() {
            self.expected = packet.psn.plus(1).get();
        } else if may_skip || packet.psn == Psn::new(self.expected) {
            self.expected = self.expected & ERROR | packet.psn.plus(1).get();
        } else {
            self.expected |= ERROR;
        }
        if self.expected & ERROR != 0 {
            self.violations = self.violations.saturating_add(1);
        } else if packet.info.ends() {
            self.messages += 1;
        }
    }

    /// Whether the UC WRITEs that the flow expects would pass the rule too, so that the fast path may take them.
    #[inline(always)]
    pub fn is_in_order(&self, flow: Expected) -> bool {
        !flow.follows_uc_write() || self.expected == flow.psn().get()
    }

    /// Takes the requests that the fast path has seen.
    #[inline(always)]
    pub fn take_in_order(&mut self, flow: Expected, messages: u64) {
        if flow.follows_uc_write() {
            (self.expected, self.messages) = (flow.psn().get(), self.messages + messages);
        }
    }
}

impl FlowState {
    /// Messages and violations by SwitchML's rule.
    pub fn switchml(&self) -> (u64, u64) {
        (self.switchml.messages, self.switchml.violations.into())
    }
}
