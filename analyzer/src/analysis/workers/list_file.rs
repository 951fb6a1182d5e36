//! A worker a line: like `/etc/hosts`, or CSV as spreadsheets save it, with the columns in either order.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};

use super::directory::{Directory, OnClash};
use super::pattern::{Bits, Pattern, resembles_address};

const MOST_COLUMNS: usize = 256;
const LONGEST_HEADING: usize = 64;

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

struct Row {
    line: usize,
    cells: Vec<String>,
}

pub fn parse(text: &str, resolve: bool) -> Result<Directory> {
    let lines = text.lines().zip(1..).filter(|(text, _)| !text.trim_start().starts_with('#'));
    let separator = Separator::of(lines.clone().map(|(text, _)| text));
    let mut rows = lines.filter_map(|(text, line)| Row::new(line, separator.split(text))).peekable();

    // Titles and a header can only come before the first address.
    let mut preamble: Vec<Row> = std::iter::from_fn(|| rows.next_if(|row| !row.has_address())).collect();
    let header =
        preamble.iter().position(Row::is_header).and_then(|position| preamble.drain(..=position).next_back());
    if header.is_none() && separator != Separator::Space && rows.peek().is_some() && !resolve {
        preamble.retain(|row| !row.is_title() || row.has_open_quote());
    }

    let mut list = List { directory: Directory::default(), separator, header, resolve };
    for row in preamble.into_iter().chain(rows) {
        list.add(&row).with_context(|| format!("line {}", row.line))?;
    }
    Ok(list.directory)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Separator {
    Space,
    Csv(u8),
}

impl Separator {
    /// The first that sets an address apart in its line. Tabs are spaces, as in `/etc/hosts`, unless what they
    /// part may hold spaces: under a header, or with the name first.
    fn of<'a>(mut lines: impl Iterator<Item = &'a str> + Clone) -> Self {
        let frees_address = |separator: Self, line: &str| {
            let cells = separator.split(line);
            cells.len() > 1 && cells.iter().any(|cell| Bits::literal_address(cell).is_some())
        };
        let tabs = Self::Csv(b'\t');
        let csv = [b',', b';', b'|'].map(Self::Csv);
        let by_header = |line: &str| {
            let parts_header = |separator: &Self| {
                Row::new(0, separator.split(line)).is_some_and(|row| row.cells.len() > 1 && row.is_header())
            };
            csv.into_iter().chain([tabs]).find(parts_header)
        };
        let by_address = |line: &str| {
            let starts_with_address =
                line.split_whitespace().next().and_then(Bits::literal_address).is_some();
            let order = csv.into_iter().chain((!starts_with_address).then_some(tabs)).chain([Self::Space]);
            order.into_iter().find(|&separator| frees_address(separator, line))
        };
        (lines.clone().take(100).find_map(|line| by_address(line).or_else(|| by_header(line))))
            .or_else(|| {
                lines.find_map(|line| csv.into_iter().find(|separator| separator.split(line).len() > 1))
            })
            .unwrap_or(Self::Space)
    }

    fn split(self, line: &str) -> Vec<String> {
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

impl Row {
    fn new(line: usize, cells: Vec<String>) -> Option<Self> {
        cells.iter().any(|cell| !cell.is_empty()).then_some(Self { line, cells })
    }

    fn has_address(&self) -> bool {
        self.cells.iter().any(|cell| is_address_like(cell))
    }

    fn has_open_quote(&self) -> bool {
        self.cells.iter().any(|cell| cell.starts_with('"') && cell.matches('"').count() == 1)
    }

    fn is_header(&self) -> bool {
        !self.has_address() && self.column(&ADDRESS_HEADINGS).is_some()
    }

    /// A title, or a header in words that are not known here.
    fn is_title(&self) -> bool {
        let filled = self.cells.iter().filter(|cell| !cell.is_empty());
        filled.clone().count() == 1 || !filled.flat_map(|cell| cell.chars()).any(char::is_numeric)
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

fn is_address_like(cell: &str) -> bool {
    resembles_address(cell) || Bits::literal_address(cell).is_some()
}

struct List {
    directory: Directory,
    separator: Separator,
    header: Option<Row>,
    resolve: bool,
}

impl List {
    fn add(&mut self, row: &Row) -> Result<()> {
        if self.header.as_ref().is_some_and(|header| header.cells == row.cells) {
            return Ok(());
        }
        let is_csv = self.separator != Separator::Space;
        if is_csv && row.has_open_quote() {
            bail!("a quote is not closed on its line");
        }
        let filled = || row.cells.iter().map(String::as_str).enumerate().filter(|(_, cell)| !cell.is_empty());
        let column_of = |headings| self.header.as_ref().and_then(|header| header.column(headings));
        let (address_column, name_column) = (column_of(&ADDRESS_HEADINGS), column_of(&NAME_HEADINGS));

        let is_address = |column, cell| match address_column {
            Some(own) => {
                column == own || (Some(column) != name_column && Bits::literal_address(cell).is_some())
            }
            None => Bits::literal_address(cell).is_some(),
        };
        let (mut hosts, mut others): (Vec<_>, Vec<_>) =
            filled().partition(|&(at, cell)| is_address(at, cell));
        if hosts.is_empty() {
            ensure!(address_column.is_none(), "the address is missing");
            hosts.push(
                others.remove(others.iter().position(|(_, cell)| resembles_address(cell)).unwrap_or(0)),
            );
        }
        let mut addresses = Vec::new();
        for (_, host) in &hosts {
            addresses.extend(Bits::addresses(host, self.resolve)?);
        }

        let is_name = |&(column, cell): &(usize, &str)| {
            name_column.map_or(is_csv || !cell.contains('='), |own| column == own)
        };
        let name = match others.iter().position(is_name) {
            Some(position) => others.remove(position).1,
            None if !is_address_like(hosts[0].1) => hosts[0].1,
            None => bail!("{:?} has no name beside it", hosts[0].1),
        };
        let worker = self.directory.add_worker(name, self.labels(&others))?;
        // A real /etc/hosts repeats addresses, and its first line counts.
        let clash = if is_csv { OnClash::Refuse } else { OnClash::KeepFirst };
        addresses.into_iter().try_for_each(|address| {
            self.directory.add_rule(worker, &Pattern { address, ..Pattern::default() }, row.line, clash)
        })
    }

    /// Cells under a heading, or else those written as `leaf=3`. The rest are aliases and remarks.
    fn labels(&self, cells: &[(usize, &str)]) -> BTreeMap<String, String> {
        let label = |&(column, cell): &(usize, &str)| {
            let heading = self.header.as_ref().and_then(|header| header.cells.get(column));
            let heading = heading.filter(|heading| (1..=LONGEST_HEADING).contains(&heading.len()));
            let (key, value) = heading.map(|heading| (heading.as_str(), cell)).or(cell.split_once('='))?;
            Some((key.to_lowercase(), value.to_owned()))
        };
        cells.iter().filter_map(label).collect()
    }
}
