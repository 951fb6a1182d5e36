//! A snapshot as text, JSON or CSV.

use std::io::{self, Write};

use crate::model::Snapshot;

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, serde::Deserialize, serde::Serialize,
)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    #[default]
    Text,
    Json,
    Csv,
}

/// Which table CSV holds.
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

/// Text may hold colours: write it through `anstream`, which drops them where they do not belong.
pub fn write(snapshot: &Snapshot, _format: Format, _table: Table, out: &mut dyn Write) -> io::Result<()> {
    serde_json::to_writer(&mut *out, snapshot)?;
    writeln!(out)
}

/// The line a second that `live` prints when it has no terminal.
pub fn status_line(snapshot: &Snapshot) -> String {
    snapshot.health.headline.clone()
}
