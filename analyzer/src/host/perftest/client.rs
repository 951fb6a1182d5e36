//! The client: runs one test at a time against a peer.

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpStream, ToSocketAddrs};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::channel::{Channel, Command, Reply, TIMEOUT, VERSION};
use super::process::{Process, error_text};
use super::{CONTROL_PORT, Figures, Request, Results, Server};
use crate::host::interrupt::Interrupt;
use crate::host::rdma::Port;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const CONNECT_ATTEMPTS: usize = 10;

pub enum Peer {
    ThisHost(Server),
    Remote { channel: Channel, address: IpAddr },
}

pub enum Outcome {
    Measured(Results),
    Skipped(String),
    Failed(String),
}

impl Peer {
    /// `name` is a host or an address, with or without a port.
    pub fn connect(name: &str, interrupt: &Interrupt) -> Result<Self> {
        let reach = || {
            let mut failure = anyhow!("it has no address");
            for address in resolve(name)? {
                match TcpStream::connect_timeout(&address, CONNECT_TIMEOUT) {
                    Ok(stream) => return Self::greet(Channel::new(stream, interrupt)?, address.ip()),
                    Err(error) => failure = anyhow!("{address}: {error}"),
                }
            }
            Err(failure)
        };
        reach().with_context(|| format!("cannot reach {name}; start `rocemon check --serve` there"))
    }

    fn greet(channel: Channel, address: IpAddr) -> Result<Self> {
        let mut peer = Self::Remote { channel, address };
        let reply = peer.send(&Command::Hello { version: VERSION })?;
        ensure!(matches!(reply, Reply::Hello { version: VERSION }), "it runs another version of rocemon");
        Ok(peer)
    }

    fn send(&mut self, command: &Command) -> Result<Reply> {
        match self {
            Self::ThisHost(server) => Ok(server.handle(command, None)),
            Self::Remote { channel, .. } => {
                let reply = channel.send(command).and_then(|()| channel.receive(TIMEOUT));
                reply
                    .and_then(|reply| reply.context("it closed the connection"))
                    .context("the peer does not respond")
            }
        }
    }

    pub fn run(&mut self, request: &Request, port: &Port, interrupt: &Interrupt) -> Outcome {
        if let Some(why) = request.impossibility() {
            return Outcome::Skipped(why.to_owned());
        }
        self.try_run(request, port, interrupt).unwrap_or_else(|error| Outcome::Failed(format!("{error:#}")))
    }

    fn try_run(&mut self, request: &Request, port: &Port, interrupt: &Interrupt) -> Result<Outcome> {
        let (local, address) = match self {
            Self::ThisHost(_) => (None, Ipv4Addr::LOCALHOST.into()),
            Self::Remote { channel, address } => (channel.local_address(), *address),
        };
        let not_installed =
            |place| Outcome::Skipped(format!("not installed{place}; it is in the perftest package"));
        let tcp_port = match self.send(&Command::Start(request.clone()))? {
            Reply::Started { tcp_port } => tcp_port,
            Reply::NotInstalled if matches!(self, Self::ThisHost(_)) => return Ok(not_installed("")),
            Reply::NotInstalled => return Ok(not_installed(" on the peer")),
            Reply::Failed(why) => bail!("the peer did not start it: {why}"),
            Reply::Hello { .. } | Reply::Stopped => bail!("the peer sent an unexpected reply"),
        };

        let mut arguments =
            request.command_line(&port.id, request.gid_index.or(port.best_gid(local)), tcp_port);
        arguments.push(address.to_string());
        let measured = measure(request, &arguments, interrupt);
        match (measured, self.send(&Command::Stop)) {
            (Ok(Some(results)), _) => Ok(Outcome::Measured(results)),
            (Ok(None), _) => Ok(not_installed("")),
            (Err(error), Ok(Reply::Failed(theirs))) => bail!("{error:#} (at the peer: {theirs})"),
            (Err(error), _) => Err(error),
        }
    }
}

/// `None` when the program is not installed.
fn measure(request: &Request, arguments: &[String], interrupt: &Interrupt) -> Result<Option<Results>> {
    let deadline = Instant::now() + request.timeout;
    let mut attempts = 1;
    loop {
        let mut process = match Process::start(request.program, arguments) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            started => started.context("cannot run it")?,
        };
        let Some(status) = process.wait_until(deadline, interrupt) else {
            ensure!(!interrupt.raised(), "interrupted");
            bail!("hung, and was killed after {} (--timeout)", humantime::format_duration(request.timeout))
        };
        let output = process.output();
        if status.success() {
            let fits = |results: &Results| {
                matches!(results.figures, Figures::Bandwidth { .. }) == request.program.measures_bandwidth()
            };
            let results = Results::parse(&output).filter(fits);
            return results.map(Some).with_context(|| format!("printed no results: {}", error_text(&output)));
        }
        let server_was_not_ready =
            output.contains("Couldn't connect to") || output.contains("Unable to perform rdma_client");
        let pause = Duration::from_millis(300);
        let may_retry = attempts < CONNECT_ATTEMPTS && Instant::now() + 2 * pause < deadline;
        ensure!(server_was_not_ready && may_retry, "{status}: {}", error_text(&output));
        attempts += 1;
        thread::sleep(pause);
    }
}

fn resolve(name: &str) -> Result<Vec<SocketAddr>> {
    let mut addresses: Vec<_> = match name.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => vec![(address, CONTROL_PORT).into()],
        Err(_) if name.contains(':') => name.to_socket_addrs()?.collect(),
        Err(_) => (name, CONTROL_PORT).to_socket_addrs()?.collect(),
    };
    // Most perftest releases connect over IPv4 only.
    addresses.sort_by_key(SocketAddr::is_ipv6);
    Ok(addresses)
}
