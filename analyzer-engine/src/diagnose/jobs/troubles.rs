//! The network's recent faults, which may explain why a rank is late.

use std::collections::VecDeque;
use std::time::Duration;

use super::edges::Ends;
use super::rhythm::Span;
use crate::collect::statistics::WorkerId;
use crate::model::{Incident, Kind, Severity, Timestamp};

/// The most that are kept for one worker.
const MAX_TROUBLES: usize = 64;
/// Faults this close together are kept as one.
const CLOSE: Duration = Duration::from_millis(100);

#[derive(Clone, Copy)]
struct Trouble {
    span: Span,
    time_lost: Duration,
}

#[derive(Default)]
pub struct Troubles(Vec<VecDeque<Trouble>>);

impl Troubles {
    pub fn note(&mut self, incident: &Incident, ends: Ends, [start, end]: [Timestamp; 2]) {
        // An RNR wait is the receiving host's doing.
        let is_the_networks =
            incident.kind.is_violation() || matches!(incident.kind, Kind::PauseStorm | Kind::FatalNak);
        if !is_the_networks || incident.severity == Severity::Info {
            return;
        }
        for worker in ends {
            self.0.resize_with(self.0.len().max(worker.index() + 1), VecDeque::new);
            let troubles = &mut self.0[worker.index()];
            let new = Trouble { span: Span { start, end }, time_lost: end.since(start) };
            match troubles.back_mut() {
                Some(last) if start >= last.span.start && start.since(last.span.start) < CLOSE => {
                    last.join(new)
                }
                _ => troubles.push_back(new),
            }
            // The oldest become coarser, and so explain more rather than less.
            if troubles.len() > MAX_TROUBLES
                && let Some(oldest) = troubles.pop_front()
            {
                troubles[0].join(oldest);
            }
        }
    }

    /// What the faults of this worker's connections have cost in this time; `None` if there were none.
    pub fn time_lost(&self, worker: WorkerId, within: Span) -> Option<Duration> {
        let troubles = self.0.get(worker.index())?.iter();
        let overlapping = troubles.filter(|it| it.span.start <= within.end && it.span.end >= within.start);
        overlapping.map(|it| it.time_lost).reduce(|sum, more| sum + more)
    }
}

impl Trouble {
    fn join(&mut self, other: Self) {
        self.span =
            Span { start: self.span.start.min(other.span.start), end: self.span.end.max(other.span.end) };
        self.time_lost = (self.time_lost + other.time_lost).min(self.span.length());
    }
}
