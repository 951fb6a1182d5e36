//! Whoever follows a run from another thread: its own screen, and the clients of its socket.
//!
//! Subscribers ask for snapshots, and the session loop takes them between its steps. So none is taken that
//! nobody wants, and a subscriber that stops reading costs nothing.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use tokio::sync::broadcast::error::RecvError;
use tokio::sync::{broadcast, mpsc, oneshot};
use tokio::time::Instant;

use crate::model::{Feed, PlaybackCommand, Request, Scope, Snapshot, Update};

/// A subscriber waits this many times as long as its last snapshot took, so it costs about 2.5% of a core.
const WAIT_FACTOR: u32 = 40;
const MAX_WAIT: Duration = Duration::from_secs(5);
/// How many notices, requests or commands may wait in a channel.
pub const MAX_WAITING: usize = 64;

/// Any thread can subscribe through a clone of this.
#[derive(Clone)]
pub struct Subscribers {
    commands: mpsc::Sender<Command>,
    notices: broadcast::Sender<String>,
}

pub enum Command {
    /// Send back a snapshot, and how long it took.
    Snapshot(Scope, oneshot::Sender<(Snapshot, Duration)>),
    Playback(PlaybackCommand),
}

pub struct Subscription {
    snapshots: mpsc::Receiver<Snapshot>,
    notices: broadcast::Receiver<String>,
}

impl Subscribers {
    /// The session loop serves the receiver, and closes it to end every subscription.
    pub fn new() -> (Self, mpsc::Receiver<Command>) {
        let (commands, receiver) = mpsc::channel(MAX_WAITING);
        (Self { commands, notices: broadcast::Sender::new(MAX_WAITING) }, receiver)
    }

    pub fn tell(&self, notice: &str) {
        let _ = self.notices.send(notice.to_owned());
    }

    pub fn is_closed(&self) -> bool {
        self.commands.is_closed()
    }

    pub async fn closed(&self) {
        self.commands.closed().await;
    }

    /// One snapshot and how long it took, or `None` if the run is over.
    pub async fn snapshot(&self, scope: Scope) -> Option<(Snapshot, Duration)> {
        let (reply, snapshot) = oneshot::channel();
        self.commands.send(Command::Snapshot(scope, reply)).await.ok()?;
        tokio::select! { snapshot = snapshot => snapshot.ok(), () = self.closed() => None }
    }

    /// The first snapshot comes at once, and later ones at most every `interval`, until `requests` closes.
    pub fn subscribe(
        &self,
        scope: Scope,
        interval: Duration,
        requests: mpsc::Receiver<Request>,
    ) -> Subscription {
        let (this, (sender, snapshots)) = (self.clone(), mpsc::channel(1));
        tokio::spawn(async move {
            tokio::select! {
                _ = this.follow(scope, interval, requests, sender) => {}
                () = this.closed() => {}
            }
        });
        Subscription { snapshots, notices: self.notices.subscribe() }
    }

    async fn follow(
        &self,
        mut scope: Scope,
        interval: Duration,
        mut requests: mpsc::Receiver<Request>,
        snapshots: mpsc::Sender<Snapshot>,
    ) -> Option<()> {
        loop {
            // No snapshot is taken until the subscriber has collected the last.
            let slot = snapshots.reserve().await.ok()?;
            let (snapshot, cost) = self.snapshot(scope).await?;
            slot.send(snapshot);
            let taken = Instant::now();
            let mut due = taken + (cost * WAIT_FACTOR).clamp(interval, MAX_WAIT);
            while let Ok(request) = tokio::time::timeout_at(due, requests.recv()).await {
                match request? {
                    Request::Focus(flow) => scope.focus = flow,
                    Request::Playback(command) => {
                        self.commands.send(Command::Playback(command)).await.ok()?
                    }
                }
                // The subscriber wants to see the effect.
                due = taken + cost * 2;
            }
        }
    }

    /// For this process's own screen.
    pub fn feed(&self) -> LocalFeed {
        let (sender, requests) = mpsc::channel(MAX_WAITING);
        LocalFeed(self.subscribe(Scope::FULL, Duration::from_millis(250), requests), sender)
    }
}

impl Subscription {
    pub async fn next(&mut self) -> Update {
        loop {
            tokio::select! {
                biased;
                notice = self.notices.recv() => match notice {
                    Ok(notice) => return Update::Notice(notice),
                    Err(RecvError::Lagged(_)) => {}
                    Err(RecvError::Closed) => return Update::Closed,
                },
                snapshot = self.snapshots.recv() => return snapshot.map(Arc::new).map_or(Update::Closed, Update::Snapshot),
            }
        }
    }
}

pub struct LocalFeed(Subscription, mpsc::Sender<Request>);

impl Feed for LocalFeed {
    fn poll(&mut self) -> Option<Update> {
        let mut context = Context::from_waker(Waker::noop());
        match pin!(self.0.next()).poll(&mut context) {
            Poll::Ready(update) => Some(update),
            Poll::Pending => None,
        }
    }

    fn request(&mut self, request: Request) {
        let _ = self.1.try_send(request);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::FlowId;

    /// Answers the next request for a snapshot, if one comes within a minute of the paused clock.
    async fn scope_served(commands: &mut mpsc::Receiver<Command>) -> Option<Scope> {
        let command = tokio::time::timeout(Duration::from_secs(60), commands.recv()).await.ok()?;
        let Some(Command::Snapshot(scope, reply)) = command else { panic!("no request for a snapshot") };
        reply.send(Default::default()).ok().map(|()| scope)
    }

    #[tokio::test(start_paused = true)]
    async fn snapshots_are_taken_only_for_a_subscriber_that_collects_them() {
        let (subscribers, mut commands) = Subscribers::new();
        assert_eq!(scope_served(&mut commands).await, None);

        let mut feed = subscribers.feed();
        assert_eq!(scope_served(&mut commands).await, Some(Scope::FULL));
        assert_eq!(scope_served(&mut commands).await, None);

        assert!(matches!(feed.poll(), Some(Update::Snapshot(_))));
        assert_eq!(scope_served(&mut commands).await, Some(Scope::FULL));
        feed.request(Request::Focus(Some(FlowId(7))));
        assert_eq!(scope_served(&mut commands).await, None);
        assert!(matches!(feed.poll(), Some(Update::Snapshot(_))));
        assert_eq!(scope_served(&mut commands).await.unwrap().focus, Some(FlowId(7)));

        drop(feed);
        assert_eq!(scope_served(&mut commands).await, None);
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_subscriber_gets_the_newest_notices_and_then_the_end() {
        let (subscribers, mut commands) = Subscribers::new();
        let (_sender, requests) = mpsc::channel(1);
        let mut subscription = subscribers.subscribe(Scope::FULL, Duration::ZERO, requests);
        (0..100).for_each(|number| subscribers.tell(&number.to_string()));
        commands.close();
        for number in 36..100 {
            assert!(matches!(subscription.next().await, Update::Notice(text) if text == number.to_string()));
        }
        assert!(matches!(subscription.next().await, Update::Closed));
    }
}
