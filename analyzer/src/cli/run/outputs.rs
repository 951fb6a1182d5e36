//! Hands what a session finds to the other threads, and serves their requests between its steps.

use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use tokio::sync::mpsc;

use super::reload::{self, Reload};
use super::{Display, Job, display};
use crate::alert::Alerts;
use crate::cli::store::Opened;
use crate::cli::{console, output};
use crate::model::{Scope, Snapshot};
use crate::remote::{self, Command, LocalFeed, Subscribers};
use crate::runtime::Thread;
use crate::source::{Advance, Consumer, Session};
use crate::store::Writer;
use crate::{metrics, text};

pub struct Outputs {
    pub alerts: Alerts,
    /// For every report.
    pub notes: Vec<String>,
    store: Option<Writer>,
    reloads: mpsc::Receiver<Reload>,
    commands: mpsc::Receiver<Command>,
    subscribers: Subscribers,
    has_screen: bool,
    /// Until the screen opens, its notices wait here.
    screen_feed: Option<LocalFeed>,
    socket: Option<remote::Server>,
    /// The default socket's name and group, until it has been tried.
    default_socket: Option<(String, Option<String>)>,
}

impl Consumer for Outputs {
    fn consume(&mut self, mut advance: Advance, session: &dyn Session) {
        self.alerts.page(&advance.news, session.is_live());
        if let Some(store) = &mut self.store {
            store.take(&mut advance.news, &advance.settled, session.is_live());
        }
        self.alerts.raise(advance.settled, session.is_live());
        advance.notices.into_iter().for_each(|notice| self.tell(notice));
        if let Some((read, total)) = advance.progress.filter(|_| !self.has_screen) {
            console::show_progress(read, total);
        }
        if let Err(error) = self.start_default_socket(session) {
            self.tell(error.to_string());
        }
    }

    async fn idle(&mut self, session: &mut dyn Session, wait: impl Future<Output = ()>) {
        // A recording is read no faster than its alerts are delivered and its records stored, so that none is dropped.
        let (is_recording, room) = (!session.is_live(), self.alerts.room());
        let room_in_store = self.store.as_ref().map(Writer::room);
        let next_step = async {
            wait.await;
            if is_recording {
                room.await;
                if let Some(room) = room_in_store {
                    room.await;
                }
            }
        };
        self.serve_until(session, next_step).await;
    }
}

/// A notice goes to every subscriber, and to stderr unless the screen is open.
fn tell(subscribers: &Subscribers, has_screen: bool, notice: String) {
    notice.lines().for_each(|line| subscribers.tell(line));
    if !has_screen || subscribers.is_closed() {
        console::say(notice);
    }
}

impl Outputs {
    pub fn start(job: &Job, store: Option<Opened>) -> Result<Self> {
        let (common, flags, has_screen) = (&job.common, &job.common.servers, job.display == Display::Screen);
        console::start()?;
        let (subscribers, commands) = Subscribers::new();
        let (screen_feed, for_alerts) = (has_screen.then(|| subscribers.feed()), subscribers.clone());
        let notify = move |notice| tell(&for_alerts, has_screen, notice);
        let store = store.map(|store| store.start(notify.clone())).transpose()?;
        let collector = job.storing.as_ref().map_or("", |it| &it.author.collector);
        let alerts = Alerts::start(common.alerts.clone(), collector, common.config.path.is_some(), notify)?;
        let reloads = reload::start(job.invocation.clone(), common.clone())?;
        if let Some(address) = flags.metrics {
            let limits =
                metrics::Limits { workers: flags.metrics_workers, flows: flags.metrics_flows as usize };
            let address = metrics::serve(address, limits, subscribers.clone())?;
            output::diagnose(&format!("serving metrics at http://{address}/metrics"));
        }
        let (socket, default_socket) = match (&flags.socket, flags.socket_group.clone()) {
            _ if flags.no_socket => (None, None),
            (Some(path), group) => {
                (Some(remote::Server::start(path, group.as_deref(), subscribers.clone())?), None)
            }
            (None, group) => (None, job.socket_name.clone().map(|name| (name, group))),
        };
        let notes = job.notes.clone();
        Ok(Self {
            alerts,
            notes,
            store,
            reloads,
            commands,
            subscribers,
            has_screen,
            screen_feed,
            socket,
            default_socket,
        })
    }

    /// Starts what needs an open session. Returns the thread that writes to stdout, if there is one.
    pub fn show(&mut self, job: &Job, session: &dyn Session) -> Result<Option<Thread<Result<()>>>> {
        match self.start_default_socket(session) {
            // The run goes on without it, unless the user counted on it.
            Err(error) if job.common.servers.socket_group.is_none() => self.tell(error.to_string()),
            result => result?,
        }
        if job.display == Display::StatusLines {
            return display::start_status_lines(self.subscribers.clone(), &job.common).map(Some);
        }
        self.screen_feed.take().map(|feed| display::start_screen(feed, job.common.output.ascii)).transpose()
    }

    /// Tries once, as soon as the source is live.
    fn start_default_socket(&mut self, session: &dyn Session) -> Result<()> {
        let Some((name, group)) = self.default_socket.take_if(|_| session.is_live()) else { return Ok(()) };
        let server = remote::address::default_path(&name)
            .and_then(|path| remote::Server::start(&path, group.as_deref(), self.subscribers.clone()))
            .map_err(|error| {
                anyhow!("no socket for `attach` and `why`: {error:#}; name one with --socket")
            })?;
        self.socket = Some(server);
        Ok(())
    }

    /// Prints `listening on ...`, which promises that no packet is missed from here on.
    pub fn announce(&self, session: &mut dyn Session) {
        if self.has_screen || !session.is_live() {
            return;
        }
        let snapshot = session.snapshot(Scope::SUMMARY);
        snapshot
            .source
            .sflow
            .iter()
            .for_each(|address| console::say(format!("listening on {address} (sFlow)")));
        if let (Some(store), Some(_)) = (&snapshot.source.store, &snapshot.collectors) {
            console::say(format!("following the store {store}"));
        }
        for device in &snapshot.devices {
            console::say(match device.state {
                Some(_) => format!("listening on {} (counters and QPs)", device.port_name()),
                None => format!("waiting for {}", device.port_name()),
            });
        }
        for interface in snapshot.source.interfaces {
            let name = interface.name;
            console::say(match (interface.mode, interface.reason) {
                (Some(mode), Some(reason)) => format!("listening on {name} ({mode}): {reason}"),
                (Some(mode), None) => format!("listening on {name} ({mode})"),
                (None, _) => format!("waiting for {name}"),
            });
        }
    }

    /// Serves the other threads, one request at a time, until `end`.
    pub async fn serve_until(&mut self, session: &mut dyn Session, end: impl Future) {
        let mut end = pin!(end);
        loop {
            tokio::select! {
                biased;
                _ = &mut end => return,
                Some(Reload { workers, destinations, notice }) = self.reloads.recv() => {
                    workers.into_iter().for_each(|rules| session.set_workers(rules));
                    destinations.into_iter().for_each(|destinations| self.alerts.switch_to(destinations));
                    self.tell(notice);
                }
                Some(command) = self.commands.recv() => match command {
                    Command::Snapshot(scope, reply) => drop(reply.send(self.snapshot(session, scope))),
                    Command::Playback(command) => session.control_playback(command),
                },
            }
            // This lets timers fire, so that many requests cannot keep the analysis from its turn.
            tokio::task::yield_now().await;
        }
    }

    fn tell(&self, notice: String) {
        tell(&self.subscribers, self.has_screen, notice);
    }

    /// Also returns how long it took.
    fn snapshot(&self, session: &mut dyn Session, scope: Scope) -> (Snapshot, Duration) {
        let started = Instant::now();
        let mut snapshot = session.snapshot(scope);
        snapshot.monitor.alerts = self.alerts.counters();
        if let Some(store) = &self.store {
            (snapshot.source.store, snapshot.monitor.store) =
                (Some(store.location.to_string()), store.counters());
        }
        snapshot.source.notes.extend_from_slice(&self.notes);
        log::trace!("a snapshot of {} flows took {:?}", snapshot.flows.len(), started.elapsed());
        (snapshot, started.elapsed())
    }

    /// Ends every subscription, and so the display, and removes the socket.
    pub fn stop_serving(&mut self) {
        self.commands.close();
        self.socket = None;
        console::hide_progress();
    }

    /// Stores the last records and delivers the last alerts, unless `give_up` comes first, and returns the final snapshot.
    pub async fn close(&mut self, session: &mut dyn Session, give_up: impl Future) -> Snapshot {
        let (mut give_up, mut has_given_up) = (pin!(give_up), false);
        if let Some(store) = &mut self.store {
            has_given_up = !store.close(&mut give_up).await;
            let (dropped, location) = (store.counters().dropped, store.location.clone());
            if dropped > 0 {
                self.tell(format!("{} not stored in {location}", text::plural(dropped, "record")));
            }
        }
        let give_up = async {
            if !has_given_up {
                give_up.await;
            }
        };
        let mut drained = pin!(self.alerts.drain(give_up));
        if tokio::time::timeout(Duration::from_secs(2), &mut drained).await.is_err() {
            let left = text::plural(self.alerts.undelivered() as u64, "alert");
            self.tell(format!("waiting for {left} to be delivered; Ctrl-C gives up"));
            drained.await;
        }
        let (snapshot, _) = self.snapshot(session, Scope::FULL);
        let failures = crate::wording::monitor::alert_failures(&snapshot.monitor.alerts);
        if !failures.is_empty() {
            self.tell(format!("alerts: {failures}"));
        }
        snapshot
    }
}
