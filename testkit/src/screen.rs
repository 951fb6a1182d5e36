//! Times the screen on a large cluster, for `cargo xtask bench`.

use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use ratatui::backend::{Backend, CrosstermBackend};
use ratatui::buffer::Buffer;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::Rect;
use rocemon::internal::{App, Look};
use rocemon_engine::model::{
    Address, Flow, FlowId, FlowTrouble, Incident, Kind, Pair, Qpn, Rates, Snapshot, Status, Transport, Worker,
};

const WORKERS: u32 = 1000;
const FLOWS: u32 = 100_000;
const INCIDENTS: usize = 10_000;
const SIZE: Rect = Rect::new(0, 0, 200, 50);
const ROUNDS: usize = 9;

/// What is timed, and the keys that lead to it.
const CASES: [(&str, &str); 12] = [
    ("overview", ""),
    ("flows", "2"),
    ("flows sorted by name", "2s"),
    ("flows sorted by rate", "2ssssss"),
    ("flows filtered by name", "2/gpu\n"),
    ("flows filtered by address", "2/10.0.\n"),
    ("flows after a reset", "2r"),
    ("flows sorted by packets after a reset", "2rssssssss"),
    ("a worker's page", "\n"),
    ("incidents", "4"),
    ("map", "6"),
    ("map after a reset", "6r"),
];

/// The median time from a key, and from a new snapshot, to the frame's last byte. Each view is timed with
/// 100,000 flows, 1,000 workers and 10,000 incidents on a terminal of 200 by 50.
pub fn time_screen() -> Vec<(String, Duration)> {
    let snapshot = cluster(WORKERS, FLOWS);
    let mut timings = Vec::new();
    for (name, keys) in CASES {
        let mut app = App::new(Look::default(), ".".into());
        app.receive(Arc::new(snapshot.clone()));
        draw(&mut app);
        for key in keys.chars() {
            app.press(if key == '\n' { KeyCode::Enter } else { KeyCode::Char(key) }.into());
            draw(&mut app);
        }
        let key = median(|| {
            let start = Instant::now();
            app.press(KeyCode::Down.into());
            draw(&mut app);
            start.elapsed()
        });
        let update = median(|| {
            let (next, start) = (Arc::new(snapshot.clone()), Instant::now());
            app.receive(next);
            draw(&mut app);
            start.elapsed()
        });
        timings.extend([(format!("{name}: key"), key), (format!("{name}: new snapshot"), update)]);
    }
    timings
}

/// As if every cell had changed.
fn draw(app: &mut App) {
    let mut buffer = Buffer::empty(SIZE);
    app.draw(&mut buffer);
    let _ = CrosstermBackend::new(io::sink()).draw(Buffer::empty(SIZE).diff(&buffer).into_iter());
}

fn median(mut time: impl FnMut() -> Duration) -> Duration {
    let mut times: [Duration; ROUNDS] = std::array::from_fn(|_| time());
    times.sort();
    times[ROUNDS / 2]
}

/// Every flow is between a different pair of workers, and one in ten has had a loss.
pub fn cluster(workers: u32, flows: u32) -> Snapshot {
    let address = |number: u32| Address::from(IpAddr::from(Ipv4Addr::from(0x0a00_0000 + number)));
    let worker = |number| Worker {
        name: format!("gpu-{number}").into(),
        addresses: vec![address(number)],
        labels: [("leaf".to_owned(), format!("leaf-{}", number / 32))].into(),
        ..Worker::default()
    };
    let mut snapshot = Snapshot { workers: (0..workers).map(worker).collect(), ..Snapshot::default() };
    snapshot.health.status = Status::Degraded;
    for number in 0..flows {
        let (from, to) = (number % workers, (number + 1 + number / workers * 7) % workers);
        let [sender, receiver] = [from, to].map(|number| snapshot.workers[number as usize].name.clone());
        let bytes = u64::from(number.wrapping_mul(2_654_435_761));
        let violations = u64::from(number % 10 == 3);
        let flow = Flow {
            id: FlowId(number.into()),
            src: address(from),
            dst: address(to),
            qpn: Qpn::new(0x100 + number),
            transport: Transport::Rc,
            worker: sender.clone(),
            peer_worker: receiver.clone(),
            bytes,
            goodput_bytes: bytes,
            rates: Rates { bytes_per_s: bytes as f32, ..Rates::default() },
            trouble: FlowTrouble { violations, incidents: violations, ..FlowTrouble::default() }
                .boxed_unless_zero(),
            ..Flow::default()
        };
        if violations > 0 && snapshot.incidents.len() < INCIDENTS {
            snapshot.incidents.push(Arc::new(Incident {
                id: snapshot.incidents.len() as u64 + 1,
                kind: Kind::Loss,
                src: flow.src,
                dst: flow.dst,
                qpn: Some(flow.qpn),
                worker: sender.clone(),
                peer_worker: receiver.clone(),
                time_lost_s: bytes as f64 / 1e12,
                ..Incident::default()
            }));
        }
        snapshot.pairs.push(Pair { sender, receiver, bytes, violations, ..Pair::default() });
        snapshot.flows.push(flow);
    }
    // The analysis lists no more, and each sender's together.
    snapshot.pairs.truncate(Pair::MAX);
    snapshot.pairs.sort_by(|a, b| a.sender.cmp(&b.sender));
    snapshot
}
