//! Finds the ranks that have not joined a step that their peers began.

use std::time::Duration;

use rocemon_common::flow::Role;

use super::edges::{Edges, PAUSE};
use super::job::Job;
use super::timeline::{Rank, Section, Timeline};
use crate::collect::flows::Flows;
use crate::collect::statistics::WorkerId;
use crate::collect::table::FlowTable;
use crate::model::Timestamp;

/// With the time it takes to notice, a hang is raised within three steps or ten seconds, whichever is longer.
const WAIT_IN_STEPS: f64 = 2.5;
const MIN_WAIT: Duration = Duration::from_secs(8);

/// A step that most ranks have begun.
#[derive(Clone, Debug, PartialEq)]
pub struct OpenStep {
    pub began: Timestamp,
    pub last_request: Timestamp,
    pub arrived: usize,
    pub absent: Vec<WorkerId>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Hang {
    pub step: OpenStep,
    /// Counting from 1.
    pub number: u64,
    pub period: Duration,
    /// The absent ranks' NICs have acknowledged requests of this step, so their hosts and links are up.
    pub is_nic_answering: bool,
    pub until: Timestamp,
    pub is_over: bool,
    /// Its incident's, once that has been raised.
    pub id: Option<u64>,
}

pub fn wait(period: Duration) -> Duration {
    period.mul_f64(WAIT_IN_STEPS).max(MIN_WAIT)
}

/// `compute` is the job's usual pause between steps.
pub fn open_step(timeline: &Timeline, job: &Job, compute: Duration) -> Option<OpenStep> {
    let section = Section::joining(Some(&timeline.unfinished[..]).filter(|it| !it.is_empty())?);
    let mut is_absent = timeline.is_sender.clone();
    timeline.transfers(&section).iter().for_each(|transfer| is_absent[transfer.sender] = false);
    let ranks = |which: &[bool]| (0..which.len()).filter(|&rank| which[rank]).collect::<Vec<Rank>>();
    let (senders, mut absent) = (ranks(&timeline.is_sender).len(), ranks(&is_absent));
    let arrived = senders - absent.len();

    // A rank of which the tap sees only data is silent for as long as its receiver is absent.
    let last = timeline.collectives.last()?;
    let first_in_last = |rank| timeline.transfers(last).iter().find(|it| it.sender == rank);
    let is_held_back = |rank| {
        first_in_last(rank).is_some_and(|first| {
            let is_unknown = is_absent[first.receiver] || !timeline.is_sender[first.receiver];
            first.begins_with_data && job.topology.has_clear_to_send && is_unknown
        })
    };
    absent.retain(|&rank| !is_held_back(rank));
    // What a few ranks send at once after the last step is a job's ending, and no new step.
    let is_step =
        arrived >= absent.len().max(senders / 3) && section.span.start.since(last.span.end) >= compute / 2;
    let is_minority = absent.len() == 1 || 4 * absent.len() <= senders;
    // Ranks that go on to further steps are not waiting.
    let is_waiting = section.span.length() < job.period();
    (is_step && is_waiting && is_minority && !absent.is_empty() && !job.topology.takes_turns).then(|| {
        OpenStep {
            began: section.span.start,
            last_request: section.span.end,
            arrived,
            absent: absent.iter().map(|&rank| job.workers[rank]).collect(),
        }
    })
}

/// When the step will have been waited for long enough. A rank that sends data elsewhere meanwhile, as it does to write
/// a checkpoint, is busy and not hung.
pub fn deadline(step: &OpenStep, period: Duration, edges: &Edges) -> Timestamp {
    let elsewhere =
        edges.all.iter().filter(|([sender, _], edge)| edge.carries_data() && step.absent.contains(sender));
    elsewhere.map(|(_, edge)| edge.last_request).fold(step.began, Timestamp::max).plus(wait(period))
}

/// Whether the absent ranks' NICs are answering; `None` if the network may be why they are absent.
pub fn check_network(
    step: &OpenStep,
    job: &Job,
    edges: &Edges,
    flows: &Flows,
    table: &dyn FlowTable,
) -> Option<bool> {
    let is_in_job = |ends: &[WorkerId; 2]| ends.iter().all(|worker| job.has_worker(worker));
    let (mut answering, recently) = (Vec::new(), step.began.minus(2 * job.period()));
    for (slot, [_, receiver]) in edges.flows(flows).filter(|(_, ends)| is_in_job(ends)) {
        let requests = table.read(slot)?.flow;
        let responses = flows[slot].peer.and_then(|peer| table.read(peer)).map(|it| it.flow);
        let acked = responses.and_then(|it| it.acked()).zip(requests.next_request());
        let last_request = Timestamp(requests.last_seen[Role::Request as usize]);
        if acked.is_some_and(|(acked, next)| acked.ahead_of(next) < -1) && last_request >= recently {
            return None;
        }
        answering.extend(acked.filter(|_| last_request.plus(PAUSE) >= step.began).map(|_| receiver));
    }
    let is_retrying =
        job.group.edges(&edges.all).any(|(_, edge)| edge.last_retransmission > step.began.plus(MIN_WAIT / 4));
    (!is_retrying).then(|| step.absent.iter().all(|worker| answering.contains(worker)))
}
