//! What crosses the socket: JSON lines. The client opens with a [`Hello`], and then may send
//! [`Request`](crate::model::Request)s; the server sends [`Message`]s. Both ends are the same version.

use std::io::{self, BufWriter, Write};
use std::sync::Arc;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::model::{Connection, Flow, Incident, Snapshot};
use crate::why::Subject;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Hello {
    /// Snapshots and notices, until either side leaves.
    Watch,
    /// One whole snapshot.
    Report,
    /// One snapshot, with only the flows, connections and incidents of this subject.
    Why(Subject),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Message {
    Snapshot(Box<Packed>),
    Notice(String),
    Refused(String),
    Closed,
}

pub fn send(out: impl Write, line: &impl Serialize) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, out);
    serde_json::to_writer(&mut out, line)?;
    out.write_all(b"\n")?;
    out.flush()
}

/// A snapshot whose long, slowly changing lists hold only what the last one did not.
#[derive(Serialize, Deserialize)]
pub struct Packed {
    rest: Snapshot,
    incidents: Vec<Row<Incident>>,
    connections: Vec<Row<Connection>>,
    expired_flows: Vec<Row<Flow>>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Row<T> {
    New(Arc<T>),
    /// Its place in the last list.
    Old(usize),
}

/// The lists of the last snapshot, as each end remembers them.
#[derive(Default)]
pub struct LastLists {
    incidents: Vec<Arc<Incident>>,
    connections: Vec<Arc<Connection>>,
    expired_flows: Vec<Arc<Flow>>,
}

impl LastLists {
    pub fn pack(&mut self, mut snapshot: Snapshot) -> Packed {
        Packed {
            incidents: pack(&mut self.incidents, &mut snapshot.incidents),
            connections: pack(&mut self.connections, &mut snapshot.connections),
            expired_flows: pack(&mut self.expired_flows, &mut snapshot.expired_flows),
            rest: snapshot,
        }
    }

    pub fn unpack(&mut self, packed: Packed) -> Snapshot {
        Snapshot {
            incidents: unpack(&mut self.incidents, packed.incidents),
            connections: unpack(&mut self.connections, packed.connections),
            expired_flows: unpack(&mut self.expired_flows, packed.expired_flows),
            ..packed.rest
        }
    }
}

/// A row that both lists share cannot have changed, as `last` holds a reference to it.
fn pack<T>(last: &mut Vec<Arc<T>>, list: &mut Vec<Arc<T>>) -> Vec<Row<T>> {
    let places: HashMap<_, _> = last.iter().map(Arc::as_ptr).zip(0..).collect();
    let row =
        |item| places.get(&Arc::as_ptr(item)).map_or_else(|| Row::New(Arc::clone(item)), |&at| Row::Old(at));
    let rows = list.iter().map(row).collect();
    *last = std::mem::take(list);
    rows
}

fn unpack<T>(last: &mut Vec<Arc<T>>, rows: Vec<Row<T>>) -> Vec<Arc<T>> {
    let item = |row| match row {
        Row::New(item) => Some(item),
        Row::Old(place) => last.get(place).cloned(),
    };
    *last = rows.into_iter().filter_map(item).collect();
    last.clone()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Sentences;

    #[test]
    fn an_incident_crosses_once_and_the_snapshots_still_agree() {
        let incident = |summary: &str| {
            Arc::new(Incident {
                sentences: Sentences { summary: summary.to_owned(), ..Sentences::default() }.into(),
                ..Incident::default()
            })
        };
        let (first, second, third) = (incident("first"), incident("second"), incident("third"));
        let (mut server, mut client, mut wire) = (LastLists::default(), LastLists::default(), String::new());
        for incidents in [vec![first, second.clone()], vec![third.clone(), second], vec![third]] {
            let snapshot = Snapshot { incidents, flows: vec![Flow::default()], ..Snapshot::default() };
            let line = serde_json::to_string(&server.pack(snapshot.clone())).unwrap();
            assert_eq!(client.unpack(serde_json::from_str(&line).unwrap()), snapshot);
            wire += &line;
        }
        assert_eq!(
            ["\"first\"", "\"second\"", "\"third\""].map(|name| wire.matches(name).count()),
            [1, 1, 1]
        );
    }
}
