//! What parts the cells of a line.

use super::row::Row;
use crate::names::pattern::Bits;

const MOST_COLUMNS: usize = 256;
/// An address or a header is looked for in this many lines.
const TELLING_LINES: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Separator {
    Space,
    Csv(u8),
}

impl Separator {
    const TAB: Self = Self::Csv(b'\t');
    const PUNCTUATION: [Self; 3] = [Self::Csv(b','), Self::Csv(b';'), Self::Csv(b'|')];

    /// Tabs are spaces, as in `/etc/hosts`, unless what they part may hold spaces: under a header, or with the
    /// name first.
    pub fn of<'a>(mut lines: impl Iterator<Item = &'a str> + Clone) -> Self {
        let told_by = |line| Self::beside_address(line).or_else(|| Self::in_header(line));
        let told = lines.clone().take(TELLING_LINES).find_map(told_by);
        told.or_else(|| lines.find_map(Self::in_any_line)).unwrap_or(Self::Space)
    }

    /// The first that sets an address apart.
    fn beside_address(line: &str) -> Option<Self> {
        let is_address = |text: &str| Bits::literal_address(text).is_some();
        let starts_with_address = line.split_whitespace().next().is_some_and(is_address);
        let tab = (!starts_with_address).then_some(Self::TAB);
        Self::PUNCTUATION.into_iter().chain(tab).chain([Self::Space]).find(|separator| {
            let cells = separator.split(line);
            cells.len() > 1 && cells.iter().any(|cell| is_address(cell))
        })
    }

    fn in_header(line: &str) -> Option<Self> {
        Self::PUNCTUATION.into_iter().chain([Self::TAB]).find(|separator| {
            Row::new(0, separator.split(line)).is_some_and(|row| row.cells.len() > 1 && row.is_header())
        })
    }

    fn in_any_line(line: &str) -> Option<Self> {
        Self::PUNCTUATION.into_iter().find(|separator| separator.split(line).len() > 1)
    }

    pub fn split(self, line: &str) -> Vec<String> {
        let Self::Csv(separator) = self else {
            let words = line.split('#').next().unwrap_or_default().split_whitespace();
            return words.take(MOST_COLUMNS).map(str::to_owned).collect();
        };
        let mut is_quoted = false;
        let cells = line.split(|character| {
            is_quoted ^= character == '"';
            character == char::from(separator) && !is_quoted
        });
        cells.take(MOST_COLUMNS).map(unquote).collect()
    }
}

/// Unlike the CSV standard this allows spaces outside the quotes, as typed by hand, and a comment after a cell.
fn unquote(cell: &str) -> String {
    let cell = cell.trim();
    match cell.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(inner) => inner.trim().replace("\"\"", "\""),
        None => cell.split(" # ").next().unwrap_or(cell).trim().to_owned(),
    }
}
