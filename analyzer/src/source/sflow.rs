//! Where sFlow comes from: a UDP socket, or the frames of a capture.

use std::io::ErrorKind;
use std::net::{SocketAddr, UdpSocket};

use anyhow::{Context, Result};
use rocemon_common::tap::Rules;
use rocemon_common::wire::{Arrival, Class, Headers, Link, parse};
use rocemon_engine::Engine;
use rocemon_engine::collect::sflow::Datagram;

use super::file::Frame;
use super::{AnalysisOptions, datapath};
use crate::model::Timestamp;

/// At each step of a session, so that a flood cannot keep the analysis from its turn.
const MAX_DATAGRAMS: usize = 512;
const SOCKET_BUFFER: usize = 8 << 20;

pub struct Collector {
    socket: UdpSocket,
    rules: Rules,
    buffer: Vec<u8>,
}

impl Collector {
    pub fn bind(address: SocketAddr, options: &AnalysisOptions) -> Result<Self> {
        let socket = UdpSocket::bind(address).with_context(|| {
            format!("cannot take sFlow at {address}; give --sflow a free port and an address of this host")
        })?;
        socket.set_nonblocking(true)?;
        // Agents send in bursts. The kernel caps this at `net.core.rmem_max`.
        let _ = rustix::net::sockopt::set_socket_recv_buffer_size(&socket, SOCKET_BUFFER);
        Ok(Self { socket, rules: datapath::rules(options)?, buffer: vec![0; 1 << 16] })
    }

    pub fn address(&self) -> Option<String> {
        self.socket.local_addr().ok().map(|address| address.to_string())
    }

    /// Hands the engine the datagrams that have come.
    pub fn poll(&mut self, now: Timestamp, engine: &mut Engine) {
        for _ in 0..MAX_DATAGRAMS {
            match self.socket.recv(&mut self.buffer) {
                Ok(len) => engine.collector.take_sflow(now, &self.buffer[..len], &self.rules),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return,
                Err(error) => log::debug!("the sFlow socket: {error}"),
            }
        }
    }
}

/// The payload of a datagram to sFlow's port, or of one to any port that is plainly sFlow.
pub fn payload_in<'a>(frame: &Frame<'a>, rules: &Rules) -> Option<&'a [u8]> {
    let link = frame.link?;
    // Most frames are plain RoCE, and are not worth parsing again.
    if let (Link::Ethernet, Some(head)) = (link, frame.data.first_chunk::<38>())
        && head[12..15] == [8, 0, 0x45]
        && head[36..] == rules.ports.roce.to_be_bytes()
    {
        return None;
    }
    let mut headers = Headers::default();
    let class = parse(frame.data, link, Arrival::default(), &rules.ports, &mut headers);
    let ip = frame
        .data
        .get(usize::from(headers.network_at)..)
        .filter(|_| matches!(class, Class::Udp | Class::Sflow))?;
    let udp = ip.get(if ip.first()? >> 4 == 4 { usize::from(ip[0] & 15) * 4 } else { 40 }..)?;
    let len = usize::from(u16::from_be_bytes(*udp.get(4..)?.first_chunk()?));
    udp.get(8..len.min(udp.len())).filter(|payload| class == Class::Sflow || Datagram::is_recognised(payload))
}
