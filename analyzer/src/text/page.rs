//! Styled lines, paragraphs and tables, for standard output or for the HTML report. Text for standard output is
//! made safe for a terminal.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};
use comfy_table::{CellAlignment, ColumnConstraint, ContentArrangement, Table, Width};

use super::column::{Column, Shape};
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
pub struct Page(Vec<Block>);

pub enum Block {
    BlankLine,
    Line(Style, String),
    /// With its indent.
    Paragraph(usize, String),
    Labelled(String, Vec<String>),
    Table(Vec<Heading>, Vec<Vec<String>>),
    /// With its indent.
    Grid(u16, Vec<Vec<Cell>>),
}

#[derive(Clone, Copy)]
pub struct Heading {
    pub text: &'static str,
    pub is_right_aligned: bool,
}

pub type Cell = (Style, String);

pub fn cell(style: Style, text: impl ToString) -> Cell {
    (style, text.to_string())
}

pub fn plain(text: impl ToString) -> Cell {
    cell(PLAIN, text)
}

impl Page {
    pub fn blocks(&self) -> &[Block] {
        &self.0
    }

    pub fn into_text(self) -> String {
        let mut text = String::new();
        self.0.iter().for_each(|block| block.write(&mut text));
        text
    }

    /// Several in a row print as one.
    pub fn blank_line(&mut self) {
        self.0.push(Block::BlankLine);
    }

    pub fn line(&mut self, style: Style, text: &str) {
        self.0.push(Block::Line(style, text.to_owned()));
    }

    /// Wrapped, with each line indented. Nothing for no text.
    pub fn paragraph(&mut self, indent: usize, text: &str) {
        self.0.extend((!text.is_empty()).then(|| Block::Paragraph(indent, text.to_owned())));
    }

    /// Paragraphs beside one label. Nothing when all are empty.
    pub fn labelled(&mut self, label: &str, paragraphs: impl IntoIterator<Item = String>) {
        let paragraphs: Vec<_> = paragraphs.into_iter().filter(|text| !text.is_empty()).collect();
        self.0.extend((!paragraphs.is_empty()).then(|| Block::Labelled(label.to_owned(), paragraphs)));
    }

    /// A column whose cells are all empty is left out, and so is a table without rows.
    pub fn table<T>(&mut self, columns: &[Column<'_, T>], rows: &[&T]) {
        let has_content = |column: &&Column<'_, T>| rows.iter().any(|row| (column.cell)(row).is_some());
        let columns: Vec<_> = columns.iter().filter(has_content).collect();
        if columns.is_empty() {
            return;
        }
        let shown = |cell: Option<(String, ())>| cell.map_or("-".to_owned(), |(text, ())| text);
        let heading = |it: &&Column<'_, T>| Heading {
            text: it.title,
            is_right_aligned: matches!(it.shape, Shape::Number(_)),
        };
        let cells = rows.iter().map(|row| columns.iter().map(|column| shown((column.cell)(row))).collect());
        self.blank_line();
        self.0.push(Block::Table(columns.iter().map(heading).collect(), cells.collect()));
    }

    /// Left-aligned columns with no headings. On a terminal, the last column is wrapped to fit.
    pub fn grid(&mut self, indent: u16, rows: &[Vec<Cell>]) {
        self.0.push(Block::Grid(indent, rows.to_vec()));
    }

    /// Says that a list is capped, if it is, and which flags give the rest.
    pub fn more(&mut self, shown: usize, all: u64, noun: &str, flags: &str) {
        let hidden = all.saturating_sub(shown as u64);
        if hidden > 0 {
            self.line(PLAIN, &format!("... and {} ({flags})", plural(hidden, &format!("more {noun}"))));
        }
    }
}

impl Block {
    fn write(&self, out: &mut String) {
        match self {
            Self::BlankLine if out.ends_with("\n\n") => {}
            Self::BlankLine => out.push('\n'),
            Self::Line(style, text) => *out += &format!("{style}{}{style:#}\n", safe(text)),
            &Self::Paragraph(indent, ref text) => append(out, indent, wrap(text, WIDTH - indent, false)),
            Self::Labelled(label, paragraphs) => {
                let lines = paragraphs.iter().flat_map(|text| wrap(text, WIDTH - LABEL_WIDTH, false));
                for (number, line) in lines.enumerate() {
                    let (style, label) = if number == 0 { (STRONG, &**label) } else { (PLAIN, "") };
                    let _ = writeln!(out, "{style}{label:LABEL_WIDTH$}{style:#}{line}");
                }
            }
            Self::Table(headings, rows) => append(out, 0, table(headings, rows).lines()),
            Self::Grid(indent, rows) => append(out, (*indent).into(), grid(*indent, rows).lines()),
        }
    }
}

fn append(out: &mut String, indent: usize, lines: impl IntoIterator<Item = String>) {
    for line in lines {
        let _ = writeln!(out, "{:indent$}{}", "", line.trim_end());
    }
}

fn table(headings: &[Heading], rows: &[Vec<String>]) -> Table {
    let mut cells = vec![Vec::from_iter(headings.iter().map(|heading| cell(STRONG, heading.text)))];
    cells.extend(rows.iter().map(|row| row.iter().map(plain).collect()));
    let mut table = borderless(&cells);
    let text_width: usize = table.column_max_content_widths().into_iter().map(usize::from).sum();
    let spacing = if text_width + 2 * (headings.len() - 1) <= WIDTH { 2 } else { 1 };
    for (column, heading) in table.column_iter_mut().zip(headings) {
        let alignment = if heading.is_right_aligned { CellAlignment::Right } else { CellAlignment::Left };
        column.set_padding((0, spacing)).set_cell_alignment(alignment);
    }
    table
}

fn grid(indent: u16, rows: &[Vec<Cell>]) -> Table {
    let mut table = borderless(rows);
    if let Some(width) = table.width() {
        let whole = vec![ColumnConstraint::ContentWidth; table.column_count().saturating_sub(1)];
        let wrapped = ColumnConstraint::LowerBoundary(Width::Fixed(MIN_WRAPPED_WIDTH));
        table.set_constraints(whole.into_iter().chain([wrapped]));
        table.set_content_arrangement(ContentArrangement::Dynamic).set_width(width.saturating_sub(indent));
    }
    table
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
