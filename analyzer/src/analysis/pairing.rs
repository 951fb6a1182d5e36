//! Pairs the two flows of a connection whose set-up was not seen: the PSN that one has answered lies just behind
//! the PSN that the other sends next. A wrong pair gives false verdicts, so in doubt a flow stays single.

use std::time::Duration;

use foldhash::{HashMap, HashSet};
use rocemon_common::wire::Service;

use super::flows::{Flows, Hosts};
use super::table::{FlowTable, SlotId};
use crate::model::{Address, PairedBy, Psn, Qpn, Timestamp};

/// The furthest that an answer may lie from its requester. Divided by the number of rivals, it is also the
/// distance at which one look is proof enough: a chance match is then less likely than 1 in 256.
const WINDOW: u32 = 1 << 16;
const IDLE: Duration = Duration::from_millis(50);
/// Each tick and each signal earns a look at so many flows, which keeps the work linear in the input.
const EARNED_PER_TICK: usize = 64;
const EARNED_PER_SIGNAL: usize = 2;

/// One role of an unpaired flow.
#[derive(Clone, Copy)]
struct End {
    /// The requester's address, the responder's, and their tenant.
    hosts: (Address, Address, Option<u32>),
    slot: SlotId,
    qpn: Qpn,
    port: u16,
    /// The highest sent, or answered.
    psn: Psn,
    is_idle: bool,
}

#[derive(Default)]
pub struct Pairing {
    single: Vec<SlotId>,
    /// Hosts with a single flow in trouble.
    urgent: HashSet<Hosts>,
    earned: usize,
    has_news: bool,
    /// For a responder: the requester that looked right last time, and its own PSN then.
    suitors: HashMap<SlotId, (SlotId, Psn)>,
}

impl Pairing {
    pub fn enlist(&mut self, slot: SlotId, flows: &mut Flows) {
        if !std::mem::replace(&mut flows[slot].awaits_pairing, true) {
            self.single.push(slot);
        }
        self.has_news = true;
    }

    /// A single flow has moved on, and perhaps needs its peer for a verdict.
    pub fn notice(&mut self, hosts: Hosts, is_urgent: bool) {
        (self.earned, self.has_news) = (self.earned + EARNED_PER_SIGNAL, true);
        if is_urgent {
            self.urgent.insert(hosts);
        }
    }

    /// Returns the flows it has paired.
    pub fn attempt(
        &mut self,
        now: Timestamp,
        is_final: bool,
        flows: &mut Flows,
        table: &dyn FlowTable,
    ) -> Vec<SlotId> {
        self.earned = (self.earned + EARNED_PER_TICK).min(self.single.len() + EARNED_PER_TICK);
        let takes_all = is_final || (self.has_news && self.earned >= self.single.len());
        let is_wanted = |slot: &&SlotId| takes_all || self.urgent.contains(&flows[**slot].hosts);
        let wanted: Vec<SlotId> = if takes_all || !self.urgent.is_empty() {
            self.single.iter().filter(is_wanted).copied().collect()
        } else {
            Vec::new()
        };
        // Trouble may borrow against what is still to be earned, but not without end.
        if wanted.is_empty() || !takes_all && wanted.len() > 32 * self.earned {
            return Vec::new();
        }
        self.earned = self.earned.saturating_sub(wanted.len());
        self.urgent.clear();

        let (mut requesters, mut responders) = gather(&wanted, now, flows, table);
        // Ties among busy flows may break once they fall idle, which no signal tells.
        self.has_news = !takes_all || (!requesters.is_empty() && responders.iter().any(|end| !end.is_idle));
        requesters.sort_unstable_by_key(|end| end.hosts);
        responders.sort_unstable_by_key(|end| end.hosts);
        let mut paired = Vec::new();
        for group in responders.chunk_by(|a, b| a.hosts == b.hosts) {
            let hosts = group[0].hosts;
            let rivals = &requesters[requesters.partition_point(|end| end.hosts < hosts)
                ..requesters.partition_point(|end| end.hosts <= hosts)];
            self.pair_group(rivals.to_vec(), group.to_vec(), is_final, flows, &mut paired);
        }

        self.single.retain(|&slot| {
            let record = &mut flows[slot];
            record.awaits_pairing &= record.peer_qpn.is_none();
            record.awaits_pairing
        });
        self.suitors.retain(|&slot, _| flows[slot].awaits_pairing);
        paired
    }

    /// Call it after flows have expired, before their slots are used again.
    pub fn drop_expired(&mut self, flows: &Flows) {
        self.single.retain(|&slot| flows[slot].awaits_pairing);
        self.suitors.retain(|&slot, _| flows[slot].awaits_pairing);
    }

    /// Source ports narrow the choice first, since parallel QPs may start at one PSN and move in step.
    fn pair_group(
        &mut self,
        mut requesters: Vec<End>,
        mut responders: Vec<End>,
        is_final: bool,
        flows: &mut Flows,
        paired: &mut Vec<SlotId>,
    ) {
        type Key = fn(&End) -> (u16, u16);
        let passes: [(Key, Key); 3] = [
            (|end| (end.port, old_rxe_port(end.qpn)), |end| (old_rxe_port(end.qpn), end.port)),
            (|end| (end.port, 0), |end| (end.port, 0)),
            (|_| (0, 0), |_| (0, 0)),
        ];
        for (requester_key, responder_key) in passes {
            requesters.retain(|end| flows[end.slot].peer.is_none());
            responders.retain(|end| flows[end.slot].peer.is_none());
            requesters.sort_unstable_by_key(|end| (requester_key(end), end.psn.get(), end.slot));
            responders.sort_unstable_by_key(|end| (responder_key(end), end.psn.get(), end.slot));
            for group in responders.chunk_by(|a, b| responder_key(a) == responder_key(b)) {
                let key = responder_key(&group[0]);
                let rivals = &requesters[requesters.partition_point(|end| requester_key(end) < key)
                    ..requesters.partition_point(|end| requester_key(end) <= key)];
                for responder in group {
                    let best = nearest_two(rivals, responder.psn, |end| distance(end, responder));
                    flows[responder.slot].may_have_a_peer = best[0].is_some_and(|(far, _)| far < WINDOW);
                    let Some(requester) = self.choose(rivals, group, responder, is_final) else { continue };
                    if flows[requester.slot].peer.is_none() && flows[responder.slot].peer.is_none() {
                        flows.link(
                            [(requester.slot, requester.qpn), (responder.slot, responder.qpn)],
                            PairedBy::Psn,
                        );
                        paired.extend([requester.slot, responder.slot]);
                    }
                }
            }
        }
    }

    /// The one requester that `responder` clearly answers, and that clearly no other responder does.
    fn choose(
        &mut self,
        requesters: &[End],
        responders: &[End],
        responder: &End,
        is_final: bool,
    ) -> Option<End> {
        let [best, second] = nearest_two(requesters, responder.psn, |end| distance(end, responder));
        let (far, requester) = best.filter(|&(far, _)| far < WINDOW)?;
        let rivals = nearest_two(responders, requester.psn, |end| distance(&requester, end));
        let rival = rivals.into_iter().flatten().find(|(_, end)| end.slot != responder.slot);
        let margin = second.into_iter().chain(rival).map(|(far, _)| far).min().unwrap_or(u32::MAX);

        // Once everything is answered the two PSNs are equal, and any other match is out.
        let is_exact = far == 0 && margin > 0 && (is_final || requester.is_idle && responder.is_idle);
        if !is_exact && margin <= 4 * far + 16 {
            return by_flow_label(requesters, responders, responder);
        }
        let crowd = requesters.len().min(responders.len()) as u64;
        let earlier = self.suitors.get(&responder.slot).filter(|(slot, _)| *slot == requester.slot);
        let has_kept_pace = earlier.is_some_and(|&(_, psn)| responder.psn.since(psn) > 4 * far);
        if earlier.is_none() {
            self.suitors.insert(responder.slot, (requester.slot, responder.psn));
        }
        (crowd * u64::from(far) <= WINDOW.into() || has_kept_pace).then_some(requester)
    }
}

fn gather(
    slots: &[SlotId],
    now: Timestamp,
    flows: &mut Flows,
    table: &dyn FlowTable,
) -> (Vec<End>, Vec<End>) {
    let (mut requesters, mut responders) = (Vec::new(), Vec::new());
    for &id in slots {
        let Some(slot) = table.read(id).filter(|_| flows[id].peer_qpn.is_none()) else { continue };
        let (key, flow) = (slot.key, &slot.flow);
        if matches!(flow.opcode.service(), Service::Uc | Service::Ud | Service::Rd) {
            flows[id].awaits_pairing = false;
            continue;
        }
        let end = |hosts, psn, last_seen| End {
            hosts,
            slot: id,
            qpn: key.qpn(),
            port: flow.source_port,
            psn,
            is_idle: now.since(Timestamp(last_seen)) >= IDLE,
        };
        requesters.extend(
            flow.next_request()
                .map(|next| end((key.src, key.dst, key.vni()), next.minus(1), flow.last_seen[0])),
        );
        responders
            .extend(flow.acked().map(|acked| end((key.dst, key.src, key.vni()), acked, flow.last_seen[1])));
    }
    (requesters, responders)
}

/// An answer ahead of its request needs a tap that drops or reorders, so it counts as further off.
fn distance(requester: &End, responder: &End) -> u32 {
    let behind = requester.psn.ahead_of(responder.psn);
    behind.unsigned_abs() * if behind < 0 { 2 } else { 1 }
}

/// `ends` are in order of PSN.
fn nearest_two(ends: &[End], psn: Psn, distance: impl Fn(&End) -> u32) -> [Option<(u32, End)>; 2] {
    let middle = ends.partition_point(|end| end.psn.get() < psn.get()) + 2 * ends.len();
    let mut best = [None::<(u32, End)>; 2];
    for offset in 0..ends.len().min(4) {
        let end = ends[(middle - 2 + offset) % ends.len()];
        let found = (distance(&end), end);
        if best[0].is_none_or(|(far, _)| found.0 < far) {
            best = [Some(found), best[0]];
        } else if best[1].is_none_or(|(far, _)| found.0 < far) {
            best[1] = Some(found);
        }
    }
    best
}

/// Breaks a tie among a few flows on one port, by the port that Linux derives from the two QPNs.
fn by_flow_label(requesters: &[End], responders: &[End], responder: &End) -> Option<End> {
    let fits = |requester: &End, responder: &End| {
        let mut product = u64::from(requester.qpn.get()) * u64::from(responder.qpn.get());
        product ^= product >> 20;
        let label = (product ^ product >> 40) & 0xf_ffff;
        let port = 0xc000 | (label & 0x3fff ^ label >> 14) as u16;
        (requester.port, responder.port) == (port, port) && distance(requester, responder) < WINDOW
    };
    if requesters.len().max(responders.len()) > 16 {
        return None;
    }
    let mut fitting = requesters.iter().filter(|requester| fits(requester, responder));
    let requester = fitting.next().filter(|_| fitting.next().is_none())?;
    (responders.iter().filter(|other| fits(requester, other)).count() == 1).then_some(*requester)
}

/// Older Soft-RoCE sends from a port that is a hash of its own QPN.
fn old_rxe_port(qpn: Qpn) -> u16 {
    0xc000 | (qpn.get().wrapping_mul(0x61c8_8647) >> 18) as u16
}
