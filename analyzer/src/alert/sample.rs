//! What `alert-test` sends.

use std::sync::Arc;

use crate::model::{Incident, Kind, RecordedFrame, Settled, Severity};
use crate::synth::{Packet, op, syndrome};

/// A made-up fatal NAK between documentation addresses, which says that it is a test.
pub fn sample() -> Settled {
    let (sender, receiver) = ([192, 0, 2, 1].into(), [192, 0, 2, 2].into());
    let (qpn, peer_qpn, psn, time) = (62, 75, 1000, crate::clock::now());
    let write = Packet {
        ack_request: true,
        payload_len: 64,
        length: 64,
        ..Packet::new(sender, receiver, op::WRITE_ONLY, qpn, psn)
    };
    let nak =
        Packet { syndrome: syndrome::REMOTE_ACCESS, ..Packet::new(receiver, sender, op::ACK, peer_qpn, psn) };
    let frame = |packet: Packet, shows_incident| RecordedFrame {
        time,
        data: packet.headers(),
        wire_len: packet.wire_len() as u32,
        shows_incident,
    };
    let incident = Incident {
        kind: Kind::FatalNak,
        severity: Severity::Critical,
        time,
        src: sender.into(),
        dst: receiver.into(),
        qpn: Some(qpn.into()),
        peer_qpn: Some(peer_qpn.into()),
        psn: write.psn,
        worker: "test-sender".into(),
        peer_worker: "test-receiver".into(),
        status: Some("REM_ACCESS_ERR".to_owned()),
        summary: "This is a test from `rocemon alert-test`; nothing is wrong.".to_owned(),
        ..Incident::default()
    };
    Settled { incident: Arc::new(incident), headers: vec![frame(write, false), frame(nak, true)] }
}
