//! The table of flows: all of them, or those of a worker, a connection or a cell of the map.

use std::cmp::Reverse;

use foldhash::HashSet;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::{Link, Scene};
use crate::model::{Address, Flow, Name, Qpn};
use crate::text::{self, heading};
use crate::tui::baseline::Baseline;
use crate::tui::filter::Word;
use crate::tui::theme::{SLOW, WARNING};
use crate::tui::widgets::{Column, Rows, Table};

#[derive(Clone, Debug, PartialEq)]
pub enum Selection {
    All,
    /// Sent or received by this worker.
    Worker(Name),
    /// Sent by this worker, shown for their CE marks and CNPs.
    Congested(Name),
    Between {
        senders: HashSet<Name>,
        receivers: HashSet<Name>,
    },
    /// To either of a connection's queue pairs.
    Connection([(Address, Option<Qpn>); 2]),
}

impl Selection {
    fn holds(&self, flow: &Flow) -> bool {
        match self {
            Self::All => true,
            Self::Worker(name) => flow.worker == *name || flow.peer_worker == *name,
            Self::Congested(name) => flow.worker == *name,
            Self::Between { senders, receivers } => {
                senders.contains(&flow.worker) && receivers.contains(&flow.peer_worker)
            }
            Self::Connection([a, b]) => [(a, b), (b, a)]
                .iter()
                .any(|(from, to)| flow.src == from.0 && (flow.dst, Some(flow.qpn)) == **to),
        }
    }
}

pub fn draw(
    selection: &Selection,
    table: &mut Table,
    scene: &Scene,
    area: Rect,
    buffer: &mut Buffer,
) -> Option<Link> {
    let title = match scene.snapshot.flows_omitted {
        0 => "Flows".to_owned(),
        omitted => format!("Flows ({} more are not listed)", text::count(omitted)),
    };
    table.draw(rows(&title, selection, scene), |flow| flow.id, area, buffer).map(link)
}

pub fn preview(worker: &Name, scene: &Scene, area: Rect, buffer: &mut Buffer) {
    let title = format!("Flows of {worker}");
    Table::preview(&rows(&title, &Selection::Worker(worker.clone()), scene), area, buffer);
}

pub fn link(flow: &Flow) -> Link {
    Link::to_flow(flow.id, &flow.worker, &flow.peer_worker, flow.qpn)
}

pub fn matches(flow: &Flow, word: &Word) -> bool {
    word.names_end(&flow.worker, flow.src, flow.peer_qpn)
        || word.names_end(&flow.peer_worker, flow.dst, Some(flow.qpn))
        || word.transport == Some(flow.transport)
}

fn rows<'a>(title: &'a str, selection: &Selection, scene: &Scene<'a>) -> Rows<'a, Flow> {
    let is_wanted = |flow: &&Flow| selection.holds(flow) && scene.filter.keeps(|word| matches(flow, word));
    let for_congestion = matches!(selection, Selection::Congested(_));
    let trouble = |flow: &Flow| {
        let trouble = scene.baseline.trouble(flow);
        if for_congestion {
            trouble.ce_packets + trouble.cnps
        } else {
            trouble.incidents.saturating_sub(trouble.capture_losses)
        }
    };
    // Only flows with trouble need sorting. The rest go into four buckets: data before ACKs and set-up
    // messages, and within each, the flows that a worker sends before those that it receives.
    let (mut rows, mut buckets) = (Vec::new(), <[Vec<&Flow>; 4]>::default());
    for flow in scene.whole.flows.iter().filter(is_wanted) {
        let lacks_data = flow.goodput_bytes == 0 || flow.qpn == Qpn::MANAGEMENT;
        let is_received = matches!(selection, Selection::Worker(name) if flow.worker != *name);
        match trouble(flow) {
            0 => buckets[2 * usize::from(lacks_data) + usize::from(is_received)].push(flow),
            _ => rows.push(flow),
        }
    }
    rows.sort_by_cached_key(|flow| Reverse(trouble(flow)));
    rows.extend(buckets.into_iter().flatten());
    Rows {
        title,
        rows,
        columns: columns(for_congestion, scene.baseline),
        empty: scene.empty_text("No such flow is being tracked."),
    }
}

fn columns(for_congestion: bool, baseline: &Baseline) -> Vec<Column<'_, Flow>> {
    let sent = move |flow: &Flow| baseline.traffic(flow);
    let trouble = move |flow: &Flow| baseline.trouble(flow);
    let (fault_rank, congestion_rank) = if for_congestion { (8, 0) } else { (0, 8) };
    let mut columns = vec![
        Column::name(heading::SENDER, |flow: &Flow| &flow.worker),
        Column::qpn(heading::QPN, |flow: &Flow| flow.peer_qpn).rank(2),
        Column::name(heading::RECEIVER, |flow: &Flow| &flow.peer_worker),
        Column::qpn(heading::QPN, |flow: &Flow| Some(flow.qpn)),
        Column::transport(|flow: &Flow| Some(flow.transport)).rank(3),
        Column::bit_rate(heading::RATE, |flow: &Flow| flow.rates.bytes_per_s).rank(1),
        Column::bit_rate(heading::GOODPUT, |flow: &Flow| flow.rates.goodput_bytes_per_s).rank(7),
        Column::count(heading::PACKETS, move |flow| sent(flow).packets).rank(1),
        Column::count(heading::MESSAGES, move |flow| sent(flow).messages).rank(3 + fault_rank),
        Column::bytes(heading::BYTES, move |flow| sent(flow).bytes).rank(4),
        Column::count(heading::VIOLATIONS, move |flow| trouble(flow).violations)
            .styled(WARNING)
            .rank(fault_rank),
        Column::count(heading::RETRANSMITS, move |flow| trouble(flow).resent_packets)
            .styled(WARNING)
            .rank(5 + fault_rank),
        Column::duration(heading::TIME_LOST, move |flow| trouble(flow).time_lost_s)
            .styled(WARNING)
            .rank(2 + fault_rank),
        Column::count(heading::CE_MARKS, move |flow| trouble(flow).ce_packets)
            .styled(SLOW)
            .rank(congestion_rank),
        Column::count(heading::CNPS, move |flow| trouble(flow).cnps).styled(SLOW).rank(congestion_rank),
        Column::code("DSCP", |flow: &Flow| Some(flow.dscp)).rank(2 + congestion_rank),
        Column::code("PRIO", |flow: &Flow| flow.seen.priority).rank(2 + congestion_rank),
        Column::code("UDP PORT", |flow: &Flow| flow.udp_source_port).rank(3 + congestion_rank),
    ];
    columns.extend(Column::latency(|flow: &Flow| flow.latency).map(|column| column.rank(6)));
    columns
}
