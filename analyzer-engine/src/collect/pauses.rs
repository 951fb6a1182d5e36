//! For how long each sender of pause frames holds its neighbour, and the storms: a priority is held paused, and its traffic stops.

use std::time::Duration;

use rocemon_common::flow::Slot;
use rocemon_common::tap::{Counters, Hold, WHOLE_LINK};

use crate::bounded::RecentMap;
use crate::collect::flows::Flows;
use crate::collect::table::{FlowTable, SlotId};
use crate::evidence::{Paused, Pauser, Sum, Table};
use crate::model::{Mac, Timestamp};

/// While pause frames come, the counters are read this often, so that a storm is seen before its traffic resumes.
const WATCH_INTERVAL: Duration = Duration::from_millis(100);
/// Packets that were already on their way may still pass the tap for this long.
const DRAIN_TIME: Duration = Duration::from_millis(20);
/// How long a pause lasts that runs out by itself depends on the link's speed, which no frame states. It is shortest on a
/// fast link, so this never overstates it.
const FAST_LINK_GBPS: u64 = 400;

#[derive(Clone, Copy, Debug)]
pub struct Storm {
    pub sender: Mac,
    /// `None` for the whole link.
    pub priority: Option<u8>,
    pub since: Timestamp,
    pub until: Timestamp,
    /// The last flow that had a packet of that priority.
    pub flow: SlotId,
}

pub struct Pauses {
    frames: u64,
    last_pause: Option<Timestamp>,
    read_at: Timestamp,
    /// The start of each sender's latest long hold, and the storm that it has turned out to be.
    holds: RecentMap<Mac, (Timestamp, Option<(u64, Storm)>)>,
    /// The time paused and the frames of each sender so far, and what is new of those.
    totals: Table<Mac, Paused>,
    new: Table<Pauser, Paused>,
}

/// A storm, with the ID of its incident if that has been raised before.
pub type StormUpdate = (Option<u64>, Storm);

impl Default for Pauses {
    fn default() -> Self {
        Self {
            frames: 0,
            last_pause: None,
            read_at: Timestamp(0),
            holds: RecentMap::new(1024),
            totals: Table::default(),
            new: Table::default(),
        }
    }
}

impl Pauses {
    pub fn start(&mut self, time: Timestamp) {
        self.read_at = time;
    }

    pub fn is_due(&self, now: Timestamp) -> bool {
        self.has_paused_since(now.minus(Duration::from_secs(2))) && now.since(self.read_at) >= WATCH_INTERVAL
    }

    /// It may err towards yes by the time between two readings.
    pub fn has_paused_since(&self, time: Timestamp) -> bool {
        self.last_pause >= Some(time)
    }

    /// The storms that have begun or gone on since the last call. Give each new one its [`Pauses::note_id`].
    pub fn read(
        &mut self,
        counters: &[Counters],
        now: Timestamp,
        flows: &Flows,
        table: &dyn FlowTable,
    ) -> Vec<StormUpdate> {
        let since = std::mem::replace(&mut self.read_at, now);
        let frames = crate::collect::taps::counters::frames(counters, rocemon_common::wire::Class::Pause);
        if std::mem::replace(&mut self.frames, frames) == frames {
            return Vec::new();
        }
        self.last_pause = Some(now);
        self.count(counters, since, now);
        let senders = counters.iter().flat_map(|cpu| &cpu.pauses);
        let long_holds =
            senders.filter_map(|it| Some((it.sender()?, it.long_hold))).filter(|(_, it)| it.priorities != 0);
        let update = |(sender, hold): (Mac, Hold)| {
            let (since, known) = self.holds.entry(sender);
            if *since < Timestamp(hold.since) {
                (*since, *known) = (Timestamp(hold.since), None);
                return storm(sender, hold, flows, table).map(|storm| (None, storm));
            }
            let (id, storm) =
                known.as_mut().filter(|(_, it)| it.since.0 == hold.since && it.until.0 < hold.until)?;
            storm.until = Timestamp(hold.until);
            Some((Some(*id), *storm))
        };
        long_holds.filter_map(update).collect()
    }

    fn count(&mut self, counters: &[Counters], since: Timestamp, now: Timestamp) {
        let total = |it: &rocemon_common::tap::PauseSender| {
            let frames = it.counts.iter().map(|[pauses, _]| pauses).max().copied().unwrap_or(0);
            let time = it.paused(now.0);
            let paused_ns = time.held_ns
                + rocemon_common::tap::Paused { held_ns: 0, ..time }.nanoseconds_at(FAST_LINK_GBPS);
            Some((
                it.sender()?,
                Paused { paused_ns, frames, last: Timestamp(it.latest_frame), ..Paused::default() },
            ))
        };
        let totals = Table::from_iter(counters.iter().flat_map(|cpu| &cpu.pauses).filter_map(total));
        for (&sender, total) in totals.iter() {
            let before = self.totals.get(&sender).copied().unwrap_or_default();
            let (paused_ns, frames) = (
                total.paused_ns.saturating_sub(before.paused_ns),
                total.frames.saturating_sub(before.frames),
            );
            // The counters do not say when the first of these came, but a storm's hold does.
            let holds = counters.iter().flat_map(|cpu| &cpu.pauses).filter(|it| it.sender() == Some(sender));
            let storm = holds
                .map(|it| it.long_hold)
                .find(|it| it.until == total.last.0 && it.until - it.since >= paused_ns);
            let earliest = total.last.minus(Duration::from_nanos(paused_ns));
            let first = storm.map_or(since.min(earliest), |hold| Timestamp(hold.since)).into();
            if frames > 0 {
                self.new.at(Pauser::Mac(sender)).add(&Paused {
                    paused_ns,
                    frames,
                    frames_back: 0,
                    first,
                    last: total.last,
                });
            }
        }
        self.totals = totals;
    }

    pub fn take_evidence(&mut self) -> Table<Pauser, Paused> {
        std::mem::take(&mut self.new)
    }

    pub fn note_id(&mut self, id: u64, storm: Storm) {
        self.holds.entry(storm.sender).1 = Some((id, storm));
    }
}

/// A pause frame does not say which link it is on. If its sender is a host, the traffic to that host must have
/// stopped, and otherwise all the traffic of that priority.
fn storm(sender: Mac, hold: Hold, flows: &Flows, table: &dyn FlowTable) -> Option<Storm> {
    let all = || flows.iter().filter_map(|(slot, _)| Some((slot, table.read(slot)?)));
    let hosts: foldhash::HashSet<_> =
        all().filter(|(_, it)| it.origin.mac == sender).map(|(_, it)| it.key.src).collect();
    // Without a tag, NICs and switches take the priority from the top three bits of the DSCP by default.
    let priority_of = |it: &Slot| it.origin.vlan.priority().unwrap_or(it.flow.tos >> 5);
    let is_whole_link = hold.priorities >> WHOLE_LINK != 0;
    let is_held = |it: &Slot| {
        (is_whole_link || hold.priorities >> priority_of(it) & 1 == 1)
            && (hosts.is_empty() || hosts.contains(&it.key.dst))
    };
    let held = all().filter(|(_, it)| is_held(it) && it.flow.carries_data());
    let (flow, last) = held.max_by_key(|(_, it)| it.flow.last_seen())?;
    let (since, until) = (Timestamp(hold.since), Timestamp(hold.until));
    let priority = (!is_whole_link).then(|| priority_of(&last));
    (Timestamp(last.flow.last_seen()) <= since.plus(DRAIN_TIME)).then_some(Storm {
        sender,
        priority,
        since,
        until,
        flow,
    })
}
