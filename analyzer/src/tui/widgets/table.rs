//! A table that sorts and scrolls, and whose selection stays on its row.

use std::hash::{BuildHasher, Hash};

use foldhash::fast::FixedState;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;

use super::column::{Column, Fitted, Shape, fit};
use super::{inset, put_wrapped, section, span, take_top, wrap};
use crate::text;
use crate::tui::keys::Action;
use crate::tui::theme::{ACCENT, FAINT, PLAIN, SELECTED, STRONG};

/// One frame's content. Only the visible rows are ever formatted.
pub struct Rows<'a, R> {
    pub title: &'a str,
    /// In the order to show when the user has chosen none.
    pub rows: Vec<&'a R>,
    pub columns: Vec<Column<'a, R>>,
    /// Said in place of no rows.
    pub empty: &'a str,
}

#[derive(Default)]
pub struct Table {
    /// The identity of the row the user chose. Until they do, the cursor rests on whichever row is first.
    chosen: Option<u64>,
    cursor: usize,
    under_cursor: Option<u64>,
    /// The cursor was moved and the next frame is to choose the row it is on.
    has_moved: bool,
    first_visible: usize,
    page: usize,
    sorted_by: Option<&'static str>,
    is_reversed: bool,
    visible_columns: Vec<&'static str>,
}

impl Table {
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
        if let Some(column) = content.columns.iter().find(|column| Some(column.title) == self.sorted_by) {
            column.sort(&mut content.rows);
        }
        if self.is_reversed {
            content.rows.reverse();
        }
        let selected = self.select(&content.rows, |row| FixedState::default().hash_one(identify(row)));
        self.page = usize::from(area.height.saturating_sub(2)).max(1);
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

    /// The view's own order comes between the last column and the first.
    fn step_sort(&mut self, steps: usize) {
        let columns = &self.visible_columns;
        let current =
            columns.iter().position(|&title| Some(title) == self.sorted_by).unwrap_or(columns.len());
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
        let rows = &rows[..rows.len().min(area.height.saturating_sub(2).into())];
        let all = text::count(content.rows.len() as u64);
        let extent = match rows.len() {
            0 => String::new(),
            shown if shown == content.rows.len() => all,
            shown => {
                let [first, last] = [1, shown].map(|row| text::count((self.first_visible + row) as u64));
                format!("{first}-{last} of {all}")
            }
        };
        let mut area = section(content.title, &extent, area, buffer);
        if content.rows.is_empty() {
            return put_wrapped(content.empty, FAINT, inset(area), buffer);
        }

        let (columns, gap) = fit(&content.columns, rows, self.sorted_by, area.width.into());
        self.visible_columns = columns.iter().map(|each| each.column.title).collect();
        self.heading(&columns, gap).render(take_top(&mut area, 1), buffer);
        for (index, row) in area.rows().take(rows.len()).enumerate() {
            let is_selected = cursor == Some(self.first_visible + index);
            let mut line = Line::from(span(if is_selected { "›" } else { " " }, PLAIN));
            for each in &columns {
                line.extend([aligned(&each.cells[index], each), span(" ".repeat(gap), PLAIN)]);
            }
            buffer.set_line(row.x, row.y, &line, row.width);
            if is_selected {
                buffer.set_style(row, SELECTED);
            }
        }
    }

    fn heading<'a, R: 'a>(&self, columns: &[Fitted<'_, 'a, R>], gap: usize) -> Line<'static> {
        let titles = columns.iter().map(|each| {
            let (title, width) = (each.column.title, each.width);
            let rises = each.column.falls() == self.is_reversed;
            let (arrow, style) = if Some(title) == self.sorted_by {
                (if rises { "▲" } else { "▼" }, ACCENT.patch(STRONG))
            } else {
                ("", FAINT)
            };
            let indent = if matches!(each.column.shape, Shape::Number(_)) { width } else { 0 };
            span(format!("{:<1$}", format!("{title:>indent$}{arrow}"), width + gap), style)
        });
        std::iter::once(span(" ", PLAIN)).chain(titles).collect()
    }
}

fn aligned<R>(cell: &Span, fitted: &Fitted<R>) -> Span<'static> {
    let width = fitted.width;
    let content = match fitted.column.shape {
        Shape::Prose(_) if cell.width() > width => wrap(&cell.content, width as u16 - 1).swap_remove(0) + "…",
        _ => text::shorten(&cell.content, width).into_owned(),
    };
    let padding = " ".repeat(width.saturating_sub(Span::raw(&content).width()));
    match fitted.column.shape {
        Shape::Number(_) => Span::styled(padding + &content, cell.style),
        Shape::Name | Shape::Prose(_) => Span::styled(content + &padding, cell.style),
    }
}
