//! Senders against receivers. Incast is a bright column; one bad link is a red cell.

mod grid;
mod picture;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use self::grid::{Band, Cell, Grid};
use self::picture::{Picture, WIDEST_NAME};
use super::flows::Selection;
use super::{Link, Scene, View, groups};
use crate::text;
use crate::tui::keys::Action;
use crate::tui::phrases::{listed, some};
use crate::tui::theme::{FAINT, PLAIN, STRONG};
use crate::tui::widgets::{inset, put, section, span, take_top};

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Measure {
    #[default]
    Throughput,
    Bytes,
    Violations,
    Marks,
}

impl Measure {
    fn next(self) -> Self {
        match self {
            Self::Throughput => Self::Bytes,
            Self::Bytes => Self::Violations,
            Self::Violations => Self::Marks,
            Self::Marks => Self::Throughput,
        }
    }

    fn title(self) -> &'static str {
        match self {
            Self::Throughput => "Bits a second",
            Self::Bytes => "Bytes",
            Self::Violations => "Violations",
            Self::Marks => "CE marks",
        }
    }

    fn of(self, cell: Cell) -> f64 {
        match self {
            Self::Throughput => cell.bytes_per_s * 8.0,
            Self::Bytes => cell.bytes as f64,
            Self::Violations => cell.violations as f64,
            Self::Marks => cell.ce_packets as f64,
        }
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
        let above_caption = Rect { height: area.height.saturating_sub(1), ..area };

        let (width, height) = (usize::from(area.width), usize::from(above_caption.height));
        let most_columns = width.saturating_sub(WIDEST_NAME + 2) / 2;
        let grid = Grid::new(scene, label, height.saturating_sub(2), most_columns);
        if grid.cells.is_empty() {
            put(span(scene.nothing("No traffic between workers yet."), FAINT), inset(area), buffer);
            return None;
        }
        let cursor = self.place_cursor(&grid, measure);
        let picture = Picture::new(&grid, measure, cursor, above_caption);
        picture.draw(take_top(&mut area, picture.height()), buffer);

        let (senders, receivers) = (&grid.senders[cursor.0], &grid.receivers[cursor.1]);
        let title = format!("{} → {}", senders.title(), receivers.title());
        put(
            vec![span(format!("{title}: "), STRONG), span(describe(grid.at(cursor)), PLAIN)],
            inset(area),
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
            None => worst_cell(grid, measure),
        };
        if let Some((rows, columns)) = self.step.take() {
            row = row.saturating_add_signed(rows).min(grid.senders.len() - 1);
            column = column.saturating_add_signed(columns).min(grid.receivers.len() - 1);
            self.chosen = Some((grid.senders[row].first.to_owned(), grid.receivers[column].first.to_owned()));
        }
        (row, column)
    }
}

fn worst_cell(grid: &Grid, measure: Measure) -> (usize, usize) {
    let weight = |cell: Cell| match measure {
        Measure::Marks => (cell.ce_packets, 0),
        _ => (cell.violations, cell.bytes),
    };
    let worst = (0..grid.cells.len()).max_by_key(|&index| weight(grid.cells[index])).unwrap_or(0);
    (worst / grid.receivers.len(), worst % grid.receivers.len())
}

fn describe(cell: Cell) -> String {
    listed([
        Some(text::bit_rate(cell.bytes_per_s)),
        Some(text::bytes(cell.bytes)),
        some(cell.violations, "violation"),
        some(cell.ce_packets, "CE mark"),
    ])
}
