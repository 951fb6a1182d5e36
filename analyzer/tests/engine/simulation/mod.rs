//! 12,000 seeded runs whose truth is known. `--nocapture` shows the table in `docs/verdicts.md`.

mod endpoints;
pub mod network;
mod spraying;

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use endpoints::Retransmission;
use network::{Faults, Run, simulate};
use serde_json::Value;

use crate::replay::{analysed, in_brief, list};

/// Each second of a capture costs time for all its hosts so far.
const RUNS_PER_CAPTURE: usize = 50;
/// Between two runs.
const PAUSE_NS: u64 = 1_000_000_000;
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
        let mut end = 0;
        let frames = runs.iter_mut().flat_map(|run| {
            let start = end + PAUSE_NS;
            end = start + run.frames.last().map_or(0, |&(time, _)| time);
            run.frames.drain(..).map(move |(time, frame)| (start + time, frame))
        });
        let report = analysed(frames);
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
            .all(|it| it.run.retransmissions.is_empty()
                && (it.messages == it.run.messages || it.messages == 0))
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
        let mut retransmissions = run.retransmissions.clone();
        // Going back to one PSN again belongs to the same episode.
        retransmissions.dedup_by_key(|retransmission| retransmission.to);
        for retransmission in retransmissions {
            *table
                .entry((retransmission.trigger, take_report_of(&retransmission, &run, &mut incidents)))
                .or_default() += 1;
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

/// The incident's PSN, counted from the run's first.
fn psn_in(run: &Run, incident: &Value) -> u32 {
    (incident["psn"].as_u64().unwrap() as u32).wrapping_sub(run.first_psn) & 0xff_ffff
}

/// Removes the incident that reports an episode, and says what it tells.
fn take_report_of(retransmission: &Retransmission, run: &Run, incidents: &mut Vec<Value>) -> Told {
    let psn_of = |incident: &Value| psn_in(run, incident);
    let covers = |it: &Value| {
        psn_of(it) + (it["missing"].as_u64().unwrap() as u32).max(1) > retransmission.to
            && psn_of(it) < retransmission.high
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

/// Whether the incident concerns a PSN that this kind of fault really befell.
fn is_true(incident: &Value, run: &Run) -> bool {
    let first = psn_in(run, incident);
    let psns = first..first + (incident["missing"].as_u64().unwrap() as u32).max(1);
    let touches = |faulty: &[Range<u32>]| faulty.iter().any(|it| it.start < psns.end && psns.start < it.end);
    let retransmitted: Vec<_> = run.retransmissions.iter().map(|it| it.to..it.high).collect();
    match incident["kind"].as_str().unwrap() {
        "loss" | "timeout" | "stall" => touches(&retransmitted) || touches(&run.naked),
        "reorder" => touches(&run.delayed) || touches(&run.dropped) || touches(&run.missed_by_tap),
        "capture-loss" => touches(&run.missed_by_tap),
        "gap" => touches(&run.missed_by_tap) || touches(&run.dropped),
        _ => false,
    }
}

/// At most `per_mille` of the incidents may be of a fault that did not happen, and at least `percent` of the runs
/// with a retransmission must have an incident that cost something.
fn assert_true_to_the_run(cause: &str, judged: &[Judged], per_mille: usize, percent: usize) {
    let incidents = || judged.iter().flat_map(|it| it.incidents.iter().map(|incident| (incident, &it.run)));
    let untrue: Vec<_> =
        incidents().filter(|(incident, run)| !is_true(incident, run)).map(|it| it.0).collect();
    let troubled = || judged.iter().filter(|it| !it.run.retransmissions.is_empty());
    let found =
        troubled().filter(|it| it.incidents.iter().any(|incident| incident["severity"] != "info")).count();
    println!(
        "{cause}: {} of {} untrue; {found} of {} runs found",
        untrue.len(),
        incidents().count(),
        troubled().count()
    );
    assert!(untrue.len() * 1000 <= incidents().count() * per_mille, "{cause}: such as {:#}", untrue[0]);
    assert!(found * 100 >= troubled().count() * percent && found > judged.len() / 2, "{cause}");
}

#[test]
fn a_link_that_reorders_and_duplicates_breaks_no_rule_and_no_count() {
    let cause = "the link reorders and duplicates";
    let judged = judge(10_000..11_000, Faults { reorder: 0.01, duplicate: 0.01, ..NONE }, NONE, false);
    assert_only(cause, &judged, &["reorder", "loss", "timeout"]);
    assert_true_to_the_run(cause, &judged, 5, 97);
    assert_messages_count_once(&judged);
}

#[test]
fn with_every_fault_at_once_each_incident_is_of_a_fault_that_happened() {
    let link = Faults { drop: 0.01, reorder: 0.01, duplicate: 0.01 };
    let judged = judge(11_000..12_000, link, Faults { drop: 0.02, ..NONE }, true);
    assert_only("all at once", &judged, &["reorder", "loss", "timeout", "stall", "capture-loss", "gap"]);
    assert_true_to_the_run("all at once", &judged, 10, 93);
}
