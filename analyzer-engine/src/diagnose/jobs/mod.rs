//! Times jobs from the wire alone, and names the rank or link that holds one up. `docs/jobs.md` has the rules.
//!
//! | Module | Finds |
//! |---|---|
//! | `edges` | The bursts of requests from each worker to each other |
//! | `rhythm` | Whether bursts are regular, and their period |
//! | `grouping`, `topology` | The edges that make a job, and its pattern |
//! | `timeline`, `step`, `job` | Its collectives and steps, and who was waited for in each |
//! | `slow_rank`, `slow_link`, `hang` | What is wrong, unless the network's `troubles` explain it |

mod edges;
mod grouping;
mod hang;
mod job;
mod report;
mod rhythm;
mod slow_link;
mod slow_rank;
mod step;
mod timeline;
mod topology;
mod troubles;

use std::time::Duration;

use edges::{Edges, Ends, SlotsRead};
use grouping::Group;
use hang::Hang;
use job::Job;
use rocemon_common::flow::{Origin, Signal};
use rocemon_common::wire::FlowKey;
use troubles::Troubles;

use crate::collect::clock::Clock;
use crate::collect::flows::Flows;
use crate::collect::statistics::Workers;
use crate::collect::table::FlowTable;
use crate::diagnose::Unworded;
use crate::findings::HangFacts;
use crate::model::{self, FlowId, Incident, Timestamp};

const MAX_JOBS: usize = 256;
const LIVE_INTERVAL: Duration = Duration::from_secs(1);
const REPLAY_INTERVAL: Duration = Duration::from_secs(2);
/// When bursts come so fast that they would be dropped unread.
const MIN_INTERVAL: Duration = Duration::from_millis(500);
/// While running, a job is listed for this long after its last request. PyTorch gives a hung job up after ten minutes.
const LISTED_FOR: Duration = Duration::from_secs(15 * 60);

/// A hang that has begun or changed.
pub struct HangUpdate {
    /// Its incident's, if that has been raised.
    pub id: Option<u64>,
    pub began: Timestamp,
    pub until: Timestamp,
    /// An absent rank and one that it should have sent to, and a flow of theirs.
    pub workers: Ends,
    pub flow: (FlowKey, Origin),
    pub facts: HangFacts,
}

#[derive(Default)]
pub struct Jobs {
    edges: Edges,
    troubles: Troubles,
    jobs: Vec<Job>,
    analysed_at: Timestamp,
    /// When the next open step will have been waited for long enough.
    next_deadline: Option<Timestamp>,
    /// When the monitor last missed requests, so that a rank may only have seemed absent.
    last_blind: Option<Timestamp>,
}

impl Jobs {
    /// `workers` gives the flow's sender and receiver.
    pub fn take_signal(&mut self, signal: &Signal, flow: FlowId, workers: impl FnOnce() -> Option<Ends>) {
        if Edges::wants(signal) {
            self.edges.take(signal, flow, workers);
        }
    }

    pub fn note_incident(&mut self, incident: &Incident, workers: Ends, period: [Timestamp; 2]) {
        self.troubles.note(incident, workers, period);
    }

    pub fn note_cnps(&mut self, workers: &Workers, now: Timestamp) {
        for (&[sender, _], edge) in &mut self.edges.all {
            if std::mem::replace(&mut edge.cnps, workers.cnps(sender)) < edge.cnps {
                edge.last_cnp = now;
            }
        }
    }

    /// An interface is unwatched, signals have been lost, or workers have other names.
    pub fn note_blindness(&mut self, now: Timestamp) {
        self.last_blind = Some(now);
    }

    pub fn is_due(&self, clock: &Clock) -> bool {
        let interval = match () {
            _ if self.edges.is_filling_up => MIN_INTERVAL,
            _ if clock.is_live() => LIVE_INTERVAL,
            _ => REPLAY_INTERVAL,
        };
        self.edges.has_active_flows() && clock.now().since(self.analysed_at) >= interval
            || self.next_deadline.is_some_and(|deadline| clock.now() >= deadline)
    }

    /// Drain the ring between this and [`Jobs::analyse`].
    pub fn read_slots(&self, clock: &Clock, flows: &Flows, table: &dyn FlowTable) -> SlotsRead {
        self.edges.read_slots(clock.now(), flows, table)
    }

    /// Give each new hang its [`Jobs::note_id`].
    pub fn analyse(
        &mut self,
        slots: SlotsRead,
        clock: &Clock,
        flows: &Flows,
        table: &dyn FlowTable,
    ) -> Vec<HangUpdate> {
        self.analysed_at = clock.now();
        self.edges.take_slots(slots);
        self.edges.all.values_mut().for_each(edges::Edge::update_period);
        self.jobs.retain(|job| job.rhythm.is_some());
        self.end_replaced_jobs(clock.now());
        let known = self.jobs.iter().filter(|job| !job.is_over).map(|job| job.group.clone()).collect();
        for group in grouping::groups(&self.edges.all, known, clock.resolution()) {
            self.update(group, clock);
        }
        while self.jobs.len() > MAX_JOBS {
            let oldest = (0..self.jobs.len()).min_by_key(|&at| self.jobs[at].last_request);
            self.jobs.remove(oldest.unwrap_or(0));
        }
        self.next_deadline = None;
        (0..self.jobs.len()).filter_map(|at| self.watch_for_hang(at, clock, flows, table)).collect()
    }

    pub fn note_id(&mut self, change: &HangUpdate, id: u64) {
        let hangs = self.jobs.iter_mut().filter_map(|job| job.hang.as_mut());
        hangs
            .filter(|hang| hang.step.began == change.began && hang.step.absent[0] == change.workers[0])
            .for_each(|hang| hang.id = Some(id));
    }

    /// A silent job is over once two of its workers exchange data in steps of some other job.
    fn end_replaced_jobs(&mut self, now: Timestamp) {
        let is_silent =
            |job: &&mut Job| !job.is_over && now.since(job.last_request) > hang::wait(job.period());
        for job in self.jobs.iter_mut().filter(is_silent) {
            let is_own_silent =
                job.group.edges(&self.edges.all).all(|(_, edge)| edge.last_request <= job.last_request);
            job.is_over = is_own_silent
                && self.edges.all.iter().any(|(ends, edge)| {
                    edge.period.is_some()
                        && edge.last_request > job.last_request
                        && edge.carries_data()
                        && ends.iter().all(|worker| job.has_worker(worker))
                });
            if job.is_over {
                job.group.ends().for_each(|ends| drop(self.edges.all.remove(&ends)));
            }
        }
    }

    fn update(&mut self, group: Group, clock: &Clock) {
        let mut new = Job::new(group);
        let shares_workers = |job: &Job| !job.is_over && job.workers.iter().any(|it| new.has_worker(it));
        if let Some(known) = self.jobs.iter_mut().find(|job| !job.is_over && job.workers == new.workers) {
            let has_changed = known.group.pairs != new.group.pairs
                || known
                    .group
                    .edges(&self.edges.all)
                    .any(|(_, edge)| edge.last_request > known.span().unwrap_or_default().end);
            known.group.pairs = new.group.pairs;
            if has_changed || clock.is_finished() {
                known.update(&mut self.edges.all, &self.troubles, clock);
            }
            return;
        }
        let former: Vec<_> = self.jobs.iter().map(shares_workers).collect();
        if new.update(&mut self.edges.all, &self.troubles, clock) {
            // A job of which more workers have come to light is the same job.
            let mut former = former.into_iter();
            self.jobs.retain_mut(|job| {
                let is_former = former.next() == Some(true);
                job.is_over |= is_former;
                !(is_former && job.is_new() && job.hang.is_none())
            });
            self.jobs.push(new);
        } else {
            // The workers that would have joined it break its rhythm, so it goes on without them.
            for (job, _) in self.jobs.iter_mut().zip(former).filter(|&(_, is_former)| is_former) {
                job.update(&mut self.edges.all, &self.troubles, clock);
            }
        }
    }

    fn watch_for_hang(
        &mut self,
        at: usize,
        clock: &Clock,
        flows: &Flows,
        table: &dyn FlowTable,
    ) -> Option<HangUpdate> {
        let (job, now) = (&mut self.jobs[at], clock.now());
        let open_step = job.open_step.clone().filter(|_| !job.is_over);
        if let Some(hang) = job.hang.as_mut().filter(|hang| !hang.is_over) {
            hang.is_over = open_step.is_none_or(|step| step.began != hang.step.began);
            let resumed = job.steps.iter().map(|step| step.span.end).find(|&end| end > hang.until);
            hang.until = resumed
                .filter(|_| hang.is_over)
                .unwrap_or(now.min(hang.step.began.plus(LISTED_FOR)).max(hang.until));
            if !hang.is_over && now.since(hang.step.began) < LISTED_FOR {
                self.next_deadline = earliest(self.next_deadline, now.plus(REPLAY_INTERVAL));
            }
        } else {
            let step = open_step?;
            let deadline = hang::deadline(&step, job.period(), &self.edges);
            let is_blind =
                self.last_blind.max(self.edges.last_overflow) >= Some(step.began.minus(job.period()));
            if now < deadline || is_blind {
                self.next_deadline =
                    if is_blind { self.next_deadline } else { earliest(self.next_deadline, deadline) };
                return None;
            }
            let is_nic_answering = hang::check_network(&step, job, &self.edges, flows, table)?;
            let (number, period) = (job.step_count() + 1, job.period());
            job.hang =
                Some(Hang { step, number, period, is_nic_answering, until: now, is_over: false, id: None });
            self.next_deadline = earliest(self.next_deadline, now.plus(REPLAY_INTERVAL));
        }
        let hang = job.hang.as_ref()?;
        let own = job.group.edges(&self.edges.all).filter(|(ends, _)| ends[0] == hang.step.absent[0]);
        let (workers, edge) = own.max_by_key(|(_, edge)| edge.bytes)?;
        let (id, began, until) = (hang.id, hang.step.began, hang.until);
        Some(HangUpdate { id, began, until, workers, flow: edge.flow?, facts: hang_facts(hang, clock) })
    }

    fn listed(&self, clock: &Clock) -> impl Iterator<Item = &Job> {
        let (now, is_final) = (clock.now(), clock.is_finished());
        self.jobs
            .iter()
            .filter(move |job| is_final || !job.is_over && now.since(job.last_request) < LISTED_FOR)
    }

    /// The largest first.
    pub fn rows(&self, workers: &Workers, clock: &Clock) -> Vec<model::Job> {
        let mut rows: Vec<_> =
            self.listed(clock).filter_map(|job| report::row(job, workers, clock)).collect();
        rows.sort_by_key(|job| (std::cmp::Reverse(job.workers.len()), job.began));
        rows
    }

    pub fn diagnoses(&self, workers: &Workers, clock: &Clock) -> Vec<Unworded> {
        self.listed(clock).flat_map(|job| report::diagnoses(job, &self.troubles, workers, clock)).collect()
    }
}

fn earliest(known: Option<Timestamp>, time: Timestamp) -> Option<Timestamp> {
    Some(known.map_or(time, |known| known.min(time)))
}

fn hang_facts(hang: &Hang, clock: &Clock) -> HangFacts {
    HangFacts {
        step: hang.number,
        began: clock.capture_time(hang.step.began),
        peers: hang.step.arrived as u64,
        step_time_s: hang.period.as_secs_f64(),
        is_nic_answering: hang.is_nic_answering,
        is_over: hang.is_over,
    }
}
