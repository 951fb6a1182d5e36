//! What a pager shows: an incident or a diagnosis in one line, which is safe for a terminal.

use rocemon_engine::track::PageEvent;

use super::{diagnosis, location};
use crate::model::{Diagnosis, Explanation, Incident};
use crate::text::{End, joined, known, plural, safe, when};

/// What `alert-test` has in place of a summary.
pub const TEST: &str = "This is a test from `rocemon alert-test`; nothing is wrong.";

/// `warning loss (before-tap), A to B: what happened`.
pub fn incident(incident: &Incident) -> String {
    if incident.device.is_some() {
        return format!("{} {}: {}", incident.severity, incident.kind, safe(&incident.sentences.summary));
    }
    let [sender, receiver] = End::of_incident(incident);
    let side = known(incident.side, |side| format!(" ({side})"));
    let diagnosis = known(incident.diagnosis.as_ref().and_then(Explanation::whole), |it| {
        format!("Diagnosis: {}", it.summary)
    });
    let summary = joined(" ", [&incident.sentences.summary, &location::of_incident(incident), &diagnosis]);
    format!("{} {}{side}, {sender} to {receiver}: {}", incident.severity, incident.kind, safe(&summary))
}

/// What follows an incident's line when the rate limit has held others back.
pub fn folded(count: u64) -> String {
    when(count > 0, &format!(" ({} folded into this one)", plural(count, "more alert")))
}

/// `warning lossy-link k3v9x2m7qa opened: what is wrong. Whether it was before. What to do.`
pub fn page(event: PageEvent, it: &Diagnosis) -> String {
    let next_step = when(event != PageEvent::Resolved, &it.next_step);
    let body = joined(" ", [&it.summary, &diagnosis::recurrence(it), &next_step]);
    safe(&format!("{} {} {} {event}: {body}", it.severity, it.kind, it.id)).into_owned()
}

/// A chat room hears from many collectors.
pub fn seen_by(line: &str, collector: &str) -> String {
    format!("{line} Seen by {}.", safe(collector))
}
