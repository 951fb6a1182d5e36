use std::process::ExitCode;
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Result, ensure};

use super::flags::ConfigFlag;
use super::output;
use super::signals::Signals;
use crate::alert::{self, Alerts, Pace, Plan, Rights};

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
    pub fn run(self) -> Result<ExitCode> {
        let options = self.alerts;
        ensure!(
            options.has_destination(),
            "nothing to test; give --on-alert, --webhook, --events, --record or --config"
        );
        let mut signals = Signals::catch()?;
        let (sender, notices) = mpsc::sync_channel(4096);
        let plan = Plan::prepare(options.clone())?;
        let alerts = Alerts::start(plan, Pace::Replay, Rights::of(&options, false)?, sender)?;
        alerts.send_everywhere(alert::sample());
        while alerts.undelivered() > 0 {
            if signals.take_stop() {
                alerts.abandon();
                break;
            }
            std::thread::sleep(Duration::from_millis(5));
        }
        notices.try_iter().for_each(|notice| output::diagnose(&notice));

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
        Ok(alert::failures(&counters).map_or(0, |_| super::TROUBLE).into())
    }
}
