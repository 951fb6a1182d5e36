//! Made-up snapshots: a job of eight workers with a lossy link and a straggler, and its variants.

use std::sync::Arc;
use std::time::Duration;

use crate::model::*;

const WORKERS: u8 = 8;
const LOSSY: u8 = 3;
const STRAGGLER: u8 = 6;

fn at(seconds: f64) -> Timestamp {
    "2026-03-14T02:10:00Z".parse::<Timestamp>().unwrap().plus(Duration::from_secs_f64(seconds))
}

fn address(rank: u8) -> Address {
    format!("10.0.0.{}", rank + 1).parse().unwrap()
}

fn traffic(rank: u8) -> Traffic {
    let packets = if rank == STRAGGLER { 40_000_000 } else { 160_000_000 - u64::from(rank) * 1_000_000 };
    let rate = packets as f32 / 60.0;
    let rates = Rates {
        packets_per_s: rate,
        bytes_per_s: rate * 4140.0,
        goodput_bytes_per_s: rate * 4096.0,
        messages_per_s: rate / 64.0,
    };
    Traffic { packets, bytes: packets * 4140, goodput_bytes: packets * 4096, messages: packets / 64, rates }
}

fn flow(rank: u8) -> Flow {
    let (next, Traffic { packets, bytes, goodput_bytes, messages, rates }) =
        ((rank + 1) % WORKERS, traffic(rank));
    let trouble = match rank {
        LOSSY => FlowTrouble {
            violations: 4,
            incidents: 4,
            time_lost_s: 0.0673,
            resent_packets: 148,
            nic_counters: NicCounters { packet_seq_err: 3, ..NicCounters::default() },
            ..FlowTrouble::default()
        },
        7 => FlowTrouble { ce_packets: 52_000, cnps: 1900, ..FlowTrouble::default() },
        _ => FlowTrouble::default(),
    };
    Flow {
        id: FlowId(rank.into()),
        src: address(rank),
        dst: address(next),
        qpn: Qpn::new(0x200 + u32::from(next)),
        peer_qpn: Some(Qpn::new(0x100 + u32::from(rank))),
        paired_by: Some(PairedBy::Cm),
        transport: Transport::Rc,
        worker: format!("gpu-{rank}").into(),
        peer_worker: format!("gpu-{next}").into(),
        seen: Arc::new(Seen { interface: Some("mirror0".into()), priority: Some(3), ..Seen::default() }),
        udp_source_port: Some(49_200 + u16::from(rank)),
        dscp: 26,
        ecn_capable: true,
        path_mtu: Some(4096),
        first_seen: at(0.0),
        last_seen: at(60.0),
        packets,
        bytes,
        goodput_bytes,
        messages,
        rates,
        latency: Some(Latency { samples: 900, median_us: 6.5, p99_us: if rank == 7 { 180.0 } else { 9.0 } }),
        trouble: trouble.boxed_unless_zero(),
        ..Flow::default()
    }
}

fn worker(rank: u8) -> Worker {
    let (flow, trouble) = (flow(rank), flow(rank).trouble());
    Worker {
        name: flow.worker,
        labels: [("leaf".to_owned(), format!("leaf-{}", 1 + rank / 4))].into(),
        addresses: vec![flow.src],
        state: match rank {
            LOSSY => WorkerState::Degraded,
            STRAGGLER => WorkerState::Straggler,
            _ => WorkerState::Ok,
        },
        sent: traffic(rank),
        received: traffic((rank + WORKERS - 1) % WORKERS),
        violations: trouble.violations,
        incidents: trouble.incidents,
        resent_packets: trouble.resent_packets,
        time_lost_s: trouble.time_lost_s,
        dscp: Some(26),
        priority: Some(3),
        ce_packets: trouble.ce_packets,
        cnps: trouble.cnps,
        latency: flow.latency,
        last_sent: Some(at(60.0)),
        ..Worker::default()
    }
}

pub fn incident(id: u64, rank: u8, kind: Kind, seconds: f64) -> Incident {
    let (flow, psn) = (flow(rank), (seconds * 1000.0) as u32);
    let evidence = |delay: f64, text: String| Evidence { time: at(seconds + delay), frame: None, text };
    let is_loss = kind == Kind::Loss;
    Incident {
        id,
        kind,
        severity: if kind == Kind::CaptureLoss { Severity::Info } else { Severity::Warning },
        side: is_loss.then_some(Side::BeforeTap),
        time: at(seconds),
        flow: Some(flow.id),
        src: flow.src,
        dst: flow.dst,
        qpn: Some(flow.qpn),
        peer_qpn: flow.peer_qpn,
        psn: Psn::new(psn),
        missing: 1,
        naks: is_loss.into(),
        resent_packets: if rank == LOSSY { 37 } else { 0 },
        time_lost_s: [(Kind::Loss, 1e-4), (Kind::Timeout, 0.067)]
            .iter()
            .find(|cost| cost.0 == kind)
            .map_or(0.0, |cost| cost.1),
        sentences: Sentences {
            summary: format!(
                "PSN {psn} from {} to {} was not seen; the verdict is {kind}.",
                flow.worker, flow.peer_worker
            ),
            usual_causes: is_loss.then(|| "a bad cable or optic, or a full switch buffer".to_owned()),
            evidence: vec![
                evidence(0.0, format!("PSN {} arrived, and {psn} was expected", psn + 1)),
                evidence(0.000_012, format!("the receiver asked for PSN {psn}")),
            ],
            application_error: None,
        }
        .into(),
        worker: flow.worker,
        peer_worker: flow.peer_worker,
        seen: flow.seen,
        ..Incident::default()
    }
}

fn connection(rank: u8) -> Connection {
    let (flow, is_rejected) = (flow(rank), rank == 0);
    let messages = if is_rejected { &["REQ", "REJ"][..] } else { &["REQ", "REP", "RTU"] };
    let timeline = messages.iter().zip(0..).map(|(&message, turn)| ConnectionEvent {
        time: at(f64::from(turn) / 1000.0),
        from: if turn == 1 { flow.dst } else { flow.src },
        message: message.to_owned(),
    });
    Connection {
        id: rank.into(),
        set_up_by: PairedBy::Cm,
        transport: Some(Transport::Rc),
        state: if is_rejected { ConnectionState::Rejected } else { ConnectionState::Established },
        client: flow.src,
        server: flow.dst,
        client_qpn: flow.peer_qpn,
        server_qpn: Some(flow.qpn).filter(|_| !is_rejected),
        vni: None,
        service_port: Some(7471),
        path_mtu: Some(4096),
        retry_count: Some(7),
        rnr_retry_count: Some(7),
        ack_timeout_s: Some(0.0671),
        has_no_ack_timeout: false,
        reject_reason: is_rejected.then(|| "nothing listens on that port".to_owned()),
        timeline: timeline.collect(),
    }
}

fn detail() -> FlowDetail {
    let point =
        |seconds: f64, mark| TracePoint { time: at(seconds), psn: Psn::new((seconds * 1000.0) as u32), mark };
    let mut trace: Vec<_> = (0..=60).map(|second| point(second.into(), Mark::Progress)).collect();
    for seconds in [12.5, 31.5, 55.5] {
        trace.extend([Mark::Gap, Mark::Nak, Mark::Retransmission].map(|mark| point(seconds, mark)));
    }
    trace.sort_by_key(|point| point.time);
    let shares = |shares: [(&str, f32); 2]| {
        shares.map(|(label, share)| Share { label: label.to_owned(), share }).into()
    };
    let (operations, message_sizes) =
        (shares([("WRITE", 0.94), ("SEND", 0.06)]), shares([("64 B", 0.5), ("256 KiB", 0.5)]));
    FlowDetail { flow: flow(LOSSY), operations, message_sizes, trace }
}

pub fn waiting() -> Snapshot {
    let mirror = Interface {
        name: "mirror0".into(),
        mode: Some("native XDP".into()),
        up: true,
        ..Interface::default()
    };
    Snapshot {
        source: Source { engine: EngineKind::Kernel, interfaces: vec![mirror], ..Source::default() },
        started: Some(at(0.0)),
        time: at(60.0),
        health: Health { headline: "No RoCE traffic in 12 frames.".to_owned(), ..Health::default() },
        totals: Totals { frames: 12, ..Totals::default() },
        capture: Capture { other: [("tcp".to_owned(), 12)].into(), ..Capture::default() },
        monitor: Monitor { flow_capacity: 131_072, ..Monitor::default() },
        ..Snapshot::default()
    }
}

pub fn troubled() -> Snapshot {
    let mut job = waiting();
    job.health.status = Status::Degraded;
    job.health.headline =
        "gpu-3 loses packets on the way to gpu-4, before the tap: 4 incidents cost 67.3 ms.".to_owned();
    job.health.findings =
        vec![Finding { topic: Topic::Job, text: "gpu-6 sends 25% of its peers' messages.".to_owned() }];
    job.workers = [LOSSY, STRAGGLER, 0, 1, 2, 4, 5, 7].map(worker).into();
    job.flows = (0..WORKERS).map(flow).collect();
    job.connections = (0..WORKERS).map(connection).map(Arc::new).collect();
    job.focus = Some(detail());
    for flow in &job.flows {
        let (&Flow { packets, bytes, .. }, FlowTrouble { violations, ce_packets, .. }) =
            (flow, flow.trouble());
        let (sender, receiver, bytes_per_s) =
            (flow.worker.clone(), flow.peer_worker.clone(), flow.rates.bytes_per_s);
        job.pairs.push(Pair { sender, receiver, packets, bytes, bytes_per_s, violations, ce_packets });
        job.totals.packets += packets;
        job.totals.frames += packets;
        job.rates.bytes_per_s += bytes_per_s;
    }
    job.totals = Totals {
        incidents: 5,
        resent_packets: 148,
        time_lost_s: 0.0673,
        ce_packets: 52_000,
        cnps: 1900,
        pause_frames: 80,
        ..job.totals
    };

    let story = [
        (LOSSY, Kind::Loss, 12.5),
        (1, Kind::CaptureLoss, 20.0),
        (LOSSY, Kind::Loss, 31.5),
        (LOSSY, Kind::Timeout, 40.0),
        (LOSSY, Kind::Loss, 55.5),
    ];
    for ((rank, kind, seconds), id) in story.into_iter().zip(1..) {
        let incident = incident(id, rank, kind, seconds);
        *job.kinds.entry(kind).or_default().of(incident.severity) += 1;
        job.incidents.push(Arc::new(incident));
    }
    job.history = (0..60)
        .map(|second| HistoryPoint {
            time: at(second.into()),
            bytes_per_s: if second / 2 == 20 { 30e9 } else { 77e9 },
            packets_per_s: 0.0,
            incidents_per_s: [12, 31, 40, 55].contains(&second).into(),
        })
        .collect();

    (job.capture.completeness, job.capture.missed_psns, job.monitor.flows_tracked) = (Some(0.9997), 1, 8);
    let class = Class {
        dscp: 26,
        priority: Some(3),
        flows: 8,
        bytes: 4_600_000_000_000,
        ce_packets: 52_000,
        flows_without_ecn: 0,
    };
    let pause = Pause {
        sender: Mac([2, 0, 0, 0, 30, 1]),
        priority: Some(3),
        pauses: 40,
        resumes: 40,
        paused_s: 0.0123,
    };
    job.congestion = Congestion { classes: vec![class], pauses: vec![pause], ..Congestion::default() };
    job
}

pub fn switchml() -> Snapshot {
    let mut job = troubled();
    let counters = |rank| SwitchMlCounters {
        packets: 4000,
        messages: 990,
        violations: if rank == LOSSY { 27 } else { 0 },
    };
    job.workers = (0..WORKERS).map(worker).collect();
    for ((worker, flow), id) in job.workers.iter_mut().zip(&mut job.flows).zip(0..) {
        worker.name = format!("worker-{id}").into();
        (worker.mac, worker.pkey) = (Some(Mac([2, 0, 0, 0, 0, id])), Some(0xffff));
        worker.switchml = Some(SwitchMlWorker { id, counters: counters(id) });
        flow.worker = worker.name.clone();
        flow.qpn = Qpn::new(0x80_0002 | u32::from(id) << 16);
        flow.switchml = Some(Box::new(counters(id)));
    }
    job
}
