//! Pairs the two flows of a connection whose set-up was not seen. A wrong pair gives false verdicts, so in doubt a
//! flow stays unpaired. This file decides when to look at which flows, and `matching` decides which belong together.

mod matching;

use std::time::Duration;

use foldhash::{HashMap, HashSet};
use matching::{Candidate, Candidates, Proof};
use rocemon_common::wire::Service;

use crate::collect::flows::{Flows, HostPair};
use crate::collect::table::{FlowTable, PerSlot, SlotId};
use crate::model::{PairedBy, Psn, Timestamp};

const IDLE: Duration = Duration::from_millis(50);
/// Each tick and each signal adds this many flows to the budget of slots to read, which keeps the work linear.
const BUDGET_PER_TICK: usize = 64;
const BUDGET_PER_SIGNAL: usize = 2;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Listing {
    #[default]
    Unlisted,
    New,
    Examined,
}

#[derive(Default)]
pub struct Pairing {
    /// Unpaired flows, and pairs that rest on PSNs alone and so are checked again.
    list: Vec<SlotId>,
    listings: PerSlot<Listing>,
    /// Hosts with an unpaired flow that awaits a verdict.
    urgent: HashSet<HostPair>,
    budget: usize,
    has_changed: bool,
    /// For a responder: the requester that fitted best last time, and its own PSN then.
    best_fits: HashMap<SlotId, (SlotId, Psn)>,
    /// For a paired requester: a PSN that was acknowledged while both were idle, though it had not been sent.
    acked_unsent: HashMap<SlotId, Psn>,
}

impl Pairing {
    pub fn enlist(&mut self, slot: SlotId) {
        if !self.is_listed(slot) {
            self.list.push(slot);
        }
        self.listings.set(slot, Listing::New);
        self.has_changed = true;
    }

    fn is_listed(&self, slot: SlotId) -> bool {
        self.listings.get(slot).is_some_and(|&listing| listing != Listing::Unlisted)
    }

    /// A flow has moved on. `is_urgent` says that a verdict on it may need its peer.
    pub fn note_progress(&mut self, slot: SlotId, flows: &Flows, is_urgent: bool) {
        if self.is_listed(slot) {
            (self.budget, self.has_changed) = (self.budget + BUDGET_PER_SIGNAL, true);
            self.urgent.extend(is_urgent.then_some(flows[slot].hosts));
        }
    }

    /// Takes flows off the list: those that have expired, before their slots are used again, and those whose pairing
    /// is certain.
    pub fn unlist(&mut self, slots: impl IntoIterator<Item = SlotId>) {
        slots.into_iter().for_each(|slot| self.listings.set(slot, Listing::Unlisted));
        let is_listed = |slot: &SlotId| self.listings[*slot] != Listing::Unlisted;
        self.list.retain(is_listed);
        self.best_fits.retain(|slot, _| is_listed(slot));
        self.acked_unsent.retain(|slot, _| is_listed(slot));
    }

    /// Returns the flows that it has paired or unpaired.
    pub fn attempt(
        &mut self,
        now: Timestamp,
        is_final: bool,
        flows: &mut Flows,
        table: &dyn FlowTable,
    ) -> Vec<SlotId> {
        self.budget = (self.budget + BUDGET_PER_TICK).min(self.list.len() + BUDGET_PER_TICK);
        let takes_all = is_final || (self.has_changed && self.budget >= self.list.len());
        if !takes_all && self.urgent.is_empty() {
            return Vec::new();
        }
        let is_wanted = |slot: &SlotId| takes_all || self.urgent.contains(&flows[*slot].hosts);
        let wanted: Vec<SlotId> = self.list.iter().copied().filter(is_wanted).collect();
        // Urgent flows may overdraw the budget, but not without end.
        if wanted.is_empty() || !takes_all && wanted.len() > 32 * self.budget {
            return Vec::new();
        }
        self.budget = self.budget.saturating_sub(wanted.len());
        self.urgent.clear();

        let has_new_flows = wanted.iter().any(|&slot| self.listings[slot] == Listing::New);
        let (mut candidates, mut done) = self.gather(&wanted, now, is_final, flows, table);
        // Ties among busy flows may break once they fall idle, which no signal tells.
        self.has_changed = !takes_all || candidates.has_busy_responder();
        candidates.find_lockstep(takes_all, flows.len());

        let mut changed = Vec::new();
        for [requester, responder] in candidates.existing_pairs(flows) {
            if self.is_contradicted(&requester, &responder)
                || has_new_flows && !candidates.is_sole_fit(&requester, &responder)
            {
                flows.unpair(requester.slot);
                changed.extend([requester.slot, responder.slot]);
            }
        }
        for ([requester, responder], proof) in candidates.pair(flows, &mut self.best_fits, &changed) {
            changed.extend([requester, responder]);
            done.extend([requester, responder].into_iter().filter(|_| proof == Proof::PsnsAndPorts));
        }
        self.unlist(done);
        changed
    }

    /// No responder acknowledges a PSN before it is sent, or falls far behind its requester.
    fn is_contradicted(&mut self, requester: &Candidate, responder: &Candidate) -> bool {
        // A mirror that missed the end of a burst explains an ACK for PSNs it never showed, but not their coming later.
        let earlier = self.acked_unsent.remove(&requester.slot);
        let was_sent_later = earlier.is_some_and(|psn| requester.has_sent_in_order(psn));
        if requester.is_idle && responder.is_idle && responder.psn.ahead_of(requester.psn) > 0 {
            self.acked_unsent.insert(requester.slot, responder.psn);
        }
        was_sent_later || !matching::is_within_window(requester, responder)
    }

    /// Reads the slots. Also returns the flows that need no pairing.
    fn gather(
        &mut self,
        slots: &[SlotId],
        now: Timestamp,
        is_final: bool,
        flows: &Flows,
        table: &dyn FlowTable,
    ) -> (Candidates, Vec<SlotId>) {
        let (mut candidates, mut done) = (Candidates::default(), Vec::new());
        for (slot, contents) in slots.iter().filter_map(|&slot| Some((slot, table.read(slot)?))) {
            self.listings[slot] = Listing::Examined;
            let is_provisional = flows[slot].peer_qpn.is_none_or(|(_, by)| by == PairedBy::Psn);
            if is_provisional
                && !matches!(contents.flow.opcode.service(), Service::Uc | Service::Ud | Service::Rd)
            {
                candidates.add(slot, &contents, |last_seen| is_final || now.since(last_seen) >= IDLE);
            } else {
                done.push(slot);
            }
        }
        (candidates, done)
    }
}
