//! The connections whose set-up was seen, with the selected one's timeline, and multicast groups.

use foldhash::HashMap;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Span;

use super::flows::Selection;
use super::{Link, Scene};
use crate::model::{
    Address, Connection, ConnectionState, MulticastGroup, PairedBy, Qpn, Snapshot, Timestamp,
};
use crate::text::heading;
use crate::text::listed;
use crate::tui::theme::{ACCENT, CRITICAL, FAINT, GOOD, PLAIN};
use crate::tui::widgets::{Column, Document, Rows, Table, span, take_bottom};
use crate::wording::connection::settings;

const NO_SET_UP: &str = "No connection has been set up while watching. RDMA CM and TCP set-up messages show \
                         here; connections that were open already are under Flows.";

pub fn draw(table: &mut Table, scene: &Scene, mut area: Rect, buffer: &mut Buffer) -> Option<Link> {
    let (snapshot, height) = (scene.snapshot, usize::from(area.height));
    let groups = &snapshot.multicast_groups;
    if !groups.is_empty() {
        draw_groups(
            groups,
            take_bottom(&mut area, (Table::HEADER_ROWS + groups.len()).min(height / 4)),
            buffer,
        );
    }
    let timeline_area = take_bottom(&mut area, (height * 2 / 5).min(10));

    let names = Names::new(snapshot);
    let matches = |connection: &&Connection| {
        scene.filter.keeps(|word| {
            let names_end = |(address, qpn)| word.names_end(names.of(address).unwrap_or(""), address, qpn);
            ends(connection).into_iter().any(names_end) || word.is_in(connection.state.name())
        })
    };
    let mut rows: Vec<_> = snapshot.connections.iter().rev().map(AsRef::as_ref).filter(matches).collect();
    rows.sort_by_key(|connection| connection.state != ConnectionState::Rejected);
    let content =
        Rows { title: "Connections", rows, columns: columns(&names), empty: scene.empty_text(NO_SET_UP) };
    let selected = table.draw(content, |connection| connection.id, area, buffer)?;
    timeline(selected, &names, area.width).draw(timeline_area, buffer);
    let title = ends(selected).map(|(address, _)| names.name_or_address(address)).join(" → ");
    Some(Link::Flows(Selection::Connection(ends(selected)), title))
}

/// The worker at each address; none where several share it.
struct Names<'a>(HashMap<Address, Option<&'a str>>);

impl<'a> Names<'a> {
    fn new(snapshot: &'a Snapshot) -> Self {
        let mut names = HashMap::default();
        for worker in &snapshot.workers {
            for &address in &worker.addresses {
                names.entry(address).and_modify(|name| *name = None).or_insert(Some(&*worker.name));
            }
        }
        Self(names)
    }

    fn of(&self, address: Address) -> Option<&str> {
        *self.0.get(&address)?
    }

    fn name_or_address(&self, address: Address) -> String {
        self.of(address).map_or_else(|| address.to_string(), str::to_owned)
    }
}

fn ends(connection: &Connection) -> [(Address, Option<Qpn>); 2] {
    [(connection.client, connection.client_qpn), (connection.server, connection.server_qpn)]
}

fn state(connection: &Connection) -> Span<'static> {
    let style = match connection.state {
        ConnectionState::Requested => ACCENT,
        ConnectionState::Established => GOOD,
        ConnectionState::Rejected => CRITICAL,
        ConnectionState::Closed => FAINT,
    };
    span(connection.state.name(), style)
}

fn columns<'a>(names: &'a Names) -> Vec<Column<'a, Connection>> {
    let host = |title, address: fn(&Connection) -> Address| {
        let key = move |row: &Connection| u128::from_be_bytes(address(row).octets());
        Column::words(title, move |row| span(names.name_or_address(address(row)), PLAIN), key)
    };
    let requested = |row: &Connection| row.timeline.first().map_or(Timestamp::default(), |event| event.time);
    vec![
        Column::time("TIME", requested).rank(1),
        Column::words(heading::STATE, state, |row| row.state as u128),
        host("CLIENT", |row| row.client),
        Column::qpn(heading::QPN, |row: &Connection| row.client_qpn).rank(2),
        host("SERVER", |row| row.server),
        Column::qpn(heading::QPN, |row: &Connection| row.server_qpn).rank(2),
        Column::code("PORT", |row: &Connection| row.service_port).rank(3),
        Column::transport(|row: &Connection| row.transport).rank(4),
        Column::code("MTU", |row: &Connection| row.path_mtu).rank(4),
        Column::code("RETRIES", |row: &Connection| row.retry_count).rank(5),
        Column::duration("TIMEOUT", |row: &Connection| row.ack_timeout_s.unwrap_or(0.0)).rank(5),
        Column::name("REJECTED FOR", |row: &Connection| row.reject_reason.as_deref().unwrap_or(""))
            .prose(24)
            .rank(6),
    ]
}

fn timeline(connection: &Connection, names: &Names, width: u16) -> Document {
    let mut timeline = Document::new(width, 12);
    let means = if connection.set_up_by == PairedBy::Tcp { "over TCP" } else { "by RDMA CM" };
    timeline.heading("Timeline");
    timeline.fact("Set up", &listed([means, &settings(connection)]));
    timeline.styled_fact("Rejected", connection.reject_reason.as_deref().unwrap_or_default(), CRITICAL);
    for event in &connection.timeline {
        let to = if event.from == connection.client { connection.server } else { connection.client };
        let [from, to] = [event.from, to].map(|address| names.name_or_address(address));
        timeline.fact(&event.time.time_of_day(), &format!("{from} → {to}: {}", event.message));
    }
    timeline
}

fn draw_groups(groups: &[MulticastGroup], area: Rect, buffer: &mut Buffer) {
    let columns = vec![
        Column::address("GROUP", |group: &MulticastGroup| Some(group.group)),
        Column::count("SENDERS", |group: &MulticastGroup| group.senders.len() as u64),
        Column::count(heading::PACKETS, |group: &MulticastGroup| group.packets),
        Column::bytes(heading::BYTES, |group: &MulticastGroup| group.bytes),
    ];
    let content = Rows { title: "Multicast groups", rows: groups.iter().collect(), columns, empty: "" };
    Table::preview(&content, area, buffer);
}
