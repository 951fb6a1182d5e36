//! The protocol between `check --perftest` and `check --serve`: each command and each reply is a line of JSON.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::net::{IpAddr, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Request;
use crate::host::interrupt::{Interrupt, POLL};

pub const VERSION: u32 = 1;
/// How long to wait for a message while no test is running.
pub const TIMEOUT: Duration = Duration::from_secs(30);
const MAX_LINE_LEN: usize = 8192;

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Command {
    Hello { version: u32 },
    Start(Request),
    Stop,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reply {
    Hello { version: u32 },
    Started { tcp_port: u16 },
    NotInstalled,
    Failed(String),
    Stopped,
}

pub struct Channel {
    stream: BufReader<TcpStream>,
    interrupt: Interrupt,
}

impl Channel {
    pub fn new(stream: TcpStream, interrupt: &Interrupt) -> Result<Self> {
        stream.set_read_timeout(Some(POLL))?;
        stream.set_write_timeout(Some(TIMEOUT))?;
        Ok(Self { stream: BufReader::new(stream), interrupt: interrupt.clone() })
    }

    pub fn local_address(&self) -> Option<IpAddr> {
        self.stream.get_ref().local_addr().ok().map(|address| address.ip().to_canonical())
    }

    pub fn send(&mut self, message: &impl Serialize) -> Result<()> {
        let line = serde_json::to_string(message)? + "\n";
        Ok(self.stream.get_mut().write_all(line.as_bytes())?)
    }

    /// `None` when the other side has closed the connection.
    pub fn receive<T: DeserializeOwned>(&mut self, timeout: Duration) -> Result<Option<T>> {
        let (start, mut line) = (Instant::now(), Vec::new());
        while !line.ends_with(b"\n") {
            ensure!(!self.interrupt.raised(), "interrupted");
            ensure!(start.elapsed() < timeout, "no message for {}", humantime::format_duration(timeout));
            ensure!(line.len() < MAX_LINE_LEN, "a message is longer than {MAX_LINE_LEN} bytes");
            let room = (MAX_LINE_LEN - line.len()) as u64;
            // One buffer at a time, so that a trickle of bytes cannot outlast `timeout`.
            match self.stream.fill_buf() {
                Ok([]) => return Ok(None),
                Ok(buffer) => {
                    let taken = buffer.take(room).read_until(b'\n', &mut line)?;
                    self.stream.consume(taken);
                }
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                Err(error) => bail!(error),
            }
        }
        serde_json::from_slice(&line).context("a message is not rocemon's")
    }
}
