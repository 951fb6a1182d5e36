//! The client of a running process's socket, for `attach` and `why`.

use std::io::{BufRead, BufReader, ErrorKind};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, TryRecvError};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};

use super::protocol::{Hello, LastLists, Message, send};
use crate::model::{Feed, Request, Snapshot, Update};
use crate::why::Subject;

const READ_TIMEOUT: Duration = Duration::from_secs(30);

struct Client {
    reader: BufReader<UnixStream>,
    last: LastLists,
}

impl Client {
    /// Connects, and waits for the first snapshot.
    fn open(path: &Path, hello: &Hello) -> Result<(Self, Arc<Snapshot>)> {
        Self::connect(path, hello).with_context(|| format!("cannot ask the rocemon at {}", path.display()))
    }

    fn connect(path: &Path, hello: &Hello) -> Result<(Self, Arc<Snapshot>)> {
        let stream = UnixStream::connect(path).map_err(|error| match error.kind() {
            ErrorKind::PermissionDenied => {
                anyhow!("only its owner and group may; use sudo, or start `live` with --socket-group")
            }
            ErrorKind::ConnectionRefused | ErrorKind::NotFound => anyhow!("nothing is listening there"),
            _ => error.into(),
        })?;
        stream.set_read_timeout(Some(READ_TIMEOUT))?;
        stream.set_write_timeout(Some(Duration::from_millis(100)))?;
        // A server that refuses hangs up at once; its reason is still there to be read.
        let _ = send(&stream, hello);
        let mut client = Self { reader: BufReader::new(stream), last: LastLists::default() };
        loop {
            match client.next()? {
                Update::Snapshot(snapshot) => return Ok((client, snapshot)),
                Update::Notice(_) => {}
                Update::Closed => bail!("it has ended, or this client was stopped for too long"),
            }
        }
    }

    fn next(&mut self) -> Result<Update> {
        let mut line = Vec::new();
        match self.reader.read_until(b'\n', &mut line) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => bail!("it does not respond"),
            _ if !line.ends_with(b"\n") => return Ok(Update::Closed),
            _ => {}
        }
        match serde_json::from_slice(&line).context("its response is from another version")? {
            Message::Snapshot(packed) => Ok(Update::Snapshot(Arc::new(self.last.unpack(*packed)))),
            Message::Notice(notice) => Ok(Update::Notice(notice)),
            Message::Refused(why) => bail!(why),
            Message::Closed => Ok(Update::Closed),
        }
    }
}

/// What a running process knows now: everything, or only what concerns `subject`.
pub fn fetch(path: &Path, subject: Option<Subject>) -> Result<Snapshot> {
    let (_, snapshot) = Client::open(path, &subject.map_or(Hello::Report, Hello::Why))?;
    Ok(Arc::unwrap_or_clone(snapshot))
}

/// A screen's feed from a running process.
pub struct Attachment {
    stream: UnixStream,
    updates: Receiver<Result<Update>>,
    /// Why it closed, if it was the other side that did.
    pub ended: Option<Result<()>>,
}

impl Attachment {
    pub fn open(path: &Path) -> Result<Self> {
        let (mut client, first) = Client::open(path, &Hello::Watch)?;
        let stream = client.reader.get_ref().try_clone()?;
        let (sender, updates) = mpsc::sync_channel(1);
        std::thread::spawn(move || {
            let mut update = Ok(Update::Snapshot(first));
            while sender.send(update).is_ok() {
                update = client.next();
            }
        });
        Ok(Self { stream, updates, ended: None })
    }
}

impl Feed for Attachment {
    fn poll(&mut self) -> Option<Update> {
        let ended = match self.updates.try_recv() {
            Err(TryRecvError::Empty) => return None,
            Ok(Ok(Update::Closed)) | Err(TryRecvError::Disconnected) => Ok(()),
            Ok(Ok(update)) => return Some(update),
            Ok(Err(error)) => Err(error),
        };
        self.ended.get_or_insert(ended);
        Some(Update::Closed)
    }

    fn request(&mut self, request: Request) {
        // If the server has gone, the reading side finds out.
        let _ = send(&self.stream, &request);
    }
}
