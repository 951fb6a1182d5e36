//! A flow's PSN against time, with its PSN gaps, NAKs and retransmissions.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::symbols::Marker;
use ratatui::text::Line;
use ratatui::widgets::Widget;
use ratatui::widgets::canvas::{self, Canvas};

use super::{inset, put, put_ends, section, span, take_bottom};
use crate::model::{Mark, TracePoint};
use crate::text;
use crate::tui::theme::{ACCENT, CRITICAL, FAINT, PLAIN, SLOW, STRONG, WARNING};

const MARKS: [(Mark, &str, &str, Style); 3] = [
    (Mark::Gap, "o", "PSN gap", WARNING),
    (Mark::Nak, "N", "NAK", CRITICAL),
    (Mark::Retransmission, "R", "retransmit", SLOW),
];

pub fn draw(trace: &[TracePoint], area: Rect, buffer: &mut Buffer) {
    let mut area = section("PSN against time", "", area, buffer);
    let [first, .., last] = trace else {
        return put(span("No requests have been sampled on this flow.", FAINT), inset(area), buffer);
    };
    let points = text::plot_points(trace);
    let duration = points.iter().map(|point| point.0).fold(1e-9, f64::max);
    let (low, high) =
        points.iter().fold((0.0, 1.0), |(low, high), point| (point.1.min(low), point.1.max(high)));

    let foot = take_bottom(&mut area, 1);
    let [scale, plot] = Layout::horizontal([Constraint::Length(10), Constraint::Fill(1)]).areas(area);
    let legend = MARKS.iter().flat_map(|&(_, symbol, name, style)| {
        [span(format!(" {symbol} "), style.patch(STRONG)), span(name, PLAIN)]
    });
    let extent = format!("{} to {}", text::duration(duration), text::clock(last.time));
    put_ends(legend.collect(), Line::from(span(extent, FAINT)), foot, buffer);
    if plot.is_empty() {
        return;
    }
    for (row, index) in scale.rows().zip(1..) {
        let offset = [(1, high), (scale.height, low)].into_iter().find(|&(at, _)| at == index);
        let label = offset.map(|(_, offset)| first.psn.plus(offset as i64 as u32).to_string());
        put(span(format!("{:>9}│", label.unwrap_or_default()), FAINT), row, buffer);
    }

    let curve: Vec<_> = points.iter().zip(trace).filter(|(_, point)| point.mark != Mark::Nak).collect();
    let paint = |context: &mut canvas::Context| {
        for ((from, _), (to, _)) in curve.iter().zip(curve.iter().skip(1)) {
            context.draw(&canvas::Line::new(from.0, from.1, to.0, to.1, ACCENT.fg.unwrap_or_default()));
        }
    };
    let canvas = Canvas::default().marker(Marker::Braille).x_bounds([0.0, duration]).y_bounds([low, high]);
    canvas.paint(paint).render(plot, buffer);

    for (&(time, psn), point) in points.iter().zip(trace) {
        let Some(&(_, symbol, _, style)) = MARKS.iter().find(|mark| mark.0 == point.mark) else {
            continue;
        };
        let x = (time / duration * f64::from(plot.width - 1)).round() as u16;
        let on_curve = ((high - psn) / (high - low) * f64::from(plot.height - 1)).round() as u16;
        // One loss makes all three marks within microseconds, so each takes the nearest row that is free.
        let is_free = |&y: &u16| {
            let there = buffer[(plot.x + x, plot.y + y)].symbol();
            there == symbol || MARKS.iter().all(|mark| mark.1 != there)
        };
        let rows = [0, 1, 2, -1, -2].into_iter().filter_map(|step| on_curve.checked_add_signed(step));
        let y = rows.filter(|&y| y < plot.height).find(is_free).unwrap_or(on_curve);
        buffer.set_string(plot.x + x, plot.y + y, symbol, style.patch(STRONG));
    }
}
