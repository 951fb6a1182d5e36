//! A row of incidents in a report: what they were, where to find them, and what they mean.

use std::sync::Arc;

use super::{MAX_LISTED, device, location, traffic, verdict};
use crate::model::{Incident, Kind, Seen, Snapshot};
use crate::text::{Repeats, count, counted, joined, known, listed_up_to, when};

pub fn totals(snapshot: &Snapshot) -> String {
    let totals = [
        verdict::totals(snapshot),
        verdict::cost(0, 0, snapshot.totals.time_lost_s),
        counted(snapshot.pending_total, "PSN gap", "still without a verdict"),
    ];
    joined("; ", totals)
}

/// `3 x loss before tap (warning): 3 PSNs missing`.
pub fn title(row: &Repeats<'_>) -> String {
    let worst = row.worst;
    let title = [
        when(row.count > 1, &format!("{} x", count(row.count))),
        verdict::label(worst),
        worst.status.clone().unwrap_or_default(),
        format!("({})", worst.severity),
    ];
    joined(": ", [joined(" ", title), verdict::cost(row.missing, row.resent_packets, row.time_lost_s)])
}

/// Its incidents' IDs, where they are to be found, and how many of their verdicts are uncertain.
pub fn whereabouts(row: &Repeats<'_>, snapshot: &Snapshot) -> [String; 2] {
    let members = snapshot.incidents.iter().map(Arc::as_ref).filter(|incident| row.holds(incident));
    let worst = row.worst;
    let place = |incident: &Incident| match incident.frame {
        Some(frame) => format!("frame {frame}"),
        None => incident.time.time_of_day(),
    };
    let ids = listed_up_to(MAX_LISTED, members.clone().map(|incident| incident.id));
    let ids = format!("{} {ids}", if row.count > 1 { "Incidents" } else { "Incident" });
    if row.is_of_tap() {
        return [format!("{ids}; on {}", tap(worst)), String::new()];
    } else if let Some(port) = &worst.device {
        return [device::place(port), joined("; ", [ids, listed_up_to(MAX_LISTED, members.map(place))])];
    }
    let with_psn = |incident: &Incident| format!("{} ({})", incident.psn, place(incident));
    let places = match worst.kind {
        Kind::Rejected | Kind::ConnectTimeout => listed_up_to(MAX_LISTED, members.clone().map(place)),
        _ if !worst.has_psn() => format!("at {}", listed_up_to(MAX_LISTED, members.clone().map(place))),
        _ => format!("PSN {}", listed_up_to(MAX_LISTED, members.clone().map(with_psn))),
    };
    let uncertain = members.filter(|incident| incident.uncertain).count() as u64;
    [
        joined("; ", [ids, places, path(worst, &snapshot.source.files)]),
        counted(uncertain, "verdict", verdict::UNCERTAIN),
    ]
}

/// Where it was seen. When only one file was read, its name is left out.
fn path(incident: &Incident, files: &[String]) -> String {
    let mut seen = Seen::clone(&incident.seen);
    seen.interface.take_if(|name| files == [&**name]);
    traffic::seen(&seen, incident.udp_source_port, incident.vni)
}

/// The tap that saw it.
pub fn tap(incident: &Incident) -> String {
    let seen = &incident.seen;
    let session =
        seen.erspan_source.zip(seen.erspan_session).map(|(source, id)| format!("{source} session {id}"));
    session.or(seen.interface.as_deref().map(str::to_owned)).unwrap_or_else(|| "the tap".to_owned())
}

/// What the worst of them was. A tap's row has no worst, only a count.
pub fn summary(row: &Repeats<'_>) -> String {
    match row.is_of_tap() && row.count > 1 {
        true => format!(
            "The receivers got these packets, and {} did not: the network lost nothing.",
            tap(row.worst)
        ),
        false => row.worst.sentences.summary.clone(),
    }
}

/// The same, with the ID that `extract` takes.
pub fn of_worst(row: &Repeats<'_>) -> String {
    let lead = when(row.count > 1 && !row.is_of_tap(), &format!("The worst is incident {}: ", row.worst.id));
    format!("{lead}{}.", summary(row).trim_end_matches('.'))
}

pub fn explanation(row: &Repeats<'_>) -> String {
    let worst = row.worst;
    let sentence = |lead: &str, text: &String| format!("{lead}{}.", text.trim_end_matches('.'));
    let sentences = [
        of_worst(row),
        location::of_incident(worst),
        known(worst.sentences.application_error.as_ref(), |error| sentence("Application error: ", error)),
        known(worst.sentences.usual_causes.as_ref(), |causes| sentence("Usual causes: ", causes)),
    ];
    joined(" ", sentences)
}
