//! Counts once the faults that several collectors have seen, and places them by the two views.
//!
//! Two collectors may settle one fault in different rounds. So each one's faults on a flow are added up over the
//! rounds, and the fleet's count is the largest of those sums.

use std::collections::BTreeMap;

use crate::evidence::{Faults, Pair, Place, Route, Sum, Table};
use crate::model::Name;

/// A collector's sum is dropped when it has not grown for so many rounds, so that one which has fallen silent does not
/// hide what the others go on seeing.
const KEPT_ROUNDS: u64 = 2;
const MAX_FLOWS: usize = 1 << 18;

type Counts = [u64; 5];

fn counts(faults: &mut Faults) -> [&mut u64; 5] {
    [
        &mut faults.losses,
        &mut faults.gaps,
        &mut faults.timeouts,
        &mut faults.packets,
        &mut faults.time_lost_ns,
    ]
}

#[derive(Default)]
struct Witness {
    sum: Counts,
    before_tap: u64,
    after_tap: u64,
    last_round: u64,
}

#[derive(Default)]
struct Flow {
    witnesses: BTreeMap<Name, Witness>,
    /// What has been handed out.
    counted: Counts,
    placed: Table<Place, u64>,
}

#[derive(Default)]
pub struct FaultMerger {
    /// By ends and UDP port.
    flows: BTreeMap<(Pair, u16), Flow>,
    new: Vec<(Name, Route, Faults)>,
    round: u64,
}

impl FaultMerger {
    pub fn add(&mut self, collector: &Name, route: Route, faults: &Faults) {
        self.new.push((collector.clone(), route, faults.clone()));
    }

    /// Ends the round. `are_apart` says whether two collectors watch different places.
    pub fn take(&mut self, are_apart: impl Fn(&Name, &Name) -> bool) -> Table<Route, Faults> {
        let (mut merged, mut new) = (Table::<Route, Faults>::default(), std::mem::take(&mut self.new));
        // A tap that shows only a flow's responses does not know its port, and gives way to one that does.
        new.sort_by_key(|(_, route, _)| route.port == 0);
        for (collector, route, mut faults) in new {
            let mut others = self.flows.range((route.ends, 1)..=(route.ends, u16::MAX));
            let is_known = route.port == 0 && others.any(|(_, it)| !it.witnesses.contains_key(&collector));
            if is_known
                || self.flows.len() >= MAX_FLOWS && !self.flows.contains_key(&(route.ends, route.port))
            {
                continue;
            }
            self.flows.entry((route.ends, route.port)).or_default().count(collector, &mut faults, self.round);
            merged.at(route).add(&faults);
        }
        for (route, faults) in merged.iter_mut() {
            self.flows.entry((route.ends, route.port)).or_default().place(faults, &are_apart);
        }
        self.flows.retain(|_, flow| flow.age(self.round));
        self.round += 1;
        merged
    }
}

impl Flow {
    /// Leaves in `faults` only what no other collector has told of.
    fn count(&mut self, collector: Name, faults: &mut Faults, round: u64) {
        let witness = self.witnesses.entry(collector).or_default();
        witness.before_tap.add(&faults.before_tap);
        witness.after_tap.add(&faults.after_tap);
        witness.last_round = round;
        for ((new, sum), counted) in counts(faults).into_iter().zip(&mut witness.sum).zip(&mut self.counted) {
            sum.add(new);
            *new = sum.saturating_sub(*counted);
            *counted += *new;
        }
        faults.gaps = faults.gaps.min(faults.losses);
    }

    fn place(&mut self, faults: &mut Faults, are_apart: impl Fn(&Name, &Name) -> bool) {
        // The one nearest to the sender has most of the losses behind it.
        let mut witnesses = Vec::from_iter(&self.witnesses);
        witnesses.sort_by_key(|(_, it)| i128::from(it.before_tap) - i128::from(it.after_tap));
        let [(first, upstream), .., (last, downstream)] = witnesses[..] else { return };
        (faults.before_tap, faults.after_tap) = (0, 0);
        if !are_apart(first, last) {
            return;
        }
        let before = upstream.before_tap.min(downstream.before_tap);
        let after = upstream.after_tap.min(downstream.after_tap);
        let between = (upstream.after_tap - after).min(downstream.before_tap - before);
        let places = [
            (Place::BeforeFirst(first.clone()), before),
            (Place::Between([first.clone(), last.clone()]), between),
            (Place::AfterLast(last.clone()), after),
        ];
        for (place, sum) in places {
            let placed = self.placed.at(place.clone());
            if sum > *placed {
                faults.places.at(place).add(&(sum - std::mem::replace(placed, sum)));
            }
        }
    }

    /// False once it has no witness left.
    fn age(&mut self, round: u64) -> bool {
        let before = self.witnesses.len();
        self.witnesses.retain(|_, it| round - it.last_round < KEPT_ROUNDS);
        if self.witnesses.len() < before {
            // All that are left start level again.
            (self.counted, self.placed) = Default::default();
            self.witnesses
                .values_mut()
                .for_each(|it| *it = Witness { last_round: it.last_round, ..Witness::default() });
        }
        !self.witnesses.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each view is a collector, and its losses before its tap and after it.
    fn round(merger: &mut FaultMerger, views: &[(&str, u64, u64)]) -> Faults {
        for &(name, before_tap, after_tap) in views {
            let faults =
                Faults { losses: before_tap + after_tap, before_tap, after_tap, ..Faults::default() };
            merger.add(&name.into(), Route { port: 50_000, ..Route::default() }, &faults);
        }
        Faults::of(merger.take(|_, _| true).values())
    }

    #[test]
    fn a_loss_that_two_tell_of_in_different_rounds_counts_once_and_is_placed_between_them() {
        let merger = &mut FaultMerger::default();
        let sum = Faults::of(&[round(merger, &[("z", 0, 3), ("a", 2, 0)]), round(merger, &[("a", 1, 0)])]);
        let between = Place::Between(["z".into(), "a".into()]);
        assert_eq!((sum.losses, Vec::from_iter(sum.places.iter())), (3, vec![(&between, &3)]));
    }

    #[test]
    fn a_collector_that_falls_silent_does_not_hide_what_another_goes_on_seeing() {
        let merger = &mut FaultMerger::default();
        assert_eq!(round(merger, &[("a", 1000, 0), ("b", 5, 0)]).losses, 1000);
        assert_eq!([(); 4].map(|()| round(merger, &[("b", 5, 0)]).losses), [0, 0, 5, 5]);
    }
}
