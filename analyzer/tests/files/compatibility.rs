//! The files in `fixtures/` are from version 0.1. They never change: every later version must pass with them.

use rocemon_testkit::process::json_of;
use rocemon_testkit::sample;
use serde_json::Value;

use crate::schema::Schema;
use crate::{fixture, replay};

fn saved_report() -> Value {
    serde_json::from_slice(&std::fs::read(fixture("report.json")).unwrap()).unwrap()
}

/// The settings file asks for JSON, and names the workers file.
fn todays_report() -> Value {
    json_of(replay(sample("wrap-loss.pcap")).arg("--config").arg(fixture("config.toml")))
}

fn assert_has_the_shape_of(saved: &Value, today: &Value, path: &str) {
    match (saved, today) {
        (Value::Object(saved), Value::Object(today)) => {
            for (key, field) in saved {
                let path = format!("{path}/{key}");
                assert_has_the_shape_of(
                    field,
                    today.get(key).unwrap_or_else(|| panic!("{path} is gone")),
                    &path,
                );
            }
        }
        (Value::Array(saved), Value::Array(today)) => {
            saved.iter().zip(today).for_each(|(saved, today)| assert_has_the_shape_of(saved, today, path));
        }
        (Value::Null, _) => {}
        _ => assert_eq!(
            std::mem::discriminant(saved),
            std::mem::discriminant(today),
            "{path} changed its type"
        ),
    }
}

#[test]
fn the_saved_report_fits_todays_schema() {
    assert_eq!(Schema::strict("report").check(&saved_report()), Ok(()));
}

#[test]
fn the_saved_settings_and_workers_still_give_the_saved_report() {
    let (saved, today) = (saved_report(), todays_report());
    assert_has_the_shape_of(&saved, &today, "");
    let facts = [
        "/totals/packets",
        "/totals/bytes",
        "/totals/messages",
        "/capture/icrc",
        "/workers/0/name",
        "/workers/0/labels",
        "/incidents/0/kind",
        "/incidents/0/where",
        "/incidents/0/psn",
        "/incidents/0/qpn",
        "/incidents/0/peer_worker",
    ];
    for pointer in facts {
        assert_eq!(today.pointer(pointer).unwrap(), saved.pointer(pointer).unwrap(), "{pointer}");
    }
}
