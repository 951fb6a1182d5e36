//! One worker on each line: like `/etc/hosts`, or CSV as spreadsheets save it, with the columns in either order.

mod row;
mod splitter;

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};

use super::directory::{Directory, OnConflict};
use super::pattern::{Bits, Pattern, resembles_address};
use row::{Row, is_address_like};
use splitter::Splitter;

const MAX_HEADING_LEN: usize = 64;
/// Without this bound, a large file with no address in it would be held whole, at many times its size.
const MAX_PREAMBLE_ROWS: usize = 1000;

pub fn parse(text: &str, resolve: bool) -> Result<Directory> {
    let lines = text.lines().zip(1..).filter(|(text, _)| !text.trim_start().starts_with('#'));
    let mut splitter = Splitter::detect(lines.clone().map(|(text, _)| text));
    let is_csv = matches!(splitter, Splitter::Csv(..));
    let mut rows = lines.filter_map(|(text, line)| splitter.split(line, text)).peekable();

    // Titles and a header can only come before the first address.
    let before_address = std::iter::from_fn(|| rows.next_if(|row| !row.has_address()));
    let mut preamble: Vec<Row> = before_address.take(MAX_PREAMBLE_ROWS).collect();
    let header = preamble.iter().position(Row::is_header).and_then(|at| preamble.drain(..=at).next_back());
    // With `resolve`, a row without an address may hold a host name.
    if header.is_none() && is_csv && rows.peek().is_some() && !resolve {
        preamble.retain(|row| !row.is_title() || row.has_open_quote);
    }

    let address_column = header.as_ref().and_then(Row::address_column);
    let name_column = header.as_ref().and_then(Row::name_column);
    let mut list =
        List { directory: Directory::default(), is_csv, header, address_column, name_column, resolve };
    for row in preamble.into_iter().chain(rows) {
        list.add(&row).with_context(|| format!("line {}", row.line))?;
    }
    Ok(list.directory)
}

/// The column and the text of a cell that is not empty.
type Cell<'a> = (usize, &'a str);

struct List {
    directory: Directory,
    is_csv: bool,
    header: Option<Row>,
    address_column: Option<usize>,
    name_column: Option<usize>,
    resolve: bool,
}

impl List {
    fn add(&mut self, row: &Row) -> Result<()> {
        if self.header.as_ref().is_some_and(|header| header.cells == row.cells) {
            return Ok(());
        }
        ensure!(!row.has_open_quote, "a quote is not closed on its line");
        let (hosts, mut others) = self.partition_hosts(row)?;
        let mut addresses = Vec::new();
        for (_, host) in &hosts {
            addresses.extend(Bits::addresses(host, self.resolve)?);
        }

        let (_, first_host) = hosts[0];
        let name = match others.iter().position(|&cell| self.is_name(cell)) {
            Some(position) => others.remove(position).1,
            None if !is_address_like(first_host) || self.has_only_labels() => first_host,
            None => bail!("{first_host:?} has no name beside it"),
        };
        let worker = self.directory.add_worker(name, self.labels(&others))?;
        // A real /etc/hosts repeats addresses, and its first line counts.
        let conflict = if self.is_csv { OnConflict::Refuse } else { OnConflict::KeepFirst };
        addresses.into_iter().try_for_each(|address| {
            self.directory.add_rule(worker, &Pattern { address, ..Pattern::default() }, row.line, conflict)
        })
    }

    /// Returns the cells that hold addresses or a host name (at least one), and then the other cells.
    fn partition_hosts<'a>(&self, row: &'a Row) -> Result<(Vec<Cell<'a>>, Vec<Cell<'a>>)> {
        let cells = row.cells.iter().map(String::as_str).enumerate().filter(|(_, text)| !text.is_empty());
        let (mut hosts, mut others): (Vec<_>, Vec<_>) = cells.partition(|&cell| self.is_address(cell));
        if hosts.is_empty() {
            ensure!(self.header.is_none(), "the address is missing");
            // Prefer a mistyped address, so that it gets reported. Otherwise the first cell is a host name.
            let position = others.iter().position(|(_, text)| resembles_address(text)).unwrap_or(0);
            hosts.push(others.remove(position));
        }
        Ok((hosts, others))
    }

    fn is_address(&self, (column, text): Cell<'_>) -> bool {
        Some(column) == self.address_column
            || (Some(column) != self.name_column && Bits::literal_address(text).is_some())
    }

    fn is_name(&self, (column, text): Cell<'_>) -> bool {
        match self.name_column {
            Some(own) => column == own,
            None if self.has_only_labels() => false,
            None => self.is_csv || !text.contains('='),
        }
    }

    /// A header with no name column, such as `address,leaf,rank`.
    fn has_only_labels(&self) -> bool {
        self.header.is_some() && self.name_column.is_none()
    }

    /// Cells under a heading, or else those written as `leaf=3`. The rest are aliases and remarks.
    fn labels(&self, cells: &[Cell<'_>]) -> BTreeMap<String, String> {
        let label = |&(column, cell): &Cell<'_>| {
            let heading = self.header.as_ref().and_then(|header| header.cells.get(column));
            let heading = heading.filter(|heading| (1..=MAX_HEADING_LEN).contains(&heading.len()));
            let (key, value) = heading.map(|heading| (heading.as_str(), cell)).or(cell.split_once('='))?;
            Some((key.to_lowercase(), value.to_owned()))
        };
        cells.iter().filter_map(label).collect()
    }
}
