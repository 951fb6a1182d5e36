//! The server: starts perftest's server for each test that passes the checks.

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::channel::{Channel, Command, Reply, TIMEOUT, VERSION};
use super::process::{Process, error_text};
use super::{Request, Settings};
use crate::host::Tree;
use crate::host::interrupt::{Interrupt, POLL};
use crate::host::rdma::Port;

/// Perftest's default, which is also the port on which rocemon looks for the exchange of QPNs.
const DEFAULT_TCP_PORT: u16 = 18515;
/// Enough for four programs on each of 256 ports.
const MAX_TESTS: usize = 1024;

pub struct Server {
    ports: Vec<Port>,
    gid_index: Option<u16>,
    trusted_arguments: Vec<String>,
    running: Option<Process>,
}

impl Server {
    pub fn new(ports: &[&Port], settings: &Settings) -> Self {
        let ports = ports.iter().copied().filter(|port| port.is_active()).cloned().collect();
        Self { ports, gid_index: settings.gid_index, trusted_arguments: settings.arguments(), running: None }
    }

    /// `local` is the address by which the client reached this host.
    pub(super) fn handle(&mut self, command: &Command, local: Option<IpAddr>) -> Reply {
        let previous = self.running.take();
        let reply = match command {
            Command::Hello { .. } => Ok(Reply::Hello { version: VERSION }),
            Command::Stop => previous.map_or(Ok(()), ensure_no_failure).map(|()| Reply::Stopped),
            Command::Start(request) => {
                drop(previous);
                self.start(request, local)
            }
        };
        reply.unwrap_or_else(|error| Reply::Failed(format!("{error:#}")))
    }

    fn start(&mut self, request: &Request, local: Option<IpAddr>) -> Result<Reply> {
        request.check(&self.trusted_arguments)?;
        // In a cluster of identical nodes, the port of the same name is on the same rail.
        let port = (self.ports.iter().find(|port| port.id == request.port))
            .or_else(|| self.ports.iter().find(|port| port.gids.iter().any(|gid| Some(gid.address) == local)))
            .or(self.ports.first())
            .context("it has no active RDMA port")?;
        let gid_index = self.gid_index.or(request.gid_index).or_else(|| port.best_gid(local));
        let tcp_port = free_tcp_port()?;
        let arguments = request.command_line(&port.id, gid_index, tcp_port);
        let mut process = match Process::start(request.program, &arguments) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Reply::NotInstalled),
            started => started.with_context(|| format!("cannot run {}", request.program))?,
        };

        // Perftest accepts one connection, so it cannot be probed. With RDMA CM it never shows among the TCP
        // sockets; the client makes up for that by trying again.
        let start = Instant::now();
        while process.status().is_none()
            && !is_listening(tcp_port)
            && start.elapsed() < Duration::from_secs(1)
        {
            thread::sleep(POLL);
        }
        self.running = Some(process);
        Ok(Reply::Started { tcp_port })
    }
}

fn ensure_no_failure(mut process: Process) -> Result<()> {
    match process.status() {
        Some(status) if !status.success() => bail!("{}", error_text(&process.output())),
        _ => Ok(()),
    }
}

/// Someone else's perftest may be waiting on the usual port.
fn free_tcp_port() -> Result<u16> {
    let bind = |port| TcpListener::bind((Ipv4Addr::UNSPECIFIED, port));
    Ok(bind(DEFAULT_TCP_PORT).or_else(|_| bind(0))?.local_addr()?.port())
}

fn is_listening(port: u16) -> bool {
    const LISTEN: &str = "0A";
    let suffix = format!(":{port:04X}");
    let listens = |line: &str| {
        let fields: Vec<_> = line.split_whitespace().collect();
        matches!(fields[..], [_, local, _, LISTEN, ..] if local.ends_with(&suffix))
    };
    let table = |name| Tree::this_host().at("proc/net").at(name).document(16 << 20);
    ["tcp", "tcp6"].into_iter().flat_map(table).any(|table| table.lines().any(listens))
}

/// Serves one client's run and returns how many tests it started. Clients that are not rocemon are refused.
pub fn serve(
    address: SocketAddr,
    mut server: Server,
    interrupt: &Interrupt,
    log: impl Fn(&str),
) -> Result<usize> {
    let listener = TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))?;
    listener.set_nonblocking(true)?;
    log(&format!("serving one run of check --perftest on {}", listener.local_addr()?));
    if server.ports.is_empty() {
        log("this host has no active RDMA port, so every test will fail");
    }
    let Some(mut channel) = await_client(&listener, interrupt, &log)? else { return Ok(0) };
    drop(listener);

    let (mut tests, mut timeout) = (0, TIMEOUT);
    for _ in 0..2 * MAX_TESTS {
        let command = match channel.receive::<Command>(timeout) {
            Ok(Some(command)) => command,
            Err(error) if !interrupt.raised() => {
                let _ = channel.send(&Reply::Failed(format!("{error:#}")));
                return Err(error.context("the client's run broke off"));
            }
            _ => return Ok(tests),
        };
        let reply = server.handle(&command, channel.local_address());
        match (&command, &reply) {
            (Command::Start(request), Reply::Started { .. }) => {
                (tests, timeout) = (tests + 1, TIMEOUT + request.timeout);
                log(&format!("running {}", request.program));
            }
            (Command::Start(request), Reply::NotInstalled) => {
                log(&format!("{} is not installed", request.program))
            }
            (_, Reply::Failed(why)) => log(why),
            _ => {}
        }
        channel.send(&reply).context("the client's run broke off")?;
    }
    bail!("the client asked for more than {MAX_TESTS} tests")
}

fn await_client(
    listener: &TcpListener,
    interrupt: &Interrupt,
    log: &impl Fn(&str),
) -> Result<Option<Channel>> {
    let greet = |stream| {
        let mut channel = Channel::new(stream, interrupt)?;
        // Short, since the real client may be waiting behind this caller.
        let Some(Command::Hello { version }) = channel.receive(Duration::from_secs(5))? else {
            bail!("it did not say hello")
        };
        channel.send(&Reply::Hello { version: VERSION })?;
        ensure!(version == VERSION, "it speaks version {version} of the protocol, not {VERSION}");
        Ok(channel)
    };
    while !interrupt.raised() {
        match listener.accept() {
            Ok((stream, caller)) => match greet(stream) {
                Ok(channel) => return Ok(Some(channel)),
                Err(error) => log(&format!("turned away {caller}: {error:#}")),
            },
            Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::ConnectionAborted) => {
                thread::sleep(POLL);
            }
            Err(error) => return Err(error).context("cannot accept a connection"),
        }
    }
    Ok(None)
}
