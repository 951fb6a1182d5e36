//! The table of workers.

use foldhash::HashMap;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Span;

use super::{Link, Scene, incidents};
use crate::model::{Incident, Kind, Snapshot, Worker, WorkerState};
use crate::text::heading;
use crate::text::loss_rate;
use crate::tui::theme::{self, FAINT, PLAIN, SLOW, WARNING};
use crate::tui::widgets::{Column, Rows, Table, span};

pub fn matching<'a>(scene: &Scene<'a>) -> Vec<&'a Worker> {
    let matches = |worker: &&Worker| {
        scene.filter.keeps(|word| {
            word.names_worker(&worker.name)
                || word.is_in(worker.state.name())
                || worker.addresses.iter().any(|&address| word.names_address(address))
        })
    };
    scene.snapshot.workers.iter().filter(matches).collect()
}

pub fn draw(
    table: &mut Table,
    rows: Vec<&Worker>,
    scene: &Scene,
    area: Rect,
    buffer: &mut Buffer,
) -> Option<Link> {
    let reasons = Reasons::new(scene.snapshot);
    let mut columns = vec![Column::name(heading::WORKER, |worker: &Worker| &worker.name)];
    columns.extend(counter_columns(|worker: &Worker| worker));
    let all = &scene.snapshot.workers;
    if all.iter().any(|worker| worker.loss_rate > 0.0) {
        columns.extend([
            Column::number(heading::LOSS, 6, |worker: &Worker| worker.loss_rate, loss_rate).styled(WARNING),
            Column::number(heading::RX_LOSS, 6, |worker: &Worker| worker.loss_rate_received, loss_rate)
                .styled(WARNING),
        ]);
    }
    if all.iter().any(|worker| worker.estimated.is_some()) {
        let estimated = |worker: &Worker| worker.estimated.as_deref().copied().unwrap_or_default();
        columns.extend([
            Column::bit_rate(heading::ESTIMATED_RATE, move |worker| estimated(worker).sent.rates.bytes_per_s),
            Column::bit_rate(heading::ESTIMATED_RX_RATE, move |worker| {
                estimated(worker).received.rates.bytes_per_s
            })
            .rank(2),
        ]);
    }
    columns.extend(Column::latency(|worker: &Worker| worker.latency).map(|column| column.rank(6)));
    columns.extend([
        Column::address("ADDRESS", |worker: &Worker| worker.addresses.first().copied()).rank(9),
        Column::words("WHY", |worker| reasons.of(worker), |worker| (!worker.incidents).into())
            .prose(24)
            .rank(3),
    ]);
    let title =
        if all.iter().any(|it| it.inferred.is_some()) { "Workers (traffic inferred)" } else { "Workers" };
    let content = Rows { title, rows, columns, empty: scene.empty_text("No worker has sent anything.") };
    table.draw(content, |worker| &worker.name, area, buffer).map(|worker| Link::Worker(worker.name.clone()))
}

/// The columns that a worker and a group of workers share.
pub fn counter_columns<'a, R: 'a>(worker: fn(&R) -> &Worker) -> Vec<Column<'a, R>> {
    let state = move |row: &R| span(worker(row).state.name(), theme::worker_state(worker(row).state));
    vec![
        Column::words(heading::STATE, state, move |row| !(worker(row).state as u128)),
        Column::bit_rate(heading::RATE, move |row| worker(row).passed()[0].rates.bytes_per_s),
        Column::bit_rate(heading::GOODPUT, move |row| worker(row).passed()[0].rates.goodput_bytes_per_s)
            .rank(7),
        Column::bit_rate(heading::RX_RATE, move |row| worker(row).passed()[1].rates.bytes_per_s).rank(5),
        Column::per_second("PKT/S", move |row| worker(row).passed()[0].rates.packets_per_s).rank(2),
        Column::per_second("MSG/S", move |row| worker(row).passed()[0].rates.messages_per_s).rank(1),
        Column::count(heading::PACKETS, move |row| worker(row).sent.packets).rank(1),
        Column::count(heading::MESSAGES, move |row| worker(row).sent.messages).rank(1),
        Column::bytes(heading::BYTES, move |row| worker(row).sent.bytes).rank(2),
        Column::count(heading::VIOLATIONS, move |row| worker(row).violations).styled(WARNING),
        Column::count(heading::RETRANSMITS, move |row| worker(row).resent_packets).styled(WARNING).rank(8),
        Column::duration(heading::TIME_LOST, move |row| worker(row).time_lost_s).styled(WARNING).rank(4),
    ]
}

/// Each worker's most severe incident; of several equally severe ones, the latest.
struct Reasons<'a>(HashMap<&'a str, &'a Incident>);

impl<'a> Reasons<'a> {
    fn new(snapshot: &'a Snapshot) -> Self {
        let mut worst: HashMap<&str, &Incident> = HashMap::default();
        for incident in snapshot.incidents.iter().filter(|incident| incident.kind != Kind::CaptureLoss) {
            let known = worst.entry(&incident.worker).or_insert(incident);
            if incident.severity >= known.severity {
                *known = incident;
            }
        }
        Self(worst)
    }

    fn of(&self, worker: &Worker) -> Span<'static> {
        if let Some(kind) = worker.suspected_of.filter(|_| worker.state != WorkerState::Straggler) {
            return span(
                format!("suspect: {kind}"),
                theme::worker_state(worker.state.max(WorkerState::Degraded)),
            );
        }
        match (worker.state, self.0.get(&*worker.name)) {
            (WorkerState::Straggler, _) => span("late at each step", SLOW),
            (state, Some(incident)) => {
                let style = if state == WorkerState::Ok { FAINT } else { theme::severity(incident.severity) };
                span(format!("{} → {}", incidents::verdict(incident), incident.peer_worker), style)
            }
            (WorkerState::Quiet, None) => {
                let since = worker.last_sent.map(|time| format!("last sent {}", time.time_of_day()));
                span(since.as_deref().unwrap_or("only receives"), FAINT)
            }
            (_, None) => span("", PLAIN),
        }
    }
}
