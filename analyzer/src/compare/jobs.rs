//! Changes in step time, and diagnoses that have come or gone.

use std::collections::BTreeSet;

use super::{Change, Figure, Run};
use crate::model::{Address, Diagnosis, DiagnosisKind, Job, Severity};
use crate::text::{bit_rate, duration, listed_up_to, when};
use crate::wording::compare::no_steps;

/// The least factor that is a change, and the value below which nothing counts.
const STEP_TIME: (f64, f64) = (1.05, 1e-3);
/// The factor is large because how much of a pause a short capture holds can alone change goodput by a third.
const GOODPUT: (f64, f64) = (1.5, 1.0);
/// A diagnosis comes before any figure, as the cause before its effects.
const DIAGNOSIS_SIZE: f64 = 1000.0;

pub fn changes(runs: [&Run; 2], notes: &mut Vec<String>) -> Vec<Change> {
    let timed =
        runs.map(|run| Vec::from_iter(run.report.jobs.iter().filter(|job| job.step_time_s.is_some())));
    for (run, _) in
        runs.iter().zip(&timed).filter(|(_, own)| own.is_empty() && timed.iter().any(|it| !it.is_empty()))
    {
        notes.push(no_steps(&run.name, run.has_timing));
    }
    let mut changes = diagnoses(runs);
    let pairs = same_jobs(runs, &timed);
    changes.extend(pairs.iter().filter_map(|&jobs| step_time(jobs, pairs.len() > 1)));
    if pairs.is_empty() {
        let rates = runs.map(|run| f64::from(run.report.rates.goodput_bytes_per_s));
        let goodput = Change::of_quantity("goodput", "Goodput".into(), rates, GOODPUT, bit_rate);
        changes
            .extend(goodput.map(|change| Change { worse: change.worse.map(|is_more| !is_more), ..change }));
    }
    changes
}

/// One run may name its workers and the other not, so they are known by their addresses.
fn addresses(run: &Run, names: &[impl AsRef<str>]) -> BTreeSet<Address> {
    let names: BTreeSet<_> = names.iter().map(AsRef::as_ref).collect();
    let workers = run.report.workers.iter().filter(|worker| names.contains(&*worker.name));
    workers.flat_map(|worker| worker.addresses.iter().copied()).collect()
}

/// Pairs the jobs that share workers, or else the largest of each run: a job is often given other hosts the next time.
fn same_jobs<'a>(runs: [&Run; 2], timed: &[Vec<&'a Job>; 2]) -> Vec<[&'a Job; 2]> {
    let [good, mut bad] = [0, 1].map(|side| {
        Vec::from_iter(timed[side].iter().map(|&job| (job, addresses(runs[side], &job.workers))))
    });
    let pair = |(job, own): &(&'a Job, BTreeSet<Address>)| {
        let at = bad.iter().position(|(_, other)| {
            2 * own.intersection(other).count() >= own.len().min(other.len()).max(1)
        })?;
        Some([*job, bad.remove(at).0])
    };
    let pairs: Vec<_> = good.iter().filter_map(pair).collect();
    let largest = timed[0].first().zip(timed[1].first()).map(|(&good, &bad)| [good, bad]);
    if pairs.is_empty() { largest.into_iter().collect() } else { pairs }
}

fn step_time(jobs: [&Job; 2], is_named: bool) -> Option<Change> {
    // About twice the standard error of the median.
    let uncertainty = |job: &Job| {
        let mut times = job.step_times_s.clone();
        times.sort_by(f32::total_cmp);
        let spread = times.get(3 * times.len() / 4).map_or(0.0, |upper| upper - times[times.len() / 4]);
        2.0 * f64::from(spread) / (times.len().max(1) as f64).sqrt()
    };
    let times = [jobs[0].step_time_s?, jobs[1].step_time_s?];
    let label = "Step time".to_owned() + &when(is_named, &format!(" of {}'s job", jobs[1].first_worker()));
    let mut change = Change::of_quantity("step-time", label, times, STEP_TIME, duration)
        .filter(|_| (times[1] - times[0]).abs() > uncertainty(jobs[0]).hypot(uncertainty(jobs[1])))?;
    let parts = [
        ("computing", jobs.map(|job| job.compute_s)),
        ("waiting for a late rank", jobs.map(|job| job.waiting_s)),
        ("communicating", jobs.map(|job| job.communication_s)),
    ];
    let share = |[good, bad]: [Option<f64>; 2]| Some((bad? - good?) / (times[1] - times[0]));
    let main = parts.into_iter().find(|&(_, part)| share(part) > Some(0.6));
    let main = main.map(|(part, _)| format!(", mostly in {part}")).unwrap_or_default();
    change.bad.text += &format!(" ({:+.0}%{main})", 100.0 * (times[1] / times[0] - 1.0));
    Some(change)
}

fn diagnoses(runs: [&Run; 2]) -> Vec<Change> {
    let only_in = |side: usize| {
        let (run, other) = (runs[side], runs[1 - side]);
        let is_in_other = move |own: &Diagnosis| {
            let mut same_kind = other.report.diagnoses.iter().filter(|it| it.kind == own.kind);
            let suspects = addresses(run, &own.workers);
            same_kind.any(|it| {
                suspects.is_empty() && it.workers.is_empty()
                    || !suspects.is_disjoint(&addresses(other, &it.workers))
            })
        };
        // Nothing says that a run from before there were diagnoses did not have the same fault.
        let new = run.report.diagnoses.iter().filter(move |it| !is_in_other(it));
        new.map(move |diagnosis| {
            let absent = if other.has_timing { "not found" } else { "not looked for" };
            let lateness = run
                .report
                .jobs
                .iter()
                .flat_map(Job::lateness)
                .find(|(name, _)| diagnosis.workers.first() == Some(name));
            let value = lateness.map(|(_, late)| late).filter(|_| diagnosis.kind == DiagnosisKind::SlowRank);
            let mut figures = [
                Figure { value: None, text: absent.into() },
                Figure { value, text: diagnosis.summary.clone() },
            ];
            figures.rotate_left(1 - side);
            let ([good, bad], kind) = (figures, diagnosis.kind.to_string());
            let label = format!("{kind} {}", listed_up_to(2, &diagnosis.workers)).trim_end().to_owned();
            let size = DIAGNOSIS_SIZE * if diagnosis.severity == Severity::Critical { 2.0 } else { 1.0 };
            Change { kind, label, good, bad, worse: other.has_timing.then_some(side == 1), size }
        })
    };
    only_in(1).chain(only_in(0)).collect()
}
