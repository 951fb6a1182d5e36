//! One worker or switch on each line: like `/etc/hosts`, or CSV as spreadsheets save it.

mod columns;
mod heading;
mod row;
mod splitter;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use foldhash::HashMap;

use super::directory::{Directory, OnConflict, WorkerIndex};
use super::mac;
use super::pattern::{Bits, Pattern, resembles_address};
use crate::model::Mac;
use columns::Columns;
use heading::Heading;
use row::{MAX_HEADING_LEN, Row, is_address, is_address_like};
use splitter::Splitter;

/// Without this bound, a large file with no address in it would be held whole, at many times its size.
const MAX_PREAMBLE_ROWS: usize = 1000;
/// How many rows show what each column holds.
const MAX_SAMPLED_ROWS: usize = 1000;

pub fn parse(text: &str, resolve: bool) -> Result<Directory> {
    // A list that was copied from a ticket may still be in its code fence.
    let is_comment = |text: &str| ["#", "```"].iter().any(|start| text.trim_start().starts_with(start));
    let lines = text.lines().zip(1..).filter(|(text, _)| !is_comment(text));
    let mut splitter = Splitter::detect(lines.clone().map(|(text, _)| text));
    let is_csv = matches!(splitter, Splitter::Csv(..));
    let mut rows = lines.filter_map(|(text, line)| splitter.split(line, text)).peekable();

    // Titles and a header can only come before the first address.
    let before_address = std::iter::from_fn(|| rows.next_if(|row| !row.has_address()));
    let mut first: Vec<Row> = before_address.take(MAX_PREAMBLE_ROWS).collect();
    // With `resolve`, a row without an address may hold a host name.
    let may_have_titles = is_csv && rows.peek().is_some() && !resolve;
    let header = find_header(&first, rows.peek().filter(|_| is_csv || !resolve), may_have_titles)
        .and_then(|at| first.drain(..=at).next_back());
    if header.is_none() && may_have_titles {
        first.retain(|row| !row.is_title() || row.has_open_quote);
    }
    first.extend(rows.by_ref().take(MAX_SAMPLED_ROWS));

    let choose = |header: Row| {
        let line = header.line;
        Columns::choose(header, &first).with_context(|| format!("line {line}"))
    };
    let columns = header.filter(|_| !first.is_empty()).map(choose).transpose()?;
    let mut list = List { directory: Directory::default(), is_csv, resolve, remarks: HashMap::default() };
    for row in first.into_iter().chain(rows) {
        list.add(&row, columns.as_ref()).with_context(|| format!("line {}", row.line))?;
    }
    Ok(list.directory)
}

/// The row of `preamble` that looks most like a header. A title may speak of addresses too.
fn find_header(preamble: &[Row], next: Option<&Row>, may_have_titles: bool) -> Option<usize> {
    let likeness = |row: &Row| {
        let (has_address, has_name) = (row.is_header(), row.headings().any(Heading::is_name));
        let is_as_wide = next.is_some_and(|next| row.filled().count() >= next.filled().count().max(2));
        let is_unknown_header = may_have_titles && row.is_title() && !row.has_open_quote;
        let is_lone_title = row.filled().count() == 1 && next.is_some_and(|next| next.filled().count() > 1);
        // In a list of host names, `agent-1` is one of them.
        let is_plain = || row.filled().any(|(_, cell)| heading::is_plain_address(cell));
        let is_host = next.is_none() && !has_name && !is_plain();
        let is_header =
            has_address && !is_lone_title && !is_host || is_as_wide && (has_name || is_unknown_header);
        is_header.then_some((has_address && has_name, is_as_wide, has_address, has_name))
    };
    let candidates = preamble.iter().enumerate().filter_map(|(at, row)| Some((likeness(row)?, Reverse(at))));
    candidates.max().map(|(_, Reverse(at))| at)
}

struct List {
    directory: Directory,
    is_csv: bool,
    resolve: bool,
    /// With no header: the word after each worker's name on its first line, and that line.
    remarks: HashMap<WorkerIndex, (Box<str>, usize)>,
}

/// What one row says.
#[derive(Default)]
struct Entry<'a> {
    name: &'a str,
    /// IP addresses, subnets and host names.
    hosts: Vec<&'a str>,
    macs: Vec<Mac>,
    labels: BTreeMap<String, String>,
    /// A cell that could as well be the name.
    remark: Option<&'a str>,
}

impl List {
    fn add(&mut self, row: &Row, columns: Option<&Columns>) -> Result<()> {
        if columns.is_some_and(|columns| columns.header.cells == row.cells) {
            return Ok(());
        }
        ensure!(!row.has_open_quote, "a quote is not closed on its line");
        let entry = match columns {
            Some(columns) => Entry::by_columns(row, columns, self.resolve)?,
            None => Entry::by_content(row, self.is_csv),
        };
        let mut addresses = Vec::new();
        for host in &entry.hosts {
            addresses.extend(Bits::addresses(host, self.resolve)?);
        }
        if entry.name.is_empty() {
            let own = entry.hosts.first().map(|host| host.to_string());
            bail!(
                "{:?} has no name beside it",
                own.or(entry.macs.first().map(Mac::to_string)).unwrap_or_default()
            );
        }
        let worker = self.directory.add_worker(entry.name, entry.labels)?;
        if let Some(remark) = entry.remark {
            let (earlier, line) = self.remarks.entry(worker).or_insert((remark.into(), row.line));
            ensure!(
                **earlier == *remark,
                "the name may be {:?}, as on line {line}, or {remark:?}; add a header with `name` and `address` over \
                 their columns",
                entry.name
            );
        }
        entry.macs.into_iter().try_for_each(|mac| self.directory.add_mac(worker, mac))?;
        // A real /etc/hosts repeats addresses, and its first line counts.
        let conflict = if self.is_csv { OnConflict::Refuse } else { OnConflict::KeepFirst };
        Bits::without_their_subnets(addresses).into_iter().try_for_each(|address| {
            self.directory.add_rule(worker, &Pattern { address, ..Pattern::default() }, row.line, conflict)
        })
    }
}

impl<'a> Entry<'a> {
    fn by_columns(row: &'a Row, columns: &Columns, resolve: bool) -> Result<Self> {
        let mut entry = Self::default();
        let items = |of: &[usize]| Vec::from_iter(of.iter().flat_map(|&column| row::items(row.cell(column))));
        // Where a row has an address, its other cells may say `n/a` or `-`.
        let written = items(&columns.addresses);
        let macs =
            items(&columns.macs).into_iter().filter_map(|it| mac::parse(it).or_else(|| mac::from_digits(it)));
        entry.macs.extend(macs);
        let has_any = !entry.macs.is_empty() || written.iter().any(|item| is_address(item));
        let is_meant =
            |item: &&str| !has_any || is_address_like(item) || resolve && item.contains(char::is_numeric);
        written.into_iter().filter(is_meant).for_each(|item| entry.add_address(item));
        ensure!(has_any || !entry.hosts.is_empty(), "the address is missing");

        let first_host = entry.hosts.first().copied().unwrap_or_default();
        entry.name = match columns.name.map(|column| row.cell(column)) {
            Some(name) if !name.is_empty() || is_address_like(first_host) => name,
            _ => first_host,
        };
        let is_label = |&(column, _): &(usize, &str)| {
            Some(column) != columns.name && !columns.addresses.contains(&column)
        };
        for (column, cell) in row.filled().filter(is_label) {
            let heading =
                Some(columns.header.cell(column)).filter(|it| (1..=MAX_HEADING_LEN).contains(&it.len()));
            entry.add_label(heading.map(|heading| (heading, cell)).or(cell.split_once('=')));
        }
        Ok(entry)
    }

    /// The name is the first cell that is no address. Of the rest, those written as `leaf=3` are labels.
    fn by_content(row: &'a Row, is_csv: bool) -> Self {
        let mut entry = Self::default();
        let (mut hosts, mut others): (Vec<_>, Vec<_>) =
            row.filled().map(|(_, cell)| cell).partition(|it| is_address(it));
        if hosts.is_empty() {
            // Prefer a mistyped address, so that it gets reported. Otherwise the first cell is a host name.
            hosts.push(others.remove(others.iter().position(|text| resembles_address(text)).unwrap_or(0)));
        }
        entry.name = match others.iter().position(|cell| is_csv || !cell.contains('=')) {
            Some(position) => others.remove(position),
            None if is_address_like(hosts[0]) => "",
            None => hosts[0],
        };
        // In /etc/hosts the address comes first, and the words after the name are its aliases.
        let has_aliases = !is_csv && row.cell(0) == hosts[0];
        entry.remark = others.iter().copied().find(|cell| !has_aliases && !cell.contains('='));
        hosts.into_iter().for_each(|host| entry.add_address(host));
        others.into_iter().for_each(|cell| entry.add_label(cell.split_once('=')));
        entry
    }

    fn add_address(&mut self, text: &'a str) {
        match mac::parse(text) {
            Some(mac) => self.macs.push(mac),
            None => self.hosts.push(text),
        }
    }

    fn add_label(&mut self, label: Option<(&str, &str)>) {
        self.labels.extend(label.map(|(key, value)| (key.to_lowercase(), value.to_owned())));
    }
}
