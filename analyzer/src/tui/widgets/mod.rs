//! The parts that views are made of. Text reaches the frame through [`span`], which makes it safe.

mod column;
mod document;
pub mod history;
pub mod psn_plot;
mod table;

use std::cmp::Ordering;

pub use column::Column;
pub use document::{Document, Scroll};
use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Margin, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;
pub use table::{Rows, Table};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::theme::{FAINT, PLAIN, STRONG};
use crate::model::Timestamp;
use crate::text;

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
fn rule(title: &str, remark: &str, width: u16) -> Line<'static> {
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

pub fn halves(area: Rect) -> [Rect; 2] {
    Layout::horizontal([Constraint::Fill(1); 2]).spacing(1).areas(area)
}

/// Leaves a column free on each side, in line with a table's rows.
pub fn inset(area: Rect) -> Rect {
    area.inner(Margin::new(1, 0))
}

/// Cuts up to `height` rows off the top of `area`.
pub fn take_top(area: &mut Rect, height: usize) -> Rect {
    let top = Rect { height: height.min(area.height.into()) as u16, ..*area };
    *area = Rect { y: top.bottom(), height: area.height - top.height, ..*area };
    top
}

pub fn take_bottom(area: &mut Rect, height: usize) -> Rect {
    let top = take_top(area, usize::from(area.height).saturating_sub(height));
    std::mem::replace(area, top)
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

/// `HH:MM:SS`.
pub fn clock(time: Timestamp) -> String {
    time.time_of_day()[..8].to_owned()
}

pub fn seconds(whole: u64) -> String {
    match whole {
        ..120 => format!("{whole} s"),
        120..7200 => format!("{} min", whole / 60),
        _ => format!("{} h", whole / 3600),
    }
}

/// The order people expect of names: `gpu-2` before `gpu-10`.
pub fn natural_order(a: &str, b: &str) -> Ordering {
    fn parts(text: &str) -> impl Iterator<Item = (usize, &[u8])> {
        let runs = text.as_bytes().chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit());
        runs.map(|run| (if run[0].is_ascii_digit() { run.len() } else { usize::MAX }, run))
    }
    parts(a).cmp(parts(b))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_in_names_sort_by_value() {
        let mut names = ["gpu-10", "10.0.0.12", "gpu-2", "10.0.0.3", "gpu"];
        names.sort_by(|a, b| natural_order(a, b));
        assert_eq!(names, ["10.0.0.3", "10.0.0.12", "gpu", "gpu-2", "gpu-10"]);
    }

    #[test]
    fn wrapping_counts_columns_and_breaks_long_words() {
        assert_eq!(wrap("one two three", 7), ["one two", "three"]);
        assert_eq!(wrap("a 节点节点节点 b", 5), ["a", "节点", "节点", "节点", "b"]);
    }
}
