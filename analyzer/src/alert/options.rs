use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{ValueHint, value_parser};

use super::webhook_format::WebhookFormat;
use crate::model::{Incident, Kind, Severity};
use crate::text::values;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Alerts")]
#[group(skip)]
pub struct Options {
    /// Append each incident to FILE as a JSON line once it is settled; - is stdout
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub events: Option<PathBuf>,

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

    /// How many hooks may run at once; 1 keeps them in order
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = value_parser!(u16).range(1..=256))]
    pub hook_jobs: u16,

    /// Run hooks as USER [default: whoever typed sudo, or else rocemon's own user]
    #[arg(long, value_name = "USER", value_hint = ValueHint::Username)]
    pub hook_user: Option<String>,

    /// POST critical incidents to URL as JSON, with a one-line `text`
    #[arg(long, value_name = "URL")]
    pub webhook: Option<String>,

    /// What the webhook is sent
    #[arg(long, value_name = "FORMAT", value_enum, default_value_t, ignore_case = true)]
    pub webhook_format: WebhookFormat,

    /// The least severity that is posted
    #[arg(long, value_name = "LEVEL", default_value = "critical", ignore_case = true, value_parser = values::one_of::<Severity>())]
    pub webhook_severity: Severity,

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
        self.events.is_some() || self.has_alert_destination()
    }

    /// The events file takes every incident; the other destinations take only alerts.
    pub(super) fn has_alert_destination(&self) -> bool {
        self.on_alert.is_some() || self.webhook.is_some() || self.record.is_some()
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
        self.webhook.is_some() && self.covers(incident.kind) && incident.severity >= self.webhook_severity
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
