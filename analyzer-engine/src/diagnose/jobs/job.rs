//! One job: its steps so far, and what has been found wrong with it.

use std::collections::BTreeMap;
use std::time::Duration;

use super::edges::{Edge, Ends, PAUSE};
use super::grouping::{Group, KNOWN_STEPS};
use super::hang::{self, Hang, OpenStep};
use super::rhythm::{self, Rhythm, Span, median};
use super::slow_link::{self, SlowLink};
use super::slow_rank::{self, SlowRank};
use super::step::{self, Step};
use super::timeline::{Section, Timeline, Transfer};
use super::topology::Topology;
use super::troubles::Troubles;
use crate::collect::clock::Clock;
use crate::collect::statistics::WorkerId;
use crate::model::{Pattern, Timestamp};

/// The bursts of so many steps are kept, and divided into steps anew at each analysis.
const OPEN_STEPS: usize = 24;
const MAX_STEPS: usize = 256;
const MAX_SAMPLED_STEPS: usize = 512;
/// How likely it may be that steps are regular by chance: where the pattern is that of a collective, and where not.
const MAX_CHANCE_OF_COLLECTIVE: f64 = 0.2;
const MAX_CHANCE_OF_OTHER: f64 = 1e-5;
/// A job is over once so many of its steps have been irregular.
const MAX_IRREGULAR_STEPS: u64 = 2 * OPEN_STEPS as u64;
/// A slow link that is gone again stays in a final report if so many analyses in a row found it.
const MIN_SLOW_LINK_FINDINGS: u32 = 3;

/// A step's times in seconds.
#[derive(Clone, Copy)]
pub struct Times {
    pub step: f64,
    pub waiting: f64,
    pub communication: f64,
}

impl Times {
    pub fn of(step: &Step) -> Option<Self> {
        Some(Self { step: step.time_s()?, waiting: step.waiting_s, communication: step.communication_s })
    }

    pub fn compute(self) -> f64 {
        (self.step - self.waiting - self.communication).max(0.0)
    }
}

/// What is kept of the steps that were dropped to make room.
#[derive(Default)]
struct Earlier {
    steps: u64,
    began: Option<Timestamp>,
    /// One step in two to the power of `thinning`, with its number.
    times: Vec<(u64, Times)>,
    thinning: u32,
    slow_ranks: Vec<SlowRank>,
}

#[derive(Default)]
pub struct Job {
    pub group: Group,
    /// In order of rank.
    pub workers: Vec<WorkerId>,
    pub topology: Topology,
    /// `None` while the job has had too few steps, and is listed only for its pattern.
    pub rhythm: Option<Rhythm>,
    is_sender: Vec<bool>,
    pub steps: Vec<Step>,
    earlier: Earlier,
    /// How many steps there had been when they were last regular.
    regular_until: u64,
    pub last_request: Timestamp,
    pub open_step: Option<OpenStep>,
    pub hang: Option<Hang>,
    /// Each with the number of analyses that have found it, and whether the latest did.
    pub slow_links: Vec<(SlowLink, u32, bool)>,
    /// Its workers have gone on to something else.
    pub is_over: bool,
}

impl Job {
    pub fn new(group: Group) -> Self {
        let workers: Vec<_> = group.workers().into_iter().collect();
        Self { is_sender: vec![false; workers.len()], workers, group, ..Self::default() }
    }

    pub fn period(&self) -> Duration {
        self.rhythm.map_or(Duration::ZERO, |rhythm| rhythm.period)
    }

    pub fn has_worker(&self, worker: &WorkerId) -> bool {
        self.workers.binary_search(worker).is_ok()
    }

    pub fn latest_steps(&self, count: usize) -> &[Step] {
        &self.steps[self.steps.len().saturating_sub(count)..]
    }

    pub fn step_count(&self) -> u64 {
        self.earlier.steps + self.steps.len() as u64
    }

    pub fn span(&self) -> Option<Span> {
        let start = self.earlier.began.unwrap_or(self.steps.first()?.span.start);
        Some(Span { start, end: self.steps.last()?.span.end })
    }

    /// Whether all its steps can still be found from the bursts.
    pub fn is_new(&self) -> bool {
        self.step_count() <= OPEN_STEPS as u64
    }

    /// Divides the bursts into steps. False if they are not those of a job.
    pub fn update(&mut self, all: &mut BTreeMap<Ends, Edge>, troubles: &Troubles, clock: &Clock) -> bool {
        self.topology = Topology::of(&self.group, all);
        let (timeline, is_cut) = self.timeline(all);
        let collectives = &timeline.collectives[usize::from(is_cut).min(timeline.collectives.len())..];
        let spans: Vec<_> = collectives.iter().map(|it| it.span).collect();
        let Topology { pattern, is_partial, has_clear_to_send, is_balanced, data_senders, .. } =
            self.topology;
        let is_nccls = (pattern == Pattern::Ring || is_partial) && has_clear_to_send && is_balanced;
        let max_chance = match self.rhythm {
            Some(_) => f64::INFINITY,
            None if self.topology.is_collective() || is_nccls => MAX_CHANCE_OF_COLLECTIVE,
            None => MAX_CHANCE_OF_OTHER,
        };
        let rhythm = rhythm::find(&spans, 3)
            .filter(|rhythm| rhythm.chance <= max_chance && self.group.period.is_some());
        self.rhythm = rhythm.or(self.rhythm);
        if data_senders < 2 || self.rhythm.is_none() && !(is_nccls && (1..=3).contains(&spans.len())) {
            return false;
        }
        self.group.period = self.rhythm.map(|rhythm| rhythm.period);
        self.last_request = timeline.end();
        self.take_steps(&timeline, collectives, clock);
        if self.rhythm.is_none() {
            return true;
        }

        self.group.steps = self.latest_steps(KNOWN_STEPS).iter().map(|it| it.span).collect();
        let compute = median(self.recent_times(OPEN_STEPS).map(Times::compute)).unwrap_or(0.0);
        // Between the collectives of one step there is less to compute.
        let pause = collectives.windows(2).map(|pair| pair[1].span.start.since(pair[0].span.end)).min();
        self.open_step =
            hang::open_step(&timeline, self, Duration::from_secs_f64(compute).min(pause.unwrap_or_default()));
        if rhythm.is_some() {
            self.regular_until = self.step_count();
        } else {
            self.open_step = None;
        }
        self.is_over = self.have_others_gone_on(&timeline.unfinished)
            || self.step_count() > self.regular_until + MAX_IRREGULAR_STEPS;
        self.find_slow_links(all, troubles);
        let keep_from = match self.steps.len().checked_sub(OPEN_STEPS) {
            _ if self.is_over => self.span().map(|span| span.end.plus(Duration::from_nanos(1))),
            oldest => oldest.map(|oldest| self.steps[oldest].span.start),
        };
        for (ends, time) in self.group.ends().zip(keep_from.into_iter().cycle()) {
            all.entry(ends).and_modify(|edge| edge.drop_bursts_before(time));
        }
        self.make_room(troubles);
        true
    }

    /// Also says whether bursts are missing from its first collective.
    fn timeline(&mut self, all: &BTreeMap<Ends, Edge>) -> (Timeline, bool) {
        let from = self.group.edges(all).map(|(_, edge)| edge.incomplete_until).max().unwrap_or_default();
        let (mut transfers, mut is_cut) = (Vec::new(), false);
        for (ends, edge) in self.group.edges(all) {
            let [sender, receiver] = ends.map(|worker| self.workers.partition_point(|&it| it < worker));
            self.is_sender[sender] |= edge.carries_data() || edge.period.is_some() || self.rhythm.is_none();
            is_cut |= edge.incomplete_until
                > self.steps.iter().rev().nth(OPEN_STEPS).map_or(Timestamp(0), |it| it.span.end);
            transfers.extend(edge.bursts.iter().filter(|burst| burst.span.end > from).map(|burst| {
                Transfer { span: burst.span, sender, receiver, begins_with_data: burst.begins_with_data }
            }));
        }
        (Timeline::new(transfers, self.is_sender.clone(), self.group.period), is_cut)
    }

    /// Replaces the steps that these collectives cover.
    fn take_steps(&mut self, timeline: &Timeline, collectives: &[Section], clock: &Clock) {
        let (min_pause, period) = (self.rhythm.map_or(Duration::ZERO, |it| it.min_pause), self.period());
        let mut steps: Vec<_> =
            collectives.chunk_by(|one, next| next.span.start.since(one.span.end) < min_pause).collect();
        // The last may still be going on.
        let silence = |step: &[Section]| {
            let next = timeline.unfinished.first().map_or(clock.now(), |it| it.span.start);
            next.since(step[step.len() - 1].span.end)
        };
        if !clock.is_finished() && steps.last().is_some_and(|last| silence(last) < min_pause.max(PAUSE)) {
            steps.pop();
        }
        // A step that has lost its first bursts was timed while it had them.
        let is_part_of_known = |step: &&[Section]| {
            let span = Section::joining(step).span;
            self.steps
                .iter()
                .rev()
                .take(2 * OPEN_STEPS)
                .any(|it| it.span.start < span.start && span.start <= it.span.end)
        };
        let skipped = usize::from(steps.first().is_some_and(is_part_of_known));
        let Some(first) = steps.get(skipped) else { return };
        self.steps.truncate(self.steps.partition_point(|step| step.span.end < first[0].span.start));

        let job =
            step::Context { timeline, topology: &self.topology, period, resolution: clock.resolution() };
        for (at, collectives) in steps.iter().enumerate().skip(skipped) {
            let before = at.checked_sub(1).and_then(|before| steps[before].last());
            let previous = self.steps.last().map(|step| step.span);
            self.steps.push(step::time(collectives, before, previous, &job));
        }
    }

    /// Whether some workers keep sending in steps that others never join.
    fn have_others_gone_on(&self, unfinished: &[Section]) -> bool {
        unfinished.len() > 4 && Section::joining(unfinished).span.length() > 4 * self.period()
    }

    fn find_slow_links(&mut self, all: &BTreeMap<Ends, Edge>, troubles: &Troubles) {
        let mut before = std::mem::take(&mut self.slow_links);
        let communication_s = median(self.recent_times(OPEN_STEPS).map(|it| it.communication)).unwrap_or(0.0);
        let communication_s = communication_s * self.step_count() as f64;
        for mut link in slow_link::find(&self.topology.ring, communication_s, all, troubles) {
            let known =
                before.iter().position(|(it, ..)| it.suspects == link.suspects).map(|at| before.remove(at));
            let findings = known.filter(|&(.., is_current)| is_current).map_or(0, |(known, findings, _)| {
                link.span.start = known.span.start;
                findings
            });
            self.slow_links.push((link, findings + 1, true));
        }
        let lasting = before.into_iter().filter(|&(_, findings, _)| findings >= MIN_SLOW_LINK_FINDINGS);
        self.slow_links.extend(lasting.map(|(link, findings, _)| (link, findings, false)));
    }

    fn make_room(&mut self, troubles: &Troubles) {
        if self.steps.len() <= MAX_STEPS {
            return;
        }
        self.earlier.slow_ranks = self.slow_ranks(troubles);
        let earlier = &mut self.earlier;
        for step in self.steps.drain(..self.steps.len() - MAX_STEPS / 2) {
            earlier.began.get_or_insert(step.span.start);
            earlier.times.extend(Times::of(&step).map(|times| (earlier.steps, times)));
            earlier.steps += 1;
        }
        earlier.thinning += u32::from(earlier.steps >> earlier.thinning > MAX_SAMPLED_STEPS as u64);
        earlier.times.retain(|(number, _)| number.trailing_zeros() >= earlier.thinning);
    }

    /// Of the latest so many steps.
    pub fn recent_times(&self, steps: usize) -> impl Iterator<Item = Times> {
        self.latest_steps(steps).iter().filter_map(Times::of)
    }

    /// Of steps spread evenly over the whole run.
    pub fn sampled_times(&self) -> impl Iterator<Item = Times> {
        let kept = (self.earlier.steps..)
            .zip(&self.steps)
            .filter(|(number, _)| number.trailing_zeros() >= self.earlier.thinning);
        self.earlier.times.iter().map(|&(_, times)| times).chain(kept.filter_map(|(_, step)| Times::of(step)))
    }

    /// The latest run of late steps of each rank that has ever been slow.
    pub fn slow_ranks(&self, troubles: &Troubles) -> Vec<SlowRank> {
        let mut found = slow_rank::find(&self.steps, &self.workers, troubles);
        for earlier in &self.earlier.slow_ranks {
            match found.iter_mut().find(|it| it.worker == earlier.worker) {
                Some(same) if same.span.start <= earlier.span.end && earlier.span.start < same.span.start => {
                    let is_in_both =
                        |step: &&Step| (same.span.start..=earlier.span.end).contains(&step.span.start);
                    let is_late =
                        |step: &&Step| step.culprits.iter().any(|it| self.workers[it.rank] == same.worker);
                    let both = || self.steps.iter().filter(is_in_both);
                    let (steps, late_steps) = (both().count() as u64, both().filter(is_late).count() as u64);
                    same.steps += earlier.steps.saturating_sub(steps);
                    same.late_steps += earlier.late_steps.saturating_sub(late_steps);
                    same.span.start = earlier.span.start;
                    same.is_network_clean &= earlier.is_network_clean;
                }
                Some(_) => {}
                None => found.push(earlier.clone()),
            }
        }
        found
    }
}
