//! 12,000 seeded runs whose truth is known. `--nocapture` shows the table in `docs/verdicts.md`.

mod endpoints;
pub mod network;

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use endpoints::Rewind;
use network::{Faults, Run, simulate};
use serde_json::Value;

use crate::replay::{capture, in_brief, list, report};

const RUNS_PER_CAPTURE: usize = 250;
const RUN_NS: u64 = 20_000_000_000;
const NONE: Faults = Faults { drop: 0.0, reorder: 0.0, duplicate: 0.0 };

struct Judged {
    run: Run,
    incidents: Vec<Value>,
    messages: u64,
}

fn judge(seeds: Range<u32>, link: Faults, tap: Faults, may_be_one_way: bool) -> Vec<Judged> {
    let mut judged = Vec::new();
    for seeds in seeds.collect::<Vec<_>>().chunks(RUNS_PER_CAPTURE) {
        let mut runs: Vec<Run> =
            seeds.iter().map(|&seed| simulate(seed, link, tap, may_be_one_way)).collect();
        let frames = (0..).zip(&mut runs).flat_map(|(index, run)| {
            run.frames.drain(..).map(move |(time, frame)| (index * RUN_NS + time, frame))
        });
        let report = report(capture(frames), &[]);
        assert_eq!(report["incidents_omitted"], 0);
        let mut by_host = HashMap::<_, Vec<_>>::new();
        list(&report, "incidents")
            .iter()
            .for_each(|it| by_host.entry(it["src"].as_str().unwrap()).or_default().push(it.clone()));
        let sent: HashMap<_, _> = list(&report, "workers")
            .iter()
            .map(|it| (it["name"].as_str().unwrap(), &it["sent"]["messages"]))
            .collect();
        judged.extend(runs.into_iter().map(|run| {
            let hosts = [run.requester, run.responder].map(|host| host.to_string());
            let incidents =
                hosts.iter().flat_map(|host| by_host.remove(host.as_str()).unwrap_or_default()).collect();
            Judged {
                incidents,
                messages: sent.get(hosts[0].as_str()).and_then(|it| it.as_u64()).unwrap_or(0),
                run,
            }
        }));
    }
    judged
}

fn verdict(incident: &Value) -> String {
    in_brief(incident).rsplit_once(' ').unwrap().0.to_owned()
}

/// Prints how often each verdict came, and fails if there is one outside `allowed`.
fn assert_only(cause: &str, judged: &[Judged], allowed: &[&str]) {
    let mut counts = BTreeMap::<_, u32>::new();
    let incidents = judged.iter().flat_map(|it| &it.incidents);
    incidents.clone().for_each(|incident| *counts.entry(verdict(incident)).or_default() += 1);
    println!("{cause}, {} runs: {counts:?}", judged.len());
    let wrong: Vec<_> = incidents.filter(|it| !allowed.contains(&it["kind"].as_str().unwrap())).collect();
    assert!(wrong.is_empty(), "{cause}: {} wrong, such as {:#}", wrong.len(), wrong[0]);
}

/// A request lost right after a flow's first READ can pass for a smaller path MTU, and is then not counted.
fn assert_messages_count_once(judged: &[Judged]) {
    assert!(judged.iter().all(|it| it.messages <= it.run.messages));
    let short = judged.iter().filter(|it| it.messages < it.run.messages).count();
    println!("messages fall short in {short} runs");
    assert!(short * 100 < judged.len());
}

#[test]
fn nothing_is_reported_when_nothing_is_faulty() {
    let judged = judge(0..2000, NONE, NONE, true);
    assert_only("nothing", &judged, &[]);
    assert!(
        judged
            .iter()
            .all(|it| it.run.rewinds.is_empty() && (it.messages == it.run.messages || it.messages == 0))
    );
    assert!(judged.iter().filter(|it| it.messages > 0).count() > 1500);
}

#[test]
fn a_faulty_tap_is_never_blamed_on_the_network() {
    let harmless = ["capture-loss", "gap", "reorder"];
    assert_only(
        "the tap drops",
        &judge(2000..4000, NONE, Faults { drop: 0.1, ..NONE }, true),
        &harmless[..2],
    );
    let tap = Faults { drop: 0.03, reorder: 0.03, duplicate: 0.03 };
    assert_only("the tap drops, reorders and duplicates", &judge(4000..6000, NONE, tap, true), &harmless);
}

#[test]
fn loss_is_reported_on_the_right_side_of_the_tap() {
    let judged = judge(6000..10_000, Faults { drop: 0.01, ..NONE }, NONE, false);
    assert_only("the link drops", &judged, &["loss", "timeout", "stall"]);
    assert_messages_count_once(&judged);
    let mut table = BTreeMap::<_, u32>::new();
    for Judged { run, mut incidents, .. } in judged {
        let mut rewinds = run.rewinds.clone();
        // Going back to one PSN again belongs to the same episode.
        rewinds.dedup_by_key(|rewind| rewind.to);
        for rewind in rewinds {
            *table.entry((rewind.trigger, take_report_of(&rewind, &run, &mut incidents))).or_default() += 1;
        }
    }
    println!("{table:?}");
    let count = |wanted: &[Told]| {
        table.iter().filter(|((_, told), _)| wanted.contains(told)).map(|(_, count)| count).sum::<u32>()
    };
    let (episodes, failures) = (table.values().sum::<u32>(), count(&[Told::Nothing, Told::WrongSide]));
    assert!(episodes > 2000 && failures * 100 <= episodes, "{failures} of {episodes}");
    assert!(count(&[Told::RightSide]) * 100 >= episodes * 95);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Told {
    RightSide,
    WrongSide,
    LossWithNoSide,
    Timeout,
    Nothing,
}

/// Removes the incident that reports an episode, and says what it tells.
fn take_report_of(rewind: &Rewind, run: &Run, incidents: &mut Vec<Value>) -> Told {
    let psn_of =
        |incident: &Value| (incident["psn"].as_u64().unwrap() as u32).wrapping_sub(run.first_psn) & 0xff_ffff;
    let covers = |it: &Value| {
        psn_of(it) + (it["missing"].as_u64().unwrap() as u32).max(1) > rewind.to && psn_of(it) < rewind.high
    };
    let Some(at) =
        (0..incidents.len()).filter(|&at| covers(&incidents[at])).min_by_key(|&at| psn_of(&incidents[at]))
    else {
        return Told::Nothing;
    };
    let incident = incidents.remove(at);
    // The faulty link lies after the tap for one direction, and before it for the other.
    let is_request = incident["src"] == run.requester.to_string();
    let faulty_side = if is_request == run.is_tap_at_requester { "after-tap" } else { "before-tap" };
    match incident["where"].as_str() {
        Some(side) if side == faulty_side => Told::RightSide,
        Some(_) => Told::WrongSide,
        None if incident["kind"] == "loss" => Told::LossWithNoSide,
        None => Told::Timeout,
    }
}

#[test]
fn a_link_that_reorders_and_duplicates_breaks_no_rule_and_no_count() {
    let judged = judge(10_000..11_000, Faults { reorder: 0.01, duplicate: 0.01, ..NONE }, NONE, false);
    assert_only("the link reorders and duplicates", &judged, &["reorder", "loss", "timeout", "stall"]);
    assert_messages_count_once(&judged);

    let link = Faults { drop: 0.01, reorder: 0.01, duplicate: 0.01 };
    let judged = judge(11_000..12_000, link, Faults { drop: 0.02, ..NONE }, true);
    assert_only("all at once", &judged, &["reorder", "loss", "timeout", "stall", "capture-loss", "gap"]);
}
