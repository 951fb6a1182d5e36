//! One run: two endpoints, a faulty link between them, and a faulty tap at one end of it.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::ops::Range;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rocemon::synth::{Packet, syndrome};

use super::endpoints::{Requester, Responder, Retransmission, Trigger, Wire, Work};
use crate::replay::Timed;

const PACKET_NS: u64 = 1000;
const TIMEOUT_NS: u64 = 67_000_000;

/// The most that a run may get of each; it draws its own shares below these.
#[derive(Clone, Copy, Default)]
pub struct Faults {
    pub drop: f64,
    pub reorder: f64,
    pub duplicate: f64,
}

impl Faults {
    fn draw(self, random: &mut SmallRng) -> Self {
        let mut share = |most: f64| most * random.random_range(0.2..=1.0);
        Self { drop: share(self.drop), reorder: share(self.reorder), duplicate: share(self.duplicate) }
    }

    /// The delay of each copy that gets through.
    fn delays(self, random: &mut SmallRng) -> Vec<u64> {
        let late = |random: &mut SmallRng| random.random_range(PACKET_NS + 1..3 * PACKET_NS);
        let first = if random.random_bool(self.reorder) { late(random) } else { 0 };
        let copy = random.random_bool(self.duplicate).then(|| first + random.random_range(1..3 * PACKET_NS));
        if random.random_bool(self.drop) { Vec::new() } else { [first].into_iter().chain(copy).collect() }
    }
}

pub struct Run {
    pub requester: IpAddr,
    pub responder: IpAddr,
    pub first_psn: u32,
    pub is_tap_at_requester: bool,
    pub messages: u64,
    pub retransmissions: Vec<Retransmission>,
    /// The PSNs of the packets that met each fate.
    pub dropped: Vec<Range<u32>>,
    pub delayed: Vec<Range<u32>>,
    pub missed_by_tap: Vec<Range<u32>>,
    pub naked: Vec<Range<u32>>,
    pub frames: Vec<Timed>,
}

enum Event {
    MaySend,
    Request(Wire),
    Response(Wire),
    Timer { oldest: u32, retransmissions: usize },
}

struct Network {
    random: SmallRng,
    link: Faults,
    tap: Faults,
    delay: u64,
    mtu: u32,
    has_fixed_ip_id: bool,
    /// By whether it is the requester's: whether the tap sees it, and its next IP ID.
    is_seen: [bool; 2],
    ip_ids: [u16; 2],
    queue: BTreeMap<(u64, u64), Event>,
    scheduled: u64,
    run: Run,
}

/// With `may_be_one_way`, one run in four has a tap that sees only one direction.
pub fn simulate(seed: u32, link: Faults, tap: Faults, may_be_one_way: bool) -> Run {
    let mut random = SmallRng::seed_from_u64(seed.into());
    let mtu = 256 << random.random_range(0..5);
    let kinds = [Work::Send, Work::Write, Work::Read, Work::Atomic];
    let only = random.random_bool(0.3).then(|| kinds[random.random_range(0..4)]);
    let most_bytes = mtu * [1, 4, 10][random.random_range(0..3)];
    let work: Vec<_> = (0..60)
        .map(|_| (only.unwrap_or(kinds[random.random_range(0..4)]), random.random_range(0..=most_bytes)))
        .collect();
    let (mut requester, mut responder) =
        (Requester::new(&work, mtu, random.random_range(8..64)), Responder::new(mtu));

    let address = |end: u32| IpAddr::from((0x0a00_0000 | seed << 1 | end).to_be_bytes());
    let first_psn = if random.random_bool(0.2) {
        (1 << 24) - random.random_range(1..100)
    } else {
        random.random_range(0..1 << 24)
    };
    let hidden = (may_be_one_way && random.random_bool(0.25)).then(|| random.random_bool(0.5));
    let run = Run {
        requester: address(0),
        responder: address(1),
        first_psn,
        is_tap_at_requester: random.random(),
        messages: work.len() as u64,
        retransmissions: Vec::new(),
        dropped: Vec::new(),
        delayed: Vec::new(),
        missed_by_tap: Vec::new(),
        naked: Vec::new(),
        frames: Vec::new(),
    };
    let mut network = Network {
        link: link.draw(&mut random),
        tap: tap.draw(&mut random),
        delay: random.random_range(2..10) * PACKET_NS,
        mtu,
        has_fixed_ip_id: random.random_bool(0.3),
        is_seen: [false, true].map(|direction| hidden != Some(direction)),
        ip_ids: random.random(),
        queue: BTreeMap::new(),
        scheduled: 0,
        run,
        random,
    };

    let (mut is_sending, mut responder_free_at) = (true, 0);
    network.schedule(0, Event::MaySend);
    while let Some(((now, _), event)) = network.queue.pop_first() {
        let before = (requester.oldest, requester.retransmissions.len(), requester.is_waiting());
        match event {
            Event::MaySend => {
                let packet = requester.send();
                is_sending = packet.is_some();
                if let Some(packet) = packet {
                    network.transmit(now, packet, true);
                    network.schedule(now + PACKET_NS, Event::MaySend);
                }
            }
            Event::Request(packet) => {
                for response in responder.receive(packet) {
                    responder_free_at = now.max(responder_free_at) + PACKET_NS;
                    network.transmit(responder_free_at, response, false);
                }
            }
            Event::Response(packet) => requester.receive(packet),
            Event::Timer { oldest, retransmissions } if (oldest, retransmissions, true) == before => {
                requester.go_back(Trigger::Timeout)
            }
            Event::Timer { .. } => {}
        }
        let (oldest, retransmissions) = (requester.oldest, requester.retransmissions.len());
        if (oldest, retransmissions, requester.is_waiting()) != before {
            network.schedule(now + TIMEOUT_NS, Event::Timer { oldest, retransmissions });
            if !std::mem::replace(&mut is_sending, true) {
                network.schedule(now + PACKET_NS, Event::MaySend);
            }
        }
    }
    network.run.frames.sort_by_key(|&(time, _)| time);
    Run { retransmissions: requester.retransmissions, ..network.run }
}

impl Network {
    fn schedule(&mut self, time: u64, event: Event) {
        self.scheduled += 1;
        self.queue.insert((time, self.scheduled), event);
    }

    fn transmit(&mut self, now: u64, mut packet: Wire, is_request: bool) {
        let ip_id = &mut self.ip_ids[usize::from(is_request)];
        *ip_id = ip_id.wrapping_add((!self.has_fixed_ip_id).into());
        packet.ip_id = *ip_id;
        let is_tap_first = is_request == self.run.is_tap_at_requester;
        if is_tap_first {
            self.observe(now, packet, is_request);
        }
        let (delays, psns) = (self.link.delays(&mut self.random), packet.psns(self.mtu));
        self.run.dropped.extend(delays.is_empty().then(|| psns.clone()));
        self.run.delayed.extend(delays.iter().any(|&delay| delay > 0).then(|| psns.clone()));
        self.run.naked.extend((packet.syndrome == syndrome::SEQUENCE).then_some(psns));
        for delay in delays {
            let arrival = now + self.delay + delay;
            if !is_tap_first {
                self.observe(arrival, packet, is_request);
            }
            self.schedule(arrival, if is_request { Event::Request(packet) } else { Event::Response(packet) });
        }
    }

    fn observe(&mut self, time: u64, wire: Wire, is_request: bool) {
        let Run { requester, responder, first_psn, .. } = self.run;
        let (src, dst, qpn) =
            if is_request { (requester, responder, 20) } else { (responder, requester, 10) };
        let Wire { opcode, psn, payload, length, address, syndrome, msn, ip_id } = wire;
        let packet = Packet::new(src, dst, opcode, qpn, first_psn + psn);
        let frame =
            Packet { payload_len: payload as u16, length, address, syndrome, msn, ip_id, ..packet }.headers();
        let delays = self.tap.delays(&mut self.random);
        self.run.missed_by_tap.extend(delays.is_empty().then(|| wire.psns(self.mtu)));
        let delays = delays.into_iter().filter(|_| self.is_seen[usize::from(is_request)]);
        self.run.frames.extend(delays.map(|delay| (time + delay, frame.clone())));
    }
}
