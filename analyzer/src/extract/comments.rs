//! The pcapng comments on frames: verdicts and evidence.

use std::sync::Arc;

use foldhash::HashMap;

use crate::model::Incident;
use crate::text;
use crate::wording::alert;

/// The incidents that mention each frame, by the frame's number in the input.
pub struct Comments(HashMap<u64, Vec<Arc<Incident>>>);

impl Comments {
    pub fn of<'a>(incidents: impl Iterator<Item = &'a Arc<Incident>>) -> Self {
        let mut by_frame = HashMap::<_, Vec<Arc<Incident>>>::default();
        for incident in incidents {
            for frame in incident.sentences.evidence.iter().filter_map(|it| it.frame).chain(incident.frame) {
                let known = by_frame.entry(frame).or_default();
                if known.last().is_none_or(|last| last.id != incident.id) {
                    known.push(incident.clone());
                }
            }
        }
        Self(by_frame)
    }

    /// The verdict of each incident that the frame first showed, and what the frame is evidence of.
    pub fn on(&self, frame: u64) -> Option<String> {
        let mut lines = Vec::new();
        for incident in self.0.get(&frame)? {
            lines.extend((incident.frame == Some(frame)).then(|| verdict(incident)));
            let evidence = incident.sentences.evidence.iter().filter(|it| it.frame == Some(frame));
            lines.extend(evidence.map(|it| format!("incident {}: {}", incident.id, text::safe(&it.text))));
        }
        Some(lines.join("\n"))
    }
}

pub fn verdict(incident: &Incident) -> String {
    format!("incident {}: {}", incident.id, alert::incident(incident))
}
