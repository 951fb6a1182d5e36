//! The flags of the store, and opening it for a run.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::{Args, ValueHint};
use rocemon_engine::track::Memory;

use crate::model::Name;
use crate::store::{Access, Author, Location, Retention, Store, Writer, is_unreachable};
use crate::text::values;

const MIN_LIMIT: u64 = 1_000_000;

#[derive(Clone, Args)]
pub struct StoreFlag {
    /// An SQLite file, or http(s)://HOST:PORT/DATABASE for ClickHouse [default: that of `live`, in the state folder; `replay` has none]
    #[arg(long, value_name = "FILE|URL", value_hint = ValueHint::FilePath, help_heading = "Store")]
    store: Option<OsString>,
}

impl StoreFlag {
    pub fn named(&self) -> Result<Option<Location>> {
        self.store.clone().map(Location::parse).transpose()
    }

    pub fn for_reading(&self) -> Result<Location> {
        self.named()?.map_or_else(Location::default_for_reading, Ok)
    }
}

#[derive(Clone, Args)]
#[command(next_help_heading = "Store")]
pub struct StoreFlags {
    #[command(flatten)]
    pub store: StoreFlag,
    /// Store nothing
    #[arg(long)]
    pub no_store: bool,
    /// Delete the oldest records to keep the file under this size
    #[arg(long, value_name = "SIZE", default_value = "1GB", value_parser = limit)]
    store_limit: u64,
    /// How long diagnoses, incidents and step times are kept; evidence, for a day at most
    #[arg(long, value_name = "TIME", default_value = "90d", value_parser = values::positive_duration)]
    store_keep: Duration,
    /// What this collector is called in the store and in alerts [default: the host's name]
    #[arg(long, value_name = "NAME", value_parser = name)]
    pub collector: Option<Name>,
}

fn limit(text: &str) -> Result<u64, &'static str> {
    Some(values::size(text)?).filter(|&bytes| bytes >= MIN_LIMIT).ok_or("it must be at least 1MB")
}

fn name(text: &str) -> Result<Name, &'static str> {
    let is_name = (1..=255).contains(&text.len()) && !text.contains(char::is_control);
    is_name.then(|| text.into()).ok_or("expected a name of up to 255 bytes, on one line")
}

/// How a run is to be stored.
pub struct Storing {
    flags: StoreFlags,
    pub author: Author,
}

/// A store that is ready for its thread.
pub struct Opened {
    store: Store,
    location: Location,
    author: Author,
    retention: Retention,
    pub memory: Memory,
}

impl StoreFlags {
    /// `source` is what a live run watches. Only such a run has a store by default, and takes up where it left off.
    pub fn storing(self, source: Option<String>) -> Storing {
        let host = || rustix::system::uname().nodename().to_string_lossy().into();
        Storing {
            author: Author { collector: self.collector.clone().unwrap_or_else(host), source },
            flags: self,
        }
    }
}

impl Storing {
    /// What makes the IDs of diagnoses its own. A capture has the same ones on every host.
    pub fn salt(&self) -> String {
        match &self.author {
            Author { collector, source: Some(source) } => format!("{collector} {source}"),
            _ => self.flags.collector.as_deref().unwrap_or_default().to_owned(),
        }
    }

    /// A store that the user has named must open. The default one may fail, which goes into `notes`.
    pub fn open(&self, notes: &mut Vec<String>) -> Result<Option<Opened>> {
        match self.flags.store.named()? {
            _ if self.flags.no_store => Ok(None),
            Some(location) => self.open_at(location, notes).map(Some),
            None if self.author.source.is_none() => Ok(None),
            None => {
                let opened =
                    Location::default_for_writing().and_then(|location| self.open_at(location, notes));
                Ok(opened.map_err(|error| notes.push(format!("Keeping no history: {error:#}."))).ok())
            }
        }
    }

    fn open_at(&self, location: Location, notes: &mut Vec<String>) -> Result<Opened> {
        let mut store = Store::open(&location, Access::Write)?;
        let memory = match store.memory(&self.author) {
            Err(error) if is_unreachable(&error) => {
                notes.push(format!(
                    "The store {location} was down at the start, so an open fault may page again: {error}."
                ));
                Memory::default()
            }
            memory => memory.with_context(|| format!("cannot read the store {location}"))?,
        };
        let retention = Retention { keep: self.flags.store_keep, bytes: self.flags.store_limit };
        Ok(Opened { store, location, author: self.author.clone(), retention, memory })
    }
}

impl Opened {
    pub fn start(self, notify: impl Fn(String) + Send + 'static) -> Result<Writer> {
        Writer::start(self.store, self.location, self.author, self.retention, notify)
    }
}
