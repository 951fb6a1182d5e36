//! One line's cells, and whether they are a title, a header or a worker.

use crate::names::pattern::{Bits, resembles_address};

const NAME_HEADINGS: [&str; 6] = ["name", "worker", "workername", "hostname", "host", "node"];
const ADDRESS_HEADINGS: [&str; 13] = [
    "address",
    "addresses",
    "addr",
    "ip",
    "ips",
    "ipaddress",
    "ipaddr",
    "ipv4",
    "ipv4address",
    "ipv6",
    "ipv6address",
    "subnet",
    "gid",
];

pub struct Row {
    pub line: usize,
    pub cells: Vec<String>,
}

impl Row {
    pub fn new(line: usize, cells: Vec<String>) -> Option<Self> {
        cells.iter().any(|cell| !cell.is_empty()).then_some(Self { line, cells })
    }

    pub fn has_address(&self) -> bool {
        self.cells.iter().any(|cell| is_address_like(cell))
    }

    pub fn has_open_quote(&self) -> bool {
        self.cells.iter().any(|cell| cell.starts_with('"') && cell.matches('"').count() == 1)
    }

    pub fn is_header(&self) -> bool {
        !self.has_address() && self.address_column().is_some()
    }

    /// A title, or a header in words that are not known here.
    pub fn is_title(&self) -> bool {
        let filled = self.cells.iter().filter(|cell| !cell.is_empty());
        filled.clone().count() == 1 || !filled.flat_map(|cell| cell.chars()).any(char::is_numeric)
    }

    pub fn address_column(&self) -> Option<usize> {
        self.column(&ADDRESS_HEADINGS)
    }

    pub fn name_column(&self) -> Option<usize> {
        self.column(&NAME_HEADINGS)
    }

    /// The column under the first of `headings` that is there.
    fn column(&self, headings: &[&str]) -> Option<usize> {
        headings.iter().find_map(|heading| self.cells.iter().position(|cell| is_heading(cell, heading)))
    }
}

fn is_heading(cell: &str, heading: &str) -> bool {
    cell.chars()
        .filter(char::is_ascii_alphanumeric)
        .map(|letter| letter.to_ascii_lowercase())
        .eq(heading.chars())
}

pub fn is_address_like(cell: &str) -> bool {
    resembles_address(cell) || Bits::literal_address(cell).is_some()
}
