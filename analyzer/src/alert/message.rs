//! What hooks read and the webhook posts.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use rocemon_engine::track::{Page, PageEvent};
use serde::Serialize;

use crate::model::{Address, Diagnosis, Explanation, Incident, Timestamp};
use crate::text::{self, or_empty};
use crate::wording;

/// An environment holds only so much, and a leaf that dies has many suspects. Stdin has them all.
const MAX_WORKERS: usize = 64;

#[derive(Clone)]
pub enum Message {
    Alert(Alert),
    /// With its diagnosis as the webhook was last told of it.
    Page(PageMessage, Option<Arc<Diagnosis>>),
    /// The diagnoses that are still open, for a receiver that forgets.
    Reminder(Vec<PageMessage>),
}

/// For the log.
impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Alert(alert) => write!(f, "incident {}", alert.incident.id),
            Self::Page(page, _) => write!(f, "diagnosis {}", page.diagnosis.id),
            Self::Reminder(_) => f.write_str("the open diagnoses"),
        }
    }
}

/// What `--on-diagnosis` reads and the webhook posts: the diagnosis's own fields, and a few more.
#[derive(Clone, Debug, Serialize, schemars::JsonSchema)]
pub struct PageMessage {
    #[serde(flatten)]
    pub diagnosis: Arc<Diagnosis>,
    pub event: PageEvent,
    /// Of the event.
    pub time: Timestamp,
    /// All of it in one line.
    pub text: String,
    /// The collector's name, by default that of the host that rocemon runs on.
    pub collector: String,
}

impl PageMessage {
    pub fn new(Page { event, time, diagnosis }: Page, collector: &str) -> Self {
        let text = wording::alert::page(event, &diagnosis);
        Self { diagnosis, event, time, text, collector: collector.to_owned() }
    }

    pub fn environment(&self) -> Vec<(&'static str, String)> {
        let it = &self.diagnosis;
        let variables = [
            ("ROCEMON_EVENT", self.event.to_string()),
            ("ROCEMON_ID", it.id.to_string()),
            ("ROCEMON_KIND", it.kind.to_string()),
            ("ROCEMON_SEVERITY", it.severity.to_string()),
            ("ROCEMON_WORKERS", text::joined(",", it.workers.iter().take(MAX_WORKERS))),
            ("ROCEMON_COLLECTOR", self.collector.clone()),
            ("ROCEMON_DIAGNOSIS", it.summary.clone()),
            ("ROCEMON_TEXT", self.text.clone()),
        ];
        variables.map(|(name, value)| (name, text::safe(&value).into_owned())).into()
    }
}

/// What a hook reads and a webhook posts: the incident's own fields, and a few more.
#[derive(Clone, Debug, Serialize, schemars::JsonSchema)]
pub struct Alert {
    #[serde(flatten)]
    pub incident: Arc<Incident>,
    /// All of it in one line.
    pub text: String,
    /// How many other alerts the rate limit held back in favour of this one.
    pub folded: u64,
    #[serde(serialize_with = "lossily")]
    pub recording: Option<PathBuf>,
    /// The collector's name, by default that of the host that rocemon runs on.
    pub collector: String,
}

impl Alert {
    pub fn new(incident: Arc<Incident>, folded: u64, collector: &str) -> Self {
        let text = wording::alert::incident(&incident) + &wording::alert::folded(folded);
        Self { incident, text, folded, recording: None, collector: collector.to_owned() }
    }

    /// What is unknown is empty, not unset, so that `set -u` scripts work.
    pub fn environment(&self) -> Vec<(&'static str, String)> {
        let incident = &self.incident;
        let (on_device, on_wire) = (incident.device.as_ref(), incident.device.is_none());
        let known = |address| Some(address).filter(|&address| on_wire || address != Address::default());
        vec![
            ("ROCEMON_KIND", incident.kind.to_string()),
            ("ROCEMON_SEVERITY", incident.severity.to_string()),
            ("ROCEMON_WHERE", or_empty(incident.side)),
            ("ROCEMON_SRC", or_empty(known(incident.src))),
            ("ROCEMON_DST", or_empty(known(incident.dst))),
            ("ROCEMON_QPN", or_empty(incident.qpn)),
            ("ROCEMON_PEER_QPN", or_empty(incident.peer_qpn)),
            ("ROCEMON_PSN", or_empty(incident.has_psn().then(|| incident.psn.get()))),
            ("ROCEMON_MISSING", incident.missing.to_string()),
            ("ROCEMON_WORKER", text::safe(&incident.worker).into_owned()),
            ("ROCEMON_PEER_WORKER", text::safe(&incident.peer_worker).into_owned()),
            ("ROCEMON_COLLECTOR", text::safe(&self.collector).into_owned()),
            ("ROCEMON_DEVICE", text::safe(&or_empty(on_device.map(|it| it.port_name()))).into_owned()),
            (
                "ROCEMON_DIAGNOSIS",
                or_empty(
                    incident
                        .diagnosis
                        .as_ref()
                        .and_then(Explanation::whole)
                        .map(|it| text::safe(&it.summary)),
                ),
            ),
            ("ROCEMON_TEXT", self.text.clone()),
            ("ROCEMON_FOLDED", self.folded.to_string()),
            ("ROCEMON_RECORDING", or_empty(self.recording.as_ref().map(|path| path.display()))),
        ]
    }
}

fn lossily<S: serde::Serializer>(path: &Option<PathBuf>, out: S) -> Result<S::Ok, S::Error> {
    path.as_ref().map(|path| path.to_string_lossy()).serialize(out)
}
