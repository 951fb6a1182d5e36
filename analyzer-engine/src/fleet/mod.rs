//! Many collectors, one verdict: their evidence is merged round by round, and diagnosed as one collector's is.
//!
//! | Module | Holds |
//! |---|---|
//! | `merge`, `faults` | Counting once what several have seen |
//! | `clocks` | How far their clocks are apart |
//! | `incidents`, `traffic`, `report` | What the snapshot has besides diagnoses |

mod clocks;
mod faults;
mod incidents;
mod merge;
mod report;
mod traffic;

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::SignedDuration;

use self::clocks::Clocks;
use self::incidents::Incidents;
use self::merge::Merger;
use self::traffic::Traffic;
use crate::diagnose::Directory;
use crate::evidence::{Evidence, INTERVAL, Sum};
use crate::model::{Address, Identity, Incident, Mac, Name, Timestamp};
use crate::track::Memory;
use crate::{Diagnoser, FlowEnds, Names, News, Wording};

/// A collector has then missed two intervals.
const SILENT_AFTER: Duration = Duration::from_secs(35);
/// One that has been silent for so long is taken to have been removed.
pub const FORGOTTEN_AFTER: Duration = Duration::from_secs(24 * 3600);
const MAX_COLLECTORS: usize = 16_384;
/// An interval is stored within seconds of its end, and a collector's last one before it.
const USUAL_DELAY_S: std::ops::RangeInclusive<i64> = -12..=20;

pub struct Settings {
    pub names: Box<dyn Names>,
    pub wording: &'static dyn Wording,
    /// Makes the IDs of diagnoses this fleet's own.
    pub salt: Name,
}

/// For each interval, [`Fleet::add`] every collector's evidence, and then [`Fleet::end_round`].
pub struct Fleet {
    names: Box<dyn Names>,
    wording: &'static dyn Wording,
    diagnoser: Diagnoser,
    members: BTreeMap<Name, Member>,
    merger: Merger,
    clocks: Clocks,
    traffic: Traffic,
    incidents: Incidents,
    news: News,
    started: Option<Timestamp>,
    /// The end of the last round's evidence.
    now: Timestamp,
    is_finished: bool,
}

#[derive(Default)]
struct Member {
    last_heard: Timestamp,
    /// Some of its evidence is missing.
    had_gap: bool,
    /// How far its clock seems to be ahead, if its evidence is stored far too early or too late.
    far_off: Option<SignedDuration>,
}

impl Directory for Box<dyn Names> {
    fn identity(&self, address: Address) -> Identity {
        self.sender(&FlowEnds::of_host(address))
    }

    fn name_of_mac(&self, mac: Mac) -> Option<Name> {
        Names::name_of_mac(&**self, mac)
    }

    fn name_of_switch(&self, agent: Address) -> Option<Name> {
        Names::name_of_switch(&**self, agent)
    }
}

impl Fleet {
    pub fn new(Settings { names, wording, salt }: Settings) -> Self {
        let (members, merger, clocks, traffic, incidents, news, started, now) = Default::default();
        let diagnoser = Diagnoser::new(salt);
        Self {
            names,
            wording,
            diagnoser,
            members,
            merger,
            clocks,
            traffic,
            incidents,
            news,
            started,
            now,
            is_finished: false,
        }
    }

    pub fn remember(&mut self, memory: Memory, now: Timestamp) {
        self.diagnoser.remember(memory, now);
    }

    pub fn set_names(&mut self, names: Box<dyn Names>) {
        self.names = names;
    }

    fn member(&mut self, name: &Name) -> Option<&mut Member> {
        let has_room = self.members.len() < MAX_COLLECTORS || self.members.contains_key(name);
        has_room.then(|| self.members.entry(name.clone()).or_default())
    }

    /// A collector from which evidence is expected, since it had some up to this time.
    pub fn expect(&mut self, collector: &Name, last_heard: Timestamp) {
        if let Some(member) = self.member(collector).filter(|it| it.last_heard == Timestamp(0)) {
            member.last_heard = last_heard;
        }
    }

    /// A collector's latest interval ends at `until` by its own clock, and was stored at `stored` by the store's.
    pub fn note_arrival(&mut self, collector: &Name, until: Timestamp, stored: Timestamp) {
        self.expect(collector, until.min(stored));
        let delay = jiff::Timestamp::from(stored).duration_since(until.into());
        if let Some(member) = self.member(collector) {
            member.far_off = (!USUAL_DELAY_S.contains(&delay.as_secs())).then_some(-delay);
        }
    }

    /// Each piece must be given only once. One that `is_late` belongs to a round that is over.
    pub fn add(&mut self, collector: &Name, mut evidence: Evidence, is_late: bool) {
        let (started, from) = (self.started, evidence.from.get().unwrap_or(evidence.until));
        let Some(member) = self.member(collector) else { return };
        let expected_from = member.last_heard.max(started.unwrap_or(from));
        member.had_gap |= member.last_heard != Timestamp(0) && from.since(expected_from) >= INTERVAL;
        member.last_heard.add(&evidence.until);
        // Its ranks would seem early or late.
        if member.far_off.is_some() {
            evidence.edges.clear();
        }
        self.merger.add(collector, evidence, is_late);
    }

    /// One that two collectors have stored counts once.
    pub fn add_incident(&mut self, incident: Incident) {
        self.incidents.add(incident);
    }

    /// `end` is that of the round's interval. After the last round, snapshots are of the whole run.
    pub fn end_round(&mut self, end: Timestamp, is_last: bool) {
        let mut views = self.merger.take_views();
        self.clocks.align(&mut views);
        let mut sum = self.merger.sum(&views, self.diagnoser.window());
        let is_current = views.values().any(|view| !view.is_late) || sum.until > end.minus(INTERVAL);
        sum.until = self.now.max(if is_current { sum.until } else { end });
        if self.started.is_some() {
            sum.from = self.now.into();
        }
        (self.started, self.now, self.is_finished) = (self.started.or(sum.from.get()), sum.until, is_last);

        self.traffic.add(&sum);
        self.diagnoser.add_merged(views.iter().map(|(name, view)| (name, &view.evidence)), sum);
        drop(views);
        let pages = self.diagnoser.assess(self.now, is_last, &self.names, &|time| time, self.wording);
        let tracker = self.diagnoser.tracker();
        self.news.pages.extend(pages);
        self.news.open = Some(tracker.paged());
        self.news.diagnoses.extend(tracker.current().map(|open| (open.diagnosis().id.clone(), open.clone())));
        self.news.jobs.extend(self.diagnoser.timed_jobs(&|time| time));
        self.incidents.pass_on(tracker, self.now, is_last, &mut self.news);

        for (name, _) in self.members.extract_if(.., |_, it| end.since(it.last_heard) > FORGOTTEN_AFTER) {
            self.diagnoser.forget(&name);
            self.clocks.forget(&name);
        }
    }

    pub fn news(&mut self) -> News {
        std::mem::take(&mut self.news)
    }
}
