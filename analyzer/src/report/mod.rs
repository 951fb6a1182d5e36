//! A snapshot as text, JSON, CSV or HTML.

mod csv;
pub mod html;
mod status;
#[cfg(test)]
mod tests;
mod text;

use std::io::{self, BufWriter, Write};

use crate::model::Snapshot;
use crate::text::plural;
pub use status::status_line;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, serde::Deserialize, serde::Serialize,
)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    #[default]
    Text,
    Json,
    Csv,
    Html,
}

/// The table that a CSV report holds.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, serde::Deserialize, serde::Serialize,
)]
#[serde(rename_all = "kebab-case")]
pub enum Table {
    #[default]
    Workers,
    Flows,
    Incidents,
}

/// Text may hold colours: write it through `anstream`, which strips them unless the output is a terminal.
pub fn write(snapshot: &Snapshot, format: Format, table: Table, out: &mut dyn Write) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(64 << 10, out);
    match format {
        Format::Text => out.write_all(text::render(snapshot).as_bytes())?,
        Format::Json => {
            serde_json::to_writer(&mut out, snapshot)?;
            writeln!(out)?;
        }
        Format::Html => out.write_all(html::render(snapshot).as_bytes())?,
        Format::Csv => csv::write(snapshot, table, &mut out)?,
    }
    out.flush()
}

/// For stderr, when a CSV table is capped: unlike text and JSON, CSV has no place for such a note.
pub fn csv_omissions(snapshot: &Snapshot, table: Table) -> Option<String> {
    let (omitted, row) = match table {
        Table::Workers => return None,
        Table::Flows => (snapshot.totals.flows.saturating_sub(snapshot.all_flows().count() as u64), "flow"),
        Table::Incidents => (snapshot.incidents_omitted, "incident"),
    };
    (omitted > 0).then(|| format!("the table is capped, and leaves out {}", plural(omitted, row)))
}
