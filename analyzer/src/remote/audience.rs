//! Whoever looks at a run from another thread: its own screen, and the clients of its socket.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use crate::model::{Feed, PlaybackCommand, Request, Scope, Snapshot, Update};
use parking_lot::Mutex;

/// A viewer waits this many times as long as its last snapshot took, so a large table costs 2.5% of a core.
const THRIFT: u32 = 40;
const LONGEST_WAIT: Duration = Duration::from_secs(5);
const MOST_WAITING: usize = 64;

#[derive(Clone, Default)]
pub struct Audience(Arc<Mutex<Vec<Weak<Mutex<Seat>>>>>);

/// One viewer's end. Dropping it leaves the audience.
pub struct Viewer(Arc<Mutex<Seat>>);

struct Seat {
    scope: Scope,
    interval: Duration,
    /// When the last snapshot was ready, and how long it took.
    last: Option<(Instant, Duration)>,
    /// The viewer changed something, and wants to see the effect.
    asked: bool,
    snapshot: Option<Arc<Snapshot>>,
    notices: VecDeque<String>,
    commands: Vec<PlaybackCommand>,
    closed: bool,
}

impl Seat {
    /// No snapshot is taken for a viewer that has not collected the last.
    fn is_due(&self) -> bool {
        let Some((ready, cost)) = self.last else { return true };
        if self.asked {
            return ready.elapsed() >= cost * 2;
        }
        self.snapshot.is_none() && ready.elapsed() >= (cost * THRIFT).clamp(self.interval, LONGEST_WAIT)
    }
}

impl Audience {
    /// The first snapshot comes at once, and later ones at most every `interval`.
    pub fn join(&self, scope: Scope, interval: Duration) -> Viewer {
        let seat = Arc::new(Mutex::new(Seat {
            scope,
            interval,
            last: None,
            asked: false,
            snapshot: None,
            notices: VecDeque::new(),
            commands: Vec::new(),
            closed: false,
        }));
        self.0.lock().push(Arc::downgrade(&seat));
        Viewer(seat)
    }

    fn seats(&self) -> Vec<Arc<Mutex<Seat>>> {
        let mut seats = self.0.lock();
        seats.retain(|seat| seat.strong_count() > 0);
        seats.iter().filter_map(Weak::upgrade).collect()
    }

    pub fn take_commands(&self) -> Vec<PlaybackCommand> {
        self.seats().iter().flat_map(|seat| std::mem::take(&mut seat.lock().commands)).collect()
    }

    /// Takes a snapshot for the viewer that is most in need of one, if any is: one at a time, so that the
    /// analysis gets its turn however many are watching.
    pub fn serve(&self, snapshot: impl FnOnce(Scope) -> Snapshot) {
        let due = self.seats().into_iter().filter(|seat| seat.lock().is_due());
        let Some(seat) = due.min_by_key(|seat| seat.lock().last) else { return };
        let scope = {
            let mut seat = seat.lock();
            seat.asked = false;
            seat.scope
        };
        let started = Instant::now();
        let snapshot = Arc::new(snapshot(scope));
        let mut seat = seat.lock();
        seat.snapshot = Some(snapshot);
        seat.last = Some((Instant::now(), started.elapsed()));
    }

    pub fn tell(&self, notice: &str) {
        for seat in self.seats() {
            let notices = &mut seat.lock().notices;
            if notices.len() == MOST_WAITING {
                notices.pop_front();
            }
            notices.push_back(notice.to_owned());
        }
    }

    pub fn close(&self) {
        self.seats().iter().for_each(|seat| seat.lock().closed = true);
    }
}

impl Feed for Viewer {
    fn poll(&mut self) -> Option<Update> {
        let mut seat = self.0.lock();
        (seat.notices.pop_front().map(Update::Notice))
            .or_else(|| seat.snapshot.take().map(Update::Snapshot))
            .or_else(|| seat.closed.then_some(Update::Closed))
    }

    fn request(&mut self, request: Request) {
        let mut seat = self.0.lock();
        seat.asked = true;
        match request {
            Request::Focus(flow) => seat.scope.focus = flow,
            Request::Playback(command) if seat.commands.len() < MOST_WAITING => seat.commands.push(command),
            Request::Playback(_) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::FlowId;

    fn scope_served(audience: &Audience) -> Option<Scope> {
        let mut served = None;
        audience.serve(|scope| {
            served = Some(scope);
            Snapshot::default()
        });
        served
    }

    #[test]
    fn snapshots_are_taken_only_for_a_viewer_that_collects_them() {
        let audience = Audience::default();
        assert_eq!(scope_served(&audience), None);

        let mut viewer = audience.join(Scope::FULL, Duration::ZERO);
        assert_eq!(scope_served(&audience), Some(Scope::FULL));
        assert_eq!(scope_served(&audience), None);

        viewer.request(Request::Focus(Some(FlowId(7))));
        let focused = std::iter::repeat_with(|| scope_served(&audience)).flatten().next();
        assert_eq!(focused.unwrap().focus, Some(FlowId(7)));
        assert!(matches!(viewer.poll(), Some(Update::Snapshot(_))));

        drop(viewer);
        assert_eq!(scope_served(&audience), None);
    }
}
