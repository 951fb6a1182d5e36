//! This host's RDMA ports, the counters that have risen on them, and their incidents.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::{Link, Scene, incidents};
use crate::model::{Device, PortTraffic, Topic};
use crate::text::heading;
use crate::tui::theme::{CRITICAL, GOOD, PLAIN, SLOW, WARNING};
use crate::tui::widgets::{Column, Document, Rows, Table, span, take_bottom, take_top};
use crate::wording::device::{self, Risen};
use crate::wording::findings_on;

pub fn draw(table: &mut Table, scene: &Scene, mut area: Rect, buffer: &mut Buffer) -> Option<Link> {
    let height = usize::from(area.height);
    let mut notes = Document::new(area.width, 0);
    findings_on(scene.snapshot, Topic::Device).for_each(|text| notes.prose(&format!("● {text}"), WARNING));
    notes.draw_on_top(&mut area, height / 6, buffer);

    let matches = |it: &&Device| scene.filter.keeps(|word| word.is_in(&it.port_name().to_string()));
    let ports = Vec::from_iter(scene.snapshot.devices.iter().filter(matches));
    let risen = device::risen(ports.iter().copied());
    let ports_area = take_top(&mut area, (Table::HEADER_ROWS + ports.len().max(1)).min(height * 3 / 5));
    let content =
        Rows { title: "Ports", rows: ports, columns: port_columns(), empty: scene.empty_text("None.") };
    let selected = table.draw(content, Device::port_name, ports_area, buffer);

    let entries = incidents::folded(scene);
    let incidents_height = (Table::HEADER_ROWS + entries.len().max(1)).min(usize::from(area.height) / 2);
    Table::preview(
        &incidents::rows("Incidents", &entries, scene),
        take_bottom(&mut area, incidents_height),
        buffer,
    );
    let empty = "No counter of errors, congestion or pauses has risen.";
    let content = Rows { title: "Counters", rows: risen.iter().collect(), columns: counter_columns(), empty };
    Table::preview(&content, area, buffer);
    selected.map(|port| Link::Port(port.port_name()))
}

fn port_columns<'a>() -> Vec<Column<'a, Device>> {
    let rate = |title, of: fn(&Device) -> PortTraffic| {
        let key = move |it: &Device| !(of(it).bytes_per_s.or(of(it).packets_per_s).unwrap_or(0.0) as u128);
        Column::words(title, move |it| span(device::rate(of(it)), PLAIN), key)
    };
    let state = |it: &Device| span(device::state(it), if it.is_active() { GOOD } else { CRITICAL });
    vec![
        Column::name(heading::DEVICE, |it: &Device| &it.name),
        Column::code(heading::PORT, |it: &Device| Some(it.port)).rank(2),
        Column::words(heading::STATE, state, |it| it.is_active().into()),
        Column::name("INTERFACE", |it: &Device| it.interface.as_deref().unwrap_or("")).rank(4),
        Column::address("ADDRESS", |it: &Device| it.addresses.first().copied()).rank(3),
        rate(heading::RATE, |it| it.sent),
        rate(heading::RX_RATE, |it| it.received),
        Column::count(heading::QPS, |it: &Device| it.queue_pairs.unwrap_or(0)).rank(1),
        Column::count("IN ERROR", |it: &Device| it.queue_pairs_in_error).styled(CRITICAL).rank(1),
    ]
}

fn counter_columns<'a>() -> Vec<Column<'a, Risen<'a>>> {
    let name = |row: &Risen| span(row.name, if row.meaning.is_error() { WARNING } else { SLOW });
    vec![
        Column::words(heading::PORT, |row: &Risen| span(row.port.to_string(), PLAIN), |_| 0),
        Column::words("COUNTER", name, |row| row.meaning as u128),
        Column::number(heading::RATE, 7, |row: &Risen| row.per_s, device::per_second),
        Column::count("RISE", |row: &Risen| row.rise),
        Column::name("MEANS", |row: &Risen| device::explanation(row.name)).prose(24).rank(1),
    ]
}
