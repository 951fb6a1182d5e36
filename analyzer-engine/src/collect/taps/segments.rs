//! Places a loss on the path of its flow, when several taps see that flow.
//!
//! A packet that one tap saw and the next did not is only missing: a mirror may have dropped it. It is placed once an
//! incident shows that its receiver lacked it too.

use std::time::Duration;

use rocemon_common::wire::FlowKey;

use crate::bounded::{CappedMap, RecentMap};
use crate::collect::verdict::PsnRange;
use crate::evidence::Place;
use crate::model::{Incident, Kind, Name, Psn, Segment, Side, Tap, Timestamp};

const MAX_SEGMENTS: usize = 1024;
/// Of a longer gap, only so many PSNs are remembered. A NAK names the first.
const MAX_PSNS: u32 = 64;
/// A PSN comes round again, so what went missing longer ago than this is another packet.
const SAME_PACKET: Duration = Duration::from_secs(10);

/// What a source that matches the packets of several taps has counted.
#[derive(Clone, Debug, Default)]
pub struct Matched {
    pub taps: Vec<Tap>,
    /// Without their losses, which only the engine can tell.
    pub segments: Vec<Segment>,
    /// Frames that the source has held back, because they repeat a packet of another tap.
    pub duplicates: u64,
    /// Packets that it has held back because the tap by which their flow is judged did not see them, and their bytes.
    pub packets: u64,
    pub bytes: u64,
}

struct Missing {
    time: Timestamp,
    between: [Name; 2],
    needs: Proof,
}

/// What it takes to call a missing packet lost.
#[derive(Clone, Copy, PartialEq)]
enum Proof {
    Loss,
    /// The first of the two taps may have lacked it as well.
    LossAfterTap,
    /// On UC there is never more than a gap.
    Gap,
}

#[derive(Default)]
struct Counts {
    missing: u64,
    lost: u64,
}

pub struct Segments {
    pub matched: Matched,
    /// The taps of each flow that has several, upstream first.
    paths: RecentMap<FlowKey, Vec<Name>>,
    missing: RecentMap<(FlowKey, Psn), Missing>,
    counts: CappedMap<[Name; 2], Counts, MAX_SEGMENTS>,
}

impl Default for Segments {
    fn default() -> Self {
        let (matched, counts) = Default::default();
        Self { matched, counts, paths: RecentMap::new(262_144), missing: RecentMap::new(65_536) }
    }
}

impl Segments {
    pub fn note_path(&mut self, flow: FlowKey, taps: Vec<Name>) {
        self.paths.insert(flow, taps);
    }

    pub fn note_missing(
        &mut self,
        flow: FlowKey,
        psns: PsnRange,
        between: &[Name; 2],
        time: Timestamp,
        is_reliable: bool,
    ) {
        self.remember(flow, psns, between, time, if is_reliable { Proof::Loss } else { Proof::Gap });
    }

    /// A further tap has delivered a copy of a packet that the flow's `own` tap had delivered, after a gap of `psns`
    /// that may be empty. Taps are taken to lie in the order in which their copies come.
    pub fn note_copy(&mut self, flow: FlowKey, [own, further]: [Name; 2], psns: PsnRange, time: Timestamp) {
        if own == further {
            return;
        }
        let path = self.paths.entry(flow);
        if path.first() != Some(&own) {
            *path = vec![own];
        }
        let at = path.iter().position(|tap| *tap == further).unwrap_or_else(|| {
            path.push(further);
            path.len() - 1
        });
        let between = [path[at - 1].clone(), path[at].clone()];
        self.counts
            .entry(between.clone())
            .into_iter()
            .for_each(|counts| counts.missing += u64::from(psns.count()));
        self.remember(flow, psns, &between, time, Proof::LossAfterTap);
    }

    fn remember(
        &mut self,
        flow: FlowKey,
        psns: PsnRange,
        between: &[Name; 2],
        time: Timestamp,
        needs: Proof,
    ) {
        for psn in (0..psns.count().min(MAX_PSNS)).map(|offset| psns.start.plus(offset)) {
            // The first report is kept: later ones are of taps further on, or of retransmissions.
            if self.missing.get(&(flow, psn)).is_none_or(|known| time.since(known.time) > SAME_PACKET) {
                self.missing.insert((flow, psn), Missing { time, between: between.clone(), needs });
            }
        }
    }

    /// Where the first of the `psns` of a loss or a gap went missing.
    pub fn place(
        &mut self,
        flow: FlowKey,
        psns: PsnRange,
        incident: &Incident,
        time: Timestamp,
    ) -> Option<Place> {
        let (side, is_loss) = (incident.side, incident.kind == Kind::Loss);
        let path = self.paths.get(&flow).filter(|path| path.len() > 1)?;
        let (first, last) = (path[0].clone(), path[path.len() - 1].clone());
        let mut take = |offset| {
            let missing = self.missing.remove(&(flow, psns.start.plus(offset)))?;
            let is_proven = match missing.needs {
                Proof::Loss => is_loss,
                Proof::LossAfterTap => side == Some(Side::AfterTap),
                Proof::Gap => true,
            };
            (is_proven && time.since(missing.time) <= SAME_PACKET).then_some(missing.between)
        };
        let Some(between) = take(0) else {
            return side.map(|side| match side {
                Side::BeforeTap => Place::BeforeFirst(first),
                Side::AfterTap => Place::AfterLast(last),
            });
        };
        let further =
            (1..psns.count().min(MAX_PSNS)).filter(|&at| take(at).as_ref() == Some(&between)).count();
        self.counts
            .entry(between.clone())
            .filter(|_| is_loss)
            .into_iter()
            .for_each(|it| it.lost += 1 + further as u64);
        Some(Place::Between(between))
    }

    pub fn is_full(&self) -> bool {
        self.counts.is_full()
    }

    pub fn rows(&self) -> (Vec<Tap>, Vec<Segment>) {
        let (mut taps, mut segments) = (self.matched.taps.clone(), self.matched.segments.clone());
        for (names, counts) in self.counts.iter() {
            let between = names.each_ref().map(ToString::to_string);
            for name in &between {
                if taps.iter().all(|tap| tap.name != *name) {
                    taps.push(Tap { name: name.clone(), ..Tap::default() });
                }
            }
            match segments.iter_mut().find(|segment| segment.between == between) {
                Some(segment) => segment.lost = counts.lost,
                None => segments.push(Segment {
                    between,
                    missing: counts.missing,
                    lost: counts.lost,
                    ..Segment::default()
                }),
            }
        }
        for segment in &mut segments {
            segment.loss_rate =
                segment.packets.filter(|&it| it > 0).map(|it| segment.lost as f64 / it as f64);
        }
        (taps, segments)
    }
}
