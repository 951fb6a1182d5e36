//! Draws the grid: figures where the cells are wide, shades where they are not.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Line;
use unicode_width::UnicodeWidthStr;

use super::Measure;
use super::grid::{Cell, Grid};
use crate::text;
use crate::tui::theme::{ACCENT, CRITICAL, FAINT, FAULT_HEAT, HEAT, PLAIN, SELECTED, STRONG};
use crate::tui::widgets::{put, span, take_top};

const SHADES: [&str; 4] = ["░", "▒", "▓", "█"];
/// A cell this wide holds its figure.
const FIGURE_WIDTH: usize = 8;
/// Below this share of the scale a cell is not coloured: it is most likely acknowledgements.
const TRICKLE: f64 = 0.02;
const WIDEST_CELL: usize = 14;
pub const WIDEST_NAME: usize = 16;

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
            grid.senders.iter().map(|band| band.first.width()).fold(6, usize::max).min(WIDEST_NAME);
        let room = usize::from(area.width).saturating_sub(name_width + 2);
        let cell_width = (room / grid.receivers.len()).clamp(2, WIDEST_CELL);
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
                    let (content, style) =
                        self.cell(self.grid.at(at), peak, is_middle && at == self.cursor, is_middle);
                    line.push_span(span(content, style));
                }
                put(line, take_top(&mut area, 1), buffer);
            }
        }
        // The sum of each column: where incast shows.
        let peak = self.peak(receivers.iter().map(|band| band.total));
        let mut line = self.label("all", STRONG);
        for band in receivers {
            let violations = if self.measure == Measure::Violations { band.total.violations } else { 0 };
            let (content, style) = self.cell(Cell { violations, ..band.total }, peak, false, true);
            line.push_span(span(content, style));
        }
        put(line, take_top(&mut area, 1), buffer);
    }

    /// The top of the scale. Even traffic sits in its middle, so that only what stands out is bright.
    fn peak(&self, cells: impl Iterator<Item = Cell>) -> f64 {
        let mut values: Vec<f64> = cells.map(|cell| self.measure.of(cell)).collect();
        let most = values.iter().copied().fold(0.0, f64::max);
        values.retain(|&value| value > most * TRICKLE);
        let mean = values.iter().sum::<f64>() / values.len().max(1) as f64;
        most.max(mean * 2.4)
    }

    fn label(&self, name: &str, style: Style) -> Line<'static> {
        let name = text::shorten(name, self.name_width);
        span(format!(" {name}{} ", " ".repeat(self.name_width.saturating_sub(name.width()))), style).into()
    }

    /// Over narrow cells, only every few have their name.
    fn heading(&self) -> Line<'static> {
        let receivers = &self.grid.receivers;
        let widest = receivers.iter().map(|band| band.first.width()).fold(0, usize::max).min(WIDEST_NAME);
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
            line.push_span(span(
                if every == 1 { padding + &name + " " } else { name + &padding + " " },
                style,
            ));
        }
        line
    }

    fn cell(&self, cell: Cell, peak: f64, is_selected: bool, has_text: bool) -> (String, Style) {
        let (value, width) = (self.measure.of(cell), self.cell_width);
        let level = ((value / peak * SHADES.len() as f64).ceil() as usize).clamp(1, SHADES.len()) - 1;
        let is_faulty = cell.violations > 0 && self.measure != Measure::Marks;
        let is_trickle = value < peak * TRICKLE && !is_faulty;
        let mark = if is_faulty { "!" } else { "" };
        let is_empty = value <= 0.0 && !is_faulty;

        if width < FIGURE_WIDTH {
            let (content, style) = match self.measure {
                _ if is_selected => (format!("[{}]", " ".repeat(width - 2)), SELECTED),
                _ if is_empty => ("·".to_owned(), FAINT),
                _ if is_trickle => ("·".to_owned(), ACCENT),
                Measure::Violations => (SHADES[level].repeat(width), CRITICAL),
                _ if is_faulty => (mark.repeat(width), CRITICAL),
                _ => (SHADES[level].repeat(width), ACCENT),
            };
            return (format!("{content:^width$}"), style);
        }
        let (figure, style) = if is_empty {
            ("·".to_owned(), FAINT)
        } else if is_trickle {
            (text::compact(value), FAINT)
        } else {
            let heat = if is_faulty { FAULT_HEAT } else { HEAT };
            (format!("{mark}{}", text::compact(value)), heat[level])
        };
        let figure = if has_text { &*figure } else { "" };
        if is_selected {
            (format!("[{figure:>0$}]", width - 2), style.patch(STRONG))
        } else {
            (format!("{figure:>0$} ", width - 1), style)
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
