//! Senders against receivers. Incast is a bright column; one bad link is a red cell.

mod grid;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Line;
use unicode_width::UnicodeWidthStr;

use self::grid::{Band, Cell, Grid};
use super::flows::Selection;
use super::{Link, Scene, View, groups, listed, some};
use crate::text;
use crate::tui::keys::Action;
use crate::tui::theme::{ACCENT, CRITICAL, FAINT, FAULT_HEAT, HEAT, PLAIN, SELECTED, STRONG};
use crate::tui::widgets::{inset, put, section, span, take_bottom, take_top};

const SHADES: [&str; 4] = ["░", "▒", "▓", "█"];
/// A cell this wide holds its figure.
const FIGURE_WIDTH: usize = 8;
const WIDEST_CELL: usize = 14;
const WIDEST_NAME: usize = 16;

#[derive(Clone, Copy, Default, PartialEq)]
enum Measure {
    #[default]
    Throughput,
    Bytes,
    Violations,
    Marks,
}

impl Measure {
    fn next(self) -> Self {
        [Self::Bytes, Self::Violations, Self::Marks, Self::Throughput][self as usize]
    }

    fn title(self) -> &'static str {
        ["Bits a second", "Bytes", "Violations", "CE marks"][self as usize]
    }

    fn of(self, cell: Cell) -> f64 {
        [cell.bytes_per_s * 8.0, cell.bytes as f64, cell.violations as f64, cell.ce_packets as f64]
            [self as usize]
    }
}

#[derive(Default)]
pub struct HeatMap {
    measure: Measure,
    grouping: groups::Grouping,
    /// The sender and receiver the user chose. Until they do, the cursor is on the worst cell.
    chosen: Option<(String, String)>,
    /// Rows and columns to move at the next frame.
    step: Option<(isize, isize)>,
}

impl View for HeatMap {
    fn draw(&mut self, scene: &Scene, area: Rect, buffer: &mut Buffer) -> Option<Link> {
        let label = self.grouping.label(scene.snapshot);
        // Once traffic has ceased, a map of rates would be blank.
        let is_idle = self.measure == Measure::Throughput && scene.snapshot.rates.bytes_per_s == 0.0;
        let measure = if is_idle { Measure::Bytes } else { self.measure };
        let title =
            format!("{}{}", measure.title(), label.map(|label| format!(" by {label}")).unwrap_or_default());
        let mut area = section(&title, "senders down, receivers across, ! has violations", area, buffer);
        let caption = inset(take_bottom(&mut area, 1));

        let (width, height) = (usize::from(area.width), usize::from(area.height));
        let most_columns = width.saturating_sub(WIDEST_NAME + 2) / 2;
        let grid = Grid::new(scene, label, height.saturating_sub(2), most_columns);
        if grid.cells.is_empty() {
            put(span(scene.nothing("No traffic between workers yet."), FAINT), inset(area), buffer);
            return None;
        }
        let cursor = self.place_cursor(&grid, measure);
        Picture::new(&grid, measure, cursor, area).draw(area, buffer);

        let (senders, receivers) = (&grid.senders[cursor.0], &grid.receivers[cursor.1]);
        let title = format!("{} → {}", senders.title(), receivers.title());
        put(
            vec![span(format!("{title}: "), STRONG), span(describe(grid.at(cursor)), PLAIN)],
            caption,
            buffer,
        );
        Some(Link::Flows(
            Selection::Between { senders: senders.workers(), receivers: receivers.workers() },
            title,
        ))
    }

    fn act(&mut self, action: Action) {
        match action {
            Action::Up => self.step = Some((-1, 0)),
            Action::Down => self.step = Some((1, 0)),
            Action::Left => self.step = Some((0, -1)),
            Action::Right => self.step = Some((0, 1)),
            Action::PageUp => self.step = Some((isize::MIN, 0)),
            Action::PageDown | Action::Bottom => self.step = Some((isize::MAX, 0)),
            Action::Top => self.chosen = None,
            Action::Measure => self.measure = self.measure.next(),
            Action::Group => {
                self.grouping.advance();
                self.chosen = None;
            }
            _ => {}
        }
    }

    fn actions(&self) -> &'static [Action] {
        &[Action::Open, Action::Measure, Action::Group, Action::Filter]
    }
}

impl HeatMap {
    fn place_cursor(&mut self, grid: &Grid, measure: Measure) -> (usize, usize) {
        let (mut row, mut column) = match &self.chosen {
            Some((sender, receiver)) => {
                (Band::position(&grid.senders, sender), Band::position(&grid.receivers, receiver))
            }
            None => {
                let weight = |cell: &Cell| {
                    if measure == Measure::Marks {
                        (cell.ce_packets, 0)
                    } else {
                        (cell.violations, cell.bytes)
                    }
                };
                let worst = grid
                    .cells
                    .iter()
                    .enumerate()
                    .max_by_key(|(_, cell)| weight(cell))
                    .map_or(0, |worst| worst.0);
                (worst / grid.receivers.len(), worst % grid.receivers.len())
            }
        };
        if let Some((rows, columns)) = self.step.take() {
            row = row.saturating_add_signed(rows).min(grid.senders.len() - 1);
            column = column.saturating_add_signed(columns).min(grid.receivers.len() - 1);
            self.chosen = Some((grid.senders[row].first.to_owned(), grid.receivers[column].first.to_owned()));
        }
        (row, column)
    }
}

fn describe(cell: Cell) -> String {
    listed([
        Some(text::bit_rate(cell.bytes_per_s)),
        Some(text::bytes(cell.bytes)),
        some(cell.violations, "violation"),
        some(cell.ce_packets, "CE mark"),
    ])
}

struct Picture<'a> {
    grid: &'a Grid<'a>,
    measure: Measure,
    cursor: (usize, usize),
    name_width: usize,
    cell_width: usize,
    cell_height: usize,
}

impl<'a> Picture<'a> {
    fn new(grid: &'a Grid, measure: Measure, cursor: (usize, usize), area: Rect) -> Self {
        let name_width =
            grid.senders.iter().map(|band| band.first.width()).fold(6, usize::max).min(WIDEST_NAME);
        let room = usize::from(area.width).saturating_sub(name_width + 2);
        let cell_width = (room / grid.receivers.len()).clamp(2, WIDEST_CELL);
        let is_tall = usize::from(area.height).saturating_sub(2) / grid.senders.len() >= 3;
        Self { grid, measure, cursor, name_width, cell_width, cell_height: if is_tall { 3 } else { 1 } }
    }

    fn draw(&self, mut area: Rect, buffer: &mut Buffer) {
        let Grid { senders, receivers, cells } = self.grid;
        put(self.heading(), take_top(&mut area, 1), buffer);
        let peak = self.peak(cells.iter().copied());
        for (row, band) in senders.iter().enumerate() {
            let style = if row == self.cursor.0 { ACCENT.patch(STRONG) } else { PLAIN };
            for part in 0..self.cell_height {
                let is_middle = part == self.cell_height / 2;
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
            let (content, style) = self.cell(band.total, peak, false, true);
            line.push_span(span(content, style));
        }
        put(line, take_top(&mut area, 1), buffer);
    }

    fn peak(&self, cells: impl Iterator<Item = Cell>) -> f64 {
        cells.map(|cell| self.measure.of(cell)).fold(0.0, f64::max)
    }

    fn label(&self, name: &str, style: Style) -> Line<'static> {
        let name = text::shorten(name, self.name_width);
        span(format!(" {name}{} ", " ".repeat(self.name_width.saturating_sub(name.width()))), style).into()
    }

    /// Over narrow cells, only every few have their name.
    fn heading(&self) -> Line<'static> {
        let receivers = &self.grid.receivers;
        let widest = receivers.iter().map(|band| band.first.width()).fold(0, usize::max).min(WIDEST_NAME);
        let every = if self.cell_width >= FIGURE_WIDTH { 1 } else { (widest + 1).div_ceil(self.cell_width) };
        let mut line = self.label("", PLAIN);
        for (index, run) in receivers.chunks(every).enumerate() {
            let width = run.len() * self.cell_width;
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
        let mark = if is_faulty { "!" } else { "" };
        let (content, style) = match (width >= FIGURE_WIDTH, value > 0.0 || is_faulty) {
            (_, false) => ("·".to_owned(), FAINT),
            (true, true) => {
                let heat = if is_faulty || self.measure == Measure::Violations { FAULT_HEAT } else { HEAT };
                (format!("{mark}{}", text::compact(value)), heat[level])
            }
            (false, true) if is_faulty && self.measure != Measure::Violations => {
                (mark.repeat(width), CRITICAL)
            }
            (false, true) => (SHADES[level].repeat(width), if is_faulty { CRITICAL } else { ACCENT }),
        };
        let content = if has_text || width < FIGURE_WIDTH { content } else { String::new() };
        match (is_selected, width) {
            (true, ..FIGURE_WIDTH) => (format!("[{}]", " ".repeat(width - 2)), SELECTED),
            (true, _) => (format!("[{content:>0$}]", width - 2), style.patch(STRONG)),
            (false, ..FIGURE_WIDTH) => (format!("{content:^width$}"), style),
            (false, _) => (format!("{content:>0$} ", width - 1), style),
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
