//! Notices a mirror that keeps one packet in N, where every packet follows a gap and none means anything.
//!
//! A mirror may sample some flows and not others. A flow with many gaps is judged by its own. One with few is taken
//! to be sampled only if its tap's other flows are, and it has not just had many packets in a row.

use std::time::Duration;

use foldhash::HashMap;
use rocemon_common::flow::{Marks, Signal};

use super::TapId;
use crate::collect::table::SlotId;
use crate::model::{Psn, Timestamp};

const MIN_GAPS: u32 = 64;
/// About how many gaps the averages remember.
const WINDOW: u32 = 256;
/// Sampling never keeps this many packets in a row.
const LONG_RUN: u32 = 32;
const HOLDS_FOR: Duration = Duration::from_secs(30);

#[derive(Debug, Default)]
struct Estimate {
    gaps: u32,
    /// The share of gaps that came straight after another.
    consecutive: f32,
    mean_missing: f32,
    is_sampled: bool,
    last_gap: Timestamp,
    /// What it had shown before it last expired.
    earlier_one_in: Option<u32>,
}

impl Estimate {
    fn take_gap(&mut self, missing: u32, is_consecutive: bool, time: Timestamp) {
        // After a pause, only a gap that looks like sampling revives the estimate.
        if !is_consecutive && time.since(self.last_gap) > HOLDS_FOR {
            *self = Self { earlier_one_in: self.one_in_ever(), ..Self::default() };
        }
        (self.gaps, self.last_gap) = ((self.gaps + 1).min(WINDOW), time);
        let weight = 1.0 / self.gaps as f32;
        self.consecutive += (f32::from(is_consecutive) - self.consecutive) * weight;
        self.mean_missing += (missing as f32 - self.mean_missing) * weight;
        // Sampling keeps two packets in a row once in N times, while an overloaded mirror keeps whole bursts. It
        // takes more to be called sampled than to stay so.
        let (slack, least_missing) = if self.is_sampled { (0.15, 1.5) } else { (0.06, 2.5) };
        self.is_sampled = self.gaps >= MIN_GAPS
            && self.mean_missing >= least_missing
            && 1.0 - self.consecutive <= (1.0 / self.mean_missing).min(0.25) + slack;
    }

    fn one_in(&self, since: Timestamp) -> Option<u32> {
        let holds = self.is_sampled && self.last_gap >= since;
        holds.then(|| (self.mean_missing * self.consecutive + 1.0).round() as u32)
    }

    fn one_in_ever(&self) -> Option<u32> {
        self.one_in(Timestamp(0)).or(self.earlier_one_in)
    }
}

/// Gaps that were counted and not judged.
#[derive(Clone, Copy, Debug, Default)]
pub struct Unjudged {
    pub gaps: u64,
    pub psns: u64,
}

#[derive(Debug, Default)]
struct FlowGaps {
    estimate: Estimate,
    /// The packet after its last gap, and whether a long run came before that gap.
    last_gap_end: Option<Psn>,
    had_long_run: bool,
    unjudged: Unjudged,
}

#[derive(Default)]
pub struct Sampling {
    taps: HashMap<TapId, Estimate>,
    flows: HashMap<SlotId, FlowGaps>,
    unjudged: Unjudged,
}

impl Sampling {
    /// `first_psn` is that of the flow's first packet.
    pub fn take_gap(&mut self, tap: TapId, signal: &Signal, first_psn: impl FnOnce() -> Option<Psn>) {
        let flow = self.flows.entry(SlotId(signal.slot)).or_default();
        let run_start = flow.last_gap_end.replace(signal.psn).or_else(first_psn);
        let run = run_start.map_or(1, |start| signal.expected.since(start));
        let is_consecutive = run == 1 || signal.marks.has(Marks::AFTER_GAP);
        flow.had_long_run = !is_consecutive && run >= LONG_RUN * signal.span;
        let (missing, time) = (signal.psn.since(signal.expected), Timestamp(signal.time));
        flow.estimate.take_gap(missing, is_consecutive, time);
        if !flow.had_long_run {
            self.taps.entry(tap).or_default().take_gap(missing, is_consecutive, time);
        }
    }

    pub fn is_sampled(&self, tap: TapId, slot: SlotId, now: Timestamp) -> bool {
        let Some(flow) = self.flows.get(&slot).filter(|flow| !flow.had_long_run) else { return false };
        let estimate =
            if flow.estimate.gaps >= MIN_GAPS { Some(&flow.estimate) } else { self.taps.get(&tap) };
        estimate.is_some_and(|estimate| estimate.one_in(now.minus(HOLDS_FOR)).is_some())
    }

    /// Of the most thinly sampled tap: lately, or with no `now` in the whole run.
    pub fn one_in(&self, now: Option<Timestamp>) -> Option<u32> {
        let one_in = |it: &Estimate| now.map_or(it.one_in_ever(), |now| it.one_in(now.minus(HOLDS_FOR)));
        self.taps.values().filter_map(one_in).max()
    }

    pub fn count_unjudged(&mut self, slot: SlotId, psns: u32) {
        let own = self.flows.get_mut(&slot).map(|flow| &mut flow.unjudged);
        for unjudged in own.into_iter().chain([&mut self.unjudged]) {
            (unjudged.gaps, unjudged.psns) = (unjudged.gaps + 1, unjudged.psns + u64::from(psns));
        }
    }

    pub fn unjudged(&self) -> Unjudged {
        self.unjudged
    }

    /// The flow's gaps were not the mirror's. Until its slowest path delivers, a sprayed flow looks just like a sampled one.
    pub fn take_back(&mut self, tap: TapId, slot: SlotId) {
        let Some(FlowGaps { unjudged, .. }) = self.flows.remove(&slot) else { return };
        self.unjudged =
            Unjudged { gaps: self.unjudged.gaps - unjudged.gaps, psns: self.unjudged.psns - unjudged.psns };
        self.taps.remove(&tap);
    }

    pub fn forget(&mut self, slot: SlotId) {
        self.flows.remove(&slot);
    }
}
