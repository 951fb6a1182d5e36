//! Putting text on the frame.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::area::take_top;
use crate::text;
use crate::tui::theme::{FAINT, PLAIN, STRONG};

pub fn span(text: impl AsRef<str>, style: Style) -> Span<'static> {
    Span::styled(text::safe(text.as_ref()).into_owned(), style)
}

/// Sets the parts apart with dots.
pub fn joined(parts: impl IntoIterator<Item = Span<'static>>) -> Line<'static> {
    parts.into_iter().flat_map(|part| [span(" · ", FAINT), part]).skip(1).collect()
}

/// Draws on the first row of `area`, and marks the end if it was cut.
pub fn put<'a>(line: impl Into<Line<'a>>, area: Rect, buffer: &mut Buffer) {
    let line = line.into();
    if area.is_empty() {
        return;
    }
    let is_cut = line.width() > usize::from(area.width);
    let (end, _) = buffer.set_line(area.x, area.y, &line, area.width - u16::from(is_cut));
    if is_cut {
        buffer.set_string(end, area.y, "…", FAINT);
    }
}

/// One line against each edge. The left one gives way.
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

/// The remark stands against the right edge, where there is room for it.
pub(super) fn rule(title: &str, remark: &str, width: u16) -> Line<'static> {
    let mut line = Line::from(vec![span("─ ", FAINT), span(title, STRONG), span(" ", PLAIN)]);
    let room = usize::from(width).saturating_sub(line.width());
    let end = format!(" {remark} ─");
    let end = if remark.is_empty() || end.width() > room { "" } else { &end };
    line.push_span(span("─".repeat(room - end.width()) + end, FAINT));
    line
}

/// Rules off the first row of `area` with a title and a remark, and returns the rest.
pub fn section(title: &str, remark: &str, mut area: Rect, buffer: &mut Buffer) -> Rect {
    put(rule(title, remark, area.width), take_top(&mut area, 1), buffer);
    area
}

/// Safe lines of at most `width` columns, broken at spaces where there are any.
pub fn wrap(text: &str, width: u16) -> Vec<String> {
    let width = usize::from(width.max(2));
    let (mut lines, mut line, mut used) = (Vec::new(), String::new(), 0);
    for word in text::safe(text).split(' ') {
        if used > 0 && used + 1 + word.width() <= width {
            line.push(' ');
            used += 1;
        } else if used > 0 {
            used = width;
        }
        for character in word.chars() {
            let columns = character.width().unwrap_or(0);
            if used + columns > width {
                lines.push(std::mem::take(&mut line));
                used = 0;
            }
            line.push(character);
            used += columns;
        }
    }
    lines.push(line);
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wrapping_counts_columns_and_breaks_long_words() {
        assert_eq!(wrap("one two three", 7), ["one two", "three"]);
        assert_eq!(wrap("a 节点节点节点 b", 5), ["a", "节点", "节点", "节点", "b"]);
    }
}
