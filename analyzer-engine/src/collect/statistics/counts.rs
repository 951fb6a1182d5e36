//! What a slot has counted, and the sums and rates that are made of counts.

use std::time::Duration;

use rocemon_common::flow::Slot;

use crate::model::{Rates, Traffic};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub packets: u64,
    pub bytes: u64,
    pub goodput: u64,
    pub messages: u64,
}

impl Counts {
    pub fn of(slot: &Slot) -> Self {
        Self {
            packets: slot.flow.packets,
            bytes: slot.flow.bytes,
            goodput: slot.flow.goodput,
            messages: slot.flow.messages,
        }
    }

    fn of_traffic(traffic: &Traffic) -> Self {
        Self {
            packets: traffic.packets,
            bytes: traffic.bytes,
            goodput: traffic.goodput_bytes,
            messages: traffic.messages,
        }
    }

    pub fn since(self, earlier: Self) -> Self {
        Self {
            packets: self.packets.saturating_sub(earlier.packets),
            bytes: self.bytes.saturating_sub(earlier.bytes),
            goodput: self.goodput.saturating_sub(earlier.goodput),
            messages: self.messages.saturating_sub(earlier.messages),
        }
    }

    pub fn add_to(self, traffic: &mut Traffic) {
        traffic.packets += self.packets;
        traffic.bytes += self.bytes;
        traffic.goodput_bytes += self.goodput;
        traffic.messages += self.messages;
    }

    /// Takes `self` as the counts when an `interval` began: sets the rates of `traffic`, and moves on to its counts.
    pub fn close_interval(&mut self, traffic: &mut Traffic, interval: Duration) {
        let counts = Self::of_traffic(traffic);
        traffic.rates = counts.since(std::mem::replace(self, counts)).over(interval);
    }

    pub fn over(self, duration: Duration) -> Rates {
        let rate = |count: u64| if duration.is_zero() { 0.0 } else { count as f32 / duration.as_secs_f32() };
        Rates {
            packets_per_s: rate(self.packets),
            bytes_per_s: rate(self.bytes),
            goodput_bytes_per_s: rate(self.goodput),
            messages_per_s: rate(self.messages),
        }
    }
}

/// Slot counters that stay zero on most flows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RareCounts {
    pub duplicates: u64,
    pub congestion_marks: u64,
    pub cnps: u64,
    pub contended: u32,
    pub switchml_messages: u64,
    pub switchml_violations: u64,
}

impl RareCounts {
    pub fn of(slot: &Slot) -> Self {
        let flow = &slot.flow;
        let (switchml_messages, switchml_violations) =
            slot.key.qpn().switchml().map_or((0, 0), |_| flow.switchml());
        let (duplicates, congestion_marks, cnps) = (flow.duplicates, flow.congestion_marks, flow.cnps);
        Self {
            duplicates,
            congestion_marks,
            cnps,
            contended: flow.contended,
            switchml_messages,
            switchml_violations,
        }
    }

    pub fn since(self, earlier: Self) -> Self {
        Self {
            duplicates: self.duplicates - earlier.duplicates,
            congestion_marks: self.congestion_marks - earlier.congestion_marks,
            cnps: self.cnps - earlier.cnps,
            contended: self.contended.wrapping_sub(earlier.contended),
            switchml_messages: self.switchml_messages - earlier.switchml_messages,
            switchml_violations: self.switchml_violations - earlier.switchml_violations,
        }
    }
}
