use std::collections::VecDeque;

use tokio::sync::watch;

/// Work for one sink. Adding never waits; the sender looks at [`Queue::unfinished`] to keep it bounded.
pub struct Queue<T>(watch::Sender<State<T>>);

struct State<T> {
    urgent: VecDeque<T>,
    ordinary: VecDeque<T>,
    /// Those that are waiting, and those that have been taken and not finished.
    unfinished: usize,
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        Self(watch::Sender::new(State { urgent: VecDeque::new(), ordinary: VecDeque::new(), unfinished: 0 }))
    }
}

impl<T> Queue<T> {
    pub fn add(&self, item: T, urgent: bool) {
        self.0.send_modify(|state| {
            if urgent { &mut state.urgent } else { &mut state.ordinary }.push_back(item);
            state.unfinished += 1;
        });
    }

    /// Each item taken stays unfinished until [`Queue::finish`].
    pub async fn take(&self) -> T {
        let (mut changes, mut item) = (self.0.subscribe(), None);
        loop {
            self.0.send_if_modified(|state| {
                item = state.urgent.pop_front().or_else(|| state.ordinary.pop_front());
                false
            });
            match item.take() {
                Some(item) => return item,
                None => drop(changes.changed().await),
            }
        }
    }

    pub fn finish(&self) {
        self.0.send_modify(|state| state.unfinished -= 1);
    }

    pub fn unfinished(&self) -> usize {
        self.0.borrow().unfinished
    }

    /// Waits until no more than `count` items are unfinished.
    pub async fn shrinks_to(&self, count: usize) {
        let _ = self.0.subscribe().wait_for(|state| state.unfinished <= count).await;
    }

    /// Forgets what has not been taken, and returns how much that was.
    pub fn clear(&self) -> usize {
        let mut cleared = 0;
        self.0.send_modify(|state| {
            cleared = state.urgent.drain(..).chain(state.ordinary.drain(..)).count();
            state.unfinished -= cleared;
        });
        cleared
    }
}
