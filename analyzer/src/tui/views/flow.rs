//! One flow: its ends, its PSNs over time, what it carries, and its incidents.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};

use super::{Link, Scene, incidents};
use crate::model::{Flow, FlowDetail, FlowId, Incident, PairedBy, Share};
use crate::text::{self, End, counted, known, listed, when};
use crate::tui::baseline::Baseline;
use crate::tui::theme::{ACCENT, FAINT, PLAIN, STRONG, WARNING};
use crate::tui::widgets::{Document, Table, psn_plot, put, section, span, take_bottom, take_top};
use crate::wording::traffic::{nic_counters, path_quality, seen, volume};
use crate::wording::verdict::cost;

const SHARE_LABEL_WIDTH: usize = 14;

pub fn draw(
    &id: &FlowId,
    table: &mut Table,
    scene: &Scene,
    mut area: Rect,
    buffer: &mut Buffer,
) -> Option<Link> {
    let height = usize::from(area.height);
    let detail = scene.detail.filter(|detail| detail.flow.id == id);
    let flow = scene.whole.all_flows().find(|flow| flow.id == id);
    let flow = flow.or(detail.map(|detail| &detail.flow));
    facts(flow, scene.baseline, area.width, height >= 26).draw_on_top(&mut area, height / 2, buffer);

    let is_ours = |incident: &Incident| incident.flow == Some(id);
    let entries = incidents::unfolded(scene, is_ours);
    if let Some(detail) = detail {
        let wanted = (Table::HEADER_ROWS + entries.len()).min((height / 4).max(4));
        let incidents_area = take_bottom(&mut area, wanted);
        draw_detail(detail, scene.baseline, std::mem::replace(&mut area, incidents_area), buffer);
    }
    incidents::draw_each(table, &entries, scene, area, buffer)
}

fn facts(flow: Option<&Flow>, baseline: &Baseline, width: u16, is_roomy: bool) -> Document {
    let mut facts = Document::new(width, 7);
    let Some(flow) = flow else {
        facts.prose("This flow is no longer tracked.", FAINT);
        return facts;
    };
    let [sender, receiver] = End::of_flow(flow);
    facts.prose(&format!("{sender} → {receiver}"), STRONG);
    let class = [
        flow.transport.to_string(),
        known(flow.path_mtu, |mtu| format!("MTU {mtu}")),
        format!("DSCP {}", flow.dscp),
        when(!flow.ecn_capable, "no ECN"),
        seen(&flow.seen, flow.udp_source_port, flow.vni),
    ];
    facts.fact("Class", &listed(class));
    facts.fact("Sent", &volume(&baseline.traffic(flow)));
    let trouble = baseline.trouble(flow);
    let faults =
        [counted(trouble.violations, "violation", ""), cost(0, trouble.resent_packets, trouble.time_lost_s)];
    facts.styled_fact("Faults", &listed(faults), WARNING);
    facts.fact("Path", &path_quality(flow.latency, trouble.ce_packets, trouble.cnps, trouble.capture_losses));
    if is_roomy {
        let pairing = flow.paired_by.map_or("not paired with its other direction", |by| match by {
            PairedBy::Cm => "paired by RDMA CM",
            PairedBy::Tcp => "paired by its TCP set-up",
            PairedBy::Psn => "paired by matching PSNs",
        });
        let [first, last] = [flow.first_seen, flow.last_seen].map(|time| time.time_of_day());
        facts.fact("Seen", &format!("{first} to {last}, {pairing}"));
        facts.fact("NIC", &nic_counters(trouble.nic_counters));
    }
    facts
}

fn draw_detail(detail: &FlowDetail, baseline: &Baseline, area: Rect, buffer: &mut Buffer) {
    let columns = [Constraint::Fill(1), Constraint::Length((area.width / 3).clamp(22, 44))];
    let [plot, mut side] = Layout::horizontal(columns).spacing(1).areas(area);
    let mut trace = detail.trace.clone();
    trace.retain(|point| baseline.time().is_none_or(|reset| point.time > reset));
    psn_plot::draw(&trace, plot, buffer);
    let room = usize::from(side.height);
    let sizes = 1 + detail.message_sizes.len();
    let operations = (1 + detail.operations.len()).min((room / 2).max(room.saturating_sub(sizes)));
    draw_shares("Packets by opcode", &detail.operations, take_top(&mut side, operations), buffer);
    draw_shares("Messages by size", &detail.message_sizes, side, buffer);
}

/// The shares keep their order. When they do not all fit, the smallest are left out.
fn draw_shares(title: &str, shares: &[Share], area: Rect, buffer: &mut Buffer) {
    let area = section(title, if shares.is_empty() { "none" } else { "" }, area, buffer);
    let mut largest: Vec<(usize, &Share)> = shares.iter().enumerate().collect();
    largest.sort_by(|a, b| b.1.share.total_cmp(&a.1.share));
    largest.truncate(area.height.into());
    largest.sort_by_key(|&(index, _)| index);
    let label_width = shares.iter().map(|share| share.label.len()).max().unwrap_or(0).min(SHARE_LABEL_WIDTH);
    let bar_width = usize::from(area.width).saturating_sub(label_width + 9);
    for ((_, Share { label, share }), row) in largest.into_iter().zip(area.rows()) {
        let label = text::shorten(label, label_width);
        let bar = "■".repeat((share.clamp(0.0, 1.0) * bar_width as f32).ceil() as usize);
        let figure = format!(" {label:label_width$} {:>6} ", text::percent((*share).into()));
        put(vec![span(figure, PLAIN), span(bar, ACCENT)], row, buffer);
    }
}
