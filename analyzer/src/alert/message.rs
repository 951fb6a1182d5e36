use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use serde::Serialize;

use crate::model::{Address, Explanation, Incident};
use crate::text::{self, End, or_empty};
use crate::wording::location;

/// The name of the host that rocemon runs on.
pub static COLLECTOR: LazyLock<String> =
    LazyLock::new(|| rustix::system::uname().nodename().to_string_lossy().into_owned());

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
    /// The host that rocemon runs on.
    pub collector: String,
}

impl Alert {
    pub fn new(incident: Arc<Incident>, folded: u64) -> Self {
        let mut text = verdict(&incident);
        if folded > 0 {
            text += &format!(" ({} folded into this one)", text::plural(folded, "more alert"));
        }
        Self { incident, text, folded, recording: None, collector: COLLECTOR.clone() }
    }

    /// What is unknown is empty, not unset, so that `set -u` scripts work.
    pub fn environment(&self) -> [(&'static str, String); 17] {
        let incident = &self.incident;
        let (on_device, on_wire) = (incident.device.as_ref(), incident.device.is_none());
        let known = |address| Some(address).filter(|&address| on_wire || address != Address::default());
        [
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

/// `warning loss (before-tap), A to B: what happened`.
pub fn verdict(incident: &Incident) -> String {
    if incident.device.is_some() {
        return format!("{} {}: {}", incident.severity, incident.kind, text::safe(&incident.summary));
    }
    let [sender, receiver] = End::of_incident(incident);
    let side = incident.side.map(|side| format!(" ({side})")).unwrap_or_default();
    let diagnosis = text::known(incident.diagnosis.as_ref().and_then(Explanation::whole), |it| {
        format!("Diagnosis: {}", it.summary)
    });
    let summary = text::joined(" ", [&incident.summary, &location::of_incident(incident), &diagnosis]);
    let summary = text::safe(&summary);
    format!("{} {}{side}, {sender} to {receiver}: {summary}", incident.severity, incident.kind)
}
