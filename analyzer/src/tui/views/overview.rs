//! Which worker, and why: the rates over time, the workers worst first, and what happened to them.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::{Link, Scene, View, diagnoses, flows, groups, incidents, workers};
use crate::model::{Snapshot, Topic};
use crate::text;
use crate::tui::keys::Action;
use crate::tui::theme::{ACCENT, CRITICAL, FAINT, SLOW, WARNING};
use crate::tui::widgets::history::Chart;
use crate::tui::widgets::{Table, halves, inset, put_wrapped, take_top, wrap};

#[derive(Default)]
pub struct Overview {
    table: Table,
    grouping: groups::Grouping,
}

impl View for Overview {
    fn draw(&mut self, scene: &Scene, mut area: Rect, buffer: &mut Buffer) -> Option<Link> {
        let (snapshot, height) = (scene.snapshot, usize::from(area.height));
        diagnoses::in_brief(snapshot, area.width).draw_on_top(&mut area, height / 4, buffer);
        draw_findings(snapshot, &mut area, buffer);
        let has_ended = snapshot.source.playback.is_some_and(|playback| playback.ended);
        if height >= 14 && !(has_ended && snapshot.history.is_empty()) {
            draw_charts(snapshot, take_top(&mut area, (height / 6).clamp(3, 7)), buffer);
        }

        let workers = workers::matching(scene);
        let groups = self.grouping.label(snapshot).map(|label| groups::of(&workers, label));
        let wanted = Table::HEADER_ROWS + groups.as_ref().map_or(workers.len(), Vec::len).max(1);

        let entries = incidents::folded(scene);
        let (table_height, incidents_height) =
            split_height(area.height.into(), wanted, Table::HEADER_ROWS + entries.len().max(1));
        let table_area = take_top(&mut area, table_height);
        let shows_flows =
            groups.is_none() && usize::from(area.height) >= incidents_height + Table::HEADER_ROWS + 2;
        let incidents_area = if shows_flows { take_top(&mut area, incidents_height) } else { area };
        Table::preview(&incidents::rows("Incidents", &entries, scene), incidents_area, buffer);

        if let Some(groups) = groups {
            return groups::draw(&mut self.table, &groups, scene, table_area, buffer);
        }
        let link = workers::draw(&mut self.table, workers, scene, table_area, buffer);
        if let (Some(Link::Worker(name)), true) = (&link, shows_flows) {
            flows::preview(name, scene, area, buffer);
        }
        link
    }

    fn act(&mut self, action: Action) {
        if action == Action::Group {
            self.grouping.advance();
            self.table = Table::default();
        }
        self.table.act(action);
    }

    fn actions(&self) -> &'static [Action] {
        &[Action::Open, Action::Filter, Action::Sort, Action::Group]
    }
}

/// The heights of the workers and the incidents. Incidents get some rows even on a small screen, since they
/// give the cause. They take up to half of what the workers leave, and the selected worker's flows get the rest.
fn split_height(room: usize, workers: usize, incidents: usize) -> (usize, usize) {
    let reserved = Some(incidents.min(room / 3)).filter(|&height| height > Table::HEADER_ROWS).unwrap_or(0);
    let workers = workers.min(room - reserved);
    (workers, incidents.min((room - workers).div_ceil(2).max(Table::HEADER_ROWS + 2)))
}

/// Draws as many findings as there is room for. The Tap, Congestion and Devices views have them all.
fn draw_findings(snapshot: &Snapshot, area: &mut Rect, buffer: &mut Buffer) {
    let health = &snapshot.health;
    let findings = health.findings.iter().filter(|finding| !health.headline.contains(&finding.text));
    let styled = findings.filter_map(|finding| match finding.topic {
        Topic::Job => Some((finding, SLOW)),
        Topic::Monitor => Some((finding, CRITICAL)),
        Topic::Capture => Some((finding, FAINT)),
        Topic::Device => Some((finding, WARNING)),
        Topic::Congestion => None,
    });
    for (finding, style) in styled.take((area.height / 10).into()) {
        let text = format!("● {}", finding.text);
        let height = wrap(&text, inset(*area).width).len().min(2);
        put_wrapped(&text, style, inset(take_top(area, height)), buffer);
    }
}

fn draw_charts(snapshot: &Snapshot, area: Rect, buffer: &mut Buffer) {
    let [left, right] = halves(area);
    let rate = text::bit_rate(snapshot.rates.bytes_per_s.into());
    let throughput = Chart {
        title: &if left.width < 50 { rate } else { format!("Throughput {rate}") },
        value: |point| point.bytes_per_s,
        format: text::bit_rate,
        style: ACCENT,
    };
    throughput.draw(&snapshot.history, left, buffer);
    let faults = snapshot.kinds.values().map(|total| total.warning + total.critical).sum();
    let incidents = Chart {
        title: &text::plural(faults, "fault"),
        value: |point| point.incidents_per_s,
        format: |rate| format!("{}/s", text::compact(rate)),
        style: WARNING,
    };
    incidents.draw(&snapshot.history, right, buffer);
}
