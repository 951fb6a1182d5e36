//! Senders against receivers. Incast is a bright column; one bad link is a red cell.

mod grid;
mod picture;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use strum::{Display, VariantArray};

use self::grid::{Band, Grid};
use self::picture::{MAX_NAME_WIDTH, Picture};
use super::flows::Selection;
use super::{Link, Scene, View, groups};
use crate::text::{self, counted, known, listed};
use crate::tui::baseline::PairTraffic;
use crate::tui::keys::Action;
use crate::tui::theme::{FAINT, PLAIN, STRONG};
use crate::tui::widgets::{inset, put, section, span, take_top};

#[derive(Clone, Copy, Default, PartialEq, Display, VariantArray)]
pub enum Measure {
    #[default]
    #[strum(to_string = "Bits a second")]
    Throughput,
    Bytes,
    Violations,
    #[strum(to_string = "CE marks")]
    Marks,
}

impl Measure {
    fn of(self, cell: PairTraffic) -> f64 {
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
        let title = measure.to_string() + &known(label, |label| format!(" by {label}"));
        let mut area = section(&title, "senders down, receivers across, ! has violations", area, buffer);
        let above_caption = Rect { height: area.height.saturating_sub(1), ..area };

        let (width, height) = (usize::from(area.width), usize::from(above_caption.height));
        let max_columns = width.saturating_sub(MAX_NAME_WIDTH + 2) / 2;
        let grid = Grid::new(scene, label, height.saturating_sub(2), max_columns);
        if grid.cells.is_empty() {
            put(span(scene.empty_text("No traffic between workers yet."), FAINT), inset(area), buffer);
            return None;
        }
        let cursor = self.place_cursor(&grid, measure);
        let picture = Picture::new(&grid, measure, cursor, above_caption);
        picture.draw(take_top(&mut area, picture.height()), buffer);

        let (senders, receivers) = (&grid.senders[cursor.0], &grid.receivers[cursor.1]);
        let title = format!("{} → {}", senders.title(), receivers.title());
        let caption = vec![span(format!("{title}: "), STRONG), span(describe(grid.at(cursor)), PLAIN)];
        put(caption, inset(area), buffer);
        let selection = Selection::Between { senders: senders.workers(), receivers: receivers.workers() };
        Some(Link::Flows(selection, title))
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
            Action::Measure => {
                self.measure = Measure::VARIANTS[(self.measure as usize + 1) % Measure::VARIANTS.len()]
            }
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
    let weight = |cell: PairTraffic| match measure {
        Measure::Marks => (cell.ce_packets, 0),
        _ => (cell.violations, cell.bytes),
    };
    let worst = (0..grid.cells.len()).max_by_key(|&index| weight(grid.cells[index])).unwrap_or(0);
    (worst / grid.receivers.len(), worst % grid.receivers.len())
}

fn describe(cell: PairTraffic) -> String {
    listed([
        text::bit_rate(cell.bytes_per_s),
        text::bytes(cell.bytes),
        counted(cell.violations, "violation", ""),
        counted(cell.ce_packets, "CE mark", ""),
    ])
}
