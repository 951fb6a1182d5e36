use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{ValueHint, value_parser};

use super::webhook_format::WebhookFormat;
use crate::model::{Diagnosis, Incident, Kind, Severity};
use crate::text::values;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum WebhookOn {
    /// Each diagnosis as it opens, changes and resolves, and the critical incidents that none explains
    #[default]
    Diagnoses,
    /// Each incident
    Incidents,
}

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Alerts")]
#[group(skip)]
pub struct Options {
    /// Append each incident to FILE as a JSON line once it is settled; - is stdout
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub events: Option<PathBuf>,

    /// Run COMMAND by `sh -c` when a diagnosis opens, changes or resolves, with it as JSON on stdin
    ///
    /// ROCEMON_EVENT, _ID, _KIND, _SEVERITY, _WORKERS, _COLLECTOR, _DIAGNOSIS and _TEXT are set. One runs at a time,
    /// in the order of the events.
    #[arg(long, value_name = "COMMAND")]
    pub on_diagnosis: Option<String>,

    /// Run COMMAND by `sh -c` for each alert, with the incident as JSON on stdin
    ///
    /// ROCEMON_KIND, _SEVERITY, _WHERE, _SRC, _DST, _QPN, _PEER_QPN, _PSN, _MISSING, _WORKER, _PEER_WORKER,
    /// _COLLECTOR, _DEVICE, _DIAGNOSIS, _TEXT, _FOLDED and _RECORDING are set. Nothing is ever pasted into the
    /// command.
    #[arg(long, value_name = "COMMAND")]
    pub on_alert: Option<String>,

    /// Kinds of incident that are alerts, separated by commas [default: all]
    #[arg(long, value_name = "KINDS", value_delimiter = ',', ignore_case = true, value_parser = values::one_of::<Kind>())]
    pub alert_on: Vec<Kind>,

    /// The least severity that is an alert
    #[arg(long, value_name = "LEVEL", default_value_t, ignore_case = true, value_parser = values::one_of::<Severity>())]
    pub alert_severity: Severity,

    /// Live alerts a minute of each severity, in all; 0 is no limit
    #[arg(long, value_name = "N", default_value_t = 120)]
    pub alert_limit: u32,

    /// Live alerts a minute of each severity, for one flow; 0 is no limit
    #[arg(long, value_name = "N", default_value_t = 10)]
    pub alert_flow_limit: u32,

    /// Kill a hook that runs longer than this
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = values::positive_duration)]
    pub hook_timeout: Duration,

    /// How many --on-alert hooks may run at once; 1 keeps them in order
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = value_parser!(u16).range(1..=256))]
    pub hook_jobs: u16,

    /// Run hooks as USER [default: whoever typed sudo, or else rocemon's own user]
    #[arg(long, value_name = "USER", value_hint = ValueHint::Username)]
    pub hook_user: Option<String>,

    /// POST diagnoses to URL as JSON, with a one-line `text`
    #[arg(long, value_name = "URL")]
    pub webhook: Option<String>,

    /// What is posted
    #[arg(long, value_name = "WHAT", value_enum, default_value_t, ignore_case = true)]
    pub webhook_on: WebhookOn,

    /// The form of a post
    #[arg(long, value_name = "FORMAT", value_enum, default_value_t, ignore_case = true)]
    pub webhook_format: WebhookFormat,

    /// The least severity that is posted [default: warning for diagnoses, critical for incidents]
    #[arg(long, value_name = "LEVEL", ignore_case = true, value_parser = values::one_of::<Severity>())]
    pub webhook_severity: Option<Severity>,

    /// Give up on one try after this long
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = values::positive_duration)]
    pub webhook_timeout: Duration,

    /// Leave a pcapng of the connection's headers in DIR for each alert
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub record: Option<PathBuf>,

    /// Delete the oldest recordings to stay under this size
    #[arg(long, value_name = "SIZE", default_value = "256MB", value_parser = values::size)]
    pub record_limit: u64,
}

impl Options {
    pub fn events_go_to_stdout(&self) -> bool {
        self.events.as_deref().is_some_and(super::events::is_stdout)
    }

    pub fn has_destination(&self) -> bool {
        self.events.is_some() || self.webhook.is_some() || self.has_hook() || self.record.is_some()
    }

    pub(super) fn has_hook(&self) -> bool {
        self.on_alert.is_some() || self.on_diagnosis.is_some()
    }

    pub fn posts(&self, what: WebhookOn) -> bool {
        self.webhook.is_some() && self.webhook_on == what
    }

    /// The events file takes every incident; the other destinations take only alerts.
    pub(super) fn has_alert_destination(&self) -> bool {
        self.on_alert.is_some() || self.posts(WebhookOn::Incidents) || self.record.is_some()
    }

    /// The files and folders that alerts are written to.
    pub fn paths(&self) -> Vec<&Path> {
        let events = self.events.as_deref().filter(|_| !self.events_go_to_stdout());
        events.into_iter().chain(self.record.as_deref()).collect()
    }

    pub(super) fn is_alert(&self, incident: &Incident) -> bool {
        self.covers(incident.kind) && incident.severity >= self.alert_severity
    }

    pub(super) fn is_posted(&self, incident: &Incident) -> bool {
        self.posts(WebhookOn::Incidents)
            && self.covers(incident.kind)
            && incident.severity >= self.webhook_severity.unwrap_or(Severity::Critical)
    }

    /// Of a critical incident that no diagnosis explains.
    pub(super) fn is_posted_unexplained(&self, incident: &Incident) -> bool {
        self.posts(WebhookOn::Diagnoses) && self.covers(incident.kind)
    }

    pub(super) fn is_paged(&self, diagnosis: &Diagnosis) -> bool {
        self.posts(WebhookOn::Diagnoses)
            && diagnosis.severity >= self.webhook_severity.unwrap_or(Severity::Warning)
    }

    fn covers(&self, kind: Kind) -> bool {
        self.alert_on.is_empty() || self.alert_on.contains(&kind)
    }

    /// A caution about settings that are allowed but will not do what they seem to.
    pub fn caution(&self) -> Option<&'static str> {
        (self.alert_on.contains(&Kind::CaptureLoss) && self.alert_severity > Severity::Info)
            .then_some("capture-loss has severity info, so it is an alert only with --alert-severity info")
    }
}
