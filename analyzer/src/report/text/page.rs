//! Lines, paragraphs and tables. All text passes through here, and is made safe for a terminal on the way.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};
use comfy_table::CellAlignment;
use unicode_width::UnicodeWidthStr;

use crate::text::{count, duration, plural, safe};

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = Style::new().bold();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();

/// Fixed, so that a capture gives the same report on any terminal.
const WIDTH: usize = 80;
const LABEL_WIDTH: usize = 12;

#[derive(Default)]
pub struct Page(String);

pub struct Column<'a, T> {
    heading: &'static str,
    alignment: CellAlignment,
    cell: Box<dyn Fn(&T) -> String + 'a>,
}

pub fn left<'a, T>(heading: &'static str, cell: impl Fn(&T) -> String + 'a) -> Column<'a, T> {
    Column { heading, alignment: CellAlignment::Left, cell: Box::new(cell) }
}

pub fn right<'a, T>(heading: &'static str, cell: impl Fn(&T) -> String + 'a) -> Column<'a, T> {
    Column { alignment: CellAlignment::Right, ..left(heading, cell) }
}

impl Page {
    pub fn into_text(self) -> String {
        self.0
    }

    /// One blank line, however often it is asked for.
    pub fn gap(&mut self) {
        if !self.0.ends_with("\n\n") {
            self.0.push('\n');
        }
    }

    pub fn line(&mut self, style: Style, text: &str) {
        let _ = writeln!(self.0, "{style}{}{style:#}", safe(text));
    }

    /// Wrapped, with each line indented. Nothing for no text.
    pub fn paragraph(&mut self, indent: usize, text: &str) {
        for line in wrap(&safe(text), WIDTH - indent) {
            let _ = writeln!(self.0, "{:indent$}{line}", "");
        }
    }

    /// Paragraphs beside one label. Nothing when all are empty.
    pub fn labelled(&mut self, label: &str, paragraphs: impl IntoIterator<Item = String>) {
        let lines = paragraphs.into_iter().flat_map(|text| wrap(&safe(&text), WIDTH - LABEL_WIDTH));
        for (number, line) in lines.enumerate() {
            let (style, label) = if number == 0 { (STRONG, label) } else { (PLAIN, "") };
            let _ = writeln!(self.0, "{style}{label:LABEL_WIDTH$}{style:#}{line}");
        }
    }

    /// A column whose cells are all empty is left out, and so is a table without rows.
    pub fn table<T>(&mut self, columns: &[Column<'_, T>], rows: &[&T]) {
        let has_content = |column: &&Column<'_, T>| rows.iter().any(|row| !(column.cell)(row).is_empty());
        let columns: Vec<_> = columns.iter().filter(has_content).collect();
        if columns.is_empty() {
            return;
        }
        let shown = |cell: String| if cell.is_empty() { "-".to_owned() } else { safe(&cell).into_owned() };
        let mut table = comfy_table::Table::new();
        table
            .load_style(comfy_table::presets::NOTHING)
            .set_header(columns.iter().map(|column| column.heading));
        table.add_rows(rows.iter().map(|row| columns.iter().map(|column| shown((column.cell)(row)))));
        for (drawn, column) in table.column_iter_mut().zip(&columns) {
            drawn.set_padding((0, 2)).set_cell_alignment(column.alignment);
        }
        self.gap();
        for (number, line) in table.lines().enumerate() {
            self.line(if number == 0 { STRONG } else { PLAIN }, line.trim_end());
        }
    }

    /// Says that a list is capped, if it is, and which flags give the rest.
    pub fn more(&mut self, shown: usize, all: u64, noun: &str, flags: &str) {
        let hidden = all.saturating_sub(shown as u64);
        if hidden > 0 {
            self.line(PLAIN, &format!("... and {} ({flags})", plural(hidden, &format!("more {noun}"))));
        }
    }
}

fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.width() + 1 + word.width() <= width => line.extend([" ", word]),
            _ => lines.push(word.to_owned()),
        }
    }
    lines
}

/// Empty for zero.
pub fn any(number: u64) -> String {
    if number == 0 { String::new() } else { count(number) }
}

/// Empty for zero.
pub fn any_time(seconds: f64) -> String {
    if seconds > 0.0 { duration(seconds) } else { String::new() }
}

/// Empty for `None`.
pub fn known<T>(value: Option<T>, show: impl FnOnce(T) -> String) -> String {
    value.map(show).unwrap_or_default()
}

/// `3 packets resent`; empty for zero.
pub fn counted(number: u64, noun: &str, rest: &str) -> String {
    if number == 0 { String::new() } else { format!("{} {rest}", plural(number, noun)).trim_end().to_owned() }
}

/// The parts that are not empty.
pub fn joined(separator: &str, parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(separator)
}

/// The first few of a list, and how many more there are.
pub fn first_few(items: impl IntoIterator<Item = String>) -> String {
    const FEW: usize = 3;
    let mut items = items.into_iter();
    let few = joined(", ", items.by_ref().take(FEW));
    match items.count() {
        0 => few,
        more => format!("{few} and {} more", count(more as u64)),
    }
}
