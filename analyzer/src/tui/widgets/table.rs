//! A table that sorts and scrolls, and whose selection stays on its row.

use std::hash::{BuildHasher, Hash};

use foldhash::fast::FixedState;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::{self, HighlightSpacing, Row, StatefulWidget, TableState};

use super::fit::{Column, Fitted, fit};
use super::{inset, put_wrapped, section, span, wrap};
use crate::text;
use crate::text::column::Shape;
use crate::tui::keys::Action;
use crate::tui::theme::{ACCENT, FAINT, SELECTED, STRONG};

/// One frame's content. Only the visible rows are ever formatted.
pub struct Rows<'a, R> {
    pub title: &'a str,
    /// In the order to show when the user has chosen none.
    pub rows: Vec<&'a R>,
    pub columns: Vec<Column<'a, R>>,
    /// Shown when there are no rows.
    pub empty: &'a str,
}

#[derive(Default)]
pub struct Table {
    /// The identity of the row the user chose. Until they do, the cursor rests on whichever row is first.
    chosen: Option<u64>,
    cursor: usize,
    under_cursor: Option<u64>,
    /// The cursor was moved, so the next frame sets `chosen` to the row under it.
    has_moved: bool,
    first_visible: usize,
    page: usize,
    sorted_by: Option<usize>,
    is_reversed: bool,
    visible_columns: Vec<usize>,
}

impl Table {
    /// The rows above its first entry: the title and the column headings.
    pub const HEADER_ROWS: usize = 2;

    pub fn act(&mut self, action: Action) {
        match action {
            Action::Up => self.move_to(self.cursor.saturating_sub(1)),
            Action::Down => self.move_to(self.cursor.saturating_add(1)),
            Action::PageUp => self.move_to(self.cursor.saturating_sub(self.page)),
            Action::PageDown => self.move_to(self.cursor.saturating_add(self.page)),
            Action::Bottom => self.move_to(usize::MAX),
            Action::Top => (self.chosen, self.cursor, self.has_moved) = (None, 0, false),
            Action::Open => self.chosen = self.under_cursor,
            Action::Sort | Action::Right => self.step_sort(1),
            Action::Left => self.step_sort(self.visible_columns.len()),
            Action::Reverse => self.is_reversed = !self.is_reversed,
            _ => {}
        }
    }

    /// Returns the selected row.
    pub fn draw<'a, R: 'a, Id: Hash>(
        &mut self,
        mut content: Rows<'a, R>,
        identify: impl Fn(&'a R) -> Id,
        area: Rect,
        buffer: &mut Buffer,
    ) -> Option<&'a R> {
        if let Some(column) = self.sorted_by.and_then(|index| content.columns.get(index)) {
            column.sort(&mut content.rows);
        }
        if self.is_reversed {
            content.rows.reverse();
        }
        let selected = self.select(&content.rows, |row| FixedState::default().hash_one(identify(row)));
        self.page = usize::from(area.height).saturating_sub(Self::HEADER_ROWS).max(1);
        let lowest_start = content.rows.len().saturating_sub(self.page).min(self.cursor);
        self.first_visible =
            self.first_visible.min(lowest_start).max((self.cursor + 1).saturating_sub(self.page));
        self.render(&content, Some(self.cursor), area, buffer);
        selected
    }

    /// Draws the first rows, with no cursor.
    pub fn preview<'a, R: 'a>(content: &Rows<'a, R>, area: Rect, buffer: &mut Buffer) {
        Self::default().render(content, None, area, buffer);
    }

    fn move_to(&mut self, cursor: usize) {
        (self.cursor, self.has_moved) = (cursor, true);
    }

    /// Moves the sort `steps` columns to the right. Past the last column comes the view's default order.
    fn step_sort(&mut self, steps: usize) {
        let columns = &self.visible_columns;
        let current =
            columns.iter().position(|&index| Some(index) == self.sorted_by).unwrap_or(columns.len());
        self.sorted_by = columns.get((current + steps) % (columns.len() + 1)).copied();
        self.is_reversed = false;
    }

    fn select<'a, R>(&mut self, rows: &[&'a R], identify: impl Fn(&'a R) -> u64) -> Option<&'a R> {
        if let (Some(chosen), false) = (self.chosen, self.has_moved) {
            self.cursor = rows.iter().position(|row| identify(row) == chosen).unwrap_or(self.cursor);
        }
        self.cursor = self.cursor.min(rows.len().saturating_sub(1));
        let row = rows.get(self.cursor).copied();
        self.under_cursor = row.map(identify);
        if std::mem::take(&mut self.has_moved) {
            self.chosen = self.under_cursor;
        }
        row
    }

    fn render<'a, R: 'a>(
        &mut self,
        content: &Rows<'a, R>,
        cursor: Option<usize>,
        area: Rect,
        buffer: &mut Buffer,
    ) {
        let rows = &content.rows[self.first_visible..];
        let rows = &rows[..rows.len().min(usize::from(area.height).saturating_sub(Self::HEADER_ROWS))];
        let all = text::count(content.rows.len() as u64);
        let extent = match rows.len() {
            0 => String::new(),
            shown if shown == content.rows.len() => all,
            shown => {
                let [first, last] = [1, shown].map(|row| text::count((self.first_visible + row) as u64));
                format!("{first}-{last} of {all}")
            }
        };
        let area = section(content.title, &extent, area, buffer);
        if content.rows.is_empty() {
            return put_wrapped(content.empty, FAINT, inset(area), buffer);
        }

        let (columns, gap) = fit(&content.columns, rows, self.sorted_by, area.width.into());
        self.visible_columns = columns.iter().map(|each| each.index).collect();
        let row = |index: usize| Row::new(columns.iter().map(|each| aligned(&each.cells[index], each)));
        let table =
            widgets::Table::new((0..rows.len()).map(row), columns.iter().map(|each| each.width as u16))
                .header(Row::new(columns.iter().map(|each| aligned(&self.title(each), each))))
                .column_spacing(gap as u16)
                .highlight_symbol("›")
                .highlight_spacing(HighlightSpacing::Always)
                .row_highlight_style(SELECTED);
        let selected = cursor.map(|cursor| cursor - self.first_visible);
        table.render(area, buffer, &mut TableState::new().with_selected(selected));
    }

    fn title<'a, R: 'a>(&self, Fitted { index, column, .. }: &Fitted<'_, 'a, R>) -> Span<'static> {
        let arrow = if column.is_descending() == self.is_reversed { "▲" } else { "▼" };
        if Some(*index) == self.sorted_by {
            span(format!("{}{arrow}", column.title), ACCENT.patch(STRONG))
        } else {
            span(column.title, FAINT)
        }
    }
}

fn aligned<R>(cell: &Span, Fitted { column, width, .. }: &Fitted<R>) -> Line<'static> {
    let content = match column.shape {
        Shape::Prose(_) if cell.width() > *width => {
            wrap(&cell.content, *width as u16 - 1).into_iter().next().unwrap_or_default() + "…"
        }
        _ => text::shorten(&cell.content, *width).into_owned(),
    };
    let line = Line::from(Span::styled(content, cell.style));
    if matches!(column.shape, Shape::Number(_)) { line.right_aligned() } else { line }
}
