use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{FlowId, Snapshot};

/// A screen's line to whatever measures: this process, or another over a socket. Nothing here blocks.
pub trait Feed {
    /// What has arrived since the last call, one item at a time.
    fn poll(&mut self) -> Option<Update>;
    fn request(&mut self, request: Request);
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Update {
    Snapshot(Arc<Snapshot>),
    /// A diagnostic that would go to stderr if there were no screen: a failed hook, an interface gone.
    Notice(String),
    /// The run is over (a signal, `--duration`, a lost socket), so the screen should close.
    Closed,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Request {
    /// Fill [`Snapshot::focus`] for this flow from now on, starting at once.
    Focus(Option<FlowId>),
    Playback(PlaybackCommand),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum PlaybackCommand {
    TogglePause,
    Faster,
    Slower,
    /// Play on at full speed, and pause when the next incident settles.
    NextIncident,
}
