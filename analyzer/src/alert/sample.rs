//! What `alert-test` sends.

use std::sync::Arc;

use rocemon_engine::track::{Page, PageEvent};

use crate::model::{
    Diagnosis, DiagnosisId, DiagnosisState, Incident, Kind, RecordedFrame, Sentences, Settled, Severity,
};
use crate::synth::{Packet, op, syndrome};
use crate::wording::alert::TEST;

/// A made-up fatal NAK between documentation addresses, which says that it is a test.
pub fn sample_incident() -> Settled {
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
        sentences: Sentences { summary: TEST.to_owned(), ..Sentences::default() }.into(),
        ..Incident::default()
    };
    Settled { headers: vec![frame(write, false), frame(nak, true)], ..Settled::new(Arc::new(incident)) }
}

/// The pages of a made-up lossy link, which opens and resolves.
pub fn sample_diagnosis() -> Vec<Page> {
    let time = crate::clock::now();
    let open = Diagnosis {
        // A pager that has closed an earlier test's ID might ignore it.
        id: DiagnosisId(format!("test{:06}", time.0 / 1_000_000 % 1_000_000).into()),
        opened: Some(time),
        began: Some(time),
        severity: Severity::Critical,
        workers: vec!["test-sender".into()],
        summary: TEST.to_owned(),
        ..Diagnosis::default()
    };
    let resolved = Diagnosis {
        state: DiagnosisState::Resolved,
        resolved: Some(time),
        ended: Some(time),
        ..open.clone()
    };
    let pages = [(PageEvent::Opened, open), (PageEvent::Resolved, resolved)];
    pages.map(|(event, diagnosis)| Page { event, time, diagnosis: Arc::new(diagnosis) }).into()
}
