//! Fits a table's columns to the screen, and drops those that a narrow one has no room for.

use ratatui::style::Style;
use ratatui::text::Span;

use super::span;
use crate::text::column::{self, Cell, IntoCell, Shape};
use crate::tui::theme::FAINT;

/// Longer names are shortened before any column is dropped for them.
const NAME_WIDTH: usize = 15;

/// The space between columns is narrowed before a column of this rank or less is dropped.
const MAX_ESSENTIAL_RANK: u8 = 2;

pub type Column<'a, R> = column::Column<'a, R, Style>;

impl IntoCell<Style> for Span<'static> {
    fn into_cell(self) -> Cell<Style> {
        Some((self.content.into_owned(), self.style))
    }
}

/// A column that is on screen, with its cells for the visible rows.
pub(super) struct Fitted<'c, 'a, R> {
    /// Its place among all the columns, visible or not.
    pub index: usize,
    pub column: &'c Column<'a, R>,
    pub cells: Vec<Span<'static>>,
    pub width: usize,
    wanted: usize,
}

/// Chooses the columns that fit in `room`, and the space between them. The column `sorted_by` is always kept.
pub(super) fn fit<'c, 'a, R>(
    columns: &'c [Column<'a, R>],
    rows: &[&R],
    sorted_by: Option<usize>,
    room: usize,
) -> (Vec<Fitted<'c, 'a, R>>, usize) {
    let measure = |(index, column): (usize, &'c Column<'a, R>)| {
        let shown = |cell: Cell<Style>| cell.map_or(span("·", FAINT), |(text, style)| span(text, style));
        let cells: Vec<_> = rows.iter().map(|row| shown((column.cell)(row))).collect();
        let title_and_arrow = column.title.len() + usize::from(Some(index) == sorted_by);
        let widest = cells.iter().map(Span::width).fold(title_and_arrow, usize::max);
        let (width, wanted) = match column.shape {
            Shape::Number(min) => (widest.max(min), 0),
            Shape::Name => (widest.min(NAME_WIDTH), widest),
            Shape::Prose(min) => (widest.min(min), widest),
        };
        Fitted { index, column, cells, width, wanted }
    };
    let mut fitted: Vec<_> = columns.iter().enumerate().map(measure).collect();
    let used = |fitted: &[Fitted<R>]| fitted.iter().map(|each| each.width).sum::<usize>();
    while fitted.len() > 1 {
        let expendable =
            |index: &usize| (Some(fitted[*index].index) != sorted_by, fitted[*index].column.rank);
        let index = (0..fitted.len()).max_by_key(expendable).unwrap_or(0);
        let gap = if fitted[index].column.rank <= MAX_ESSENTIAL_RANK { 1 } else { 2 };
        if used(&fitted) + gap * fitted.len() <= room {
            break;
        }
        fitted.remove(index);
    }
    let gap = if used(&fitted) + 2 * fitted.len() <= room { 2 } else { 1 };
    let mut spare = room.saturating_sub(used(&fitted) + gap * fitted.len());
    for each in &mut fitted {
        let more = each.wanted.saturating_sub(each.width).min(spare);
        each.width += more;
        spare -= more;
    }
    let gap = (gap + spare / fitted.len().max(1)).min(3);
    (fitted, gap)
}
