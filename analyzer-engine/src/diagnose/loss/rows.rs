//! Each route with what it has carried, and what has gone wrong on it.

use crate::evidence::{Faults, Load, Pair, Place, Route, Sum, Table, Window};
use crate::model::Address;

#[derive(Clone, Debug)]
pub struct Row {
    pub route: Route,
    pub load: Load,
    /// Most have none.
    pub faults: Option<Box<Faults>>,
    /// A finding has taken it.
    pub is_explained: bool,
}

impl Row {
    pub fn losses(&self) -> u64 {
        self.faults.as_ref().map_or(0, |it| it.losses)
    }

    pub fn timeouts(&self) -> u64 {
        self.faults.as_ref().map_or(0, |it| it.timeouts)
    }

    pub fn count(&self) -> u64 {
        self.losses() + self.timeouts()
    }

    pub fn places(&self) -> impl Iterator<Item = (Place, u64)> {
        self.faults.iter().flat_map(|it| it.places.iter()).map(|(place, &count)| (place.clone(), count))
    }

    /// The same for both directions.
    pub fn hosts(&self) -> Pair {
        let [sender, receiver] = self.route.ends;
        [sender.min(receiver), sender.max(receiver)]
    }

    pub fn peer_of(&self, host: Address) -> Address {
        self.route.ends[usize::from(self.route.ends[0] == host)]
    }
}

/// Sorted by route. None at all if no route is troubled.
pub fn of(mut faults: Table<Route, Faults>, window: &Window) -> Vec<Row> {
    faults.retain(|_, it| it.count() > 0);
    if faults.is_empty() {
        return Vec::new();
    }
    let [older, newer] = window.periods().each_ref().map(|period| &period.loads);
    let row = |route, load| Row { route, load, faults: None, is_explained: false };
    let both =
        newer.iter().map(|(&route, load)| row(route, Sum::of([load].into_iter().chain(older.get(&route)))));
    let idle =
        older.iter().filter(|(route, _)| !newer.contains_key(route)).map(|(&route, &load)| row(route, load));
    // Of these, the tap sees only the responses.
    let unseen = faults.keys().filter(|route| !newer.contains_key(route) && !older.contains_key(route));
    let mut rows = Vec::from_iter(both.chain(idle).chain(unseen.map(|&route| row(route, Load::default()))));
    rows.sort_unstable_by_key(|row| row.route);
    for (route, faults) in std::mem::take(&mut *faults) {
        let at = rows.partition_point(|row| row.route < route);
        rows[at].faults = Some(Box::new(faults));
    }
    rows
}
