//! One line's cells, and whether they are a title, a header or a worker.

use super::heading::Heading;
use crate::names::mac;
use crate::names::pattern::{Bits, resembles_address};

pub const MAX_HEADING_LEN: usize = 64;

pub struct Row {
    pub line: usize,
    pub cells: Vec<String>,
    pub has_open_quote: bool,
    /// It had more cells than are kept.
    pub is_truncated: bool,
}

impl Row {
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", String::as_str)
    }

    /// The cells that are not empty, each with its column.
    pub fn filled(&self) -> impl Iterator<Item = (usize, &str)> + Clone {
        self.cells.iter().map(String::as_str).enumerate().filter(|(_, text)| !text.is_empty())
    }

    pub fn has_address(&self) -> bool {
        self.cells.iter().any(|cell| is_address_like(cell) || holds_address(cell))
    }

    pub fn headings(&self) -> impl Iterator<Item = Heading> {
        let of =
            |cell: &String| if cell.len() <= MAX_HEADING_LEN { Heading::of(cell) } else { Heading::Unknown };
        self.cells.iter().map(of)
    }

    pub fn is_header(&self) -> bool {
        !self.has_address() && self.headings().any(Heading::is_address)
    }

    /// A title, or a header in words that are not known here.
    pub fn is_title(&self) -> bool {
        self.filled().count() == 1 || !self.filled().any(|(_, cell)| cell.contains(char::is_numeric))
    }
}

pub fn is_address_like(cell: &str) -> bool {
    resembles_address(cell) || is_address(cell)
}

/// An IP address, a subnet or a MAC.
pub fn is_address(text: &str) -> bool {
    Bits::literal_address(text).is_some() || mac::parse(text).is_some()
}

/// Under a heading, one cell may list several addresses.
pub fn items(cell: &str) -> impl Iterator<Item = &str> {
    cell.split([' ', ',', ';', '|']).filter(|item| !item.is_empty())
}

pub fn holds_address(cell: &str) -> bool {
    !cell.is_empty() && items(cell).all(is_address)
}
