//! A made-up host in endpoint mode, run through the engine.

use std::sync::Arc;
use std::time::Duration;

use rocemon_engine::collect::devices::{PortReading, Reading};

use crate::model::{PortName, Process, Psn, QpState, Qpn, QueuePair, Scope, Snapshot, Timestamp};
use crate::source::AnalysisOptions;
use crate::source::datapath::Userspace;

/// The second of its two ports loses packets, and then a QP there fails.
pub fn troubled() -> Snapshot {
    let options = AnalysisOptions { max_flows: 16, ..AnalysisOptions::default() };
    let (mut engine, mut table) =
        (options.engine(Duration::from_millis(1)), Userspace::new(&options).unwrap());
    let start: Timestamp = "2026-03-01T14:05:00Z".parse().unwrap();
    engine.collector.start(start);
    for (second, card) in (0..4).flat_map(|second| [(second, 0), (second, 1)]) {
        let now = start.plus(Duration::from_secs(second));
        let (name, has_failed) =
            (PortName { device: format!("mlx5_{card}").into(), port: 1 }, second * card == 3);
        let counters = [
            ("port_xmit_data", second * 9_000_000_000),
            ("port_rcv_data", second * 8_000_000_000),
            ("packet_seq_err", second * card * 2),
            ("req_transport_retries_exceeded", has_failed.into()),
            ("rp_cnp_handled", second * card * 5200),
            ("rx_prio3_pause", second * card * 40),
        ];
        let owner = Arc::new(Process {
            pid: Some(812 + card as u32),
            command: Some("python".into()),
            rank: Some(card as u32),
            job: Some("4711".into()),
            pod: None,
        });
        let qp = |index: u32| QueuePair {
            device: name.device.clone(),
            port: Some(1),
            qpn: Qpn::new(0x110 + index),
            peer_qpn: Some(Qpn::new(0x220 + index)),
            transport: "RC".into(),
            state: if has_failed && index == 1 { QpState::Err } else { QpState::Rts },
            send_psn: Some(Psn::new(second as u32 * index)),
            owner: owner.clone(),
            ..QueuePair::default()
        };
        let listing = Reading::QueuePairs { device: name.device.clone(), listed: Ok(vec![qp(0), qp(1)]) };
        let port = PortReading {
            name,
            state: Some("ACTIVE".into()),
            interface: Some(format!("ens{card}").into()),
            addresses: vec![format!("10.0.{card}.2").parse().unwrap()],
            counters: counters.map(|(name, value)| (name.into(), value)).into(),
            ..PortReading::default()
        };
        engine.tick(now, None, &mut table);
        engine.collector.take_reading(now, Reading::Port(port));
        engine.collector.take_reading(now, listing);
    }
    engine.snapshot(Scope::FULL, None, &table)
}
