//! Which error came first, and which only follow from it.
//!
//! A rank that gets an error exits, and half a minute later its own peers get "retry exceeded" towards it. Counting
//! those would blame the first victim, so they are set aside unless the logs show that they came too soon for that.

use std::collections::{BTreeMap, BTreeSet};

use super::hosts::HostId;
use super::time::{LOGGING_DELAY_S, MAX_CASCADE_S};
use super::{Cause, Failure};

/// Retries towards a host that has exited take at least this long to run out, with NCCL's or UCX's timers.
const MIN_CASCADE_S: i64 = 5;

impl Failure {
    /// The reporter, then its peer.
    pub(super) fn hosts(&self) -> Option<[HostId; 2]> {
        Some([self.reporter.id?, self.peer.id?])
    }

    /// `None` if the logs do not show. Two processes' lines reach a file in any order, so where an error cannot
    /// be an effect, only a time puts it after another process's.
    fn is_before(&self, other: &Self) -> Option<bool> {
        let is_one_writer =
            self.reporter.id == other.reporter.id && self.reporter.ranks == other.reporter.ranks;
        let by_line_alone = self.place.seconds_since(&other.place).is_none_or(|seconds| seconds == 0);
        let is_open = by_line_alone
            && !is_one_writer
            && self.cause.is_never_an_effect() != other.cause.is_never_an_effect();
        let before = self.place.is_before(&other.place)?;
        (!is_open || before == self.cause.is_never_an_effect()).then_some(before)
    }
}

/// The order of lines is only partial, so this is a failure that no other is known to precede. Where the order is
/// open, one that arose on its own host is the likelier cause.
pub(super) fn earliest<'a>(failures: impl IntoIterator<Item = &'a Failure>) -> Option<&'a Failure> {
    let weight = |it: &Failure| (it.cause.is_local(), it.cause.is_never_an_effect());
    let earlier =
        |a: &'a Failure, b: &'a Failure| if b.is_before(a).unwrap_or(weight(b) > weight(a)) { b } else { a };
    // Lines of one file can always be compared, so each file's first is found before they are weighed.
    let all = Vec::from_iter(failures);
    let files = all.chunk_by(|a, b| a.place.file == b.place.file);
    files.filter_map(|file| file.iter().copied().reduce(earlier)).reduce(earlier)
}

/// The real errors, and the after-effects. Once a rank has been told of a failure elsewhere, its crash is one more.
pub(super) fn separate(failures: impl Iterator<Item = Failure>) -> [Vec<Failure>; 2] {
    let (mut errors, mut after_effects, mut told) = (Vec::new(), Vec::new(), BTreeSet::new());
    for failure in failures {
        let writer = (failure.place.file.clone(), failure.reporter.id, failure.reporter.ranks.clone());
        let is_crash = matches!(failure.cause, Cause::Crash | Cause::GpuError | Cause::CallFailed);
        if failure.cause.is_after_effect() || is_crash && failure.is_of_a_rank && told.contains(&writer) {
            told.insert(writer);
            after_effects.push(failure);
        } else {
            errors.push(failure);
        }
    }
    [errors, after_effects]
}

/// The errors that cannot have followed from another host's exit; all of them if each could have.
pub(super) fn root_errors(errors: &[Failure]) -> Vec<&Failure> {
    let directed = BTreeSet::from_iter(errors.iter().filter_map(Failure::hosts));
    let mut by_reporter: BTreeMap<HostId, Vec<&Failure>> = BTreeMap::new();
    for error in errors.iter().filter(|error| error.is_of_a_rank || error.cause.is_local()) {
        error.reporter.id.into_iter().for_each(|host| by_reporter.entry(host).or_default().push(error));
    }
    let exits: BTreeMap<_, _> = by_reporter.into_iter().map(|(host, all)| (host, earliest(all))).collect();
    let may_follow = |error: &Failure| {
        let Some([reporter, peer]) = error.hosts().filter(|_| !error.cause.is_local()) else { return false };
        let Some(Some(exit)) = exits.get(&peer).filter(|_| reporter != peer) else { return false };
        let soonest = match error.cause {
            // Clocks differ a little, and a NIC's failure may be logged after its effects.
            _ if exit.cause.is_local() => *LOGGING_DELAY_S.start(),
            // If each waited for the other in vain, both were running.
            _ if exit.cause.is_silence() && directed.contains(&[peer, reporter]) => return false,
            Cause::ConnectFailed => 0,
            cause if cause.is_silence() => MIN_CASCADE_S,
            _ => return false,
        };
        match error.place.seconds_since(&exit.place) {
            Some(seconds) => (soonest..MAX_CASCADE_S).contains(&seconds),
            None => error.is_before(exit) != Some(true),
        }
    };
    let roots = Vec::from_iter(errors.iter().filter(|error| !may_follow(error)));
    if roots.is_empty() { errors.iter().collect() } else { roots }
}

/// The after-effect that says most about where the first error is. A peer that logged none itself was the first to go.
pub(super) fn most_telling(after_effects: &[Failure]) -> Option<&Failure> {
    let reporters = BTreeSet::from_iter(after_effects.iter().filter_map(|it| it.reporter.id));
    let worth =
        |it: &Failure| (it.peer.id.map(|peer| !reporters.contains(&peer)), it.cause != Cause::Aborted);
    let best = after_effects.iter().map(worth).max()?;
    earliest(after_effects.iter().filter(|it| worth(it) == best))
}
