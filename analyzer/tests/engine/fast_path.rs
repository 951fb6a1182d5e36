//! Taking the fast path never changes a report.

use rocemon_testkit::analysis::analyse_with;
use rocemon_testkit::spraying::Spraying;
use serde_json::Value;

use crate::differential::mutated_traffic;
use crate::replay::Timed;
use crate::simulation::network::{Faults, simulate};

/// The path of the first field that differs, with its two values.
fn first_difference(fast: &Value, slow: &Value) -> Option<String> {
    let within = |name: &dyn ToString, fast, slow| {
        Some(format!("/{}{}", name.to_string(), first_difference(fast, slow)?))
    };
    match (fast, slow) {
        _ if fast == slow => None,
        (Value::Object(fields), Value::Object(others)) if fields.len() == others.len() => {
            fields.iter().find_map(|(name, value)| within(name, value, &slow[name]))
        }
        (Value::Array(items), Value::Array(others)) if items.len() == others.len() => {
            items.iter().enumerate().find_map(|(index, item)| within(&index, item, &others[index]))
        }
        _ => Some(format!(": {fast} against {slow}")),
    }
}

fn assert_same_report(what: &str, frames: Vec<Timed>) {
    let [fast, slow] =
        [true, false].map(|it| serde_json::to_value(analyse_with(it, frames.clone())).unwrap());
    assert!(fast["totals"]["packets"].as_u64() > Some(0));
    assert_eq!(first_difference(&fast, &slow), None, "{what}");
}

#[test]
fn with_every_operation_and_every_fault() {
    for (batch, share) in (0..8).zip([0.0, 0.002, 0.01, 0.03].into_iter().cycle()) {
        let faults = Faults { drop: share, reorder: share, duplicate: share };
        let runs = (0..100).flat_map(|index| {
            let frames = simulate(100 * batch + index, faults, faults, true).frames;
            frames.into_iter().map(move |(time, frame)| (u64::from(index) * 2_000_000_000 + time, frame))
        });
        assert_same_report(&format!("batch {batch}"), runs.collect());
    }
}

#[test]
fn with_long_flows_in_order_and_sprayed() {
    for (seed, depth) in (0..6).zip([0, 40, 900].into_iter().cycle()) {
        let run = Spraying { qps: 2, messages: 1024, depth, loss: 0.0003, is_segmented: seed % 2 == 0 }
            .simulate(seed);
        assert_same_report(
            &format!("seed {seed}"),
            run.packets.iter().map(|(time, it)| (*time, it.headers())).collect(),
        );
    }
}

#[test]
fn with_tunnels_and_mutated_frames() {
    assert_same_report("mutated frames", mutated_traffic());
}
