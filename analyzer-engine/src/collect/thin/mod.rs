//! Thin mirrors: has each tap's filter recognised, keeps what the filter leaves out from passing for gaps, and counts
//! what PSNs and MSNs prove to have passed instead. A whole mirror's flows have no state here.

mod proven;

use std::collections::BTreeMap;
use std::time::Duration;

use foldhash::HashMap;
use proven::Proven;
use rocemon_common::flow::{Event, Marks, Role, Signal, Slot};

use super::Collector;
use super::flows::{HostPair, TrackedFlow};
use super::statistics::Counts;
use super::table::{FlowTable, SlotId};
use super::taps::{Shown, TapId};
use crate::model::{MirrorFilter, Psn, Qpn, Timestamp};

/// More than the probe's coarse clock lags.
const CLOCK_SLACK: Duration = Duration::from_millis(20);

#[derive(Default)]
pub(super) struct Thin {
    flows: HashMap<SlotId, Proven>,
    /// The filters as they were when they were last acted on.
    known: BTreeMap<TapId, MirrorFilter>,
    /// The taps whose flows are to forget their requests, which the mirror has ceased to show.
    without_requests: Vec<TapId>,
    /// A tap has begun with responses, and a scan would tell why.
    wants_scan: bool,
    scan: Scan,
    pub has_unreliable_skips: bool,
}

/// The flows that the scan in progress has found to have had packets.
#[derive(Default)]
struct Scan {
    shown: BTreeMap<TapId, Shown>,
    with_requests: Vec<(SlotId, HostPair)>,
    /// Each with its number of frames.
    with_only_responses: Vec<(SlotId, u64)>,
}

impl Thin {
    /// `new` has been counted since `last_scan`.
    pub fn note_progress(
        &mut self,
        (slot, flow): (SlotId, &TrackedFlow),
        Slot { key, flow: state, .. }: &Slot,
        new: Counts,
        last_scan: Timestamp,
    ) {
        let last_request = Timestamp(state.last_seen[Role::Request as usize]);
        if key.qpn() == Qpn::MANAGEMENT {
            // Any filter may let RDMA CM through.
        } else if new.goodput > 0 || last_request > last_scan.minus(CLOCK_SLACK) {
            let shown = self.scan.shown.entry(flow.tap).or_default();
            shown.has_requests = true;
            shown.has_middles |= state.has_middles();
            shown.lacks_middles |= state.lacks_middles();
            self.scan.with_requests.push((slot, flow.hosts));
        } else {
            self.scan.with_only_responses.push((slot, new.packets));
        }
    }

    pub fn forget(&mut self, slot: SlotId) {
        self.flows.remove(&slot);
    }
}

impl Collector {
    /// Takes a signal that is about to be judged, and leaves in it only what the filter does not explain.
    pub(super) fn allow_for_filter(&mut self, signal: &mut Signal, table: &mut dyn FlowTable) {
        let slot = SlotId(signal.slot);
        let (tap, is_sample) = (self.flows[slot].tap, signal.event == Event::Sample);
        if signal.event == Event::Nak
            && let Some(proven) = self.thin.flows.get_mut(&slot)
        {
            proven.has_had_nak = true;
        }
        let Some(filter) = self.taps.filters.of(tap) else {
            if signal.role == Role::Response && !self.taps.filters.has_shown_requests(tap) {
                self.thin.flows.entry(slot).or_insert_with(|| Proven::from_signal(signal));
                self.thin.wants_scan = true;
            } else if is_sample && let Some(proven) = self.thin.flows.get_mut(&slot).filter(|it| it.is_told) {
                proven.is_told = !table.set_thin(slot, false);
            }
            return;
        };
        let proven = self.thin.flows.entry(slot).or_insert_with(|| Proven::from_signal(signal));
        if is_sample && !proven.is_told {
            proven.is_told = table.set_thin(slot, true);
        }
        match filter {
            MirrorFilter::NoMiddle => self.take_out_middles(signal),
            // PSNs can wrap between two scans, and not between two samples.
            MirrorFilter::Acks if is_sample => self.infer(slot, table),
            _ => {}
        }
    }

    fn take_out_middles(&mut self, signal: &mut Signal) {
        let (slot, info) = (SlotId(signal.slot), signal.opcode.info());
        if signal.may_be_of_middles() {
            signal.event = Event::Timed;
        } else if signal.event == Event::Gap && signal.marks.has(Marks::IN_MESSAGE) {
            // Of a gap, only a Last or a First packet is sure to be missing.
            signal.expected = signal.psn.minus(1);
        } else if signal.event == Event::Gap && !(info.starts() && info.ends()) {
            signal.psn = signal.expected.plus(1);
        } else {
            let requester = if signal.event == Event::Nak { self.flows[slot].peer } else { Some(slot) };
            requester.into_iter().for_each(|it| self.thin.flows.entry(it).or_default().take_signal(signal));
        }
    }

    /// Ends a scan: judges each tap by what it has shown, and counts what the thin ones have not.
    pub(super) fn read_filters(&mut self, table: &dyn FlowTable) {
        let mut scan = std::mem::take(&mut self.thin.scan);
        self.weigh_responses(&mut scan, table);
        for (&tap, &shown) in &scan.shown {
            self.taps.filters.take_scan(tap, shown, self.clock.now());
        }
        let filters = BTreeMap::from_iter(self.taps.filters.all());
        let known = std::mem::replace(&mut self.thin.known, filters.clone());
        if filters != known {
            self.change_filters(&known, table);
        } else if !filters.is_empty() {
            let slots = scan
                .with_requests
                .iter()
                .map(|it| it.0)
                .chain(scan.with_only_responses.iter().map(|it| it.0));
            slots.for_each(|slot| self.infer(slot, table));
        }
    }

    /// For the taps that have shown nothing but responses.
    fn weigh_responses(&mut self, scan: &mut Scan, table: &dyn FlowTable) {
        let requesting = std::cell::LazyCell::new(|| {
            foldhash::HashSet::from_iter(scan.with_requests.iter().map(|&(_, hosts)| hosts))
        });
        for &(slot, frames) in &scan.with_only_responses {
            let flow = &self.flows[slot];
            let shown = scan.shown.entry(flow.tap).or_default();
            // An optical tap delivers each direction on an interface of its own.
            shown.has_requests = shown.has_requests || requesting.contains(&flow.hosts);
            if !shown.has_requests
                && let Some(contents) = table.read(slot)
            {
                match self.thin.flows.entry(slot).or_default().has_had_acks(&contents, frames) {
                    Some(true) => shown.acks += frames,
                    Some(false) => shown.naks += frames,
                    None => {}
                }
            }
        }
    }

    fn change_filters(&mut self, before: &BTreeMap<TapId, MirrorFilter>, table: &dyn FlowTable) {
        let hid_requests = |tap| before.get(tap).is_some_and(|it| it.hides_requests());
        let hiding = self.thin.known.iter().filter(|(tap, it)| it.hides_requests() && !hid_requests(tap));
        self.thin.without_requests.extend(hiding.map(|(&tap, _)| tap));
        for (slot, tap) in Vec::from_iter(self.flows.iter().map(|(slot, flow)| (slot, flow.tap))) {
            let filter = self.thin.known.get(&tap).copied();
            if before.get(&tap).is_some_and(|&it| Some(it) != filter) {
                self.thin.flows.get_mut(&slot).into_iter().for_each(Proven::start_afresh);
            }
            self.progress.follow_acks(slot, filter == Some(MirrorFilter::Acks));
            self.infer(slot, table);
        }
    }

    /// Counts what has passed unseen since the last call.
    pub(super) fn infer(&mut self, slot: SlotId, table: &dyn FlowTable) {
        let Some(filter) = self.taps.filters.of(self.flows[slot].tap) else { return };
        let Some(contents) = table.read(slot).filter(|it| it.key.qpn() != Qpn::MANAGEMENT) else { return };
        let proven = self.thin.flows.entry(slot).or_default();
        match filter {
            MirrorFilter::NoMiddle => {
                let middles = proven.take_middles(&contents.flow);
                self.thin.has_unreliable_skips |=
                    middles.packets > 0 && contents.flow.opcode.info().is_unreliable();
                self.statistics.add_middles(slot, &contents, middles, &self.flows);
            }
            MirrorFilter::Acks => {
                let requests = proven.take_acknowledged(&contents.flow);
                self.statistics.add_acknowledged(slot, &contents, requests, &self.flows);
                self.progress.follow_acks(slot, true);
            }
            MirrorFilter::Naks => {}
        }
    }

    /// Call it at each tick.
    pub(super) fn apply_filters(&mut self, table: &mut dyn FlowTable) {
        if std::mem::take(&mut self.thin.wants_scan) && self.flows.len() <= super::monitor::FEW_FLOWS {
            self.scan(table);
        }
        // Requests that the tap once showed would make each NAK a loss after the tap, and their return a gap.
        for tap in std::mem::take(&mut self.thin.without_requests) {
            let has_requests =
                |slot: &SlotId| table.read(*slot).is_some_and(|it| it.flow.next_request().is_some());
            let of_tap = self.flows.iter().filter(|(_, flow)| flow.tap == tap).map(|(slot, _)| slot);
            for slot in Vec::from_iter(of_tap.filter(has_requests)) {
                self.end_connection(slot, None, &mut Vec::new(), table);
                self.flows.reset(slot, table);
            }
        }
    }

    /// The flow's PSNs are those of another connection from here on.
    pub(super) fn start_inference_afresh(&mut self, slot: SlotId) {
        self.thin.flows.get_mut(&slot).into_iter().for_each(Proven::start_afresh);
    }
}

/// The PSN before a flow's first response, if the signal is of that.
fn before_first_response(signal: &Signal) -> Option<Psn> {
    (signal.role == Role::Response && signal.marks.has(Marks::FIRST)).then(|| signal.psn.minus(1))
}
