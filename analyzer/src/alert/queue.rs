use std::collections::VecDeque;

use parking_lot::{Condvar, Mutex};

/// Work for one delivery thread. Adding never waits; the sender looks at [`Queue::unfinished`] to keep it bounded.
pub struct Queue<T> {
    state: Mutex<State<T>>,
    arrived: Condvar,
}

struct State<T> {
    urgent: VecDeque<T>,
    ordinary: VecDeque<T>,
    taken: usize,
}

impl<T> State<T> {
    fn take(&mut self) -> Option<T> {
        let item = self.urgent.pop_front().or_else(|| self.ordinary.pop_front())?;
        self.taken += 1;
        Some(item)
    }
}

impl<T> Default for Queue<T> {
    fn default() -> Self {
        let state = State { urgent: VecDeque::new(), ordinary: VecDeque::new(), taken: 0 };
        Self { state: Mutex::new(state), arrived: Condvar::new() }
    }
}

impl<T> Queue<T> {
    pub fn add(&self, item: T, urgent: bool) {
        let mut state = self.state.lock();
        let lane = if urgent { &mut state.urgent } else { &mut state.ordinary };
        lane.push_back(item);
        self.arrived.notify_one();
    }

    /// Each item taken stays unfinished until [`Queue::finish`].
    pub fn try_take(&self) -> Option<T> {
        self.state.lock().take()
    }

    pub fn take(&self) -> T {
        let mut state = self.state.lock();
        loop {
            match state.take() {
                Some(item) => return item,
                None => self.arrived.wait(&mut state),
            }
        }
    }

    pub fn finish(&self) {
        self.state.lock().taken -= 1;
    }

    pub fn unfinished(&self) -> usize {
        let state = self.state.lock();
        state.urgent.len() + state.ordinary.len() + state.taken
    }

    /// Forgets what has not been taken, and returns how much that was.
    pub fn clear(&self) -> usize {
        let state = &mut *self.state.lock();
        state.urgent.drain(..).count() + state.ordinary.drain(..).count()
    }
}
