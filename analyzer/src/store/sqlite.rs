//! The store as one SQLite file, in WAL mode: a killed process loses nothing that it has written, and several can
//! share it.

use std::fs::{DirBuilder, File, Permissions};
use std::io::{ErrorKind, Read};
use std::ops::ControlFlow;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use rusqlite::types::{ToSqlOutput, ValueRef};
use rusqlite::{Connection, ErrorCode, OpenFlags, ToSql, TransactionBehavior, params_from_iter};

use super::tables::{self, Row, Select, Table, Type, Value, names};
use super::{Access, Database, Retention, Rows, VERSION};
use crate::model::Timestamp;
use crate::text::listed;

const APPLICATION_ID: [u8; 4] = *b"RoCE";
const LOCK_WAIT: Duration = Duration::from_secs(3);
/// A larger file would hold up the start. Its damage is found when a page is read.
const MAX_CHECKED_BYTES: u64 = 32 << 20;
const MAX_WAL_BYTES: u64 = 4 << 20;
const PAGE_BYTES: u64 = 4096;

const NOT_OURS: &str = "it is no store of rocemon's, and is left as it is; name another file with --store";
const DAMAGED: &str = "it is damaged, and is left as it is; move it away, and a new one is made";

/// What makes room, in this order, and how many rows go at a time. Evidence goes first, but a flood of incidents does
/// not take all of it.
const EVICTIONS: [(&Table, &str, u32); 5] = [
    (&tables::INTERVALS, "(SELECT count(*) FROM (SELECT 1 FROM intervals LIMIT 13)) = 13", 1),
    (&tables::INCIDENTS, "true", 256),
    (&tables::INTERVALS, "true", 1),
    (&tables::STEPS, "true", 256),
    (&tables::DIAGNOSES, "length(course) = 0", 16),
];

pub struct Sqlite {
    connection: Connection,
    is_damaged: bool,
}

impl Sqlite {
    pub fn open(path: &Path, access: Access) -> Result<Self> {
        // SQLite takes some relative names, such as `:memory:`, for something else.
        let path = &std::path::absolute(path)?;
        if access == Access::Write {
            create(path)?;
        }
        let length = check_header(path)?;
        if length == 0 {
            ensure!(access == Access::Write, "it is empty");
            std::fs::set_permissions(path, Permissions::from_mode(0o600))?;
        }
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let mut store = Self { connection: Connection::open_with_flags(path, flags)?, is_damaged: false };
        store.attempt(|connection| {
            connection.busy_timeout(LOCK_WAIT)?;
            connection.pragma_update(None, "temp_store", "MEMORY")?;
            connection.pragma_update(None, "query_only", access == Access::Read)?;
            check_version(pragma(connection, "user_version")?)?;
            if length <= MAX_CHECKED_BYTES {
                let verdict: String = connection.query_row("PRAGMA quick_check(1)", [], |row| row.get(0))?;
                ensure!(verdict == "ok", DAMAGED);
            }
            if access == Access::Write { prepare(connection) } else { Ok(()) }
        })?;
        Ok(store)
    }

    /// A file that has once shown damage is not touched again.
    fn attempt(&mut self, work: impl FnOnce(&mut Connection) -> Result<()>) -> Result<()> {
        ensure!(!self.is_damaged, DAMAGED);
        work(&mut self.connection).map_err(|error| {
            let Some(cause) = error.downcast_ref::<rusqlite::Error>() else { return error };
            match cause.sqlite_error_code() {
                Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
                    self.is_damaged = true;
                    anyhow!(DAMAGED)
                }
                Some(ErrorCode::DatabaseBusy) => anyhow!("another program keeps it locked"),
                _ => anyhow!("{cause}"),
            }
        })
    }
}

/// The file appears whole or not at all, also to another process that is starting.
fn create(path: &Path) -> Result<()> {
    let Some(folder) = path.parent().filter(|_| !path.exists()) else { return Ok(()) };
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let file = tempfile::NamedTempFile::new_in(folder)?.into_temp_path();
    create_tables(&mut Connection::open(&file)?)?;
    match file.persist_noclobber(path) {
        Err(failed) if failed.error.kind() != ErrorKind::AlreadyExists => Err(failed.error.into()),
        _ => Ok(()),
    }
}

/// Returns the file's length. It does without SQLite, which may write to a file that it only opens.
fn check_header(path: &Path) -> Result<u64> {
    let explain = |error: std::io::Error| match error.kind() {
        ErrorKind::NotFound => {
            anyhow!("there is no such file; `live` makes it, and so does `replay --store`")
        }
        ErrorKind::PermissionDenied => anyhow!("only its owner may read it; try sudo"),
        _ => error.into(),
    };
    let found = path.metadata().map_err(explain)?;
    ensure!(found.is_file(), "it is not a plain file");
    let mut header = Vec::new();
    File::open(path).map_err(explain)?.take(100).read_to_end(&mut header)?;
    // The offsets are those of https://sqlite.org/fileformat.html#the_database_header.
    match (header.get(60..64), header.get(68..72)) {
        _ if header.is_empty() => return Ok(0),
        (Some(version), Some(id)) if header.starts_with(b"SQLite format 3\0") && id == APPLICATION_ID => {
            check_version(u32::from_be_bytes(version.try_into()?).into())?
        }
        _ => bail!(NOT_OURS),
    }
    Ok(found.len().max(1))
}

fn check_version(version: u64) -> Result<()> {
    ensure!(
        version <= VERSION.into(),
        "a later release of rocemon has made it, and it is left as it is; upgrade, or name another with --store"
    );
    Ok(())
}

fn pragma(connection: &Connection, name: &str) -> rusqlite::Result<u64> {
    connection.pragma_query_value(None, name, |row| row.get(0))
}

/// The tables are made before WAL mode is, so that the file's own header says whose it is.
fn create_tables(connection: &mut Connection) -> Result<()> {
    connection.pragma_update(None, "auto_vacuum", "INCREMENTAL")?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Exclusive)?;
    tables::ALL.iter().rev().try_for_each(|table| transaction.execute_batch(&definition(table)))?;
    transaction.pragma_update(None, "application_id", i32::from_be_bytes(APPLICATION_ID))?;
    transaction.pragma_update(None, "user_version", VERSION)?;
    Ok(transaction.commit()?)
}

fn prepare(connection: &mut Connection) -> Result<()> {
    // The user may have made an empty file.
    if pragma(connection, "user_version")? == 0 {
        create_tables(connection)?;
    }
    // This does not wait for the lock of another process that is starting too.
    let use_wal = || connection.pragma_update(None, "journal_mode", "WAL");
    for _ in (0..20).take_while(|_| use_wal().is_err()) {
        std::thread::sleep(Duration::from_millis(50));
    }
    use_wal()?;
    Ok(connection.pragma_update(None, "synchronous", "NORMAL")?)
}

fn definition(table: &Table) -> String {
    let column = |&(name, kind): &(&str, Type)| match kind {
        Type::Integer => format!("{name} INTEGER"),
        Type::Real => format!("{name} REAL"),
        Type::Text => format!("{name} TEXT"),
        Type::Bytes => format!("{name} BLOB"),
    };
    let (name, columns, key) = (table.name, listed(table.columns.iter().map(column)), table.key());
    let create =
        format!("CREATE TABLE IF NOT EXISTS {name} ({columns}, written INTEGER, PRIMARY KEY ({key}))");
    match name == tables::ROUTES.name {
        // Routes go with their interval.
        true => format!(
            "{create} WITHOUT ROWID; CREATE TRIGGER IF NOT EXISTS routes_of_interval AFTER DELETE ON intervals \
             BEGIN DELETE FROM routes WHERE time = old.time AND batch = old.batch; END"
        ),
        false => format!("{create}; CREATE INDEX IF NOT EXISTS {name}_by_age ON {name} (written)"),
    }
}

/// Returns how many rows went.
fn delete_oldest(connection: &Connection, table: &Table, condition: &str, count: u32) -> Result<usize> {
    let name = table.name;
    let oldest = format!("SELECT rowid FROM {name} WHERE {condition} ORDER BY written, rowid LIMIT {count}");
    Ok(connection.execute(&format!("DELETE FROM {name} WHERE rowid IN ({oldest})"), [])?)
}

fn seconds(time: Timestamp) -> u64 {
    time.since(Timestamp(0)).as_secs()
}

impl Database for Sqlite {
    fn insert(&mut self, tables: Vec<(&'static Table, Rows<'_>)>, now: Timestamp) -> Result<()> {
        self.attempt(|connection| {
            let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            check_version(pragma(&transaction, "user_version")?)?;
            let written = seconds(now).into();
            for (Table { name, columns, .. }, rows) in tables {
                let (places, columns) = ("?, ".repeat(columns.len()), names(columns));
                let sql = format!("INSERT OR REPLACE INTO {name} ({columns}, written) VALUES ({places}?)");
                let mut statement = transaction.prepare(&sql)?;
                for row in rows {
                    statement.execute(params_from_iter(row.iter().chain([&written])))?;
                }
            }
            Ok(transaction.commit()?)
        })
    }

    fn select(&mut self, select: &Select, each: &mut dyn FnMut(Row) -> ControlFlow<()>) -> Result<()> {
        self.attempt(|connection| {
            let mut statement = connection.prepare(&select.sql(select.table.name, |_| "?".to_owned()))?;
            let mut rows =
                statement.query(params_from_iter(select.conditions.iter().map(|(_, value)| value)))?;
            while let Some(row) = rows.next()? {
                let values = (0..select.columns.len()).map(|at| row.get_ref(at).map(value));
                if each(values.collect::<rusqlite::Result<_>>()?).is_break() {
                    break;
                }
            }
            Ok(())
        })
    }

    /// It deletes a little at a time, so that the log stays small and other processes get their turn.
    fn expire(&mut self, retention: Retention, now: Timestamp) -> Result<()> {
        self.attempt(|connection| {
            let wal_bytes = (retention.bytes / 16).min(MAX_WAL_BYTES);
            connection.pragma_update(None, "journal_size_limit", wal_bytes)?;
            connection.pragma_update(None, "wal_autocheckpoint", wal_bytes / PAGE_BYTES)?;
            for (table, _, count) in &EVICTIONS[1..] {
                let is_old = format!("written < {}", seconds(now.minus(retention.of(table))));
                while delete_oldest(connection, table, &is_old, *count)? > 0 {}
            }
            // The rest is for the log, and for the next batch.
            let max_pages = retention.bytes / 8 * 7 / PAGE_BYTES;
            let pages = |name| pragma(connection, name);
            for (table, condition, count) in EVICTIONS {
                while pages("page_count")?.saturating_sub(pages("freelist_count")?) > max_pages
                    && delete_oldest(connection, table, condition, count)? > 0
                {}
            }
            if pages("page_count")? > max_pages {
                connection.pragma_query(None, "incremental_vacuum", |_| Ok(()))?;
            }
            Ok(())
        })
    }
}

fn value(stored: ValueRef<'_>) -> Value {
    match stored {
        ValueRef::Integer(number) => Value::Integer(number),
        ValueRef::Real(number) => Value::Real(number),
        ValueRef::Text(text) => Value::Text(String::from_utf8_lossy(text).into_owned()),
        ValueRef::Blob(bytes) => Value::Bytes(bytes.to_vec()),
        ValueRef::Null => Value::Bytes(Vec::new()),
    }
}

impl ToSql for Value {
    fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
        Ok(ToSqlOutput::Borrowed(match self {
            &Self::Integer(number) => ValueRef::Integer(number),
            &Self::Real(number) => ValueRef::Real(number),
            Self::Text(text) => ValueRef::Text(text.as_bytes()),
            Self::Bytes(bytes) => ValueRef::Blob(bytes),
        }))
    }
}
