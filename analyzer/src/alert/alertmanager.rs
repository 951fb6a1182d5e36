//! Messages as alerts of Alertmanager's API, version 2. To it, an alert is its set of labels.

use std::collections::BTreeMap;
use std::time::Duration;

use rocemon_engine::track::PageEvent;
use serde::Serialize;

use super::message::{Alert, Message, PageMessage};
use super::webhook_format::without_mentions;
use crate::metrics::free_labels;
use crate::model::{Diagnosis, Explanation, Timestamp};
use crate::text;
use crate::wording::alert::seen_by;
use crate::wording::diagnosis;

const MAX_SUSPECTS: usize = 8;

/// An open diagnosis lasts this long past its last post, whatever Alertmanager's `resolve_timeout`. That covers a
/// restart, and the retries of a post that the reminders wait behind.
const LIFETIME: Duration = Duration::from_secs(10 * 60);

type Fields = BTreeMap<String, String>;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PostableAlert {
    labels: Fields,
    annotations: Fields,
    #[serde(skip_serializing_if = "Option::is_none")]
    starts_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    ends_at: Option<Timestamp>,
}

/// `now` is by the wall clock, even if the capture is old.
pub fn alerts(message: &Message, now: Timestamp) -> Vec<PostableAlert> {
    let open = |page: &PageMessage| of_diagnosis(page, &page.diagnosis, now, now.plus(LIFETIME));
    match message {
        Message::Alert(alert) => vec![of_incident(alert)],
        Message::Reminder(pages) => pages.iter().map(open).collect(),
        Message::Page(page, last) => {
            // What ends is the alert that Alertmanager has, with the labels that it was sent with.
            let (ended, new) =
                (of_diagnosis(page, last.as_ref().unwrap_or(&page.diagnosis), now, now), open(page));
            match page.event {
                PageEvent::Resolved => vec![ended],
                _ if ended.labels == new.labels => vec![new],
                _ => vec![ended, new],
            }
        }
    }
}

fn of_diagnosis(page: &PageMessage, labelled: &Diagnosis, now: Timestamp, end: Timestamp) -> PostableAlert {
    let it = &page.diagnosis;
    let place = || Some(diagnosis::suspects(labelled)).filter(|place| !place.is_empty());
    let labels = [
        ("alertname", Some("RoceDiagnosis".to_owned())),
        ("id", Some(labelled.id.to_string())),
        ("kind", Some(labelled.kind.to_string())),
        ("severity", Some(labelled.severity.to_string())),
        ("collector", Some(page.collector.clone())),
        ("suspects", suspects(labelled).or_else(place)),
    ];
    let shared = labelled.label.iter().map(|label| (label.name.clone(), label.value.clone())).collect();
    let summary = text::joined(" ", [&it.summary, &diagnosis::recurrence(it)]);
    let annotations = [
        ("summary", Some(seen_by(&summary, &page.collector))),
        ("description", Some(it.evidence.join(" "))),
        ("next_step", Some(it.next_step.clone())),
    ];
    PostableAlert {
        labels: fields(labels, free_labels("label", &shared)),
        annotations: fields(annotations, Vec::new()),
        starts_at: Some(it.opened.map_or(now, |opened| opened.min(now))),
        ends_at: Some(end),
    }
}

/// The incidents of one kind between two workers are one alert. It has no times: Alertmanager starts it now, and
/// resolves it when it is no longer repeated.
fn of_incident(alert: &Alert) -> PostableAlert {
    let incident = &alert.incident;
    let diagnosis = incident.diagnosis.as_ref().and_then(Explanation::whole);
    let labels = [
        ("alertname", Some("RoceIncident".to_owned())),
        ("kind", Some(incident.kind.to_string())),
        ("severity", Some(incident.severity.to_string())),
        ("where", incident.side.map(|side| side.to_string())),
        ("collector", Some(alert.collector.clone())),
        ("worker", Some(incident.worker.to_string())),
        ("peer_worker", Some(incident.peer_worker.to_string())),
        ("diagnosis", diagnosis.map(|it| it.kind.to_string())),
        ("suspects", diagnosis.and_then(suspects)),
    ];
    let annotations = [
        ("summary", Some(seen_by(&alert.text, &alert.collector))),
        ("description", incident.sentences.usual_causes.clone()),
        ("next_step", diagnosis.map(|it| it.next_step.clone())),
        ("time", Some(incident.time.to_string())),
        ("incident", Some(incident.id.to_string())),
        ("recording", alert.recording.as_ref().map(|path| path.display().to_string())),
    ];
    let free = [free_labels("label", &incident.labels), free_labels("peer_label", &incident.peer_labels)];
    let (labels, annotations) = (fields(labels, free.concat()), fields(annotations, Vec::new()));
    PostableAlert { labels, annotations, starts_at: None, ends_at: None }
}

fn suspects(diagnosis: &Diagnosis) -> Option<String> {
    Some(text::joined(",", diagnosis.workers.iter().take(MAX_SUSPECTS))).filter(|names| !names.is_empty())
}

fn fields<const N: usize>(own: [(&str, Option<String>); N], free: Vec<(String, String)>) -> Fields {
    let known = own.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)));
    known.chain(free).map(|(name, value)| (name, without_mentions(&text::safe(&value)))).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use rocemon_engine::track::Page;
    use serde_json::json;

    use super::*;
    use crate::model::{DiagnosisKind, Incident};

    const NOW: Timestamp = Timestamp(1 << 60);

    #[test]
    fn an_incident_can_be_routed_by_its_diagnosis_and_the_suspects() {
        let posted = |diagnosis: Option<Diagnosis>| {
            let diagnosis = diagnosis.map(|it| Explanation::Whole(it.into()));
            let it =
                json!(of_incident(&Alert::new(Incident { diagnosis, ..Incident::default() }.into(), 0, "a")));
            json!([it["labels"]["diagnosis"], it["labels"]["suspects"], it["annotations"]["next_step"]])
        };
        let (workers, next_step) = (vec!["gpu-3".into(), "<!here>".into()], "Swap the cable.".to_owned());
        let diagnosis = Diagnosis { workers, next_step, ..Diagnosis::default() };
        assert_eq!(posted(Some(diagnosis)), json!(["lossy-link", "gpu-3,&lt;!here&gt;", "Swap the cable."]));
        assert_eq!(posted(None), json!([null, null, null]));
    }

    #[test]
    fn the_labels_that_were_sent_are_the_ones_that_end() {
        use DiagnosisKind::{LinkFlap, Unreachable};
        let posted = |event, kind, last: Option<DiagnosisKind>| {
            let page =
                PageMessage::new(Page { event, time: NOW, diagnosis: Diagnosis::of(kind).into() }, "a");
            let alerts = alerts(&Message::Page(page, last.map(|kind| Arc::new(Diagnosis::of(kind)))), NOW);
            let state = |it: &PostableAlert| if it.ends_at > Some(NOW) { "fires" } else { "ends" };
            text::joined(", ", alerts.iter().map(|it| format!("{} {}", it.labels["kind"], state(it))))
        };
        assert_eq!(posted(PageEvent::Opened, Unreachable, None), "unreachable fires");
        assert_eq!(posted(PageEvent::Updated, Unreachable, Some(Unreachable)), "unreachable fires");
        assert_eq!(
            posted(PageEvent::Updated, LinkFlap, Some(Unreachable)),
            "unreachable ends, link-flap fires"
        );
        assert_eq!(posted(PageEvent::Resolved, LinkFlap, Some(Unreachable)), "unreachable ends");
        assert_eq!(posted(PageEvent::Resolved, LinkFlap, None), "link-flap ends");
    }
}
