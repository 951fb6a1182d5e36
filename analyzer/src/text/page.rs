//! Styled lines, paragraphs and tables for standard output. All text is made safe for a terminal on the way in.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};
use comfy_table::{CellAlignment, ColumnConstraint, ContentArrangement, Table, Width};

use super::{plural, safe, wrap};

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = Style::new().bold();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const WARNING: Style = AnsiColor::Yellow.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const NEUTRAL: Style = AnsiColor::Cyan.on_default();

/// Fixed, so that a capture gives the same report on any terminal.
const WIDTH: usize = 80;
const LABEL_WIDTH: usize = 12;
const MIN_WRAPPED_WIDTH: u16 = 30;

#[derive(Default)]
pub struct Page(String);

pub type Cell = (Style, String);

pub fn cell(style: Style, text: impl ToString) -> Cell {
    (style, text.to_string())
}

pub fn plain(text: impl ToString) -> Cell {
    cell(PLAIN, text)
}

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

    /// Several in a row make only one.
    pub fn blank_line(&mut self) {
        if !self.0.ends_with("\n\n") {
            self.0.push('\n');
        }
    }

    pub fn line(&mut self, style: Style, text: &str) {
        let _ = writeln!(self.0, "{style}{}{style:#}", safe(text));
    }

    /// Wrapped, with each line indented. Nothing for no text.
    pub fn paragraph(&mut self, indent: usize, text: &str) {
        for line in wrap(text, WIDTH - indent, false) {
            let _ = writeln!(self.0, "{:indent$}{line}", "");
        }
    }

    /// Paragraphs beside one label. Nothing when all are empty.
    pub fn labelled(&mut self, label: &str, paragraphs: impl IntoIterator<Item = String>) {
        let lines = paragraphs.into_iter().flat_map(|text| wrap(&text, WIDTH - LABEL_WIDTH, false));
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
        let shown = |text: String| plain(if text.is_empty() { "-" } else { &text });
        let mut cells = vec![Vec::from_iter(columns.iter().map(|column| cell(STRONG, column.heading)))];
        cells.extend(rows.iter().map(|row| columns.iter().map(|column| shown((column.cell)(row))).collect()));
        let mut table = borderless(&cells);
        let text_width: usize = table.column_max_content_widths().into_iter().map(usize::from).sum();
        let spacing = if text_width + 2 * (columns.len() - 1) <= WIDTH { 2 } else { 1 };
        for (drawn, column) in table.column_iter_mut().zip(&columns) {
            drawn.set_padding((0, spacing)).set_cell_alignment(column.alignment);
        }
        self.blank_line();
        self.append(0, &table);
    }

    /// Left-aligned columns with no headings. On a terminal, the last column is wrapped to fit.
    pub fn grid(&mut self, indent: u16, rows: &[Vec<Cell>]) {
        let mut table = borderless(rows);
        if let Some(width) = table.width() {
            let whole = vec![ColumnConstraint::ContentWidth; table.column_count().saturating_sub(1)];
            let wrapped = ColumnConstraint::LowerBoundary(Width::Fixed(MIN_WRAPPED_WIDTH));
            table.set_constraints(whole.into_iter().chain([wrapped]));
            table
                .set_content_arrangement(ContentArrangement::Dynamic)
                .set_width(width.saturating_sub(indent));
        }
        self.append(indent.into(), &table);
    }

    fn append(&mut self, indent: usize, table: &Table) {
        for line in table.lines() {
            let _ = writeln!(self.0, "{:indent$}{}", "", line.trim_end());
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

fn borderless(rows: &[Vec<Cell>]) -> Table {
    let styled = |(style, text): &Cell| format!("{style}{}{style:#}", safe(text));
    let mut table = Table::new();
    table.load_style(comfy_table::presets::NOTHING).add_rows(rows.iter().map(|row| row.iter().map(styled)));
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    table
}
