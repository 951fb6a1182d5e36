//! One incident: what happened, what it means, and the evidence.

use std::sync::Arc;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

use super::incidents::{is_pending, severity, verdict};
use super::{Link, Scene, View};
use crate::model::{Incident, Snapshot};
use crate::text::{self, End, counted, known, listed, when};
use crate::tui::keys::Action;
use crate::tui::theme::{self, ACCENT, FAINT, PLAIN, STRONG, WARNING};
use crate::tui::widgets::{Document, Scroll, span};
use crate::wording::device;
use crate::wording::location;
use crate::wording::traffic::seen;
use crate::wording::verdict::{UNCERTAIN, cost};

pub struct IncidentPage {
    incident: Arc<Incident>,
    scroll: Scroll,
}

impl IncidentPage {
    pub fn new(incident: Arc<Incident>) -> Self {
        Self { incident, scroll: Scroll::default() }
    }

    /// Keeps a page that was opened on a pending incident up to date, until that has its verdict.
    fn follow(&mut self, snapshot: &Snapshot) {
        let place = |incident: &Incident| (incident.src, incident.dst, incident.flow, incident.time);
        let wanted = place(&self.incident);
        if let Some(settled) = snapshot.incidents.iter().rev().find(|settled| place(settled) == wanted) {
            self.incident = settled.clone();
        } else if let Some(pending) = snapshot.pending.iter().find(|pending| place(pending) == wanted) {
            self.incident = Arc::new(pending.clone());
        }
    }
}

impl View for IncidentPage {
    fn draw(&mut self, scene: &Scene, area: Rect, buffer: &mut Buffer) -> Option<Link> {
        if is_pending(&self.incident) {
            self.follow(scene.snapshot);
        }
        let incident = &*self.incident;
        self.scroll.draw(describe(incident, area.width), area, buffer);
        Some(Link::to_flow(incident.flow?, &incident.worker, &incident.peer_worker, incident.qpn?))
    }

    fn act(&mut self, action: Action) {
        self.scroll.act(action);
    }

    fn actions(&self) -> &'static [Action] {
        &[Action::Down, Action::Open]
    }
}

fn describe(incident: &Incident, width: u16) -> Document {
    let mut page = Document::new(width, 12);
    let (word, style) = severity(incident);
    let frame = known(incident.frame, |frame| format!("frame {frame}"));
    page.line(Line::from(vec![
        span(" ", PLAIN),
        span(format!(" {} ", verdict(incident)), theme::badge(style)),
        span(format!(" {word}"), style),
        span(
            format!(
                " at {}",
                listed([
                    incident.time.time_of_day() + " UTC",
                    frame,
                    when(!is_pending(incident), &format!("incident {}", incident.id))
                ])
            ),
            FAINT,
        ),
    ]));
    page.prose(&incident.sentences.summary, STRONG);
    page.styled_fact("Verdict", &when(incident.uncertain, UNCERTAIN), WARNING);
    let [sender, receiver] = End::of_incident(incident);
    page.fact("Sender", &sender.to_string());
    page.fact("Receiver", &receiver.to_string());
    let effects = [
        counted(incident.naks.into(), "NAK", ""),
        counted(incident.rewinds.into(), "retransmission round", ""),
        cost(incident.missing.into(), incident.resent_packets, incident.time_lost_s),
    ];
    page.fact("Cost", &listed(effects));
    page.fact("Where", &location::of_incident(incident));
    page.fact("The job sees", incident.sentences.application_error.as_deref().unwrap_or_default());
    page.fact("Usual causes", incident.sentences.usual_causes.as_deref().unwrap_or_default());
    page.fact("Seen", &seen(&incident.seen, incident.udp_source_port, incident.vni));
    page.fact("Port", &known(incident.device.as_deref(), device::place));

    page.heading("Evidence");
    for (index, evidence) in incident.sentences.evidence.iter().enumerate() {
        let since_first = evidence.time.since(incident.sentences.evidence[0].time).as_secs_f64();
        let when = match index {
            0 => evidence.time.time_of_day(),
            _ => format!("{:>12}", format!("+{}", text::duration(since_first))),
        };
        let frame = known(evidence.frame, |frame| format!(" (frame {frame})"));
        page.fact(&when, &format!("{}{frame}", evidence.text));
    }
    if incident.device.is_none() {
        page.heading("Wireshark filter");
        page.prose(&text::wireshark_filter(incident), ACCENT);
    }
    page
}
