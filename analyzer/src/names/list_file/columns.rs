//! Which columns of a sheet hold a worker's name and its addresses. All others are labels.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};

use super::heading::{self, Heading};
use super::row::{Row, holds_address, is_address_like};
use crate::text::listed_up_to;

pub struct Columns {
    pub header: Row,
    /// Without one, workers are named by their addresses.
    pub name: Option<usize>,
    pub addresses: Vec<usize>,
    pub macs: Vec<usize>,
}

/// A header, and the first rows under it.
struct Sheet<'a> {
    header: &'a Row,
    headings: Vec<Heading>,
    rows: Vec<&'a Row>,
}

impl Columns {
    /// The headings decide. `rows` tell `rail` with a number in it from `rail` with an address.
    pub fn choose(header: Row, rows: &[Row]) -> Result<Self> {
        ensure!(!header.is_truncated, "more than the limit of 256 columns; leave some out");
        let rows = rows.iter().filter(|row| row.cells != header.cells).collect();
        let sheet = Sheet { header: &header, headings: header.headings().collect(), rows };
        let macs = sheet.columns(|_, heading| heading == Heading::Mac);
        let addresses = sheet.addresses(!macs.is_empty())?;
        let name = sheet.name(&addresses)?;
        Ok(Self { header, name, addresses, macs })
    }
}

impl Sheet<'_> {
    fn columns(&self, is_wanted: impl Fn(usize, Heading) -> bool) -> Vec<usize> {
        (0..self.headings.len()).filter(|&column| is_wanted(column, self.headings[column])).collect()
    }

    fn cells(&self, column: usize) -> impl Iterator<Item = &str> {
        self.rows.iter().map(move |row| row.cell(column)).filter(|cell| !cell.is_empty())
    }

    fn has_addresses(&self, column: usize) -> bool {
        self.cells(column).any(holds_address)
    }

    fn named(&self, columns: &[usize]) -> String {
        listed_up_to(8, columns.iter().map(|&column| format!("{:?}", self.header.cell(column))))
    }

    fn addresses(&self, has_macs: bool) -> Result<Vec<usize>> {
        let own = self.columns(|column, heading| match heading {
            Heading::Address | Heading::Agent => {
                self.has_addresses(column) || self.cells(column).next().is_none()
            }
            Heading::Nic => self.has_addresses(column),
            _ => false,
        });
        if own.iter().any(|&column| self.has_addresses(column)) {
            return Ok(own);
        }
        // Host names or mistakes, which reading the rows will show.
        let promised = self.columns(|_, heading| heading == Heading::Address);
        let holding = |is_wanted: fn(Heading) -> bool| {
            self.columns(|column, heading| is_wanted(heading) && self.has_addresses(column))
        };
        if !promised.is_empty() {
            return Ok(promised);
        }
        let mut likeliest =
            [holding(|it| it == Heading::Unknown || it.is_name()), holding(|it| it == Heading::Subnet)]
                .into_iter()
                .find(|columns| !columns.is_empty())
                .unwrap_or_default();
        if likeliest.is_empty() && !has_macs {
            let is_mistyped = |column, heading| {
                !matches!(heading, Heading::Other | Heading::Switch)
                    && self.cells(column).any(is_address_like)
            };
            likeliest = self.columns(is_mistyped);
            ensure!(
                !likeliest.is_empty(),
                "none of the columns {} holds the workers' own addresses; give that one the heading `address`",
                self.named(&self.columns(|column, _| !self.header.cell(column).is_empty()))
            );
        }
        ensure!(
            likeliest.len() <= 1,
            "any of the columns {} may hold the workers' own addresses; put `IP` in the heading of each that does",
            self.named(&likeliest)
        );
        Ok(likeliest)
    }

    fn name(&self, addresses: &[usize]) -> Result<Option<usize>> {
        let is_free = |column| !addresses.contains(&column) && self.cells(column).next().is_some();
        let rank = |column: usize| match self.headings[column] {
            Heading::Name(rank) if is_free(column) => Some(rank),
            _ => None,
        };
        let best = (0..self.headings.len()).filter_map(rank).min();
        let is_of_switches = addresses.iter().all(|&column| self.headings[column] == Heading::Agent);
        let switches = self.columns(|column, heading| heading == Heading::Switch && is_free(column));
        let candidates = if best.is_some() {
            self.columns(|column, _| rank(column) == best)
        } else if is_of_switches && !switches.is_empty() {
            switches
        } else if addresses.iter().any(|&column| heading::is_plain_address(self.header.cell(column))) {
            Vec::new()
        } else {
            self.name_under_unknown_heading(is_free)?
        };
        match candidates[..] {
            [] => Ok(None),
            [only] => Ok(Some(only)),
            _ => bail!(
                "any of the columns {} may hold the workers' names; give the right one the heading `name`",
                self.named(&candidates)
            ),
        }
    }

    /// The header may be in another language. A column whose values repeat may as well hold racks or models.
    fn name_under_unknown_heading(&self, is_free: impl Fn(usize) -> bool) -> Result<Vec<usize>> {
        let unknown = self.columns(|column, heading| {
            heading == Heading::Unknown && is_free(column) && !self.has_addresses(column)
        });
        if let [only] = unknown[..] {
            ensure!(
                BTreeSet::from_iter(self.cells(only)).len() == self.cells(only).count(),
                "the column {} may hold the workers' names, or a label; give the names the heading `name`",
                self.named(&unknown)
            );
        }
        Ok(unknown)
    }
}
