//! The capped list of incidents. The least severe, the cheapest and then the oldest makes room.

use std::collections::VecDeque;
use std::sync::Arc;

use strum::VariantArray;

use crate::model::{Incident, Severity};

const MAX_INCIDENTS: usize = 10_000;
/// Incidents that cost this much outlast cheaper ones, however old.
const COSTLY_S: f64 = 0.05;

/// A queue for each rank, the least important first, and each in order of ID. IDs count up, so under heavy loss only
/// the ends of one queue change.
#[derive(Default)]
pub struct Kept([VecDeque<(u64, Arc<Incident>)>; 2 * Severity::VARIANTS.len()]);

impl Kept {
    /// Returns the incident that has made room for it, which may be itself.
    pub fn insert(&mut self, incident: Arc<Incident>) -> Option<Arc<Incident>> {
        let queue =
            &mut self.0[2 * incident.severity as usize + usize::from(incident.time_lost_s >= COSTLY_S)];
        let at = match queue.back() {
            Some(&(last, _)) if last > incident.id => queue.partition_point(|&(id, _)| id < incident.id),
            _ => queue.len(),
        };
        queue.insert(at, (incident.id, incident));
        let is_overfull = self.0.iter().map(VecDeque::len).sum::<usize>() > MAX_INCIDENTS;
        self.0.iter_mut().filter(|_| is_overfull).find_map(VecDeque::pop_front).map(|(_, it)| it)
    }

    fn find(&self, id: u64) -> Option<(usize, usize)> {
        self.0.iter().enumerate().find_map(|(rank, queue)| {
            // Recent IDs in one queue mostly follow on, which saves the search.
            let behind = usize::try_from(queue.back()?.0.checked_sub(id)?).ok()?;
            let guess = (queue.len() - 1).checked_sub(behind).filter(|&at| queue[at].0 == id);
            Some((rank, guess.or_else(|| queue.binary_search_by_key(&id, |it| it.0).ok())?))
        })
    }

    pub fn get(&self, id: u64) -> Option<&Arc<Incident>> {
        self.find(id).map(|(rank, at)| &self.0[rank][at].1)
    }

    /// Its severity and its cost must stay as they are.
    pub fn get_mut(&mut self, id: u64) -> Option<&mut Arc<Incident>> {
        self.find(id).map(|(rank, at)| &mut self.0[rank][at].1)
    }

    pub fn remove(&mut self, id: u64) -> Option<Arc<Incident>> {
        self.find(id).and_then(|(rank, at)| self.0[rank].remove(at)).map(|(_, it)| it)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Arc<Incident>> {
        self.0.iter_mut().flatten().map(|(_, it)| it)
    }

    pub fn in_order_of_id(&self) -> Vec<&Arc<Incident>> {
        let mut all = Vec::from_iter(self.0.iter().flatten());
        all.sort_by_key(|&&(id, _)| id);
        all.into_iter().map(|(_, it)| it).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn incident(id: u64, severity: Severity, time_lost_s: f64) -> Arc<Incident> {
        Arc::new(Incident { id, severity, time_lost_s, ..Incident::default() })
    }

    #[test]
    fn the_least_severe_then_the_cheapest_then_the_oldest_makes_room() {
        let mut kept = Kept::default();
        let (info, warning) = (Severity::Info, Severity::Warning);
        for (id, severity, cost) in [(1, warning, 1.0), (4, warning, 0.0), (2, warning, 0.0), (3, info, 1.0)]
        {
            kept.insert(incident(id, severity, cost));
        }
        assert_eq!(
            [1, 2, 3, 4, 5].map(|id| kept.get(id).map(|it| it.id)),
            [Some(1), Some(2), Some(3), Some(4), None]
        );
        let flood =
            (5..MAX_INCIDENTS as u64 + 6).filter_map(|id| kept.insert(incident(id, Severity::Critical, 0.0)));
        assert_eq!(Vec::from_iter(flood.map(|it| it.id)), [3, 2, 4, 1, 5]);
    }
}
