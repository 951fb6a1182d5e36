use std::process::ExitCode;

use anyhow::{Result, ensure};
use rocemon_engine::News;

use super::flags::ConfigFlag;
use super::output;
use super::signals::Signals;
use crate::alert::{self, Alerts, Destinations, WebhookOn};
use crate::model::AlertCounters;

const EXAMPLES: &str = "\
A sample incident, and a sample diagnosis that opens and resolves, go to every destination that takes them,
whatever --alert-on and the severities say.
The exit status is 2 if any of them fails.

Examples:
  rocemon alert-test --on-diagnosis 'echo \"$ROCEMON_TEXT\"'
  sudo rocemon alert-test --config /etc/rocemon/rocemon.toml";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct AlertTest {
    #[command(flatten)]
    config: ConfigFlag,
    #[command(flatten)]
    alerts: alert::Options,
}

impl AlertTest {
    pub async fn run(self) -> Result<ExitCode> {
        let options = self.alerts;
        ensure!(
            options.has_destination(),
            "nothing to test; give --on-diagnosis, --on-alert, --webhook, --events, --record or --config"
        );
        let mut signals = Signals::catch()?;
        options.caution().into_iter().for_each(output::diagnose);
        // The sample is critical, so only the kinds could keep it from a destination.
        let every_kind = alert::Options { alert_on: Vec::new(), ..options.clone() };
        let mut alerts = Alerts::start(every_kind.clone(), "", false, |notice| output::diagnose(&notice))?;
        let sample = alert::sample_incident();
        alerts.page(&News { unexplained: vec![sample.incident.clone()], ..News::default() }, false);
        alerts.raise(vec![sample], false);
        let mut is_stopped = false;
        let stop = async {
            signals.stop().await;
            is_stopped = true;
        };
        alerts.drain(stop).await;

        let first = alerts.counters();
        if !is_stopped {
            // A webhook that has failed would only fail twice more.
            let webhook = every_kind.webhook.clone().filter(|_| first.webhook_failures == 0);
            alerts.switch_to(Destinations::open(alert::Options {
                webhook,
                events: None,
                record: None,
                ..every_kind
            })?);
            alerts.page(&News { pages: alert::sample_diagnosis(), ..News::default() }, false);
            alerts.drain(signals.stop()).await;
        }

        let counters = alerts.counters();
        let good_runs = |it: AlertCounters| it.hook_runs - it.hook_failures - it.hook_timeouts;
        let posts = if options.posts(WebhookOn::Diagnoses) { 3 } else { 1 };
        let results = [
            ("events", options.events.is_some(), counters.event_write_failures == 0),
            ("recording", options.record.is_some(), counters.recordings > 0),
            ("hook", options.on_alert.is_some(), good_runs(first) == 1),
            ("diagnosis hook", options.on_diagnosis.is_some(), good_runs(counters) == good_runs(first) + 2),
            ("webhook", options.webhook.is_some(), counters.webhook_deliveries == posts),
        ];
        let tried = results.into_iter().filter(|&(_, is_set, _)| is_set);
        let lines: String = tried
            .map(|(name, _, worked)| format!("{name}: {}\n", if worked { "delivered" } else { "FAILED" }))
            .collect();
        if options.events_go_to_stdout() {
            output::diagnose(&lines);
        } else {
            output::to_stdout(|out| out.write_all(lines.as_bytes()))?;
        }
        let has_failed = is_stopped || alert::failures(&counters).any(|(_, count)| count > 0);
        Ok(if has_failed { super::TROUBLE.into() } else { ExitCode::SUCCESS })
    }
}
