use anyhow::Result;

use crate::model::{PlaybackCommand, Scope, Settled, Snapshot};
use crate::names::WorkerRules;

/// A running analysis of one source. Its owner calls [`Session::advance`] in a loop, on the thread that opened it.
pub trait Session {
    /// Works or waits for about 20 ms at most; sooner done when incidents have settled.
    fn advance(&mut self) -> Result<Advance>;

    /// Settles whatever is still open; a live session stops listening first. Snapshots are final afterwards.
    fn finish(&mut self) -> Result<Advance>;

    /// Scans the flow table, so a few times a second is plenty.
    fn snapshot(&mut self, scope: Scope) -> Snapshot;

    /// Names flows by new rules from now on. What is counted so far stays with the old names.
    fn set_workers(&mut self, rules: WorkerRules);

    fn control_playback(&mut self, _command: PlaybackCommand) {}
}

#[derive(Debug, Default)]
pub struct Advance {
    pub settled: Vec<Settled>,
    /// Diagnostics for the user: an interface went down, a file is cut short.
    pub notices: Vec<String>,
    /// Bytes of input read so far and, unless it is a pipe, in all.
    pub progress: Option<(u64, Option<u64>)>,
    /// The input is exhausted: call [`Session::finish`].
    pub ended: bool,
    /// Some input was damaged or unreadable. The report stands, and the exit status is 2.
    pub damaged: bool,
}
