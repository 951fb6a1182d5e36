//! One line's cells, and whether they are a title, a header or a worker.

use crate::names::pattern::{Bits, resembles_address};

const NAME_HEADINGS: [&str; 6] = ["name", "worker", "workername", "hostname", "host", "node"];
const NAME_WORDS: [&str; 11] =
    ["name", "worker", "host", "node", "server", "machine", "instance", "pod", "computer", "device", "fqdn"];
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
    pub has_open_quote: bool,
}

impl Row {
    pub fn new(line: usize, cells: Vec<String>, has_open_quote: bool) -> Option<Self> {
        cells.iter().any(|cell| !cell.is_empty()).then_some(Self { line, cells, has_open_quote })
    }

    pub fn has_address(&self) -> bool {
        self.cells.iter().any(|cell| is_address_like(cell))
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
        // Such as `Node name`, `GPU host` or `server`, but not `leaf name`.
        let is_name = |cell: &String| {
            let mut rest = cell.to_lowercase();
            rest.retain(|letter| letter.is_ascii_alphabetic());
            let has_name = NAME_WORDS.iter().any(|word| rest.contains(word));
            has_name
                && NAME_WORDS
                    .iter()
                    .chain(&["gpu", "id"])
                    .fold(rest, |rest, word| rest.replace(word, ""))
                    .is_empty()
        };
        self.column(&NAME_HEADINGS).or_else(|| self.cells.iter().position(is_name))
    }

    /// The column of the first of `headings` that this row has.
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
