//! Putting text on the frame.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;
use unicode_width::UnicodeWidthStr;

use super::area::take_top;
use crate::text;
use crate::tui::theme::{FAINT, PLAIN, STRONG};

pub fn span(text: impl AsRef<str>, style: Style) -> Span<'static> {
    Span::styled(text::safe(text.as_ref()).into_owned(), style)
}

/// Joins the parts with dots.
pub fn joined(parts: impl IntoIterator<Item = Span<'static>>) -> Line<'static> {
    parts.into_iter().flat_map(|part| [span(" · ", FAINT), part]).skip(1).collect()
}

/// Draws on the first row of `area`, and ends with an ellipsis if it does not fit.
pub fn put<'a>(line: impl Into<Line<'a>>, area: Rect, buffer: &mut Buffer) {
    let line = line.into();
    if area.is_empty() {
        return;
    }
    let is_truncated = line.width() > usize::from(area.width);
    let (end, _) = buffer.set_line(area.x, area.y, &line, area.width - u16::from(is_truncated));
    if is_truncated {
        buffer.set_string(end, area.y, "…", FAINT);
    }
}

/// One line against each edge. The left one is truncated if they do not both fit.
pub fn put_ends(left: Line, right: Line, area: Rect, buffer: &mut Buffer) {
    let [left_area, right_area] =
        Layout::horizontal([Constraint::Fill(1), Constraint::Length(right.width() as u16)])
            .spacing(1)
            .areas(area);
    put(left, left_area, buffer);
    right.render(right_area, buffer);
}

pub fn put_wrapped(text: &str, style: Style, area: Rect, buffer: &mut Buffer) {
    let mut lines = wrap(text, area.width);
    let overflow = lines.split_off(lines.len().min(usize::from(area.height.saturating_sub(1))));
    lines.push(overflow.join(" "));
    for (line, row) in lines.iter().zip(area.rows()) {
        put(span(line, style), row, buffer);
    }
}

/// A horizontal line with a title on the left and, if it fits, a remark on the right.
pub(super) fn rule(title: &str, remark: &str, width: u16) -> Line<'static> {
    let mut line = Line::from(vec![span("─ ", FAINT), span(title, STRONG), span(" ", PLAIN)]);
    let room = usize::from(width).saturating_sub(line.width());
    let end = format!(" {remark} ─");
    let end = if remark.is_empty() || end.width() > room { "" } else { &end };
    line.push_span(span("─".repeat(room - end.width()) + end, FAINT));
    line
}

/// Draws a [`rule`] on the first row of `area`, and returns the remaining rows.
pub fn section(title: &str, remark: &str, mut area: Rect, buffer: &mut Buffer) -> Rect {
    put(rule(title, remark, area.width), take_top(&mut area, 1), buffer);
    area
}

/// The screen cannot scroll sideways, so a word that is longer than a line is broken.
pub fn wrap(text: &str, width: u16) -> Vec<String> {
    text::wrap(text, width.max(2).into(), true)
}
