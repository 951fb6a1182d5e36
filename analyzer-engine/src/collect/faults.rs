//! Adds up, by route, the incidents that show the network at fault.

use foldhash::HashMap;

use super::verdict::Verdict;
use super::wall_time::WallTime;
use crate::bounded::RecentMap;
use crate::evidence::{Faults, Latest, Place, Route, Stall, Sum, Table};
use crate::model::{Cause, Incident, Kind, Side, Timestamp, nanos};

/// In one piece of evidence.
const MAX_ROUTES: usize = 262_144;

pub struct FaultLog {
    /// Hashed, since each loss looks its route up.
    routes: HashMap<Route, Faults>,
    pub has_been_full: bool,
    /// The end of the time that has been counted as lost on each route.
    lost_until: RecentMap<Route, Timestamp>,
    wall_time: WallTime,
    time_lost_ns: u64,
}

impl Default for FaultLog {
    fn default() -> Self {
        let (routes, wall_time) = Default::default();
        Self { routes, wall_time, lost_until: RecentMap::new(32_768), time_lost_ns: 0, has_been_full: false }
    }
}

impl FaultLog {
    pub fn add(&mut self, incident: &Incident, verdict: &Verdict, route: Route, place: Option<Place>) {
        let Some(faults) = self.amend(incident, verdict, route) else { return };
        match incident.kind {
            Kind::Loss => faults.losses += 1,
            Kind::Gap => (faults.losses, faults.gaps) = (faults.losses + 1, faults.gaps + 1),
            _ => faults.timeouts += 1,
        }
        // A loss's gap may be wider than the loss, where the mirror dropped the rest.
        faults.packets += if incident.kind == Kind::Gap { incident.missing.into() } else { 1 };
        faults.before_tap += u64::from(incident.side == Some(Side::BeforeTap));
        faults.after_tap += u64::from(incident.side == Some(Side::AfterTap));
        place.into_iter().for_each(|place| *faults.places.at(place) += 1);
    }

    /// Takes a later account of an incident.
    pub fn amend(&mut self, incident: &Incident, verdict: &Verdict, route: Route) -> Option<&mut Faults> {
        let has_room = self.routes.len() < MAX_ROUTES || self.routes.contains_key(&route);
        if !incident.is_network_fault() || !has_room {
            return None;
        }
        let (faults, period @ [start, end]) = (self.routes.entry(route).or_default(), verdict.period());
        let lost_until = self.lost_until.entry(route);
        faults.time_lost_ns += nanos(end.since(start.max(*lost_until)));
        lost_until.add(&end);
        self.time_lost_ns += (self.wall_time.add(period) * 1e9) as u64;
        faults.first.add(&start.min(verdict.began.time).into());
        faults.last.add(&end.max(verdict.began.time));
        if incident.kind == Kind::Stall {
            faults
                .stall
                .add(&Latest::at(end, Stall { since: start, until: end, is_over: verdict.has_recovered }));
            faults.was_peer_silent |= incident.cause == Some(Cause::PeerSilent);
        }
        Some(faults)
    }

    /// What has been added since the last call, and the time that it cost.
    pub fn take(&mut self) -> (Table<Route, Faults>, u64) {
        self.has_been_full |= self.routes.len() >= MAX_ROUTES;
        (std::mem::take(&mut self.routes).into_iter().collect(), std::mem::take(&mut self.time_lost_ns))
    }
}
