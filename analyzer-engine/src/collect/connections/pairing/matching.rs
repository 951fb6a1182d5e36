//! Which responder belongs to which requester: the PSN that one has acknowledged lies just behind the PSN that the
//! other has sent.
//!
//! That proves nothing among QPs in lockstep, which all start at one PSN and keep pace, as NCCL's do. A tap on a spine
//! may even show the requests of one and the ACKs of another. Such flows are paired only by a UDP source port that is
//! derived from the QPNs or that every connection uses in both directions, or where the tap shows both directions of
//! everything and they have no rival.

use std::collections::BTreeSet;

use foldhash::HashMap;
use rocemon_common::flow::{FlowState, Role, Slot};

use crate::collect::flows::Flows;
use crate::collect::table::SlotId;
use crate::model::{Address, PairedBy, Psn, Qpn, Timestamp};

/// The furthest that a response may lie from its requester. Divided by the number of rivals, it is also the distance
/// at which one look is proof enough: a chance match is then less likely than 1 in 256.
const WINDOW: u32 = 1 << 16;
/// QPs in lockstep drift apart by what they have in flight, which is less than this.
const LOCKSTEP_DISTANCE: u32 = 2048;
/// The ports of a few QPs can match by chance, or crosswise. Those of this many show a NIC that uses one for both
/// directions.
const MIN_SYMMETRIC_PORTS: usize = 6;
/// With more flows than this on one UDP port, the ports were not derived from the QPNs.
const MAX_FLOWS_ON_A_DERIVED_PORT: usize = 16;

/// The requester's address, the responder's, and their tenant.
type Hosts = (Address, Address, Option<u32>);

/// One role of a flow.
#[derive(Clone, Copy)]
pub struct Candidate {
    hosts: Hosts,
    pub slot: SlotId,
    qpn: Qpn,
    port: u16,
    /// The highest sent, or acknowledged.
    pub psn: Psn,
    /// Of a requester: the PSN from which on it has had no gap.
    in_order_since: Psn,
    pub is_idle: bool,
    is_in_lockstep: bool,
}

impl Candidate {
    pub fn has_sent_in_order(&self, psn: Psn) -> bool {
        psn.ahead_of(self.in_order_since) >= 0 && psn.ahead_of(self.psn) <= 0
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Proof {
    Psns,
    PsnsAndPorts,
}

#[derive(Default)]
pub struct Candidates {
    /// After [`Candidates::find_lockstep`], both are in order of hosts and then of PSN.
    requesters: Vec<Candidate>,
    responders: Vec<Candidate>,
    /// Between every two hosts, as many flows in lockstep send requests as send responses.
    sees_both_directions: bool,
    /// Hosts between which each requester has a port of its own, and one responder that shares it.
    with_symmetric_ports: BTreeSet<Hosts>,
}

impl Candidates {
    pub fn add(&mut self, slot: SlotId, contents: &Slot, is_idle: impl Fn(Timestamp) -> bool) {
        let (key, flow): (_, &FlowState) = (contents.key, &contents.flow);
        let candidate = |hosts, psn, role: Role| Candidate {
            hosts,
            slot,
            qpn: key.qpn(),
            port: flow.source_port,
            psn,
            in_order_since: flow.end_of_latest_gap(),
            is_idle: is_idle(Timestamp(flow.last_seen[role as usize])),
            is_in_lockstep: false,
        };
        let (forth, back) = ((key.src, key.dst, key.vni()), (key.dst, key.src, key.vni()));
        self.requesters
            .extend(flow.next_request().map(|next| candidate(forth, next.minus(1), Role::Request)));
        self.responders.extend(flow.acked().map(|acked| candidate(back, acked, Role::Response)));
    }

    pub fn has_busy_responder(&self) -> bool {
        !self.requesters.is_empty() && self.responders.iter().any(|responder| !responder.is_idle)
    }

    /// Marks the flows that have more neighbours in PSN than chance explains, between any hosts. `are_all` says that
    /// these are all the unpaired flows, of `tracked` flows in all.
    pub fn find_lockstep(&mut self, are_all: bool, tracked: usize) {
        let by_chance = tracked as f64 * f64::from(LOCKSTEP_DISTANCE) / f64::from(Psn::MASK);
        for side in [&mut self.requesters, &mut self.responders] {
            side.sort_unstable_by_key(|it| it.psn.get());
            let psns: Vec<u32> = side.iter().map(|it| it.psn.get()).collect();
            for candidate in side.iter_mut() {
                let own = candidate.psn.get();
                let near = psns.partition_point(|&psn| psn <= own + LOCKSTEP_DISTANCE)
                    - psns.partition_point(|&psn| psn + LOCKSTEP_DISTANCE < own);
                candidate.is_in_lockstep = (near - 1) as f64 > by_chance + 7.0 * by_chance.sqrt();
            }
            side.sort_by_key(|it| it.hosts);
        }
        let sorted_ports = |side: &[Candidate]| BTreeSet::from_iter(side.iter().map(|it| it.port));
        for responders in self.responders.chunk_by(|a, b| a.hosts == b.hosts) {
            let (requesters, ports) = (between(&self.requesters, &responders[0]), sorted_ports(responders));
            let are_distinct = ports.len() == responders.len() && ports.len() == requesters.len();
            if are_distinct && ports.len() >= MIN_SYMMETRIC_PORTS && ports == sorted_ports(requesters) {
                self.with_symmetric_ports.insert(responders[0].hosts);
            }
        }
        let hosts_in_lockstep = |side: &[Candidate]| -> Vec<_> {
            side.iter().filter(|it| it.is_in_lockstep).map(|it| it.hosts).collect()
        };
        self.sees_both_directions =
            are_all && hosts_in_lockstep(&self.requesters) == hosts_in_lockstep(&self.responders);
    }

    /// Those that are paired already, by PSNs alone.
    pub fn existing_pairs(&self, flows: &Flows) -> Vec<[Candidate; 2]> {
        let paired = self.responders.iter().filter(|it| flows[it.slot].peer.is_some());
        let responders: HashMap<SlotId, &Candidate> = paired.map(|it| (it.slot, it)).collect();
        let with_responder = |it: &Candidate| Some([*it, **responders.get(&flows[it.slot].peer?)?]);
        self.requesters.iter().filter_map(with_responder).collect()
    }

    /// False if the two are in lockstep with other flows that could as well be their peers.
    pub fn is_sole_fit(&self, requester: &Candidate, responder: &Candidate) -> bool {
        let has_rival = |side: &[Candidate], own: &Candidate| {
            let nearest =
                nearest_two(between(side, own), own.psn, |it| it.psn.ahead_of(own.psn).unsigned_abs());
            nearest
                .into_iter()
                .flatten()
                .any(|(distance, it)| it.slot != own.slot && distance <= LOCKSTEP_DISTANCE)
        };
        !(requester.is_in_lockstep || responder.is_in_lockstep)
            || requester.port == responder.port && self.with_symmetric_ports.contains(&requester.hosts)
            || (self.sees_both_directions || requester.port == responder.port)
                && !has_rival(&self.requesters, requester)
                && !has_rival(&self.responders, responder)
    }

    /// Pairs what clearly belongs together, but for the flows that have `just_been_unpaired`.
    pub fn pair(
        &self,
        flows: &mut Flows,
        best_fits: &mut HashMap<SlotId, (SlotId, Psn)>,
        just_been_unpaired: &[SlotId],
    ) -> Vec<([SlotId; 2], Proof)> {
        // Each pass puts the flows in groups that can only pair among themselves, by a requester's and a responder's key.
        type Key = fn(&Candidate) -> (u16, u16);
        let passes: [(Key, Key); 3] = [
            (|it| (it.port, old_rxe_port(it.qpn)), |it| (old_rxe_port(it.qpn), it.port)),
            (|it| (it.port, 0), |it| (it.port, 0)),
            (|_| (0, 0), |_| (0, 0)),
        ];
        let mut paired = Vec::new();
        for responders in self.responders.chunk_by(|a, b| a.hosts == b.hosts) {
            let mut sides = [between(&self.requesters, &responders[0]).to_vec(), responders.to_vec()];
            for (requester_key, responder_key) in passes {
                for (side, key) in sides.iter_mut().zip([requester_key, responder_key]) {
                    side.retain(|it| flows[it.slot].peer.is_none());
                    side.sort_unstable_by_key(|it| (key(it), it.psn.get(), it.slot));
                }
                for group in sides[1].chunk_by(|a, b| responder_key(a) == responder_key(b)) {
                    let rivals = equal_range(&sides[0], responder_key(&group[0]), requester_key);
                    for responder in group {
                        let [nearest, _] = nearest_two(rivals, responder.psn, |it| distance(it, responder));
                        // A tap that shows the sender's other flows is on one of several paths. A NAK for requests
                        // that took another says nothing of this one.
                        let has_none = nearest.is_none_or(|(far, _)| far >= WINDOW);
                        flows.set_has_no_requester(
                            responder.slot,
                            has_none && !flows.has_sender(responder.hosts.0),
                        );
                        let by_psn = || {
                            by_psn(rivals, group, responder, best_fits)
                                .filter(|it| self.is_sole_fit(it, responder))
                        };
                        let Some(requester) = by_derived_port(rivals, group, responder).or_else(by_psn)
                        else {
                            continue;
                        };
                        let slots = [requester.slot, responder.slot];
                        if slots
                            .iter()
                            .all(|slot| flows[*slot].peer.is_none() && !just_been_unpaired.contains(slot))
                        {
                            flows.pair(
                                [(requester.slot, requester.qpn), (responder.slot, responder.qpn)],
                                PairedBy::Psn,
                            );
                            let ports_agree =
                                requester.port == responder.port || has_derived_ports(&requester, responder);
                            paired.push((slots, if ports_agree { Proof::PsnsAndPorts } else { Proof::Psns }));
                        }
                    }
                }
            }
        }
        paired
    }
}

fn equal_range<K: Ord>(sorted: &[Candidate], wanted: K, key: impl Fn(&Candidate) -> K) -> &[Candidate] {
    &sorted[sorted.partition_point(|it| key(it) < wanted)..sorted.partition_point(|it| key(it) <= wanted)]
}

/// Those between the same hosts as `other`.
fn between<'a>(side: &'a [Candidate], other: &Candidate) -> &'a [Candidate] {
    equal_range(side, other.hosts, |it| it.hosts)
}

/// The one requester whose PSN `responder` clearly follows, and clearly no other responder does.
fn by_psn(
    requesters: &[Candidate],
    responders: &[Candidate],
    responder: &Candidate,
    best_fits: &mut HashMap<SlotId, (SlotId, Psn)>,
) -> Option<Candidate> {
    let [best, second] = nearest_two(requesters, responder.psn, |it| distance(it, responder));
    let (far, requester) = best.filter(|&(far, _)| far < WINDOW)?;
    let rivals = nearest_two(responders, requester.psn, |it| distance(&requester, it));
    let rival = rivals.into_iter().flatten().find(|(_, it)| it.slot != responder.slot);
    let margin = second.into_iter().chain(rival).map(|(far, _)| far).min().unwrap_or(u32::MAX);

    // Once everything is acknowledged the two PSNs are equal, and any other match is out.
    let is_exact = far == 0 && margin > 0 && requester.is_idle && responder.is_idle;
    if !is_exact && margin <= 4 * far + 16 {
        return None;
    }
    let earlier = best_fits.entry(responder.slot).or_insert((requester.slot, responder.psn));
    if earlier.0 != requester.slot {
        *earlier = (requester.slot, responder.psn);
    }
    let has_kept_pace = responder.psn.since(earlier.1) > 4 * far;
    let crowd = requesters.len().min(responders.len()) as u64;
    (crowd * u64::from(far) <= WINDOW.into() || has_kept_pace).then_some(requester)
}

/// The one requester that shares a derived port with `responder`, and with no other.
fn by_derived_port(
    requesters: &[Candidate],
    responders: &[Candidate],
    responder: &Candidate,
) -> Option<Candidate> {
    if requesters.len().max(responders.len()) > MAX_FLOWS_ON_A_DERIVED_PORT {
        return None;
    }
    let fits = |requester: &Candidate, responder: &Candidate| {
        has_derived_ports(requester, responder) && is_within_window(requester, responder)
    };
    let mut fitting = requesters.iter().filter(|requester| fits(requester, responder));
    let requester = fitting.next().filter(|_| fitting.next().is_none())?;
    (responders.iter().filter(|other| fits(requester, other)).count() == 1).then_some(*requester)
}

/// Linux derives one port for both directions from the two QPNs: `rdma_calc_flow_label` and
/// `rdma_flow_label_to_udp_sport` in `ib_verbs.h`.
fn has_derived_ports(requester: &Candidate, responder: &Candidate) -> bool {
    let mut product = u64::from(requester.qpn.get()) * u64::from(responder.qpn.get());
    product ^= product >> 20;
    let label = (product ^ product >> 40) & 0xf_ffff;
    let port = 0xc000 | (label & 0x3fff ^ label >> 14) as u16;
    let ports = (requester.port, responder.port);
    ports == (port, port) || ports == (old_rxe_port(responder.qpn), old_rxe_port(requester.qpn))
}

/// Older Soft-RoCE sends from a port that is a hash of its own QPN.
fn old_rxe_port(qpn: Qpn) -> u16 {
    0xc000 | (qpn.get().wrapping_mul(0x61c8_8647) >> 18) as u16
}

pub fn is_within_window(requester: &Candidate, responder: &Candidate) -> bool {
    distance(requester, responder) < WINDOW
}

/// A response ahead of its request needs a tap that drops or reorders, so it counts as further off.
fn distance(requester: &Candidate, responder: &Candidate) -> u32 {
    let behind = requester.psn.ahead_of(responder.psn);
    behind.unsigned_abs() * if behind < 0 { 2 } else { 1 }
}

/// `sorted` is in order of PSN.
fn nearest_two(
    sorted: &[Candidate],
    psn: Psn,
    distance: impl Fn(&Candidate) -> u32,
) -> [Option<(u32, Candidate)>; 2] {
    let middle = sorted.partition_point(|it| it.psn.get() < psn.get()) + 2 * sorted.len();
    let mut best = [None::<(u32, Candidate)>; 2];
    for offset in 0..sorted.len().min(4) {
        let candidate = sorted[(middle - 2 + offset) % sorted.len()];
        let found = (distance(&candidate), candidate);
        if best[0].is_none_or(|(far, _)| found.0 < far) {
            best = [Some(found), best[0]];
        } else if best[1].is_none_or(|(far, _)| found.0 < far) {
            best[1] = Some(found);
        }
    }
    best
}
