//! Which incidents a live run stores. A lossy 400G link settles 100,000 a second, which would take more than a core to
//! write and push everything else out of the store. Their counts are in the evidence.

use std::time::Instant;

use foldhash::HashSet;
use rocemon_engine::evidence::{INTERVAL, Pair};

use crate::model::{Incident, Kind, Severity};

/// In each interval: so many as they come, and as many again that are the first of their kind between their hosts.
const MAX_INCIDENTS: usize = 10_000;

#[derive(Default)]
pub struct Quota {
    since: Option<Instant>,
    admitted: usize,
    known: HashSet<(Pair, Kind, Severity)>,
}

impl Quota {
    pub fn admits(&mut self, incident: &Incident, now: Instant) -> bool {
        if self.since.is_none_or(|since| now - since >= INTERVAL) {
            *self = Self { since: Some(now), ..Self::default() };
        }
        let is_admitted = self.admitted < MAX_INCIDENTS
            || self.known.len() < MAX_INCIDENTS
                && self.known.insert(([incident.src, incident.dst], incident.kind, incident.severity));
        self.admitted += usize::from(is_admitted);
        is_admitted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_between_two_hosts_hides_no_other_incident_and_ends_with_its_interval() {
        let (mut quota, now) = (Quota::default(), Instant::now());
        let of =
            |kind, host| Incident { kind, src: rocemon_testkit::host(host).into(), ..Incident::default() };
        let flood = (0..3 * MAX_INCIDENTS).filter(|_| quota.admits(&of(Kind::Loss, 1), now));
        assert_eq!(flood.count(), MAX_INCIDENTS + 1);
        let others = [of(Kind::Loss, 2), of(Kind::Stall, 1), of(Kind::Stall, 1)];
        assert_eq!(others.map(|it| quota.admits(&it, now)), [true, true, false]);
        assert!(quota.admits(&of(Kind::Loss, 1), now + INTERVAL));
    }
}
