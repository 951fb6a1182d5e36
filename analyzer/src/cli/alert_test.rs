use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::flags::ConfigFlag;
use super::output;
use super::signals::Signals;
use crate::alert::{self, Alerts};

const EXAMPLES: &str = "\
The sample goes to every destination that is set, whatever --alert-on and the severities say.
The exit status is 2 if any of them fails.

Examples:
  rocemon alert-test --on-alert 'echo \"$ROCEMON_TEXT\"'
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
            "nothing to test; give --on-alert, --webhook, --events, --record or --config"
        );
        let mut signals = Signals::catch()?;
        options.caution().into_iter().for_each(output::diagnose);
        // The sample is critical, so only the kinds could keep it from a destination.
        let every_kind = alert::Options { alert_on: Vec::new(), ..options.clone() };
        let mut alerts = Alerts::start(every_kind, false, |notice| output::diagnose(&notice))?;
        alerts.raise(vec![alert::sample()], false);
        alerts.drain(signals.stop()).await;

        let counters = alerts.counters();
        let results = [
            ("events", options.events.is_some(), counters.event_write_failures == 0),
            ("recording", options.record.is_some(), counters.recordings > 0),
            (
                "hook",
                options.on_alert.is_some(),
                counters.hook_runs > counters.hook_failures + counters.hook_timeouts,
            ),
            ("webhook", options.webhook.is_some(), counters.webhook_deliveries > 0),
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
        let has_failed = alert::failures(&counters).any(|(_, count)| count > 0);
        Ok(if has_failed { super::TROUBLE.into() } else { ExitCode::SUCCESS })
    }
}
