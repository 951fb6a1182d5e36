//! What outlasts a run: diagnoses, incidents, evidence and step times. `docs/history.md` describes it for users.
//!
//! | Module | Holds |
//! |---|---|
//! | `tables` | The one set of tables, as data |
//! | `sqlite`, `clickhouse` | The two engines behind [`Database`] |
//! | `rows`, `read`, `evidence` | Records as rows, and back |
//! | `quota`, `backlog`, `writer` | Which incidents are stored, the bounded queue, and the thread that empties it |
//! | `location` | Where a store is |

mod backlog;
mod clickhouse;
mod evidence;
mod location;
mod quota;
mod read;
mod rows;
mod sqlite;
mod tables;
#[cfg(test)]
mod tests;
mod writer;

use std::ops::ControlFlow;
use std::time::Duration;

use anyhow::Result;
pub use clickhouse::{PASSWORD_VARIABLE, is_unreachable};
pub use evidence::{Arrival, Batch};
pub use location::Location;
pub use read::{Span, StoredDiagnosis, StoredSteps};
pub use writer::Writer;

use self::tables::{Row, Select, Table};
use crate::model::{Name, Timestamp};

/// Of the tables. A store with a higher one is refused.
const VERSION: u32 = 1;

/// What an engine must do. It knows nothing of what the rows mean.
trait Database: Send {
    /// In the order given. A row replaces the one with the same key, so a batch written twice counts once.
    fn insert(&mut self, tables: Vec<(&'static Table, Rows<'_>)>, now: Timestamp) -> Result<()>;

    fn select(&mut self, select: &Select, each: &mut dyn FnMut(Row) -> ControlFlow<()>) -> Result<()>;

    /// Rows age from when they were written, so an old capture is not expired on arrival.
    fn expire(&mut self, retention: Retention, now: Timestamp) -> Result<()>;
}

type Rows<'a> = Box<dyn Iterator<Item = Row> + 'a>;

pub struct Store {
    database: Box<dyn Database>,
    /// Rows that were read, and made no sense.
    pub skipped: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    /// The store is made if it is not there.
    Write,
}

impl Store {
    pub fn open(location: &Location, access: Access) -> Result<Self> {
        let database = match location {
            Location::File(path) => {
                sqlite::Sqlite::open(path, access).map(|it| Box::new(it) as Box<dyn Database>)
            }
            Location::Server(url) => clickhouse::ClickHouse::open(url, access).map(|it| Box::new(it) as _),
        };
        let database =
            anyhow::Context::with_context(database, || format!("cannot use the store {location}"))?;
        Ok(Self { database, skipped: 0 })
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Retention {
    pub keep: Duration,
    pub bytes: u64,
}

impl Retention {
    const EVIDENCE: Duration = Duration::from_secs(24 * 3600);

    fn of(self, table: &Table) -> Duration {
        if table.is_evidence { self.keep.min(Self::EVIDENCE) } else { self.keep }
    }
}

/// Whose rows they are.
#[derive(Clone, Debug)]
pub struct Author {
    pub collector: Name,
    /// What it watches, which tells two processes on one host apart. Only the same source takes an open diagnosis up
    /// again, and a recording has none.
    pub source: Option<String>,
}
