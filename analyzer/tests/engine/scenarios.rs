//! Runs `scenarios/*.txt`, which `script.rs` explains.

use crate::replay::{analysed, assert_engines_agree, capture};
use crate::script::{Scenario, parse};

const HEALTHY: &str = include_str!("scenarios/healthy.txt");
const FAULTS: &str = include_str!("scenarios/faults.txt");
const MIRRORS: &str = include_str!("scenarios/mirrors.txt");

fn check(text: &str) {
    let faults = |scenario: Scenario| scenario.faults(&analysed(scenario.frames(0, 0)));
    let faults: Vec<String> = parse(text).into_iter().flat_map(faults).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn healthy_traffic_raises_nothing() {
    check(HEALTHY);
}

#[test]
fn each_fault_gets_its_verdict() {
    check(FAULTS);
}

#[test]
fn the_mirrors_faults_are_not_the_networks() {
    check(MIRRORS);
}

#[test]
#[ignore = "needs root"]
fn the_probe_agrees_on_every_scenario() {
    let scenarios = [HEALTHY, FAULTS, MIRRORS].into_iter().flat_map(parse);
    let file = capture(
        (0..).zip(scenarios).flat_map(|(number, it)| it.frames(number, u64::from(number) * 200_000_000_000)),
    );
    for lacks in ["", "first-buffer", "frags"] {
        assert_engines_agree(&file, &[], lacks);
    }
}

#[test]
fn the_manual_has_a_row_for_every_rule() {
    let manual = include_str!("../../../docs/verdicts.md");
    for rule in rocemon_engine::collect::verdict::rules::all_rules() {
        let start = format!("| `{}` | `{}`", rule.name, rule.kind);
        assert!(
            manual.lines().any(|line| line.starts_with(&start)),
            "docs/verdicts.md needs a row `{start} ...`"
        );
    }
}
