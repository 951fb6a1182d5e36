//! A rate over time, as bars with the newest on the right.

use std::iter::repeat_n;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::widgets::{RenderDirection, Sparkline, Widget};

use super::{inset, section};
use crate::model::HistoryPoint;
use crate::text;
use crate::tui::theme::FAINT;

/// The heights that a bar can have within one row of the terminal.
pub const LEVELS_PER_ROW: u64 = 8;
const MAX_BAR_WIDTH: usize = 2;

pub struct Chart<'a> {
    pub title: &'a str,
    pub value: fn(&HistoryPoint) -> f64,
    pub format: fn(f64) -> String,
    pub style: Style,
}

impl Chart<'_> {
    pub fn draw(&self, history: &[HistoryPoint], area: Rect, buffer: &mut Buffer) {
        let columns = usize::from(inset(area).width.max(1));
        let step = history.len().div_ceil(columns).max(1) as u64;
        // Bars start at multiples of the step, so that they keep their heights as they scroll. Each shows
        // the peak of its seconds, so that a brief burst stays visible.
        let bar_of = |point: &HistoryPoint| point.time.0 / 1_000_000_000 / step;
        let bars = history.chunk_by(|a, b| bar_of(a) == bar_of(b)).rev();
        let bars: Vec<f64> = bars.map(|points| points.iter().map(self.value).fold(0.0, f64::max)).collect();
        let peak = bars.iter().copied().fold(0.0, f64::max);

        let extent = text::whole_seconds(history.len() as u64);
        let remark = match history {
            [] => String::new(),
            _ if peak == 0.0 => format!("none in {extent}"),
            _ => format!("peak {} in {extent}", (self.format)(peak)),
        };
        let area = inset(section(self.title, &remark, area, buffer));
        let Some(floor) = area.rows().next_back().filter(|row| !row.is_empty()) else { return };
        let levels = u64::from(area.height) * LEVELS_PER_ROW;
        let bar_width = (columns / bars.len().max(1)).clamp(1, MAX_BAR_WIDTH);
        let heights =
            bars.iter().flat_map(|bar| repeat_n((bar / peak * levels as f64).ceil() as u64, bar_width));
        Sparkline::default()
            .data(heights)
            .max(levels)
            .direction(RenderDirection::RightToLeft)
            .style(self.style)
            .render(area, buffer);
        for position in floor.positions() {
            if buffer[position].symbol() == " " {
                buffer[position].set_symbol("·").set_style(FAINT);
            }
        }
    }
}
