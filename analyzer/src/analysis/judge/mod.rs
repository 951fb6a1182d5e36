//! Turns signals into verdicts. `docs/verdicts.md` says how each is reached, and when it can be wrong.

mod answers;
mod conversation;
mod holes;
mod recovery;
mod review;
mod rewinds;
mod runs;
mod sampling;
mod verdict;

use std::collections::BTreeMap;
use std::time::Duration;

use conversation::Conversation;
use rocemon_common::flow::{Event, Marks, Role, Signal, Slot};
use rocemon_common::wire::Syndrome;
use sampling::Sampling;
pub use verdict::{Clue, Moment, Outcome, Parties, Tally, Verdict};

use super::flows::{FlowRecord, Flows, Hosts};
use super::table::{FlowTable, SlotId};
use crate::model::{Kind, Severity, Timestamp};

/// A rewind sooner than this after the last packet was asked for; a later one comes from a timer.
const PROMPT: Duration = Duration::from_millis(50);
/// No retransmission timer in use is shorter.
const SHORTEST_TIMEOUT: Duration = Duration::from_millis(1);
const MOST_HOLES: usize = 200_000;
/// Past this, conversations are dropped as soon as they are settled.
const MANY_CONVERSATIONS: usize = 16_384;
const MOST_STRAY_NAKS: usize = 16_384;
const MOST_STRAY_NAKS_OF_A_PSN: usize = 8;

/// What all conversations share.
pub struct Court {
    pub now: Timestamp,
    wait: Duration,
    shortest_timeout: Duration,
    /// The last time the monitor lost a signal, or a packet that it could not track.
    pub doubt_at: Option<Timestamp>,
    pub overflow_at: Option<Timestamp>,
    /// The last time an interface was not being watched.
    blind_until: Timestamp,
    pub tap_drops: bool,
    is_sampled: bool,
    pub unjudged_holes: u64,
    pub holes_settled_early: u64,
    /// A late packet filled a hole that its slot had forgotten.
    pub has_missed_messages: bool,
    pub outcomes: Vec<Outcome>,
    settled: u64,
}

impl Court {
    pub fn next_id(&mut self) -> u64 {
        self.settled += 1;
        self.settled
    }

    fn settle(&mut self, parties: Parties, mut verdict: Verdict) {
        self.seal(parties, &mut verdict);
        self.outcomes.push(Outcome::Settled(parties, verdict));
    }

    /// Numbers a verdict, and weighs it against what the tap and the monitor are known to have missed.
    fn seal(&mut self, parties: Parties, verdict: &mut Verdict) {
        verdict.id = self.next_id();
        let could_touch =
            |time: Option<Timestamp>| time.is_some_and(|time| time.plus(self.wait) >= verdict.began.time);
        // A full table may hold one direction and not the other.
        let is_in_doubt =
            could_touch(self.doubt_at) || !parties.are_paired() && could_touch(self.overflow_at);
        verdict.uncertain |= is_in_doubt && verdict.kind != Kind::FatalNak;
        self.tap_drops |= verdict.kind == Kind::CaptureLoss;
        // Only a NAK is proof that does not rest on what the monitor missed.
        let is_unproven = verdict.uncertain && verdict.naks == 0 && verdict.resent_packets < 2;
        if (verdict.kind == Kind::Gap && self.tap_drops)
            || (is_unproven && verdict.severity == Severity::Warning)
        {
            verdict.severity = Severity::Info;
        }
    }
}

pub struct Judge {
    pub court: Court,
    /// By the requester's slot, or by the responder's while it is unpaired.
    conversations: BTreeMap<(SlotId, Role), Conversation>,
    /// NAKs of unpaired flows, by the PSN they name, until a rewind or a pairing claims them.
    stray_naks: BTreeMap<(Hosts, u32), Vec<Signal>>,
    sampling: Sampling,
    hole_count: usize,
}

impl Judge {
    /// `clock_step` is how far the coarse clock may lag.
    pub fn new(wait: Duration, clock_step: Duration) -> Self {
        let court = Court {
            now: Timestamp::default(),
            wait,
            shortest_timeout: SHORTEST_TIMEOUT + clock_step,
            doubt_at: None,
            overflow_at: None,
            blind_until: Timestamp::default(),
            tap_drops: false,
            is_sampled: false,
            unjudged_holes: 0,
            holes_settled_early: 0,
            has_missed_messages: false,
            outcomes: Vec::new(),
            settled: 0,
        };
        Self {
            court,
            conversations: BTreeMap::new(),
            stray_naks: BTreeMap::new(),
            sampling: Sampling::default(),
            hole_count: 0,
        }
    }

    pub fn is_idle(&self) -> bool {
        self.conversations.is_empty() && self.stray_naks.is_empty()
    }

    pub fn sampled_one_in(&self) -> Option<u32> {
        self.sampling.one_in()
    }

    /// Packets may have been missed until now, and holes since `time` may be of that making.
    pub fn go_blind(&mut self, time: Timestamp, now: Timestamp) {
        self.court.blind_until = now;
        self.conversations.values_mut().for_each(|conversation| conversation.blind_since(time));
    }

    pub fn take(&mut self, signal: &Signal, flows: &Flows, table: &dyn FlowTable) {
        let slot = SlotId(signal.slot);
        if signal.event == Event::Hole && signal.role == Role::Request {
            self.sampling.take_hole(signal);
            self.court.is_sampled = self.sampling.one_in().is_some();
        }
        if flows[slot].peer.is_none() {
            let key = (flows[slot].hosts, signal.psn.get());
            let is_fatal = signal.syndrome != Syndrome::SEQUENCE_ERROR && !signal.syndrome.is_rnr();
            if signal.event == Event::Nak && !is_fatal && flows[slot].may_have_a_peer {
                return self.keep_stray(key, signal);
            }
            if signal.event == Event::Back && signal.role == Role::Request {
                for nak in self.stray_naks.remove(&key).unwrap_or_default() {
                    self.deliver(&nak, Parties { requester: Some(slot), responder: None }, table);
                }
            }
        }
        self.deliver(signal, parties_of(slot, signal.role, flows), table);
    }

    fn keep_stray(&mut self, key: (Hosts, u32), nak: &Signal) {
        if self.stray_naks.len() < MOST_STRAY_NAKS {
            let strays = self.stray_naks.entry(key).or_default();
            if strays.len() < MOST_STRAY_NAKS_OF_A_PSN {
                strays.push(*nak);
            }
        }
    }

    fn deliver(&mut self, signal: &Signal, parties: Parties, table: &dyn FlowTable) {
        let (key, is_crowded) = (key_of(parties), self.hole_count >= MOST_HOLES);
        let earlier = parties
            .responder
            .filter(|_| parties.are_paired())
            .and_then(|slot| self.conversations.remove(&(slot, Role::Response)));
        let conversation = self.conversations.entry(key).or_insert_with(|| {
            let requester = parties.requester.and_then(|slot| table.read(slot));
            let first = |slot: Slot| Some((slot.flow.first_request()?, Timestamp(slot.origin.first_seen)));
            Conversation::new(parties, requester.and_then(first))
        });
        conversation.parties = parties;
        if let Some(answers) = earlier {
            conversation.join(answers);
        }
        let before = conversation.hole_count();
        conversation.take(signal, &mut self.court);
        if is_crowded && conversation.hole_count() > before {
            conversation.settle_oldest_hole(&mut self.court);
        }
        self.hole_count = (self.hole_count + conversation.hole_count()).saturating_sub(before);
    }

    /// The flow now belongs to a new connection, or to none. `signal` is its own word of that, if it gave any.
    pub fn part_with(
        &mut self,
        slot: SlotId,
        peer: Option<SlotId>,
        signal: Option<&Signal>,
        table: &dyn FlowTable,
    ) {
        let restart =
            signal.filter(|signal| signal.marks.has(Marks::RESTARTED) && signal.role == Role::Response);
        if let (Some(signal), Some(peer)) = (restart, peer)
            && let Some(conversation) = self.conversations.get_mut(&(peer, Role::Request))
        {
            let mid_silence =
                Moment { time: Timestamp(signal.time.saturating_sub(signal.silence / 2)), frame: 0 };
            if let Some(messages) = conversation.discard_after(mid_silence) {
                self.court.outcomes.push(Outcome::Count(peer, Tally { messages, ..Tally::default() }));
                self.court.outcomes.push(Outcome::Forget(peer));
            }
        }
        for key in keys_of(slot, peer) {
            if let Some(mut conversation) = self.conversations.remove(&key) {
                // A flow that has restarted no longer shows the old connection.
                conversation.look(|party| table.read(party).filter(|_| signal.is_none() || party != slot));
                conversation.review(true, false, &mut self.court);
            }
        }
    }

    pub fn is_waiting_on(&self, slot: SlotId, peer: Option<SlotId>) -> bool {
        keys_of(slot, peer)
            .filter_map(|key| self.conversations.get(&key))
            .any(|it| it.pending().next().is_some())
    }

    /// Reads the slots of whatever is due, and says whether anything is. The ring must be drained between this and
    /// [`Judge::review`].
    pub fn look(&mut self, is_final: bool, flows: &Flows, table: &dyn FlowTable) -> bool {
        let now = self.court.now;
        let flow_of = |nak: &Signal| {
            flows.get(SlotId(nak.slot)).filter(|flow| (flow.life, flow.epoch) == (nak.life, nak.epoch))
        };
        let is_claimed = |_: &(Hosts, u32), naks: &mut Vec<Signal>| {
            let is_decided = |flow: &FlowRecord| flow.peer.is_some() || !flow.may_have_a_peer;
            naks.iter().any(|nak| {
                flow_of(nak).is_none_or(is_decided) || now.since(Timestamp(nak.time)) >= self.court.wait
            })
        };
        let strays: Vec<_> = self.stray_naks.extract_if(.., is_claimed).flat_map(|(_, naks)| naks).collect();
        for nak in strays {
            // One that several flows could own is left to the rewind that shows which.
            if flow_of(&nak).is_some_and(|flow| flow.peer.is_some() || !flow.may_have_a_peer) {
                self.deliver(&nak, parties_of(SlotId(nak.slot), Role::Response, flows), table);
            }
        }
        let mut is_any_due = false;
        for (&(slot, role), conversation) in &mut self.conversations {
            if is_final || conversation.due <= now {
                conversation.parties = parties_of(slot, role, flows);
                conversation.look(|party| table.read(party));
                is_any_due = true;
            }
        }
        is_any_due
    }

    pub fn review(&mut self, is_final: bool) {
        let is_crowded = self.conversations.len() > MANY_CONVERSATIONS;
        // After the last review they stay, to tell who was still retrying.
        self.conversations.retain(|_, it| it.review(is_final, is_crowded, &mut self.court) || is_final);
        self.hole_count = self.conversations.values().map(Conversation::hole_count).sum();
    }

    /// The newest of what awaits a verdict, and how many there are in all.
    pub fn pending(&self, most: usize) -> (Vec<(Parties, Verdict)>, u64) {
        let unsettled = |it: &Conversation| {
            it.hole_count() + it.recoveries.iter().filter(|it| it.reported.is_none()).count()
        };
        let mut waiting: Vec<_> = self.conversations.values().filter(|it| unsettled(it) > 0).collect();
        let total = waiting.iter().map(|it| unsettled(it) as u64).sum();
        waiting.sort_by_key(|conversation| std::cmp::Reverse(conversation.last_signal));
        let each = (most / waiting.len().max(1)).max(1);
        let verdicts =
            waiting.iter().flat_map(|it| it.pending().take(each).map(|verdict| (it.parties, verdict)));
        (verdicts.take(most).collect(), total)
    }

    /// The flows that are resending into silence now.
    pub fn retrying(&self) -> impl Iterator<Item = SlotId> {
        let is_retrying = |conversation: &&Conversation| {
            conversation.recoveries.last().is_some_and(|recovery| {
                matches!(recovery.verdict.kind, Kind::Stall | Kind::Timeout)
                    && recovery.attempts > 1
                    && !recovery.has_moved_on
            })
        };
        self.conversations
            .values()
            .filter(is_retrying)
            .filter_map(|conversation| conversation.parties.requester)
    }
}

fn parties_of(slot: SlotId, role: Role, flows: &Flows) -> Parties {
    let peer = flows[slot].peer;
    match role {
        Role::Request => Parties { requester: Some(slot), responder: peer },
        Role::Response => Parties { requester: peer, responder: Some(slot) },
    }
}

/// Of every conversation that a flow takes part in.
fn keys_of(slot: SlotId, peer: Option<SlotId>) -> impl Iterator<Item = (SlotId, Role)> {
    [(slot, Role::Request), (slot, Role::Response)].into_iter().chain(peer.map(|peer| (peer, Role::Request)))
}

fn key_of(parties: Parties) -> (SlotId, Role) {
    match parties.requester {
        Some(slot) => (slot, Role::Request),
        None => (parties.responder.unwrap_or(SlotId(u32::MAX)), Role::Response),
    }
}
