//! One worker: its addresses, its traffic, its incidents and its flows.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::flows::{self, Selection};
use super::{Link, Scene, incidents};
use crate::model::{Name, Worker};
use crate::text::{counted, known, listed, prefixed};
use crate::tui::theme::{self, WARNING};
use crate::tui::widgets::{Document, Table, take_top};
use crate::wording::location::estimated_rate;
use crate::wording::traffic::{path_quality, volume};
use crate::wording::verdict::cost;

pub fn draw(
    name: &Name,
    table: &mut Table,
    scene: &Scene,
    mut area: Rect,
    buffer: &mut Buffer,
) -> Option<Link> {
    let half = usize::from(area.height) / 2;
    if let Some(worker) = scene.snapshot.workers.iter().find(|worker| worker.name == *name) {
        facts(worker, area.width).draw_on_top(&mut area, half, buffer);
    }
    let mut entries = incidents::folded(scene);
    entries.retain(|entry| {
        !entry.is_of_tap() && (entry.worst.worker == *name || entry.worst.peer_worker == *name)
    });
    let height = (Table::HEADER_ROWS + entries.len()).min(usize::from(area.height) / 3);
    if height > Table::HEADER_ROWS {
        let content = incidents::rows("Incidents", &entries, scene);
        Table::preview(&content, take_top(&mut area, height), buffer);
    }
    flows::draw(&Selection::Worker(name.clone()), table, scene, area, buffer)
}

fn facts(worker: &Worker, width: u16) -> Document {
    let mut facts = Document::new(width, 8);
    let (state, style) = (worker.state.name(), theme::worker_state(worker.state));
    let last_sent = known(worker.last_sent, |time| format!("last sent at {}", time.time_of_day()));
    facts.styled_fact("State", &listed([state, &last_sent]), style);
    let addresses = worker.addresses.iter().map(ToString::to_string);
    let link = [
        known(worker.mac, |mac| format!("MAC {mac}")),
        known(worker.pkey, |pkey| format!("P_Key {pkey:#06x}")),
    ];
    let labels = worker.labels.iter().map(|(label, value)| format!("{label}={value}"));
    facts.fact("Host", &listed(addresses.chain(link).chain(labels)));
    facts.fact("Sent", &volume(&worker.sent));
    facts.fact("Received", &volume(&worker.received));
    if worker.inferred.is_some() {
        let [sent, received] = worker.passed();
        facts.fact("Inferred", &format!("sent {}", volume(&sent)));
        facts.fact("", &format!("received {}", volume(&received)));
    }
    let estimates = worker.estimated.as_deref();
    let [sent, received] = [estimates.map(|it| it.sent), estimates.map(|it| it.received)].map(estimated_rate);
    facts.fact("sFlow", &listed([prefixed("sends ", &sent), prefixed("receives ", &received)]));
    let faults = [
        known(worker.suspected_of, |kind| format!("suspect: {kind}")),
        counted(worker.violations, "violation", "in what it sent"),
        counted(worker.violations_received, "violation", "in what it received"),
        cost(0, worker.resent_packets, worker.time_lost_s),
    ];
    facts.styled_fact("Faults", &listed(faults), WARNING);
    facts.fact("Path", &path_quality(worker.latency, worker.ce_packets, worker.cnps, worker.capture_losses));
    facts
}
