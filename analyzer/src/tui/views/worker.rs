//! One worker: who it is, what it moved, and its flows.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::flows::{Flows, Selection};
use super::{Link, Scene, View, incidents};
use crate::model::{Name, Worker};
use crate::tui::keys::Action;
use crate::tui::phrases::{cost, listed, path, some, traffic};
use crate::tui::theme::{self, WARNING};
use crate::tui::widgets::{Document, Table, take_top};

pub struct WorkerPage {
    name: Name,
    flows: Flows,
}

impl WorkerPage {
    pub fn new(name: Name) -> Self {
        Self { flows: Flows::new(Selection::Worker(name.clone())), name }
    }
}

impl View for WorkerPage {
    fn draw(&mut self, scene: &Scene, mut area: Rect, buffer: &mut Buffer) -> Option<Link> {
        if let Some(worker) = scene.snapshot.workers.iter().find(|worker| worker.name == self.name) {
            let facts = facts(worker, area.width);
            let height = facts.height().min(usize::from(area.height) / 2);
            facts.draw(take_top(&mut area, height), buffer);
        }
        let mut entries = incidents::folded(scene);
        entries.retain(|entry| entry.worst.worker == self.name || entry.worst.peer_worker == self.name);
        let height = (2 + entries.len()).min(usize::from(area.height) / 3);
        if height > 2 {
            Table::preview(
                &incidents::rows("Incidents", &entries, scene),
                take_top(&mut area, height),
                buffer,
            );
        }
        self.flows.draw(scene, area, buffer)
    }

    fn act(&mut self, action: Action) {
        self.flows.act(action);
    }
}

fn facts(worker: &Worker, width: u16) -> Document {
    let mut facts = Document::new(width, 8);
    let (state, style) = (worker.state.name(), theme::worker_state(worker.state));
    let last_sent = worker.last_sent.map(|time| format!("last sent at {}", time.time_of_day()));
    facts.styled_fact("State", &listed([Some(state.to_owned()), last_sent]), style);
    let addresses = worker.addresses.iter().map(|address| Some(address.to_string()));
    let link =
        [worker.mac.map(|mac| format!("MAC {mac}")), worker.pkey.map(|pkey| format!("P_Key {pkey:#06x}"))];
    let labels = worker.labels.iter().map(|(label, value)| Some(format!("{label}={value}")));
    facts.fact("Host", &listed(addresses.chain(link).chain(labels)));
    facts.fact("Sent", &traffic(&worker.sent));
    facts.fact("Received", &traffic(&worker.received));
    let faults = [
        some(worker.violations, "violation").map(|violations| violations + " in what it sent"),
        some(worker.violations_received, "violation").map(|violations| violations + " in what it received"),
        cost(worker.resent_packets, worker.time_lost_s),
    ];
    facts.styled_fact("Faults", &listed(faults), WARNING);
    facts.fact("Path", &path(worker.latency, worker.ce_packets, worker.cnps, worker.capture_losses));
    facts
}
