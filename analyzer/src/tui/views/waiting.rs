//! Before any RoCE has arrived: what the screen is waiting for, and why it may never come.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

use crate::model::{Snapshot, Status};
use crate::text;
use crate::tui::theme::{FAINT, PLAIN, STRONG, WARNING};
use crate::tui::widgets::Document;
use crate::wording::tap::frames_by_kind;

const LIVE_ADVICE: &str = "A NIC that does RoCE in hardware handles it below XDP, so its own interface shows \
                           none. Watch a mirror of the switch port, or the NIC's counters and QPs:";
const DEVICE_COMMAND: &str = "rocemon live --device mlx5_0";

pub fn applies(snapshot: &Snapshot) -> bool {
    snapshot.health.status == Status::NoTraffic
        && snapshot.workers.is_empty()
        && snapshot.devices.is_empty()
        && snapshot.totals.pause_frames == 0
}

pub fn draw(snapshot: &Snapshot, area: Rect, buffer: &mut Buffer) {
    let source = &snapshot.source;
    let names: Vec<&str> = source.interfaces.iter().map(|interface| &*interface.name).collect();
    let files: Vec<&str> =
        source.files.iter().map(|file| if file == "-" { "standard input" } else { file }).collect();
    let opening = match (names.as_slice(), files.as_slice()) {
        ([], []) => "Waiting for the first report from the monitor.".to_owned(),
        _ if source.playback.is_some_and(|playback| playback.ended) => {
            "The capture held no RoCE traffic.".to_owned()
        }
        ([], _) => format!("Waiting for RoCE traffic from {}.", files.join(", ")),
        _ => format!("Waiting for RoCE traffic on {}.", names.join(", ")),
    };
    let mut page = Document::new(area.width.min(100), 9);
    page.line(Line::default());
    page.prose(&opening, STRONG);
    page.line(Line::default());
    page.fact("So far", &text::plural(snapshot.totals.frames, "frame"));
    page.fact("Not RoCE", &frames_by_kind(&snapshot.capture.other));
    page.styled_fact("Malformed", &frames_by_kind(&snapshot.capture.malformed), WARNING);
    for note in snapshot.health.findings.iter().map(|finding| &finding.text).chain(&source.notes) {
        page.fact("Note", note);
    }
    if let Some(name) = names.first() {
        page.line(Line::default());
        page.prose(LIVE_ADVICE, FAINT);
        page.fact("", DEVICE_COMMAND);
        page.prose("To find out what this interface can see:", FAINT);
        page.styled_fact("", &format!("rocemon doctor -i {name}"), PLAIN);
    }
    page.draw(area, buffer);
}
