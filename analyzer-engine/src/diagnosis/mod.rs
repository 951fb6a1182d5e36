//! Finds the one cause of many incidents, and ranks the diagnoses.

use std::cmp::Reverse;

use foldhash::HashMap;

use crate::findings::{Basis, Wording};
use crate::model::{Diagnosis, Worker};

/// A diagnosis without its sentences, and what they are to be made from.
pub type Unworded = (Diagnosis, Basis);

/// No more are listed.
const MAX_DIAGNOSES: usize = 32;

/// Worst first, and put into words.
pub fn ranked(mut found: Vec<Unworded>, wording: &dyn Wording) -> Vec<Diagnosis> {
    found.sort_by_key(|(it, _)| (Reverse((it.severity, (it.time_lost_s * 1e6) as u64)), it.kind));
    let word = |(mut diagnosis, basis): Unworded| {
        wording.diagnosis(&mut diagnosis, &basis);
        diagnosis
    };
    found.into_iter().take(MAX_DIAGNOSES).map(word).collect()
}

/// Moves the suspects to the top in the order of their diagnoses, and keeps the order of the others.
pub fn put_suspects_first(workers: &mut [Worker], diagnoses: &[Diagnosis]) {
    let ranks = diagnoses.iter().enumerate().rev();
    let ranks: HashMap<_, _> =
        ranks.flat_map(|(rank, it)| it.workers.iter().map(move |name| (name, rank))).collect();
    if !ranks.is_empty() {
        workers.sort_by_cached_key(|worker| ranks.get(&worker.name).copied().unwrap_or(usize::MAX));
    }
}
