//! Finds jobs, and the rank or link that holds one up, from how far their edges have come. `docs/jobs.md` has the
//! rules.
//!
//! | Module | Finds |
//! |---|---|
//! | `graph`, `timeline` | The edges between hosts, and when data moved on them |
//! | `grouping`, `topology` | The edges that make a job, the peers that do the same work, and the pattern |
//! | `steps` | The period of the whole pattern. No diagnosis depends on it |
//! | `lateness`, `slow_rank`, `slow_link`, `hang` | Who is waited for |

mod graph;
mod grouping;
mod hang;
mod lateness;
mod slow_link;
mod slow_rank;
mod steps;
mod timeline;
mod topology;

use std::collections::BTreeSet;

use self::graph::Graph;
use self::lateness::Lateness;
use self::timeline::Span;
pub use self::timeline::median;
use super::{Directory, Finding};
use crate::evidence::{Evidence, Pair, Window};
use crate::model::{self, Address, Timestamp};

/// No more are judged, the largest first.
const MAX_JOBS: usize = 1024;

/// A job as one window shows it.
pub struct Job {
    /// With only the figures that need no history. Its steps are all those of the window.
    pub row: model::Job,
    /// Those whose pace could be compared with their peers'.
    pub judged: BTreeSet<Address>,
    pub edges: BTreeSet<Pair>,
    pub last_data: Timestamp,
}

/// `stopped` are the hosts that the network has cut off or paused, so that no rank is to blame for their jobs.
pub fn diagnose(
    window: &Window,
    recent: &Evidence,
    stopped: &BTreeSet<Address>,
    directory: &dyn Directory,
) -> (Vec<Job>, Vec<Finding>) {
    let graph = Graph::of(window, directory);
    let (mut jobs, mut found) = (Vec::new(), Vec::new());
    for group in grouping::groups(&graph).into_iter().take(MAX_JOBS) {
        let mut row = topology::describe(&group, &graph);
        let steps = steps::find(&group, &graph);
        let lateness = Lateness::of(&group, &graph);
        let step_time = steps.as_ref().map(|steps| steps.period);
        let hang = hang::find(&group, &graph, step_time, stopped);
        row.waiting_for = hang.iter().flat_map(|it| it.diagnosis.workers.clone()).collect();
        found.extend(hang);
        found.extend(slow_rank::find(&group, &graph, &lateness, step_time, window));
        found.extend(slow_link::find(&group, &graph, recent, window));

        let edges = || group.edges.iter().map(|&edge| &graph[edge]);
        let Span { start, end, .. } = Span::covering(edges().flat_map(|edge| &edge.timeline.spans));
        (row.began, row.ended) = (start, end);
        steps::fill_in(&mut row, steps, &lateness, &graph);
        let judged =
            edges().filter(|edge| lateness.is_judged(edge.hosts[0])).map(|edge| edge.ends[0]).collect();
        jobs.push(Job { row, judged, edges: edges().map(|edge| edge.ends).collect(), last_data: end });
    }
    (jobs, found)
}
