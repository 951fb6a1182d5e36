//! The bounds on what may wait. No sink's thread is started, so nothing is ever delivered.

use clap::{Args, FromArgMatches};

use super::*;
use crate::model::{Incident, Severity};

const LIVE: bool = true;

fn stalled(destination: &[&str]) -> Alerts {
    let arguments = [&["test", "--alert-limit=0", "--alert-flow-limit=0"], destination].concat();
    let matches = Options::augment_args(clap::Command::new("test")).get_matches_from(arguments);
    Alerts::new(Destinations::open(Options::from_arg_matches(&matches).unwrap()).unwrap(), Arc::default())
}

fn incidents(count: usize, severity: Severity) -> Vec<Settled> {
    let incident = Arc::new(Incident { severity, ..Incident::default() });
    vec![Settled { incident, headers: Vec::new() }; count]
}

#[test]
fn past_1024_waiting_alerts_are_dropped_and_critical_ones_past_2048() {
    let folder = tempfile::tempdir().unwrap();
    let destinations = [
        &["--on-alert=true"][..],
        &["--webhook=http://127.0.0.1", "--webhook-severity=warning"],
        &["--record", folder.path().to_str().unwrap()],
    ];
    for destination in destinations {
        let mut alerts = stalled(destination);
        for (severity, waiting, lost) in [(Severity::Warning, 1024, 6), (Severity::Critical, 2048, 12)] {
            alerts.raise(incidents(1030, severity), LIVE);
            let AlertCounters { dropped, recording_failures, .. } = alerts.counters();
            let found = (alerts.undelivered(), dropped + recording_failures);
            assert_eq!(found, (waiting, lost), "{destination:?}");
        }
    }
}

#[test]
fn past_16384_waiting_events_are_dropped() {
    let mut alerts = stalled(&["--events=/dev/null"]);
    for count in [16_383, 1, 5] {
        alerts.raise(incidents(count, Severity::Info), LIVE);
    }
    assert_eq!((alerts.undelivered(), alerts.counters().event_write_failures), (16_384, 5));
}

#[tokio::test(start_paused = true)]
async fn a_capture_file_drops_nothing_and_is_held_back_instead() {
    let mut alerts = stalled(&["--on-alert=true"]);
    for (count, has_room) in [(16_384, true), (1, false)] {
        alerts.raise(incidents(count, Severity::Warning), !LIVE);
        assert_eq!(tokio::time::timeout(Duration::from_secs(1), alerts.room()).await.is_ok(), has_room);
    }
    assert_eq!((alerts.undelivered(), alerts.counters().dropped), (16_385, 0));
}
