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
    vec![Settled::new(incident); count]
}

#[test]
fn past_1024_waiting_alerts_are_dropped_and_critical_ones_past_2048() {
    let folder = tempfile::tempdir().unwrap();
    let destinations = [
        &["--on-alert=true"][..],
        &["--webhook=http://127.0.0.1", "--webhook-on=incidents", "--webhook-severity=warning"],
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

fn pages(count: usize) -> News {
    News { pages: sample_diagnosis().into_iter().cycle().take(count).collect(), ..News::default() }
}

#[test]
fn a_storm_of_incidents_leaves_room_for_pages() {
    let mut alerts = stalled(&["--on-alert=true", "--on-diagnosis=true", "--webhook=http://127.0.0.1"]);
    let storm = incidents(3000, Severity::Critical);
    let unexplained = storm.iter().map(|it| it.incident.clone()).collect();
    alerts.raise(storm, LIVE);
    alerts.page(&News { unexplained, ..News::default() }, LIVE);
    let dropped = alerts.counters().dropped;
    alerts.page(&pages(1024), LIVE);
    assert_eq!((alerts.undelivered(), alerts.counters().dropped), (2 * (2048 + 1024), dropped));
}

#[test]
fn past_3072_waiting_pages_are_dropped_but_none_of_a_recording() {
    for (is_live, waiting) in [(LIVE, 3072), (!LIVE, 4000)] {
        let mut alerts = stalled(&["--on-diagnosis=true"]);
        alerts.page(&pages(4000), is_live);
        assert_eq!((alerts.undelivered(), alerts.counters().dropped), (waiting, 4000 - waiting as u64));
    }
}

#[test]
fn only_alertmanager_is_told_again_of_what_was_open_before_a_restart() {
    let restored = News { open: Some(vec![sample_diagnosis().remove(0).diagnosis]), ..News::default() };
    for (format, posts) in [("--webhook-format=alertmanager", 1), ("--webhook-format=json", 0)] {
        let mut alerts = stalled(&["--on-diagnosis=true", "--webhook=http://127.0.0.1", format]);
        alerts.page(&restored, LIVE);
        assert_eq!((alerts.sinks.posts.unfinished(), alerts.undelivered()), (posts, posts));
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
