//! Headings, prose and labelled facts, wrapped to a width.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Line;

use super::line::rule;
use super::{put, span, take_bottom, take_top, wrap};
use crate::tui::keys::Action;
use crate::tui::theme::{ACCENT, FAINT, PLAIN};

pub struct Document {
    width: u16,
    label_width: u16,
    lines: Vec<Line<'static>>,
}

impl Document {
    pub fn new(width: u16, label_width: u16) -> Self {
        Self { width, label_width, lines: Vec::new() }
    }

    fn height(&self) -> usize {
        self.lines.len()
    }

    pub fn heading(&mut self, title: &str) {
        self.lines.push(rule(title, "", self.width));
    }

    pub fn line(&mut self, line: Line<'static>) {
        self.lines.push(line);
    }

    pub fn prose(&mut self, text: &str, style: Style) {
        let lines = wrap(text, self.width.saturating_sub(2));
        self.lines.extend(lines.iter().map(|line| Line::from(span(format!(" {line}"), style))));
    }

    pub fn fact(&mut self, label: &str, text: &str) {
        self.styled_fact(label, text, PLAIN);
    }

    /// Adds nothing when `text` is empty.
    pub fn styled_fact(&mut self, mut label: &str, text: &str, style: Style) {
        let indent = usize::from(self.label_width);
        let lines = wrap(text, self.width.saturating_sub(self.label_width + 2));
        for line in lines {
            let label = span(format!(" {:indent$} ", std::mem::take(&mut label)), FAINT);
            self.lines.push(Line::from(vec![label, span(line, style)]));
        }
    }

    /// Draws at most `max_height` rows at the top of `area`, and takes them off it.
    pub fn draw_on_top(self, area: &mut Rect, max_height: usize, buffer: &mut Buffer) {
        let top = take_top(area, self.height().min(max_height));
        self.draw(top, buffer);
    }

    pub fn draw(self, area: Rect, buffer: &mut Buffer) {
        self.lines.into_iter().zip(area.rows()).for_each(|(line, row)| put(line, row, buffer));
    }
}

/// The scroll position in a document that may not fit.
#[derive(Default)]
pub struct Scroll {
    top: usize,
    page: usize,
}

impl Scroll {
    pub fn act(&mut self, action: Action) {
        self.top = match action {
            Action::Up => self.top.saturating_sub(1),
            Action::Down => self.top.saturating_add(1),
            Action::PageUp => self.top.saturating_sub(self.page),
            Action::PageDown => self.top.saturating_add(self.page),
            Action::Top => 0,
            Action::Bottom => usize::MAX,
            _ => self.top,
        };
    }

    pub fn draw(&mut self, mut document: Document, mut area: Rect, buffer: &mut Buffer) {
        self.top = self.top.min(document.height().saturating_sub(area.height.into()));
        document.lines.drain(..self.top);
        if document.height() > area.height.into() {
            let more = document.height() + 1 - usize::from(area.height);
            put(span(format!(" ↓ {more} more lines"), ACCENT), take_bottom(&mut area, 1), buffer);
        }
        self.page = area.height.into();
        document.draw(area, buffer);
    }
}
