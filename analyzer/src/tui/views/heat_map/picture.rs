//! Draws the grid: figures where the cells are wide, shades where they are not.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::Measure;
use super::grid::Grid;
use crate::text;
use crate::tui::baseline::PairTraffic;
use crate::tui::theme::{ACCENT, CRITICAL, FAINT, FAULT_HEAT, HEAT, PLAIN, SELECTED, STRONG};
use crate::tui::widgets::{put, span, take_top};

const SHADES: [&str; 4] = ["░", "▒", "▓", "█"];
/// A cell at least this wide shows its value as a number.
const FIGURE_WIDTH: usize = 8;
/// Below this share of the scale a cell is not coloured: it most likely holds only ACKs.
const MIN_COLOURED_SHARE: f64 = 0.02;
const MAX_CELL_WIDTH: usize = 14;
pub const MAX_NAME_WIDTH: usize = 16;

pub struct Picture<'a> {
    grid: &'a Grid<'a>,
    measure: Measure,
    cursor: (usize, usize),
    name_width: usize,
    cell_width: usize,
    cell_height: usize,
}

impl<'a> Picture<'a> {
    pub fn new(grid: &'a Grid, measure: Measure, cursor: (usize, usize), area: Rect) -> Self {
        let name_width =
            grid.senders.iter().map(|band| band.first.width()).fold(6, usize::max).min(MAX_NAME_WIDTH);
        let room = usize::from(area.width).saturating_sub(name_width + 2);
        let cell_width = (room / grid.receivers.len()).clamp(2, MAX_CELL_WIDTH);
        let cell_height = (usize::from(area.height).saturating_sub(2) / grid.senders.len()).clamp(1, 3);
        Self { grid, measure, cursor, name_width, cell_width, cell_height }
    }

    pub fn height(&self) -> usize {
        2 + self.grid.senders.len() * self.cell_height
    }

    pub fn draw(&self, mut area: Rect, buffer: &mut Buffer) {
        let Grid { senders, receivers, cells } = self.grid;
        put(self.heading(), take_top(&mut area, 1), buffer);
        let peak = self.peak(cells.iter().copied());
        for (row, band) in senders.iter().enumerate() {
            let style = if row == self.cursor.0 { ACCENT.patch(STRONG) } else { PLAIN };
            for part in 0..self.cell_height {
                let is_middle = part == (self.cell_height - 1) / 2;
                let mut line = self.label(if is_middle { band.first } else { "" }, style);
                for at in (0..receivers.len()).map(|column| (row, column)) {
                    line.push_span(self.cell(
                        self.grid.at(at),
                        peak,
                        is_middle && at == self.cursor,
                        is_middle,
                    ));
                }
                put(line, take_top(&mut area, 1), buffer);
            }
        }
        // The last row sums each column, which makes incast stand out.
        let peak = self.peak(receivers.iter().map(|band| band.total));
        let mut line = self.label("all", STRONG);
        for band in receivers {
            let violations = if self.measure == Measure::Violations { band.total.violations } else { 0 };
            line.push_span(self.cell(PairTraffic { violations, ..band.total }, peak, false, true));
        }
        put(line, take_top(&mut area, 1), buffer);
    }

    /// The top of the scale. Evenly spread traffic lands in the middle of it, so that only outliers are bright.
    fn peak(&self, cells: impl Iterator<Item = PairTraffic>) -> f64 {
        let mut values: Vec<f64> = cells.map(|cell| self.measure.of(cell)).collect();
        let max = values.iter().copied().fold(0.0, f64::max);
        values.retain(|&value| value > max * MIN_COLOURED_SHARE);
        let mean = values.iter().sum::<f64>() / values.len().max(1) as f64;
        max.max(mean * 2.4)
    }

    fn label(&self, name: &str, style: Style) -> Line<'static> {
        let name = text::shorten(name, self.name_width);
        span(format!(" {name}{} ", " ".repeat(self.name_width.saturating_sub(name.width()))), style).into()
    }

    /// When cells are narrow, only every few columns get a name.
    fn heading(&self) -> Line<'static> {
        let receivers = &self.grid.receivers;
        let widest = receivers.iter().map(|band| band.first.width()).fold(0, usize::max).min(MAX_NAME_WIDTH);
        let every = if self.cell_width >= FIGURE_WIDTH {
            1
        } else {
            (widest + 1).div_ceil(self.cell_width).min(receivers.len())
        };
        let mut line = self.label("", PLAIN);
        for (index, run) in receivers.chunks_exact(every).enumerate() {
            let width = every * self.cell_width;
            let name = ending(&text::safe(run[0].first), width - 1);
            let padding = " ".repeat(width - 1 - name.width());
            let style = if every == 1 && index == self.cursor.1 { ACCENT.patch(STRONG) } else { PLAIN };
            let text = if every == 1 { padding + &name } else { name + &padding };
            line.push_span(span(text + " ", style));
        }
        line
    }

    fn cell(&self, cell: PairTraffic, peak: f64, is_selected: bool, has_text: bool) -> Span<'static> {
        let (value, width) = (self.measure.of(cell), self.cell_width);
        let level = ((value / peak * SHADES.len() as f64).ceil() as usize).clamp(1, SHADES.len()) - 1;
        let is_faulty = cell.violations > 0 && self.measure != Measure::Marks;
        let is_negligible = value < peak * MIN_COLOURED_SHARE && !is_faulty;
        let mark = if is_faulty { "!" } else { "" };
        let is_empty = value <= 0.0 && !is_faulty;

        if width < FIGURE_WIDTH {
            let (content, style) = match self.measure {
                _ if is_selected => (format!("[{}]", " ".repeat(width - 2)), SELECTED),
                _ if is_empty => ("·".to_owned(), FAINT),
                _ if is_negligible => ("·".to_owned(), ACCENT),
                Measure::Violations => (SHADES[level].repeat(width), CRITICAL),
                _ if is_faulty => (mark.repeat(width), CRITICAL),
                _ => (SHADES[level].repeat(width), ACCENT),
            };
            return span(format!("{content:^width$}"), style);
        }
        let (figure, style) = if is_empty {
            ("·".to_owned(), FAINT)
        } else if is_negligible {
            (text::compact(value), FAINT)
        } else {
            let heat = if is_faulty { FAULT_HEAT } else { HEAT };
            (format!("{mark}{}", text::compact(value)), heat[level])
        };
        let figure = if has_text { &*figure } else { "" };
        if is_selected {
            span(format!("[{figure:>0$}]", width - 2), style.patch(STRONG))
        } else {
            span(format!("{figure:>0$} ", width - 1), style)
        }
    }
}

/// As much of the end of a name as fits, since that is where names differ.
fn ending(name: &str, width: usize) -> String {
    if name.width() <= width {
        return name.to_owned();
    }
    let start = name.char_indices().map(|(at, _)| at).find(|&at| name[at..].width() < width);
    format!("…{}", &name[start.unwrap_or(name.len())..])
}
