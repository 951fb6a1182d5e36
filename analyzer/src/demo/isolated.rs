//! A session in a network namespace of its own.
//!
//! A namespace belongs to a thread. Giving the session its own thread leaves the caller's hooks, webhook and
//! metrics on the host's network.

use std::sync::mpsc;
use std::thread;

use anyhow::{Context, Result};
use nix::sched::{CloneFlags, unshare};

use crate::model::{Scope, Snapshot};
use crate::names::WorkerRules;
use crate::source::{Advance, Session};

type Call = Box<dyn FnOnce(&mut dyn Session) + Send>;

pub struct Isolated(mpsc::Sender<Call>);

impl Isolated {
    /// Runs `open` in a new namespace, and hands back whatever else it made there.
    pub fn open<T: Send + 'static>(
        open: impl FnOnce() -> Result<(Box<dyn Session>, T)> + Send + 'static,
    ) -> Result<(Self, T)> {
        let (calls, incoming) = mpsc::channel::<Call>();
        let (report, opened) = mpsc::channel();
        thread::Builder::new().name("demo-probe".to_owned()).spawn(move || {
            let entered = unshare(CloneFlags::CLONE_NEWNET).context("cannot make a network namespace");
            match entered.and_then(|()| open()) {
                Ok((mut session, rest)) => {
                    let _ = report.send(Ok(rest));
                    incoming.into_iter().for_each(|call| call(&mut *session));
                }
                Err(error) => drop(report.send(Err(error))),
            }
        })?;
        Ok((Self(calls), opened.recv()??))
    }

    fn call<T: Send + 'static>(&self, call: impl FnOnce(&mut dyn Session) -> T + Send + 'static) -> T {
        let (reply, answer) = mpsc::channel();
        let _ = self.0.send(Box::new(move |session| drop(reply.send(call(session)))));
        answer.recv().expect("the session's thread ends early only by a panic of its own")
    }
}

impl Session for Isolated {
    fn advance(&mut self) -> Result<Advance> {
        self.call(|session| session.advance())
    }

    fn finish(&mut self) -> Result<Advance> {
        self.call(|session| session.finish())
    }

    fn snapshot(&mut self, scope: Scope) -> Snapshot {
        self.call(move |session| session.snapshot(scope))
    }

    fn set_workers(&mut self, rules: WorkerRules) {
        self.call(|session| session.set_workers(rules));
    }
}
