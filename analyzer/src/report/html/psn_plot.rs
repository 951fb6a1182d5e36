//! A flow's PSN against time, around one incident.

use maud::{Markup, html};

use super::chart::{Axis, Chart, Point};
use crate::model::{Incident, Mark, TracePoint};
use crate::text::{duration, plot_points};

const MARKS: [(Mark, &str, &str); 4] = [
    (Mark::Progress, "sample", "sample"),
    (Mark::Gap, "gap", "PSN gap"),
    (Mark::Nak, "nak", "NAK"),
    (Mark::Retransmission, "retransmission", "retransmit"),
];

pub fn render(incident: &Incident, trace: &[TracePoint]) -> Markup {
    let [first, _, ..] = trace else { return html! {} };
    let points = plot_points(trace);
    let (end, low, high) = points
        .iter()
        .fold((0.0, 0.0, 2.0), |(end, low, high), &(time, psn)| (time.max(end), psn.min(low), psn.max(high)));
    let began = incident.time.since(first.time).as_secs_f64();
    let time =
        |time: f64| format!("{}{}", if time < began { "-" } else { "+" }, duration((time - began).abs()));
    let psn = |offset: f64| first.psn.plus(offset.round() as i64 as u32).to_string();
    let chart =
        Chart { x: Axis { range: 0.0..=end, label: &time }, y: Axis { range: low..=high, label: &psn } };

    // The line breaks where the sender goes back, so that a silence before that stays empty.
    let sent: Vec<(&TracePoint, Point)> =
        trace.iter().zip(points.iter().copied()).filter(|(point, _)| point.mark != Mark::Nak).collect();
    let content = html! {
        @for run in sent.chunk_by(|_, (next, _)| next.mark != Mark::Retransmission) {
            (chart.line("line", run.iter().map(|&(_, place)| place)))
        }
        @for (point, &place) in trace.iter().zip(&points) {
            @if let Some((_, class, name)) = MARKS.iter().find(|it| it.0 == point.mark) {
                (chart.mark(class, place, &format!("{name} at PSN {}, {}", point.psn, time(place.0))))
            }
        }
    };
    let used = MARKS.iter().filter(|it| trace.iter().any(|point| point.mark == it.0));
    chart.figure("PSN against time", &Vec::from_iter(used.map(|it| (it.1, it.2))), content)
}
