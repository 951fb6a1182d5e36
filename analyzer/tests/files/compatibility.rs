//! The files in `fixtures/` are from version 0.1. They never change: every later version must pass with them.

use std::fs;
use std::path::PathBuf;

use rocemon_engine::model::Snapshot;
use rocemon_testkit::process::{json_of, rocemon};
use rocemon_testkit::sample;
use serde_json::{Value, json};

use crate::schema::Schema;
use crate::{fixture, list, replay, report, run};

fn saved_report() -> Value {
    serde_json::from_slice(&std::fs::read(fixture("report.json")).unwrap()).unwrap()
}

/// The settings file asks for JSON, and names the workers file.
fn todays_report() -> Value {
    json_of(
        replay("captures/wrap-loss.pcap")
            .current_dir(sample(".."))
            .arg("--config")
            .arg(fixture("config.toml")),
    )
}

/// Sentences may be reworded.
const WORDING: [&str; 5] = ["summary", "text", "headline", "application_error", "usual_causes"];

/// The paths at which `today` lacks or contradicts what `saved` says. It may have further fields.
fn differences(saved: &Value, today: &Value, path: &str) -> Vec<String> {
    match (saved, today) {
        (Value::Object(saved), Value::Object(today)) => {
            let of_field = |(key, field): (&String, &Value)| match today.get(key) {
                None => vec![format!("{path}/{key} is gone")],
                Some(Value::String(_)) if WORDING.contains(&key.as_str()) => Vec::new(),
                Some(now) => differences(field, now, &format!("{path}/{key}")),
            };
            saved.iter().flat_map(of_field).collect()
        }
        (Value::Array(saved), Value::Array(today)) if saved.len() == today.len() => {
            saved.iter().zip(today).flat_map(|(saved, today)| differences(saved, today, path)).collect()
        }
        _ if saved == today => Vec::new(),
        _ => vec![format!("{path} was {saved} and is {today}")],
    }
}

#[test]
fn the_saved_report_fits_todays_schema() {
    assert_eq!(Schema::strict("report").check(&saved_report()), Ok(()));
}

#[test]
fn todays_report_fits_the_released_schema() {
    assert_eq!(Schema::released("report").check(&todays_report()), Ok(()));
}

#[test]
fn the_saved_settings_and_workers_still_give_the_saved_report() {
    // Which packets and moments are sampled may change.
    let is_sampled = |path: &String| {
        path.starts_with("/history was") || path.contains("/latency/") && path.contains(" was ")
    };
    let mut differences = differences(&saved_report(), &todays_report(), "");
    differences.retain(|it| !is_sampled(it));
    assert_eq!(differences, [""; 0]);
}

fn fixtures_in(folder: &str, count: usize) -> Vec<PathBuf> {
    let paths: Vec<_> = fs::read_dir(fixture(folder)).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert_eq!(paths.len(), count);
    paths
}

#[test]
fn saved_reports_open_with_every_field_as_it_was() {
    for path in fixtures_in("reports", 3) {
        let text = fs::read_to_string(&path).unwrap();
        let opened = serde_json::to_string(&serde_json::from_str::<Snapshot>(&text).unwrap()).unwrap();
        let [saved, opened] = [text, opened].map(|text| serde_json::from_str::<Value>(&text).unwrap());
        assert_eq!(differences(&saved, &opened, ""), [""; 0], "{path:?}");
        assert_eq!(Schema::strict("report").check(&saved), Ok(()), "{path:?}");
    }
}

fn saved_events() -> Vec<Value> {
    let text = fs::read_to_string(fixture("events.jsonl")).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn why_gives_back_every_field_of_each_saved_event() {
    let events = saved_events();
    assert_eq!(events.len(), 6);
    for event in events {
        assert_eq!(Schema::strict("event").check(&event), Ok(()));
        let time = event["time"].as_str().unwrap();
        let question = ["why", "--format=json", "--since", time, "--until", time];
        let answer = json_of(rocemon().args(question).arg(fixture("events.jsonl")));
        assert_eq!(differences(&json!([event]), &answer["connections"][0]["incidents"], ""), [""; 0]);
        assert!(!answer["notes"].to_string().contains("Skipped"), "{answer}");
    }
}

#[test]
fn saved_recordings_are_read_to_their_end_and_show_their_incident() {
    let frames = json!({ "rejected": 1, "rnr": 52, "fatal-nak": 11, "timeout": 51, "stall": 30, "loss": 91 });
    let essence = |it: &Value| json!(["kind", "where", "src", "dst", "qpn", "psn"].map(|field| &it[field]));
    for event in saved_events() {
        let kind = event["kind"].as_str().unwrap();
        let report = report(&mut replay(fixture(&format!("recordings/{kind}.pcapng"))));
        assert_eq!(report["totals"]["frames"], frames[kind]);
        assert_eq!(Vec::from_iter(list(&report["incidents"]).iter().map(essence)), [essence(&event)]);
    }
}

#[test]
fn saved_workers_files_of_every_form_give_their_names_and_labels() {
    for path in fixtures_in("workers", 4) {
        let report = report(replay(sample("wrap-loss.pcap")).arg("--workers").arg(&path));
        let named =
            Value::from_iter(list(&report["workers"]).iter().map(|it| json!([it["name"], it["labels"]])));
        assert_eq!(named, json!([["gpu-02", { "leaf": "2" }], ["gpu-01", { "leaf": "1" }]]), "{path:?}");
    }
}

#[test]
fn saved_settings_with_every_key_still_take_effect() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    fs::create_dir(path("workers")).unwrap();
    for name in ["every-key.toml", "workers/header.csv"] {
        fs::copy(fixture(name), path(name)).unwrap();
    }
    let mut command = replay(sample("wrap-loss.pcap"));
    let outcome = run(command.arg("--config=every-key.toml").current_dir(&folder).env_remove("SUDO_UID"));
    assert_eq!((outcome.status, outcome.stdout.lines().count()), (1, 2), "{}", outcome.stderr);
    assert_eq!(fs::read_to_string(path("hook-ran")).unwrap(), "gpu-02\n");
    assert_eq!(fs::read_to_string(path("events.jsonl")).unwrap().lines().count(), 1);
    assert_eq!(fs::read_dir(path("recordings")).unwrap().count(), 1);
}

#[test]
fn an_emptied_list_a_lost_field_and_a_changed_number_are_each_a_difference() {
    let saved = saved_report();
    for (pointer, wrong) in
        [("/incidents", json!([])), ("/flows/0", json!({})), ("/totals/packets", json!(1))]
    {
        let mut broken = saved.clone();
        *broken.pointer_mut(pointer).unwrap() = wrong;
        assert!(!differences(&saved, &broken, "").is_empty(), "{pointer}");
    }
}
