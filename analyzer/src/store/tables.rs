//! The tables, as data from which each engine makes its SQL. Times are nanoseconds since 1970. Each engine adds the
//! column `written`, in seconds, by which rows expire.

use self::Type::{Bytes, Integer, Real, Text};
use crate::model::Timestamp;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Integer,
    Real,
    Text,
    Bytes,
}

pub struct Table {
    pub name: &'static str,
    pub columns: &'static [(&'static str, Type)],
    /// So many of the first columns are the key.
    pub key_len: usize,
    pub is_evidence: bool,
}

impl Table {
    pub fn key(&self) -> String {
        names(&self.columns[..self.key_len])
    }
}

pub fn names(columns: &[(&str, Type)]) -> String {
    crate::text::listed(columns.iter().map(|(name, _)| name))
}

pub const ALL: [&Table; 5] = [&ROUTES, &INTERVALS, &DIAGNOSES, &INCIDENTS, &STEPS];

/// The traffic of each route in one row of `intervals`.
pub const ROUTES: Table = Table {
    name: "routes",
    columns: &[
        ("time", Integer),
        ("batch", Integer),
        ("sender", Text),
        ("receiver", Text),
        ("port", Integer),
        // -1 and empty where they are unknown.
        ("dscp", Integer),
        ("next_hop", Text),
        ("packets", Integer),
        ("bytes", Integer),
        ("goodput", Integer),
        ("messages", Integer),
    ],
    key_len: 7,
    is_evidence: true,
};

/// One collector's evidence of one interval. It is written after its routes, so whoever sees it finds them all.
pub const INTERVALS: Table = Table {
    name: "intervals",
    columns: &[
        ("time", Integer),
        ("batch", Integer),
        ("collector", Text),
        ("version", Integer),
        ("routes", Integer),
        ("packets", Integer),
        // All but the routes' traffic, as JSON in zstd.
        ("evidence", Bytes),
    ],
    key_len: 2,
    is_evidence: true,
};

pub const DIAGNOSES: Table = Table {
    name: "diagnoses",
    columns: &[
        ("collector", Text),
        ("id", Text),
        ("source", Text),
        ("began", Integer),
        // When it resolved, or its recording ended. While it may go on, the largest number.
        ("until", Integer),
        ("kind", Text),
        ("severity", Text),
        ("suspects", Text),
        ("diagnosis", Text),
        // What it takes to go on after a restart, as JSON in zstd.
        ("course", Bytes),
    ],
    key_len: 2,
    is_evidence: false,
};

pub const INCIDENTS: Table = Table {
    name: "incidents",
    columns: &[
        ("time", Integer),
        ("collector", Text),
        ("id", Integer),
        ("kind", Text),
        ("severity", Text),
        ("sender", Text),
        ("receiver", Text),
        ("incident", Text),
    ],
    key_len: 3,
    is_evidence: false,
};

/// A job's typical step, minute by minute.
pub const STEPS: Table = Table {
    name: "steps",
    columns: &[
        ("time", Integer),
        ("collector", Text),
        // Its first worker.
        ("job", Text),
        ("began", Integer),
        ("ended", Integer),
        ("steps", Integer),
        ("step_time_s", Real),
        ("waiting_s", Real),
        ("communication_s", Real),
        // As JSON in zstd.
        ("workers", Bytes),
    ],
    key_len: 3,
    is_evidence: false,
};

/// In the order of its table's columns.
pub type Row = Vec<Value>;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Integer(i64),
    Real(f64),
    Text(String),
    Bytes(Vec<u8>),
}

impl Value {
    pub fn text(text: impl ToString) -> Self {
        Self::Text(text.to_string())
    }

    pub fn as_number<T: TryFrom<i64>>(&self) -> Option<T> {
        if let &Self::Integer(number) = self { number.try_into().ok() } else { None }
    }

    pub fn as_time(&self) -> Option<Timestamp> {
        self.as_number().map(Timestamp)
    }

    pub fn as_seconds(&self) -> Option<f64> {
        if let &Self::Real(seconds) = self { (0.0..1e9).contains(&seconds).then_some(seconds) } else { None }
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }

    pub fn as_bytes(&self) -> Option<&[u8]> {
        if let Self::Bytes(bytes) = self { Some(bytes) } else { None }
    }
}

impl From<u64> for Value {
    fn from(number: u64) -> Self {
        Self::Integer(number.try_into().unwrap_or(i64::MAX))
    }
}

impl From<Timestamp> for Value {
    fn from(time: Timestamp) -> Self {
        time.0.into()
    }
}

/// All the SQL in it is the program's own. Whatever comes from elsewhere is a [`Value`].
pub struct Select {
    pub table: &'static Table,
    pub columns: &'static [(&'static str, Type)],
    /// Such as `("time >=", ...)`. All must hold.
    pub conditions: Vec<(&'static str, Value)>,
    /// What follows them, such as `ORDER BY time DESC`.
    pub rest: &'static str,
}

impl Select {
    pub fn of(table: &'static Table, conditions: impl IntoIterator<Item = (&'static str, Value)>) -> Self {
        Self { table, columns: table.columns, conditions: conditions.into_iter().collect(), rest: "" }
    }

    pub fn then(self, rest: &'static str) -> Self {
        Self { rest, ..self }
    }

    /// `from` names the table, and `value` gives what stands for a value.
    pub fn sql(&self, from: &str, value: impl Fn(&Value) -> String) -> String {
        use crate::text::{joined, prefixed};
        let conditions = self.conditions.iter().map(|(test, it)| format!("{test} {}", value(it)));
        format!(
            "SELECT {} FROM {from}{}{}",
            names(self.columns),
            prefixed(" WHERE ", &joined(" AND ", conditions)),
            prefixed(" ", self.rest)
        )
    }
}
