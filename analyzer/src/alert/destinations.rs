use anyhow::{Result, ensure};

use super::events::EventFile;
use super::options::Options;
use super::recorder::Recorder;
use super::webhook::Webhook;

/// The alert options once they have been checked, with their files open.
pub struct Destinations {
    pub(super) options: Options,
    pub(super) events: Option<EventFile>,
    pub(super) webhook: Option<Webhook>,
    pub(super) recorder: Option<Recorder>,
}

impl Destinations {
    pub fn open(options: Options) -> Result<Self> {
        for (flag, command) in [("--on-alert", &options.on_alert), ("--on-diagnosis", &options.on_diagnosis)]
        {
            ensure!(command.as_ref().is_none_or(|it| !it.trim().is_empty()), "{flag} has an empty command");
        }
        let webhook = |url| Webhook::new(url, options.webhook_format, options.webhook_timeout);
        let recorder = |folder| Recorder::open(folder, options.record_limit);
        Ok(Self {
            webhook: options.webhook.as_deref().map(webhook).transpose()?,
            recorder: options.record.as_deref().map(recorder).transpose()?,
            events: options.events.as_deref().map(EventFile::open).transpose()?,
            options,
        })
    }
}
