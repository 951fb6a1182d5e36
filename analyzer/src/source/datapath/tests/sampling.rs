//! What is known of healthy flows, most of whose packets take the fast path.

use rocemon_common::flow::{Event, Signal};
use rocemon_common::wire::Psn;

use super::{Replayed, packet, signals};
use crate::synth::{Packet, op};

/// WRITEs of `len` packets each, from PSN 0.
fn writes(qpn: u32, len: u32, packets: u32) -> impl Iterator<Item = Packet> {
    (0..packets).map(move |psn| {
        let opcode = match psn % len {
            0 => op::WRITE_FIRST,
            place if place + 1 < len => op::WRITE_MIDDLE,
            _ => op::WRITE_LAST,
        };
        Packet { payload_len: 1024, ..packet(opcode, qpn, psn) }
    })
}

#[test]
fn the_msn_has_all_its_bits_across_their_wrap() {
    let (mut replayed, first) = (Replayed::new(), 0xff_f000);
    for number in 0..6000 {
        replayed.feed([Packet { msn: first + number, ..packet(op::ACK, 5, number) }]);
        assert_eq!(replayed.slot(0).flow.msn(), Some(Psn::new(first + number)));
    }
    assert!(replayed.slow_frames < 100, "{}", replayed.slow_frames);
}

#[test]
fn a_flow_joined_inside_a_read_has_no_msn_until_that_ends() {
    let response = |opcode, psn| Packet { payload_len: 1024, msn: 0x12_3456, ..packet(opcode, 5, psn) };
    let mut replayed = Replayed::new();
    replayed.feed((0..333).map(|psn| response(op::READ_MIDDLE, psn)));
    assert_eq!(replayed.slot(0).flow.msn(), None);
    replayed.feed([response(op::READ_LAST, 333)]);
    assert_eq!(replayed.slot(0).flow.msn(), Some(Psn::new(0x12_3456)));
}

#[test]
fn messages_are_timed_in_any_slot() {
    const EARLIER_FLOWS: u32 = 20_000;
    let mut replayed = Replayed::new();
    replayed.feed((0..EARLIER_FLOWS).map(|qpn| packet(op::WRITE_ONLY, 100 + qpn, 0)));
    replayed.feed(writes(5, 8, 1000));
    let timed = signals(&mut replayed.table).into_iter().find(|it| it.event == Event::Timed);
    assert_eq!(timed.map(|signal| signal.slot), Some(EARLIER_FLOWS));
}

#[test]
fn a_young_flow_has_dozens_of_messages_timed_and_few_packets_on_the_slow_path() {
    for len in [8, 64] {
        let mut replayed = Replayed::new();
        replayed.feed(writes(5, len, 4000));
        let signals = signals(&mut replayed.table);
        let is_whole =
            |pair: &&[Signal]| pair[0].event == Event::Timed && pair[1].psn.since(pair[0].psn) == len - 1;
        let timed = signals.windows(2).filter(is_whole).filter(|pair| pair[0].opcode.info().starts()).count();
        assert!(timed >= 30 && replayed.slow_frames < 140, "{timed} timed, {} slow", replayed.slow_frames);
    }
}
