//! Capture files and pipes, as a stream of frames.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use rocemon_common::wire::Link;

use crate::model::Timestamp;

#[derive(Clone, Copy, Debug)]
pub struct Frame<'a> {
    /// As recorded, so it may jump back; `None` where the file has none.
    pub time: Option<Timestamp>,
    /// `None` for a link type rocemon cannot read; the frame still counts.
    pub link: Option<Link>,
    /// From the header that `link` names.
    pub data: &'a [u8],
    /// Which file and interface: an index into [`Captures::interfaces`].
    pub interface: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// Call again.
    More,
    /// A pipe had nothing for the whole of `patience`.
    Waiting,
    Ended,
}

/// Something wrong with an input. The message names the file, the offset and the fix.
#[derive(Clone, Debug)]
pub struct Problem {
    pub message: String,
    /// Worth exit status 2; a cut last record is not.
    pub damage: bool,
}

/// Several captures, merged by time.
pub struct Captures;

impl Captures {
    /// Fails only when nothing can be read at all. Never waits for a pipe.
    pub fn open(_paths: &[PathBuf]) -> Result<Self> {
        anyhow::bail!("the reader is not built yet")
    }

    /// Hands `visit` the next frames, a buffer's worth at most. A frame it breaks on is offered again next time.
    /// Fails only when it turns out that no input is a readable capture.
    pub fn read(
        &mut self,
        _patience: Duration,
        _visit: impl FnMut(&Frame<'_>) -> ControlFlow<()>,
    ) -> Result<Status> {
        Ok(Status::Ended)
    }

    /// The name of each interface met so far: the capture's own name for it, or else the file's.
    pub fn interfaces(&self) -> &[String] {
        &[]
    }

    /// Bytes read from disk and, unless an input is a pipe, how many there are.
    pub fn progress(&self) -> (u64, Option<u64>) {
        (0, None)
    }

    pub fn take_problems(&mut self) -> Vec<Problem> {
        Vec::new()
    }
}
