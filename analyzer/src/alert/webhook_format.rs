//! The body of a post. What it says ends up in chat rooms, where a name must not act as a mention.

use std::collections::BTreeMap;

use serde_json::json;

use super::message::Alert;
use crate::metrics::free_labels;
use crate::text;

const MAX_SUSPECTS: usize = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum WebhookFormat {
    /// The incident, with a `text` that Slack and Mattermost show
    #[default]
    Json,
    /// An alert for Prometheus's Alertmanager
    Alertmanager,
}

impl WebhookFormat {
    pub fn body(self, alert: &Alert) -> serde_json::Result<Vec<u8>> {
        let text = format!("{} Seen by {}.", alert.text, text::safe(&alert.collector));
        match self {
            Self::Json => serde_json::to_vec(&Alert {
                text: without_mentions(&text.replace('&', "&amp;")),
                ..alert.clone()
            }),
            Self::Alertmanager => serde_json::to_vec(&[alertmanager(alert, text)]),
        }
    }
}

/// Labels say which alert it is, so the incidents of one kind between two workers are one alert. It has no times:
/// Alertmanager starts it now, even if the capture is old, and resolves it when it is no longer repeated.
fn alertmanager(alert: &Alert, summary: String) -> serde_json::Value {
    let incident = &alert.incident;
    let diagnosis = incident.diagnosis.as_ref().and_then(crate::model::Explanation::whole);
    let suspects = diagnosis.map(|it| text::joined(",", it.workers.iter().take(MAX_SUSPECTS)));
    let labels = [
        ("alertname", Some("RoceIncident".to_owned())),
        ("kind", Some(incident.kind.to_string())),
        ("severity", Some(incident.severity.to_string())),
        ("where", incident.side.map(|side| side.to_string())),
        ("collector", Some(alert.collector.clone())),
        ("worker", Some(incident.worker.to_string())),
        ("peer_worker", Some(incident.peer_worker.to_string())),
        ("diagnosis", diagnosis.map(|it| it.kind.to_string())),
        ("suspects", suspects.filter(|names| !names.is_empty())),
    ];
    let annotations = [
        ("summary", Some(summary)),
        ("description", incident.usual_causes.clone()),
        ("next_step", diagnosis.map(|it| it.next_step.clone())),
        ("time", Some(incident.time.to_string())),
        ("incident", Some(incident.id.to_string())),
        ("recording", alert.recording.as_ref().map(|path| path.display().to_string())),
    ];
    let known = |(name, value): (&str, Option<String>)| Some((name.to_owned(), value?));
    let harmless = |(name, value): (String, String)| (name, without_mentions(&text::safe(&value)));
    let free = [free_labels("label", &incident.labels), free_labels("peer_label", &incident.peer_labels)];
    let labels = labels.into_iter().filter_map(known).chain(free.concat()).map(harmless);
    let annotations = annotations.into_iter().filter_map(known).map(harmless);
    json!({ "labels": BTreeMap::from_iter(labels), "annotations": BTreeMap::from_iter(annotations) })
}

/// Slack's mentions are written `<!channel>` or `<@U123>`, and Mattermost's `@channel` at the start of a word.
fn without_mentions(text: &str) -> String {
    let (mut harmless, mut is_in_word) = (String::new(), false);
    for character in text.chars() {
        match character {
            '<' => harmless += "&lt;",
            '>' => harmless += "&gt;",
            '@' if !is_in_word => harmless += "@\u{200b}",
            _ => harmless.push(character),
        }
        is_in_word = character.is_ascii_alphanumeric();
    }
    harmless
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Diagnosis, Incident};

    #[test]
    fn alertmanager_can_route_by_the_diagnosis_and_its_suspects() {
        let posted = |diagnosis: Option<Diagnosis>| {
            let incident = Incident {
                diagnosis: diagnosis.map(|it| crate::model::Explanation::Whole(Into::into(it))),
                ..Incident::default()
            };
            let it = alertmanager(&Alert::new(incident.into(), 0), String::new());
            json!([it["labels"]["diagnosis"], it["labels"]["suspects"], it["annotations"]["next_step"]])
        };
        let (workers, next_step) = (vec!["gpu-3".into(), "<!here>".into()], "Swap the cable.".to_owned());
        let diagnosis = Diagnosis { workers, next_step, ..Diagnosis::default() };
        assert_eq!(posted(Some(diagnosis)), json!(["lossy-link", "gpu-3,&lt;!here&gt;", "Swap the cable."]));
        assert_eq!(posted(None), json!([null, null, null]));
    }
}
