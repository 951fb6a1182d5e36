//! The files in `fixtures/` are from version 0.1. They never change: every later version must pass with them.

use rocemon_testkit::process::json_of;
use rocemon_testkit::sample;
use serde_json::{Value, json};

use crate::schema::Schema;
use crate::{fixture, replay};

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
    assert_eq!(differences(&saved_report(), &todays_report(), ""), [""; 0]);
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
