//! Set-ups by RDMA CM and over TCP.

use std::ops::Range;

use rocemon::synth::Packet;
use rocemon_testkit::capture::paced;
use rocemon_testkit::traffic::Connection;
use rocemon_testkit::{host, tunnel};
use serde_json::Value;

use crate::cap::Cap;
use crate::list;

const SETUP_PORT: u16 = 18515;
/// Of what `ibv_rc_pingpong` says about a queue pair.
const OFFER_LEN: u32 = 52;

fn connection(number: u32) -> Connection {
    Connection::new(host(1), host(2), 2 * number)
}

fn count(report: &Value, state: &str) -> usize {
    list(&report["connections"]).iter().filter(|connection| connection["state"] == state).count()
}

#[test]
fn of_more_than_8_192_connections_the_closed_and_unanswered_go_first() {
    let established = (1..=100).flat_map(|number| connection(number).open());
    let closed = (101..=200).map(connection).flat_map(|mut it| [&it.open()[..], &it.close()].concat());
    let unanswered = (201..=30_000).map(|number| connection(number).open()[0].clone());
    let packets = established.chain(closed).chain(unanswered);

    let report = Cap::SMALL.report(paced(packets.map(|packet| packet.frame())));
    assert_eq!(["established", "closed", "requested"].map(|state| count(&report, state)), [100, 0, 8092]);
    assert_eq!(report["monitor"]["connections_dropped"], 30_000 - 100 - 8192);
}

/// The client's and the server's segment, in which they name their ends of these connections.
fn offers(client_port: u16, sequence: u32, numbers: Range<u32>) -> [Vec<u8>; 2] {
    let client = ((host(1), host(2)), [client_port, SETUP_PORT], 1);
    let server = ((host(2), host(1)), [SETUP_PORT, client_port], 0);
    [client, server].map(|(ends, ports, odd)| {
        let offer = |number| format!("0000:{:06x}:000001:{:032x}\0", 2 * number + odd, 1);
        let text: String = numbers.clone().map(offer).collect();
        let ports = ports.map(u16::to_be_bytes).concat();
        let rest = [0, 0, 0, 0, 5 << 4, 0x18, 0, 0, 0, 0, 0, 0];
        tunnel::ip(ends, 6, &[&ports, &sequence.to_be_bytes(), &rest, text.as_bytes()])
    })
}

/// How each of these connections is paired, when its traffic follows the set-up.
fn pairing_after(setup: impl IntoIterator<Item = Vec<u8>>, numbers: [u32; 2]) -> [Value; 2] {
    let traffic: Vec<_> = numbers.into_iter().flat_map(|number| connection(number).exchange(3)).collect();
    let report = Cap::SMALL.report(paced(setup.into_iter().chain(traffic.iter().map(Packet::headers))));
    numbers.map(|number| {
        let flow = list(&report["flows"]).iter().find(|flow| flow["qpn"] == 2 * number).unwrap();
        assert_eq!(flow["peer_qpn"], 2 * number + 1);
        flow["paired_by"].clone()
    })
}

#[test]
fn the_last_256_tcp_exchanges_are_remembered_and_never_more_than_512() {
    let exchange = |number: u32| offers(30_000 + number as u16, 0, number..number + 1);
    let (kept, forgotten) = (20_000 - 255, 20_000 - 512);
    let unanswered = (1..=20_000).map(|number| exchange(number)[0].clone());
    let responses = [kept, forgotten].map(|number| exchange(number)[1].clone());
    assert_eq!(pairing_after(unanswered.chain(responses), [kept, forgotten]), ["tcp", "psn"]);
}

#[test]
fn a_tcp_exchange_pairs_4_096_queue_pairs() {
    let setup = (0..5000).flat_map(|index| offers(30_000, index * OFFER_LEN, index + 1..index + 2));
    assert_eq!(pairing_after(setup, [4096, 4097]), ["tcp", "psn"]);
}

#[test]
fn the_first_1_536_bytes_of_a_segment_are_read() {
    // The cut falls in the 30th offer, after its QPN.
    assert_eq!(pairing_after(offers(30_000, 0, 1..1000), [30, 31]), ["tcp", "psn"]);
}
