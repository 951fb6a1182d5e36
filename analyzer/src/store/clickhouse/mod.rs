//! The store on a ClickHouse server. The SQL is what both 18.16 and current releases take.

mod row_binary;
mod server;

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};

use self::server::{Cause, Refusal, Server};
pub use self::server::{PASSWORD_VARIABLE, Url};
use super::tables::{self, Row, Select, Table, Type, Value, names};
use super::{Access, Database, Retention, Rows, VERSION};
use crate::model::Timestamp;
use crate::text::{joined, listed};

const EXPIRY_PERIOD: Duration = Duration::from_secs(3600);

pub struct ClickHouse {
    server: Server,
    access: Access,
    /// The tables are there, and of a version that this release knows.
    is_ready: bool,
    expired_at: Option<Instant>,
}

/// Whether an error says only that the server is down just now.
pub fn is_unreachable(error: &anyhow::Error) -> bool {
    Refusal::is(error, Cause::Unreachable)
}

/// Rows expire a partition at a time.
fn partition_s(table: &Table) -> i64 {
    if table.is_evidence { 3600 } else { 24 * 3600 }
}

/// Text goes as hexadecimal digits, so that nothing in it can be taken for SQL.
fn literal(value: &Value) -> String {
    let hex =
        |bytes: &[u8]| format!("unhex('{}')", joined("", bytes.iter().map(|byte| format!("{byte:02x}"))));
    match value {
        Value::Integer(number) => number.to_string(),
        Value::Real(number) => number.to_string(),
        Value::Text(text) => hex(text.as_bytes()),
        Value::Bytes(bytes) => hex(bytes),
    }
}

impl ClickHouse {
    /// A writer goes on without a server that is down, and gets ready once it is back.
    pub fn open(url: &Url, access: Access) -> Result<Self> {
        let mut store = Self { server: Server::new(url.clone()), access, is_ready: false, expired_at: None };
        match store.get_ready() {
            Err(error) if access == Access::Read || !is_unreachable(&error) => Err(error),
            _ => Ok(store),
        }
    }

    fn name(&self, table: &str) -> String {
        format!("`{}`.{table}", self.server.url.database)
    }

    fn query(
        &self,
        sql: &str,
        columns: &[(&str, Type)],
        each: &mut dyn FnMut(Row) -> ControlFlow<()>,
    ) -> Result<()> {
        let mut response = self.server.ask(&format!("{sql} FORMAT RowBinary"), None)?;
        while row_binary::read(&mut response, columns)?.is_some_and(|row| each(row).is_continue()) {}
        Ok(())
    }

    /// Of a query with one column of numbers.
    fn numbers(&self, sql: &str) -> Result<Vec<i64>> {
        let mut numbers = Vec::new();
        self.query(sql, &[("", Type::Integer)], &mut |row| {
            numbers.extend(row[0].as_number::<i64>());
            if numbers.len() < 1 << 16 { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })?;
        Ok(numbers)
    }

    fn send(&self, table: &str, columns: &[(&str, Type)], rows: &[u8]) -> Result<()> {
        let sql = format!("INSERT INTO {} ({}) FORMAT RowBinary", self.name(table), names(columns));
        self.server.ask(&sql, Some(rows)).map(drop)
    }

    fn get_ready(&mut self) -> Result<()> {
        if self.is_ready {
            return Ok(());
        }
        let version = match self.numbers(&format!("SELECT version FROM {}", self.name("version"))) {
            Err(error) if Refusal::is(&error, Cause::Missing) => None,
            versions => versions?.into_iter().max(),
        };
        ensure!(
            version <= Some(VERSION.into()),
            "a later release of rocemon has made it, and it is left as it is; upgrade, or name another database"
        );
        match (version, self.access) {
            (None, Access::Read) => bail!("it has none of rocemon's tables; the first collector makes them"),
            (None, Access::Write) => self.create()?,
            // No rows, so that a missing right shows at the start.
            (Some(_), Access::Write) => self.send(tables::DIAGNOSES.name, tables::DIAGNOSES.columns, &[])?,
            (Some(_), Access::Read) => {}
        }
        self.is_ready = true;
        Ok(())
    }

    /// The version comes last, so that a start that is cut short is done again.
    fn create(&self) -> Result<()> {
        let (run, database) =
            (|sql: String| self.server.ask(&sql, None).map(drop), &self.server.url.database);
        if self
            .numbers(&format!("SELECT toInt64(1) FROM system.databases WHERE name = '{database}'"))?
            .is_empty()
        {
            run(format!("CREATE DATABASE IF NOT EXISTS `{database}`"))?;
        }
        let column = |&(name, kind): &(&str, Type)| match kind {
            Type::Integer => format!("{name} Int64"),
            Type::Real => format!("{name} Float64"),
            Type::Text | Type::Bytes => format!("{name} String"),
        };
        for table in tables::ALL {
            run(format!(
                "CREATE TABLE IF NOT EXISTS {} ({}, written UInt64 DEFAULT toUInt64(now())) \
                 ENGINE = ReplacingMergeTree(written) PARTITION BY intDiv(written, {}) ORDER BY ({})",
                self.name(table.name),
                listed(table.columns.iter().map(column)),
                partition_s(table),
                table.key()
            ))?;
        }
        run(format!(
            "CREATE TABLE IF NOT EXISTS {} (version Int64) ENGINE = ReplacingMergeTree ORDER BY version",
            self.name("version")
        ))?;
        self.send("version", &[("version", Type::Integer)], &i64::from(VERSION).to_le_bytes())
    }

    /// By the server's clock, so that a collector with a wrong one cannot empty the store.
    fn drop_partitions(&self, table: &Table, keep: Duration) -> Result<()> {
        let old = self.numbers(&format!(
            "SELECT DISTINCT toInt64OrZero(partition) AS number FROM system.parts \
             WHERE database = '{}' AND table = '{}' AND active AND number > 0 AND (number + 1) * {} < toInt64(now()) - {}",
            self.server.url.database,
            table.name,
            partition_s(table),
            keep.as_secs()
        ))?;
        let drop_one = |number| {
            self.server.ask(&format!("ALTER TABLE {} DROP PARTITION {number}", self.name(table.name)), None)
        };
        old.into_iter().try_for_each(|number| drop_one(number).map(drop))
    }

    /// After a failure, the server may come back empty, or upgraded.
    fn attempt(&mut self, work: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        self.get_ready().and_then(|()| work(self)).inspect_err(|_| self.is_ready = false)
    }
}

impl Database for ClickHouse {
    fn insert(&mut self, tables: Vec<(&'static Table, Rows<'_>)>, _: Timestamp) -> Result<()> {
        self.attempt(|store| {
            for (table, rows) in tables {
                let mut body = Vec::new();
                rows.for_each(|row| row_binary::write(&row, &mut body));
                if !body.is_empty() {
                    store.send(table.name, table.columns, &body)?;
                }
            }
            Ok(())
        })
    }

    /// Rows are replaced only in time. Evidence never changes, and its readers count a second copy as none.
    fn select(&mut self, select: &Select, each: &mut dyn FnMut(Row) -> ControlFlow<()>) -> Result<()> {
        let from = self.name(select.table.name) + if select.table.is_evidence { "" } else { " FINAL" };
        self.attempt(|store| store.query(&select.sql(&from, literal), select.columns, each))
    }

    /// It is enough that one writer has the right.
    fn expire(&mut self, retention: Retention, _: Timestamp) -> Result<()> {
        if !self.is_ready || self.expired_at.is_some_and(|time| time.elapsed() < EXPIRY_PERIOD) {
            return Ok(());
        }
        self.expired_at = Some(Instant::now());
        match tables::ALL.iter().try_for_each(|table| self.drop_partitions(table, retention.of(table))) {
            Err(error) if Refusal::is(&error, Cause::Right) => {
                log::info!("leaving old rows to others: {error}")
            }
            result => result?,
        }
        Ok(())
    }
}
