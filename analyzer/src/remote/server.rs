//! The socket of a running `live`. Clients only read: nothing they send changes what is measured.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::unistd::Group;
use rustix::fs::Mode;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::{Semaphore, SemaphorePermit, mpsc, oneshot};
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::protocol::{Hello, LastLists, Message, send};
use super::subscribers::{MAX_WAITING, Subscribers};
use crate::model::{Request, Scope, Update};
use crate::{privilege, runtime};

const MAX_CLIENTS: usize = 16;
const MAX_REQUEST_LEN: u64 = 4096;
const HELLO_TIMEOUT: Duration = Duration::from_secs(5);
const WRITE_TIMEOUT: Duration = Duration::from_secs(60);
/// A whole report takes over 30 MB with a full flow table, so only this many are on their way at a time.
const MAX_REPORTS: usize = 3;
/// A client that has read none of its report for this long is dropped, if another waits for its turn.
const STALL_TIMEOUT: Duration = Duration::from_secs(2);
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(20);

/// An attached screen gets this many flows, troubled ones first, since all are sent in every snapshot.
const WATCH_SCOPE: Scope = Scope { max_flows: 10_000, focus: None };
const WATCH_INTERVAL: Duration = Duration::from_millis(500);

/// Removes the socket when dropped.
pub struct Server(Option<(oneshot::Sender<()>, JoinHandle<()>)>);

impl Server {
    pub fn start(path: &Path, group: Option<&str>, subscribers: Subscribers) -> Result<Self> {
        let listener = listen(path, group).with_context(|| format!("cannot listen on {}", path.display()))?;
        log::info!("the socket for `attach` and `why` is {}", path.display());
        // Removing the file may take a capability, which the thread that talks to clients must not have.
        let ((remove, dropped), owned) = (oneshot::channel(), path.to_owned());
        let remover = privilege::spawn("socket-file", privilege::to_reach(&[], &[path]), move || {
            let _ = dropped.blocking_recv();
            let _ = fs::remove_file(owned);
        })?;
        let server = Self(Some((remove, remover)));
        runtime::spawn("socket", privilege::NONE, accept(listener, subscribers))?;
        Ok(server)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some((remove, remover)) = self.0.take() {
            drop(remove);
            let _ = remover.join();
        }
    }
}

fn listen(path: &Path, group: Option<&str>) -> Result<std::os::unix::net::UnixListener> {
    let group = group.map(group_id).transpose()?;
    if super::address::is_stale(path) {
        fs::remove_file(path)?;
    }
    ensure!(
        path.symlink_metadata().is_err(),
        "it is taken, by another rocemon or by a file; choose another --socket"
    );
    let socket = rustix::net::socket_with(
        AddressFamily::UNIX,
        SocketType::STREAM,
        SocketFlags::CLOEXEC | SocketFlags::NONBLOCK,
        None,
    )?;
    // The file takes the socket's mode, so there is no moment at which others could connect.
    rustix::fs::fchmod(&socket, Mode::from_raw_mode(0o600))?;
    rustix::net::bind(&socket, &SocketAddrUnix::new(path).context("a socket's path is at most 107 bytes")?)?;
    let opened = std::os::unix::fs::lchown(path, None, group)
        .context("cannot give it to --socket-group, which rocemon's user must belong to")
        .and_then(|()| Ok(fs::set_permissions(path, Permissions::from_mode(0o660))?))
        .and_then(|()| Ok(rustix::net::listen(&socket, 64)?));
    opened.inspect_err(|_| drop(fs::remove_file(path)))?;
    Ok(socket.into())
}

fn group_id(name: &str) -> Result<u32> {
    let by_name = || Some(Group::from_name(name).ok()??.gid.as_raw());
    name.parse().ok().or_else(by_name).with_context(|| format!("there is no group {name:?}"))
}

async fn accept(listener: std::os::unix::net::UnixListener, subscribers: Subscribers) -> io::Result<()> {
    let (listener, mut clients) = (UnixListener::from_std(listener)?, JoinSet::new());
    let turns = Arc::new(Turns { free: Semaphore::new(MAX_REPORTS), waiting: AtomicUsize::new(0) });
    loop {
        let accepted = listener.accept().await;
        while clients.try_join_next().is_some() {}
        match accepted {
            Ok((stream, _)) if clients.len() < MAX_CLIENTS => {
                drop(clients.spawn(serve(stream, subscribers.clone(), turns.clone())))
            }
            Ok((stream, _)) => {
                let refusal = Message::Refused(format!("it already has {MAX_CLIENTS} clients"));
                let _ = stream.into_std().and_then(|stream| send(stream, &refusal));
            }
            Err(_) => tokio::time::sleep(PAUSE_AFTER_FAILED_ACCEPT).await,
        }
    }
}

/// Whose turn it is to be sent a whole report.
struct Turns {
    free: Semaphore,
    waiting: AtomicUsize,
}

impl Turns {
    async fn take(&self) -> Option<SemaphorePermit<'_>> {
        self.waiting.fetch_add(1, Ordering::Relaxed);
        let turn = self.free.acquire().await.ok();
        self.waiting.fetch_sub(1, Ordering::Relaxed);
        turn
    }
}

async fn serve(stream: UnixStream, subscribers: Subscribers, turns: Arc<Turns>) -> io::Result<()> {
    log::debug!("a client connected");
    let (reader, writer) = stream.into_split();
    let (mut reader, writer) =
        (BufReader::new(reader), Writer { stream: writer, turns: None, has_timed_out: false });
    let hello = match timeout(HELLO_TIMEOUT, read_line(&mut reader)).await.ok().flatten() {
        Some(Hello::Watch) => return watch(reader, writer, &subscribers).await,
        Some(hello) => hello,
        None => {
            let refusal = Message::Refused("it did not understand; use its own version".to_owned());
            return writer.send(refusal).await.map(drop);
        }
    };
    let _turn = turns.take().await;
    let message = match subscribers.snapshot(Scope::FULL).await {
        Some((mut snapshot, _)) => {
            if let Hello::Why(subject) = hello {
                subject.narrow(&mut snapshot);
            }
            Message::Snapshot(Box::new(LastLists::default().pack(snapshot)))
        }
        None => Message::Closed,
    };
    Writer { turns: Some(turns.clone()), ..writer }.send(message).await.map(drop)
}

async fn watch(
    mut reader: BufReader<OwnedReadHalf>,
    mut writer: Writer,
    subscribers: &Subscribers,
) -> io::Result<()> {
    let (sender, requests) = mpsc::channel(MAX_WAITING);
    let mut subscription = subscribers.subscribe(WATCH_SCOPE, WATCH_INTERVAL, requests);
    // When the client hangs up, this drops `sender`, and that ends the subscription.
    let read = async move {
        while let Some(request) = read_line(&mut reader).await {
            if matches!(request, Request::Focus(_)) {
                let _ = sender.send(request).await;
            }
        }
        Ok(())
    };
    let write = async {
        let mut last = LastLists::default();
        loop {
            let message = match subscription.next().await {
                Update::Snapshot(snapshot) => {
                    Message::Snapshot(Box::new(last.pack(Arc::unwrap_or_clone(snapshot))))
                }
                Update::Notice(notice) => Message::Notice(notice),
                Update::Closed => return writer.send(Message::Closed).await,
            };
            writer = writer.send(message).await?;
        }
    };
    tokio::try_join!(read, write).map(drop)
}

/// `None` at the end of the stream, and for a line that is too long or is not a `T`.
async fn read_line<T: DeserializeOwned>(reader: &mut BufReader<OwnedReadHalf>) -> Option<T> {
    let mut line = Vec::new();
    reader.take(MAX_REQUEST_LEN).read_until(b'\n', &mut line).await.ok()?;
    serde_json::from_slice(line.strip_suffix(b"\n")?).ok()
}

struct Writer {
    stream: OwnedWriteHalf,
    /// Set while this client has a turn, so that it can give way if it stalls while others wait.
    turns: Option<Arc<Turns>>,
    has_timed_out: bool,
}

impl Writer {
    /// A snapshot can be 100 MB of JSON. So it is sent as it is encoded, on a thread that may block.
    async fn send(mut self, message: Message) -> io::Result<Self> {
        tokio::task::spawn_blocking(move || send(&mut self, &message).map(|()| self)).await?
    }
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.has_timed_out {
            // The buffer in front of this writer tries once more when it is dropped.
            return Err(io::ErrorKind::TimedOut.into());
        }
        for _ in 0..WRITE_TIMEOUT.as_secs() / STALL_TIMEOUT.as_secs() {
            let write = runtime::within(STALL_TIMEOUT, self.stream.write(bytes));
            if let Some(written) = tokio::runtime::Handle::current().block_on(write) {
                return written;
            } else if self.turns.as_ref().is_some_and(|turns| turns.waiting.load(Ordering::Relaxed) > 0) {
                break;
            }
        }
        self.has_timed_out = true;
        Err(io::ErrorKind::TimedOut.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixStream;
    use std::time::Instant;

    use super::*;
    use crate::remote::{Attachment, Command};

    #[test]
    fn the_seventeenth_client_is_refused_until_another_leaves() {
        let (folder, (subscribers, mut commands)) = (tempfile::tempdir().unwrap(), Subscribers::new());
        let path = folder.path().join("test.sock");
        let _server = Server::start(&path, None, subscribers).unwrap();
        let session_loop = async move {
            while let Some(Command::Snapshot(_, reply)) = commands.recv().await {
                let _ = reply.send(Default::default());
            }
        };
        runtime::spawn("session", privilege::NONE, session_loop).unwrap();
        let attach = || Attachment::open(&path);
        let watch = |_| {
            let stream = UnixStream::connect(&path).unwrap();
            send(&stream, &Hello::Watch).unwrap();
            stream
        };
        let mut fifteen: Vec<_> = (0..15).map(watch).collect();
        let _sixteenth = attach().unwrap();
        let refusal = format!("{:#}", attach().err().unwrap());
        assert!(refusal.ends_with("it already has 16 clients"), "{refusal}");

        fifteen.pop();
        let deadline = Instant::now() + Duration::from_secs(120);
        while attach().is_err() {
            assert!(Instant::now() < deadline, "the place of a client that left is still taken");
        }
    }
}
