//! This host's QPs, each with its process.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::{Link, Scene};
use crate::model::{PortName, Progress, QueuePair};
use crate::text::heading;
use crate::tui::theme::{CRITICAL, FAINT, GOOD, PLAIN};
use crate::tui::widgets::{Column, Document, Rows, Table, span, take_bottom};
use crate::wording::device;

const NONE: &str = "The kernel lists no QP here.";

/// Those of one `port`, or all.
pub fn draw(
    port: &Option<PortName>,
    table: &mut Table,
    scene: &Scene,
    mut area: Rect,
    buffer: &mut Buffer,
) -> Option<Link> {
    let mut limits = Document::new(area.width, 0);
    limits.prose(device::LIMITS, FAINT);
    let limits_height =
        (usize::from(area.height) / 4).min(device::LIMITS.len() / usize::from(area.width.max(1)) + 2);
    limits.draw(take_bottom(&mut area, limits_height), buffer);

    let matches = |qp: &&QueuePair| {
        port.as_ref().is_none_or(|port| qp.is_on(port))
            && scene.filter.keeps(|word| {
                let name = qp.owner.name();
                word.names_end(&name, qp.peer_address.unwrap_or_default(), Some(qp.qpn))
                    || word.is_in(&qp.device)
                    || word.is_in(qp.state.into())
            })
    };
    let rows = scene.whole.queue_pairs.iter().filter(matches).collect();
    let content = Rows { title: "Queue pairs", rows, columns: columns(), empty: scene.empty_text(NONE) };
    table.draw(content, |qp| (&qp.device, qp.port, qp.qpn, qp.owner.pid), area, buffer);
    None
}

fn columns<'a>() -> Vec<Column<'a, QueuePair>> {
    let state = |qp: &QueuePair| span(<&str>::from(qp.state), if qp.has_failed() { CRITICAL } else { PLAIN });
    let progress = |qp: &QueuePair| {
        span(device::progress(qp), if qp.progress == Progress::Moving { GOOD } else { FAINT })
    };
    vec![
        Column::words(
            heading::WORKER,
            |qp: &QueuePair| span(&*qp.owner.name(), PLAIN),
            |qp| qp.owner.pid.unwrap_or(0).into(),
        ),
        Column::name(heading::JOB, |qp: &QueuePair| qp.owner.job.as_deref().unwrap_or("")).rank(2),
        Column::name(heading::DEVICE, |qp: &QueuePair| &qp.device).rank(1),
        Column::qpn(heading::QPN, |qp: &QueuePair| Some(qp.qpn)),
        Column::qpn(heading::PEER_QPN, |qp: &QueuePair| qp.peer_qpn),
        Column::address("PEER", |qp: &QueuePair| qp.peer_address).rank(4),
        Column::name(heading::TRANSPORT, |qp: &QueuePair| &qp.transport).rank(3),
        Column::words(heading::STATE, state, |qp| !(qp.state as u128)),
        Column::words(heading::PROGRESS, progress, |qp| qp.progress as u128).prose(13),
        Column::name("POD", |qp: &QueuePair| qp.owner.pod.as_deref().unwrap_or("")).prose(8).rank(5),
    ]
}
