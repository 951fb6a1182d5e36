//! Splits a line into cells, by whichever separator the file uses.

use std::io::{Cursor, SeekFrom};

use super::row::{Row, is_address};

const MAX_COLUMNS: usize = 256;
/// The rest of a line is ignored, so that one of nothing but separators cannot fill the memory.
const MAX_SEPARATORS: usize = 65_536;
/// How many lines are searched for an address or a header.
const MAX_SAMPLED_LINES: usize = 100;

// Marks that `standardise` leaves in a cell. Decoded text never holds either character.
const COMMENT: &str = "\0";
const QUOTED_SEPARATOR: &str = "\r";

pub enum Splitter {
    Whitespace,
    /// The reader is slow to build, so it is reused. It gets one line at a time, so that a stray quote in a title
    /// cannot swallow the rows below it.
    Csv(char, Box<csv::Reader<Cursor<String>>>),
}

impl Splitter {
    /// Tabs count as whitespace, as in `/etc/hosts`, unless the cells may hold spaces: that is, under a header,
    /// or when the name comes first.
    pub fn detect<'a>(mut lines: impl Iterator<Item = &'a str> + Clone) -> Self {
        const TAB: usize = 3;
        const WHITESPACE: usize = 4;
        let mut all =
            vec![Self::csv(b','), Self::csv(b';'), Self::csv(b'|'), Self::csv(b'\t'), Self::Whitespace];
        let mut splits = |candidate: usize, line: &str, is_right: fn(&Row) -> bool| {
            all[candidate].split(0, line).is_some_and(|row| row.cells.len() > 1 && is_right(&row))
        };
        let by_address_or_header = lines.clone().take(MAX_SAMPLED_LINES).find_map(|line| {
            let starts_with_address = line.split_whitespace().next().is_some_and(is_address);
            (0..=WHITESPACE)
                .filter(|&each| each != TAB || !starts_with_address)
                .find(|&each| splits(each, line, |row| row.cells.iter().any(|cell| is_address(cell))))
                .or_else(|| (0..=TAB).find(|&each| splits(each, line, Row::is_header)))
        });
        let by_any_line = || lines.find_map(|line| (0..TAB).find(|&each| splits(each, line, |_| true)));
        let chosen = by_address_or_header.or_else(by_any_line).unwrap_or(WHITESPACE);
        all.swap_remove(chosen)
    }

    fn csv(separator: u8) -> Self {
        let reader = csv::ReaderBuilder::new()
            .delimiter(separator)
            .has_headers(false)
            .terminator(csv::Terminator::Any(b'\n'))
            .flexible(true)
            .from_reader(Cursor::default());
        Self::Csv(separator.into(), reader.into())
    }

    /// `None` if all of its cells are empty.
    pub fn split(&mut self, number: usize, line: &str) -> Option<Row> {
        let Self::Csv(separator, reader) = self else {
            let words = line.split('#').next().unwrap_or_default().split_whitespace();
            return row(number, words.map(str::to_owned), false);
        };
        let end = line.match_indices(*separator).nth(MAX_SEPARATORS).map_or(line.len(), |(at, _)| at);
        // Seeking resets the reader. It comes first, since the first seek also reads a header.
        reader.seek_raw(SeekFrom::Start(0), csv::Position::new()).ok()?;
        *reader.get_mut() = Cursor::new(standardise(&line[..end], *separator) + "\n");
        let mut record = csv::StringRecord::new();
        reader.read_record(&mut record).ok()?;
        let cells = record.iter().map(|cell| {
            let text = cell.split(COMMENT).next().unwrap_or(cell);
            text.replace(QUOTED_SEPARATOR, &separator.to_string()).trim().to_owned()
        });
        row(number, cells, record.as_slice().ends_with('\n'))
    }
}

fn row(line: usize, mut all: impl Iterator<Item = String>, has_open_quote: bool) -> Option<Row> {
    let cells = Vec::from_iter(all.by_ref().take(MAX_COLUMNS));
    let is_truncated = all.any(|cell| !cell.is_empty());
    cells.iter().any(|cell| !cell.is_empty()).then_some(Row { line, cells, has_open_quote, is_truncated })
}

/// CSV that is typed by hand may have spaces before a quoted cell, ` # a comment` after a cell, and quotes inside
/// one, as in `racks="1,2"`. The standard has none of these.
fn standardise(line: &str, separator: char) -> String {
    let parts = line.split('"').enumerate().map(|(index, part)| {
        if index % 2 == 1 {
            return part.replace(separator, QUOTED_SEPARATOR);
        }
        let trimmed = part.trim_end_matches(|each: char| each.is_whitespace() && each != separator);
        let precedes_cell = trimmed.ends_with(separator) || (index == 0 && trimmed.is_empty());
        if precedes_cell { trimmed } else { part }.replace(" # ", COMMENT)
    });
    Vec::from_iter(parts).join("\"")
}
