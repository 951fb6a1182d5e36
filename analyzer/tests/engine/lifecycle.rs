//! A diagnosis from its start to its end.

use std::ops::Range;

use rocemon_engine::model::{DiagnosisKind, DiagnosisState, Severity, Snapshot, Status};
use rocemon_testkit::analysis::analyse;
use rocemon_testkit::capture::Timed;
use rocemon_testkit::fabric::{all_to_all, worker};
use rocemon_testkit::traffic::Connection;
use rocemon_testkit::training::MS;

#[derive(Clone, Copy, PartialEq)]
enum Link {
    Well,
    Lossy,
    /// So far only one sender has lost anything.
    LossyForOne,
    Dead,
    /// Nobody calls the host.
    Unused,
}

/// Five hosts send to each other every second. `link` gives the state of host 2's.
fn fabric(seconds: u64, link: impl Fn(u64) -> Link) -> Snapshot {
    let routes = all_to_all(5);
    let mut connections = Vec::from_iter(
        (1..).zip(&routes).map(|(number, it)| Connection::new(worker(it.from), worker(it.to), 2 * number)),
    );
    let mut frames = Vec::<Timed>::new();
    for second in 0..seconds {
        let mut time = (second * 1000 * MS..).step_by(1000);
        for (route, connection) in routes.iter().zip(&mut connections) {
            let packets = match (link(second), route.from, route.to) {
                (Link::LossyForOne, 1.., 2) | (Link::LossyForOne, 0, 1 | 3..) => Vec::new(),
                (Link::Lossy | Link::LossyForOne, _, 2) => {
                    [connection.exchange(8), connection.loss_after_tap()].concat()
                }
                (Link::Dead, _, 2) => {
                    let retry = connection.write();
                    connection.psn -= 1;
                    vec![retry]
                }
                (Link::Dead | Link::Unused, 2, _) | (Link::Unused, _, 2) => Vec::new(),
                _ => connection.exchange(8),
            };
            frames.extend(packets.iter().map(|packet| (time.next().unwrap(), packet.headers())));
        }
    }
    analyse(frames)
}

fn during(periods: &[Range<u64>], state: Link) -> impl Fn(u64) -> Link {
    move |second| if periods.iter().any(|it| it.contains(&second)) { state } else { Link::Well }
}

fn stories(report: &Snapshot) -> Vec<(DiagnosisKind, DiagnosisState)> {
    assert!(report.diagnoses.iter().all(|it| it.workers == ["10.1.0.2".into()]), "{:?}", report.diagnoses);
    report.diagnoses.iter().map(|it| (it.kind, it.state)).collect()
}

#[test]
fn loss_that_is_over_is_told_in_the_past_and_a_second_time_is_known_as_such() {
    let report = fabric(400, during(&[10..40, 200..230], Link::Lossy));
    assert_eq!(stories(&report), [(DiagnosisKind::LossyLink, DiagnosisState::Resolved); 2]);
    let first = report.diagnoses.iter().find(|it| it.times_before == 0).unwrap();
    assert!(first.summary.starts_with("Packets were lost on the link of 10.1.0.2"), "{}", first.summary);
    assert!(first.summary.ends_with("for 29.0 s from 2027-01-15 08:00:10."), "{}", first.summary);
    assert!(report.diagnoses.iter().any(|it| it.times_before == 1 && it.id != first.id));
    let of_first =
        report.incidents.iter().filter(|it| it.diagnosis.as_ref().is_some_and(|it| *it.id() == first.id));
    assert_eq!(of_first.count(), 4 * 30);
}

#[test]
fn a_pair_is_narrowed_to_its_receiver_under_the_same_id() {
    let link = |second| if second < 15 { Link::LossyForOne } else { Link::Lossy };
    let (early, late) = (fabric(15, link), fabric(40, link));
    assert_eq!(early.diagnoses[0].workers.len(), 2);
    assert_eq!(stories(&late), [(DiagnosisKind::LossyLink, DiagnosisState::Open)]);
    assert_eq!(early.diagnoses[0].id, late.diagnoses[0].id);
}

#[test]
fn loss_that_comes_and_goes_is_one_diagnosis() {
    let report = fabric(150, during(&[10..20, 50..60, 90..100, 130..150], Link::Lossy));
    assert_eq!(stories(&report), [(DiagnosisKind::LossyLink, DiagnosisState::Open)]);
}

#[test]
fn a_suspect_that_nobody_calls_any_more_has_not_recovered() {
    for (state, kind) in [(Link::Dead, DiagnosisKind::Unreachable), (Link::Lossy, DiagnosisKind::LossyLink)] {
        let report = fabric(1200, |second| match second {
            ..10 => Link::Well,
            10..18 => state,
            _ => Link::Unused,
        });
        assert_eq!(stories(&report), [(kind, DiagnosisState::Open)]);
        assert_ne!(report.health.status, Status::Healthy);
    }
}

#[test]
fn a_host_that_comes_back_has_flapped_under_the_id_that_it_had() {
    let outage = [10..16, 40..46];
    let (away, back) = (fabric(16, during(&outage, Link::Dead)), fabric(200, during(&outage, Link::Dead)));
    assert_eq!(stories(&away), [(DiagnosisKind::Unreachable, DiagnosisState::Open)]);
    assert_eq!(stories(&back), [(DiagnosisKind::LinkFlap, DiagnosisState::Resolved)]);
    let [away, back] = [&away.diagnoses[0], &back.diagnoses[0]];
    assert_eq!((&away.id, away.severity, back.severity), (&back.id, Severity::Critical, Severity::Warning));
}
