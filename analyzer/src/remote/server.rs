//! The socket of a running `live`. Clients only read: nothing they send changes what is measured.

use std::fs::{self, Permissions};
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use nix::unistd::Group;
use rustix::fs::Mode;
use rustix::io::Errno;
use rustix::net::{AddressFamily, Shutdown, SocketAddrUnix, SocketFlags, SocketType};
use serde::de::DeserializeOwned;

use super::Audience;
use super::protocol::{Hello, Memory, Message, send};
use crate::model::{Feed, Request, Scope, Update};
use crate::privilege;

const MOST_CLIENTS: usize = 16;
const LONGEST_REQUEST: u64 = 4096;
const HELLO_PATIENCE: Duration = Duration::from_secs(5);
const WRITE_PATIENCE: Duration = Duration::from_secs(60);
const TICK: Duration = Duration::from_millis(20);

/// An attached screen gets this many flows, troubled ones first, since each is sent again every time.
const WATCH: Scope = Scope { max_flows: 10_000, focus: None };

/// Listens until dropped, and then removes the socket.
pub struct Server {
    listener: Arc<UnixListener>,
    thread: Option<JoinHandle<()>>,
}

impl Server {
    pub fn start(path: &Path, group: Option<&str>, audience: Audience) -> Result<Self> {
        let listener = listen(path, group).with_context(|| format!("cannot listen on {}", path.display()))?;
        let listener = Arc::new(listener);
        let (accepting, owned): (_, PathBuf) = (Arc::clone(&listener), path.to_owned());
        let thread = privilege::spawn("socket", privilege::to_reach(&[], &[path]), move || {
            accept(&accepting, &audience);
            let _ = fs::remove_file(owned);
        })?;
        Ok(Self { listener, thread: Some(thread) })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if rustix::net::shutdown(&*self.listener, Shutdown::Read).is_ok() {
            let _ = self.thread.take().map(JoinHandle::join);
        }
    }
}

fn listen(path: &Path, group: Option<&str>) -> Result<UnixListener> {
    let group = group.map(group_id).transpose()?;
    if super::address::is_stale(path) {
        fs::remove_file(path)?;
    }
    ensure!(
        path.symlink_metadata().is_err(),
        "it is taken, by another rocemon or by a file; choose another --socket"
    );
    let socket =
        rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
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

fn accept(listener: &UnixListener, audience: &Audience) {
    let mut clients: Vec<JoinHandle<io::Result<()>>> = Vec::new();
    for stream in listener.incoming() {
        clients.retain(|client| !client.is_finished());
        match stream {
            Ok(stream) if clients.len() < MOST_CLIENTS => {
                let audience = audience.clone();
                clients
                    .extend(privilege::spawn("client", privilege::NONE, move || serve(&stream, &audience)));
            }
            Ok(stream) => {
                drop(send(&stream, &Message::Refused(format!("it already has {MOST_CLIENTS} clients"))))
            }
            // This is how a listener that was shut down answers.
            Err(error) if Errno::from_io_error(&error) == Some(Errno::INVAL) => return,
            Err(_) => thread::sleep(TICK),
        }
    }
}

fn serve(stream: &UnixStream, audience: &Audience) -> io::Result<()> {
    stream.set_read_timeout(Some(TICK))?;
    stream.set_write_timeout(Some(WRITE_PATIENCE))?;
    let mut lines = Lines { reader: BufReader::new(stream), line: Vec::new() };
    let Some(hello) = lines.hello() else {
        return send(stream, &Message::Refused("it did not understand; use its own version".to_owned()));
    };

    let is_watching = matches!(hello, Hello::Watch);
    let mut viewer = audience.join(if is_watching { WATCH } else { Scope::FULL }, Duration::from_millis(500));
    let mut memory = Memory::default();
    loop {
        match viewer.poll() {
            Some(Update::Snapshot(snapshot)) => {
                let mut snapshot = Arc::unwrap_or_clone(snapshot);
                if let Hello::Why(subject) = &hello {
                    subject.narrow(&mut snapshot);
                }
                let message = Message::Snapshot(Box::new(memory.pack(snapshot)));
                if !is_watching {
                    drop(viewer);
                    return send(stream, &message);
                }
                send(stream, &message)?;
            }
            Some(Update::Notice(notice)) => send(stream, &Message::Notice(notice))?,
            Some(Update::Closed) => return send(stream, &Message::Closed),
            None => {
                if let Some(request @ Request::Focus(_)) = lines.next()? {
                    viewer.request(request);
                }
            }
        }
    }
}

struct Lines<'a> {
    reader: BufReader<&'a UnixStream>,
    line: Vec<u8>,
}

impl Lines<'_> {
    fn hello(&mut self) -> Option<Hello> {
        let deadline = Instant::now() + HELLO_PATIENCE;
        loop {
            let hello = self.next().ok()?;
            if hello.is_some() || Instant::now() >= deadline {
                return hello;
            }
        }
    }

    /// `None` if no whole line came within the socket's timeout.
    fn next<T: DeserializeOwned>(&mut self) -> io::Result<Option<T>> {
        let room = LONGEST_REQUEST - self.line.len() as u64;
        match self.reader.by_ref().take(room).read_until(b'\n', &mut self.line) {
            Ok(_) if self.line.ends_with(b"\n") => {
                Ok(Some(serde_json::from_slice(&std::mem::take(&mut self.line))?))
            }
            Ok(_) => Err(ErrorKind::UnexpectedEof.into()),
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
            Err(error) => Err(error),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Snapshot;

    #[test]
    fn the_seventeenth_client_is_refused_until_another_leaves() {
        let (folder, audience) = (tempfile::tempdir().unwrap(), Audience::default());
        let path = folder.path().join("test.sock");
        let _server = Server::start(&path, None, audience.clone()).unwrap();
        let attach = || {
            thread::scope(|scope| {
                let client = scope.spawn(|| crate::remote::Attachment::open(&path));
                while !client.is_finished() {
                    audience.serve(|_| Snapshot::default());
                    thread::sleep(Duration::from_millis(1));
                }
                client.join().unwrap()
            })
        };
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
