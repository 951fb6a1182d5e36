//! The traffic of many workers, with loss on the connections that a test chooses.

use std::net::{IpAddr, Ipv4Addr};
use std::ops::Range;

use rocemon::synth::Packet;

use crate::capture::Timed;
use crate::traffic::Connection;

/// 10.1.0.0 and on.
pub fn worker(number: u32) -> IpAddr {
    Ipv4Addr::from_bits(0x0a01_0000 + number).into()
}

/// One connection, by its workers' numbers.
#[derive(Clone, Copy, Debug)]
pub struct Route {
    pub from: u32,
    pub to: u32,
    /// Tells it from others between the same two.
    pub qp: u32,
    /// Packets that arrive, for each round.
    pub packets: usize,
    /// In so many rounds out of every ten, one more is lost after the tap.
    pub losses: u32,
}

impl Route {
    pub fn new(from: u32, to: u32) -> Self {
        Self { from, to, qp: 0, packets: 8, losses: 0 }
    }

    pub fn udp_port(&self) -> u16 {
        0xc000 | (self.from * 131 + self.to * 17 + self.qp * 4099) as u16
    }
}

pub fn all_to_all(workers: u32) -> Vec<Route> {
    (0..workers)
        .flat_map(|from| (1..workers).map(move |step| Route::new(from, (from + step) % workers)))
        .collect()
}

pub fn ring(workers: u32, qps: u32) -> Vec<Route> {
    (0..workers)
        .flat_map(|from| (0..qps).map(move |qp| Route { qp, ..Route::new(from, (from + 1) % workers) }))
        .collect()
}

/// Each packet with the index of its route.
pub fn packets(routes: &[Route], rounds: u32) -> impl Iterator<Item = (usize, Packet)> {
    let connect =
        |(index, route): (u32, &Route)| Connection::new(worker(route.from), worker(route.to), 2 * index + 2);
    let mut connections = Vec::from_iter((0..).zip(routes).map(connect));
    let turns = (0..rounds).flat_map(move |round| (0..routes.len()).map(move |index| (round, index)));
    turns.flat_map(move |(round, index)| {
        let (route, connection) = (routes[index], &mut connections[index]);
        let mut packets = connection.exchange(route.packets);
        if round % 10 < route.losses {
            packets.extend(connection.loss_after_tap());
        }
        packets.into_iter().map(move |packet| (index, Packet { source_port: route.udp_port(), ..packet }))
    })
}

/// Six workers talk to each other for so many `seconds`. In the seconds of each spell, the link to worker 2 is lossy.
pub fn lossy_spells(spells: &[Range<u64>], seconds: u64) -> Vec<Timed> {
    let connect = |(index, route): (u32, Route)| {
        (route, Connection::new(worker(route.from), worker(route.to), 2 * index + 2))
    };
    let (mut connections, mut frames) = (Vec::from_iter((0..).zip(all_to_all(6)).map(connect)), Vec::new());
    for second in 0..seconds {
        let mut times = (second * 1_000_000_000..).step_by(10_000);
        for (route, connection) in &mut connections {
            let mut packets = connection.exchange(route.packets);
            if route.to == 2 && spells.iter().any(|spell| spell.contains(&second)) {
                packets.extend(connection.loss_after_tap());
            }
            let headers =
                packets.into_iter().map(|it| Packet { source_port: route.udp_port(), ..it }.headers());
            frames.extend(times.by_ref().zip(headers));
        }
    }
    frames
}
