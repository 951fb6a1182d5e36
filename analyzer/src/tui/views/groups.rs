//! Workers added up by a label, such as leaf or rail.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use foldhash::HashMap;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::{Link, Scene, workers};
use crate::model::{Snapshot, Traffic, Worker, WorkerState};
use crate::text::natural_order;
use crate::tui::theme::WARNING;
use crate::tui::widgets::{Column, Rows, Table};

pub const UNLABELLED: &str = "(none)";

#[derive(Clone, Debug, PartialEq)]
pub struct Membership {
    label: String,
    value: Option<String>,
}

impl Membership {
    pub fn title(&self) -> &str {
        self.value.as_deref().unwrap_or(UNLABELLED)
    }
}

pub struct Group {
    membership: Membership,
    members: u64,
    unhealthy: u64,
    /// The sum of the members' counters, and the worst of their states.
    total: Worker,
}

/// Which label a view groups by: none, then each in turn.
#[derive(Default)]
pub struct Grouping(usize);

impl Grouping {
    pub fn advance(&mut self) {
        self.0 += 1;
    }

    pub fn label<'a>(&mut self, snapshot: &'a Snapshot) -> Option<&'a str> {
        let labels: BTreeSet<_> = snapshot.workers.iter().flat_map(|worker| worker.labels.keys()).collect();
        self.0 %= labels.len() + 1;
        labels.into_iter().nth(self.0.checked_sub(1)?).map(String::as_str)
    }
}

/// Worst first.
pub fn of(workers: &[&Worker], label: &str) -> Vec<Group> {
    let mut groups: HashMap<Option<&String>, Group> = HashMap::default();
    for worker in workers {
        let value = worker.labels.get(label);
        let group = groups.entry(value).or_insert_with(|| Group {
            membership: Membership { label: label.to_owned(), value: value.cloned() },
            members: 0,
            unhealthy: 0,
            total: Worker { state: worker.state, ..Worker::default() },
        });
        group.members += 1;
        group.unhealthy += u64::from(worker.state > WorkerState::Quiet);
        add(&mut group.total, worker);
    }
    let mut groups: Vec<Group> = groups.into_values().collect();
    groups.sort_by(|a, b| natural_order(a.membership.title(), b.membership.title()));
    groups.sort_by_key(|group| Reverse((group.total.state, group.total.violations)));
    groups
}

fn add(total: &mut Worker, worker: &Worker) {
    let add_traffic = |total: &mut Traffic, more: &Traffic| {
        total.packets += more.packets;
        total.bytes += more.bytes;
        total.messages += more.messages;
        total.rates.packets_per_s += more.rates.packets_per_s;
        total.rates.bytes_per_s += more.rates.bytes_per_s;
        total.rates.goodput_bytes_per_s += more.rates.goodput_bytes_per_s;
        total.rates.messages_per_s += more.rates.messages_per_s;
    };
    let [sent, received] = worker.passed();
    add_traffic(&mut total.sent, &sent);
    add_traffic(&mut total.received, &received);
    total.state = total.state.max(worker.state);
    total.violations += worker.violations;
    total.resent_packets += worker.resent_packets;
    total.time_lost_s += worker.time_lost_s;
}

pub fn draw(
    table: &mut Table,
    groups: &[Group],
    scene: &Scene,
    area: Rect,
    buffer: &mut Buffer,
) -> Option<Link> {
    let mut columns = vec![
        Column::name("GROUP", |group: &Group| group.membership.title()),
        Column::count("WORKERS", |group: &Group| group.members),
        Column::count("UNHEALTHY", |group: &Group| group.unhealthy).styled(WARNING),
    ];
    columns.extend(workers::counter_columns(|group: &Group| &group.total));
    let title =
        groups.first().map_or("Workers".to_owned(), |group| format!("Workers by {}", group.membership.label));
    let content = Rows { title: &title, rows: groups.iter().collect(), columns, empty: scene.empty_text("") };
    let selected = table.draw(content, |group| &group.membership.value, area, buffer)?;
    Some(Link::Group(selected.membership.clone()))
}

/// One group's workers.
pub fn draw_members(
    group: &Membership,
    table: &mut Table,
    scene: &Scene,
    area: Rect,
    buffer: &mut Buffer,
) -> Option<Link> {
    let Membership { label, value } = group;
    let mut members = workers::matching(scene);
    members.retain(|worker| worker.labels.get(label) == value.as_ref());
    workers::draw(table, members, scene, area, buffer)
}
