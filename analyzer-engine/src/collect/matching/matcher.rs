//! Matches each packet's sightings at several taps.
//!
//! Each flow is judged by one tap, so that its packets keep their order, and its ACKs one clock with its requests. The
//! other taps say how far each packet got.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use foldhash::HashMap;
use rocemon_common::wire::FlowKey;

use super::offset::{Offset, difference};
use super::packet::Packet;
use crate::collect::verdict::PsnRange;
use crate::collect::{Match, Matched, Missing};
use crate::model::{self, Name, Segment, Timestamp};

/// A packet is looked for at the other taps for this long.
pub const WINDOW: Duration = Duration::from_millis(50);
/// Past this, the flows that have no packet in the window are forgotten.
const MAX_FLOWS: usize = 1 << 18;
/// A flow's counts are halved when one reaches this, so that they follow a change of path.
const RECENT_PACKETS: u32 = 4096;
/// So many packets in a row that its tap has not seen make a flow change taps.
const HANDOVER_PACKETS: u32 = 512;
/// A tap whose first frame is no later than this after a packet may still have seen it.
const IN_FLIGHT: Duration = Duration::from_millis(1);

#[derive(Default)]
pub struct Tap {
    pub name: Name,
    /// The tap that its clock is measured against, and the offset from that.
    pub clock: Option<(usize, Offset)>,
    /// A flow is judged by the tap of lowest rank among those that see it.
    pub rank: usize,
    /// The times of its first frame and its latest.
    pub span: Option<[Timestamp; 2]>,
    pub has_ended: bool,
    pub packets: u64,
    /// It has missed a packet that a tap further on saw.
    pub is_lossy: bool,
}

impl Tap {
    fn was_running_at(&self, time: Timestamp) -> bool {
        self.span.is_some_and(|[first, last]| first <= time && (!self.has_ended || time <= last))
    }
}

#[derive(Clone, Copy)]
pub struct Sighting {
    pub tap: usize,
    /// By the tap's own clock, and by the report's.
    pub recorded: Timestamp,
    pub time: Timestamp,
    pub ttl: u8,
}

struct Seen {
    packet: Packet,
    sightings: Vec<Sighting>,
    /// How many of its frames are still in the window.
    frames: u32,
    /// The tap whose frames of it are analysed, once that is settled.
    judged_by: Option<usize>,
}

impl Seen {
    fn at(&self, tap: usize) -> Option<&Sighting> {
        self.sightings.iter().find(|sighting| sighting.tap == tap)
    }
}

#[derive(Clone, Copy)]
struct FlowAtTap {
    tap: usize,
    ttl: u8,
    recent_packets: u32,
    in_window: u32,
    last: Timestamp,
}

#[derive(Default)]
struct Flow {
    /// Upstream first, as far as TTLs show.
    taps: Vec<FlowAtTap>,
    judged_by: Option<usize>,
    /// As the engine has been told it.
    path: Vec<usize>,
    /// It may grow with the next packet.
    gap: Option<Box<Missing>>,
}

#[derive(Default)]
struct Counts {
    packets: u64,
    missing: u64,
    delays: u64,
    delay_sum_ns: f64,
    max_delay_ns: u64,
}

/// Names a packet in the window.
#[derive(Clone, Copy, PartialEq)]
pub struct PacketId(u64);

#[derive(Default)]
pub struct Matcher {
    pub taps: Vec<Tap>,
    pub found: Vec<Match>,
    window: VecDeque<Seen>,
    /// That of the first in `window`.
    first_id: u64,
    by_fingerprint: HashMap<u64, PacketId>,
    flows: HashMap<FlowKey, Flow>,
    segments: BTreeMap<[usize; 2], Counts>,
    held_back: Matched,
}

impl Matcher {
    pub fn new(taps: Vec<Tap>) -> Self {
        Self { taps, ..Self::default() }
    }

    /// From a tap's own clock to the report's.
    pub fn align(&self, mut tap: usize, mut time: Timestamp) -> Timestamp {
        while let Some((other, offset)) = &self.taps[tap].clock {
            (tap, time) = (*other, Timestamp(time.0.saturating_add_signed(offset.at(time).saturating_neg())));
        }
        time
    }

    /// Takes a frame into the window.
    pub fn enter(&mut self, packet: Packet, sighting: Sighting) -> PacketId {
        self.taps[sighting.tap].packets += 1;
        let known = self.by_fingerprint.get(&packet.fingerprint).copied().filter(|id| {
            // The same again at one tap is a retransmission, unless its IP ID or its TTL shows it to be a copy.
            let before = self.window[(id.0 - self.first_id) as usize].at(sighting.tap);
            before.is_none_or(|before| packet.has_ip_id || before.ttl != sighting.ttl)
        });
        let id = known.unwrap_or_else(|| {
            let id = PacketId(self.first_id + self.window.len() as u64);
            self.window.push_back(Seen { packet, sightings: Vec::new(), frames: 0, judged_by: None });
            self.by_fingerprint.insert(packet.fingerprint, id);
            id
        });
        let seen = &mut self.window[(id.0 - self.first_id) as usize];
        seen.frames += 1;
        if seen.at(sighting.tap).is_none() {
            seen.sightings.push(sighting);
            self.count(packet.flow, sighting);
        }
        id
    }

    fn count(&mut self, flow: FlowKey, Sighting { tap, time, ttl, .. }: Sighting) {
        if self.flows.len() >= MAX_FLOWS + self.window.len() {
            self.flows.retain(|_, flow| flow.taps.iter().any(|it| it.in_window > 0));
        }
        let taps = &mut self.flows.entry(flow).or_default().taps;
        if taps.iter().all(|it| it.tap != tap) {
            taps.push(FlowAtTap { tap, ttl, recent_packets: 0, in_window: 0, last: time });
            taps.sort_by_key(|it| (Reverse(it.ttl), self.taps[it.tap].rank));
        }
        for it in taps.iter_mut().filter(|it| it.tap == tap) {
            (it.recent_packets, it.in_window, it.last) = (it.recent_packets + 1, it.in_window + 1, time);
        }
        if taps.iter().any(|it| it.recent_packets >= RECENT_PACKETS) {
            taps.iter_mut().for_each(|it| it.recent_packets /= 2);
        }
    }

    /// Takes a frame out of the window, in the order in which they entered. True if it is to be analysed.
    pub fn leave(&mut self, id: PacketId, tap: usize) -> bool {
        let at = (id.0 - self.first_id) as usize;
        let is_first = self.window[at].judged_by.is_none();
        if is_first {
            self.settle(id, at);
        }
        let seen = &mut self.window[at];
        let is_analysed = seen.judged_by == Some(tap);
        if is_first && seen.judged_by.and_then(|tap| seen.at(tap)).is_none() {
            self.held_back.packets += 1;
            self.held_back.bytes += u64::from(seen.packet.length);
        } else if !is_analysed {
            self.held_back.duplicates += 1;
        }
        seen.frames -= 1;
        while self.window.pop_front_if(|seen| seen.frames == 0).is_some() {
            self.first_id += 1;
        }
        is_analysed
    }

    /// No further tap will see this packet.
    fn settle(&mut self, id: PacketId, at: usize) {
        let Self { window, flows, taps, found, segments, .. } = self;
        let seen = &mut window[at];
        if self.by_fingerprint.get(&seen.packet.fingerprint) == Some(&id) {
            self.by_fingerprint.remove(&seen.packet.fingerprint);
        }
        let flow = flows.entry(seen.packet.flow).or_default();
        let judged_by = flow.choose_tap(seen, taps);
        seen.judged_by = Some(judged_by);
        flow.taps.iter_mut().filter(|it| seen.at(it.tap).is_some()).for_each(|it| it.in_window -= 1);
        for own in &seen.sightings {
            if let Some((other, offset)) = &mut taps[own.tap].clock
                && let Some(other) = seen.at(*other)
            {
                offset.add((own.recorded, own.ttl), (other.recorded, other.ttl));
            }
        }

        let time = seen.sightings[0].time;
        let mut path: Vec<_> =
            flow.path().filter(|it| taps[it.tap].was_running_at(time) || seen.at(it.tap).is_some()).collect();
        if (path.len() > 1 || !flow.path.is_empty()) && !path.iter().map(|it| &it.tap).eq(&flow.path) {
            flow.path = path.iter().map(|it| it.tap).collect();
            found.push(Match::Path(
                seen.packet.flow,
                flow.path.iter().map(|&tap| taps[tap].name.clone()).collect(),
            ));
        }
        // With no router between two taps, the one that saw a packet that was then lost is the one upstream.
        path.sort_by_key(|it| (Reverse(it.ttl), seen.at(it.tap).is_none()));
        let mut missing = None;
        for (position, &[from, to]) in path.array_windows().enumerate() {
            let Some(sent) = seen.at(from.tap) else { continue };
            let counts = segments.entry([from.tap, to.tap]).or_default();
            counts.packets += 1;
            if let Some(arrived) = seen.at(to.tap) {
                let delay = difference(arrived.time, sent.time);
                let delay = if from.ttl == to.ttl { delay.unsigned_abs() } else { delay.max(0) as u64 };
                (counts.delays, counts.delay_sum_ns) =
                    (counts.delays + 1, counts.delay_sum_ns + delay as f64);
                counts.max_delay_ns = counts.max_delay_ns.max(delay);
            } else if path[position + 1..].iter().any(|further| seen.at(further.tap).is_some()) {
                taps[to.tap].is_lossy = true;
            } else {
                counts.missing += 1;
                // On UC, only a later packet shows that the tap was still watching this flow.
                let is_told = seen.packet.is_sequenced && (seen.packet.is_reliable || to.last > time);
                missing = is_told.then(|| Missing {
                    flow: seen.packet.flow,
                    psns: PsnRange { start: seen.packet.psn, end: seen.packet.psn.plus(1) },
                    between: [from, to].map(|it| taps[it.tap].name.clone()),
                    time,
                    is_reliable: seen.packet.is_reliable,
                    was_analysed: seen.at(judged_by).is_some(),
                    is_tap_lossy: taps[to.tap].is_lossy,
                });
            }
        }
        flow.note_missing(missing, found);
    }

    /// The inputs have ended, and the window is empty.
    pub fn finish(&mut self) {
        let mut gaps: Vec<_> = self.flows.values_mut().filter_map(|flow| flow.gap.take()).collect();
        gaps.sort_by_key(|gap| (gap.time, gap.psns.start.get()));
        self.found.extend(gaps.into_iter().map(|gap| Match::Missing(*gap)));
    }

    pub fn matched(&self) -> Matched {
        let tap = |(number, tap): (usize, &Tap)| {
            let time = tap.clock.as_ref().map_or(Timestamp(0), |(_, offset)| offset.first_time());
            let clocks =
                std::iter::successors(tap.clock.as_ref(), |(other, _)| self.taps[*other].clock.as_ref());
            model::Tap {
                filter: None,
                name: tap.name.to_string(),
                packets: Some(tap.packets),
                clock_offset_s: difference(time, self.align(number, time)) as f64 / 1e9,
                clock_drift_ppm: clocks.fold(0.0, |sum, (_, offset)| sum + offset.drift() * 1e6),
            }
        };
        let segment = |(taps, counts): (&[usize; 2], &Counts)| {
            // Where only the losses show which of two taps is upstream, the packets were counted the other way round.
            let counted_back = || self.segments.get(&[taps[1], taps[0]]).map_or(0, |back| back.delays);
            Segment {
                between: taps.map(|tap| self.taps[tap].name.to_string()),
                packets: Some(counts.packets + if counts.delays == 0 { counted_back() } else { 0 }),
                missing: counts.missing,
                delay_s: (counts.delays > 0).then(|| counts.delay_sum_ns / counts.delays as f64 / 1e9),
                max_delay_s: (counts.delays > 0).then(|| counts.max_delay_ns as f64 / 1e9),
                ..Segment::default()
            }
        };
        let (taps, segments) = (self.taps.iter().enumerate().map(tap), self.segments.iter().map(segment));
        Matched { taps: taps.collect(), segments: segments.collect(), ..self.held_back }
    }
}

impl Flow {
    /// The taps that see most of its packets. One spine of several sees only a part of a sprayed flow.
    fn path(&self) -> impl Iterator<Item = FlowAtTap> {
        let most = self.taps.iter().map(|it| it.recent_packets).max().unwrap_or(0);
        self.taps.iter().copied().filter(move |it| it.recent_packets * 10 >= most * 6)
    }

    /// It keeps to one tap for as long as that sees it.
    fn choose_tap(&mut self, seen: &Seen, taps: &[Tap]) -> usize {
        let (time, waiting) =
            (seen.sightings[0].time, self.taps.iter().map(|it| it.in_window).max().unwrap_or(0));
        let still_sees_it = |it: &&FlowAtTap| {
            let may_see_more =
                time.since(it.last) < WINDOW && waiting < HANDOVER_PACKETS && !taps[it.tap].has_ended;
            Some(it.tap) == self.judged_by && (it.in_window > 0 || may_see_more)
        };
        let best = || {
            let has_started =
                |it: &FlowAtTap| taps[it.tap].span.is_some_and(|[first, _]| first <= time.plus(IN_FLIGHT));
            let candidates = self.path().filter(|it| it.in_window > 0 && has_started(it));
            candidates.map(|it| it.tap).min_by_key(|&tap| taps[tap].rank)
        };
        let tap = self
            .taps
            .iter()
            .find(still_sees_it)
            .map(|it| it.tap)
            .or_else(best)
            .unwrap_or(seen.sightings[0].tap);
        *self.judged_by.insert(tap)
    }

    /// Takes each of its packets in turn, and joins the UC packets that are missing in a row into one gap.
    fn note_missing(&mut self, missing: Option<Missing>, found: &mut Vec<Match>) {
        if let (Some(gap), Some(next)) = (&mut self.gap, &missing)
            && (gap.psns.end, &gap.between) == (next.psns.start, &next.between)
        {
            gap.psns.end = next.psns.end;
            return;
        }
        found.extend(self.gap.take().map(|gap| Match::Missing(*gap)));
        match missing {
            Some(missing) if !missing.is_reliable => self.gap = Some(Box::new(missing)),
            _ => found.extend(missing.map(Match::Missing)),
        }
    }
}
