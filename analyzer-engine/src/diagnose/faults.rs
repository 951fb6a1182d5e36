//! The incidents that show the network at fault, added up by route. What a mirror dropped is never among them.

use std::collections::BTreeMap;

use foldhash::HashMap;

use crate::collect::statistics::Route;
use crate::collect::taps::Place;
use crate::collect::windowed::{Window, Windowed, summable};
use crate::model::{Cause, Incident, Kind, Severity, Side, Timestamp};

const MAX_ROUTES: usize = 32_768;
const MAX_PLACES: usize = 8;

#[derive(Clone, Copy, Debug, Default)]
pub struct Faults {
    /// The receiver lacked a packet of this route.
    pub losses: u64,
    /// Of those, the gaps that only a further tap shows, with no NAK to confirm them.
    pub gaps: u64,
    /// A packet of this route was lost, or its ACK on the way back.
    pub timeouts: u64,
    /// At least so many packets were lost in all of them.
    pub packets: u64,
    pub before_tap: u64,
    pub after_tap: u64,
    pub critical: u64,
    pub time_lost_s: f64,
}
summable!(Faults: losses, gaps, timeouts, packets, before_tap, after_tap, critical, time_lost_s);

impl Faults {
    pub fn count(&self) -> u64 {
        self.losses + self.timeouts
    }
}

#[derive(Default)]
struct Account {
    faults: Windowed<Faults>,
    places: BTreeMap<Place, Windowed<u64>>,
    /// When it last had a stall, and the cause.
    stall: Option<(Timestamp, Option<Cause>)>,
    last: Timestamp,
    lost_until: Timestamp,
}

/// A route's faults within some window.
#[derive(Clone, Debug, Default)]
pub struct Trouble {
    pub faults: Faults,
    pub places: Vec<(Place, u64)>,
    /// Present if it has had a stall lately, and then holds the stall's cause if that is known.
    pub stall: Option<Option<Cause>>,
    pub last: Timestamp,
}

#[derive(Default)]
pub struct FaultLog {
    routes: HashMap<Route, Account>,
    made_room_at: Timestamp,
}

/// `None` if the incident is no sign of a packet that the network dropped.
pub fn faults_in(incident: &Incident) -> Option<Faults> {
    let one = Faults {
        packets: 1,
        critical: (incident.severity == Severity::Critical).into(),
        ..Faults::default()
    };
    let [before_tap, after_tap] =
        [Side::BeforeTap, Side::AfterTap].map(|it| (incident.side == Some(it)).into());
    match (incident.kind, incident.cause) {
        _ if incident.severity == Severity::Info => None,
        // A gap may be wider than the loss in it, where the mirror dropped the rest.
        (Kind::Loss, _) => Some(Faults { losses: 1, before_tap, after_tap, ..one }),
        (Kind::Gap, _) if incident.between.is_some() => {
            Some(Faults { losses: 1, gaps: 1, packets: incident.missing.into(), ..one })
        }
        (Kind::Timeout | Kind::Stall, None | Some(Cause::Path | Cause::PeerSilent)) => {
            Some(Faults { timeouts: 1, ..one })
        }
        _ => None,
    }
}

impl FaultLog {
    /// `period` is the time that the incident has cost.
    pub fn add(
        &mut self,
        incident: &Incident,
        route: Route,
        place: Option<Place>,
        period: [Timestamp; 2],
        now: Timestamp,
    ) {
        let Some(faults) = faults_in(incident) else { return };
        if self.routes.len() >= MAX_ROUTES && !self.routes.contains_key(&route) {
            if now.since(self.made_room_at).as_secs() > 0 {
                self.routes.retain(|_, account| !account.faults.is_idle(now));
                self.made_room_at = now;
            }
            if self.routes.len() >= MAX_ROUTES {
                return;
            }
        }
        let account = self.routes.entry(route).or_default();
        account.faults.add(faults, now);
        if let Some(place) =
            place.filter(|it| account.places.len() < MAX_PLACES || account.places.contains_key(it))
        {
            account.places.entry(place).or_default().add(1, now);
        }
        self.amend(incident, route, period, now);
    }

    /// Takes a later account of an incident.
    pub fn amend(&mut self, incident: &Incident, route: Route, [start, end]: [Timestamp; 2], now: Timestamp) {
        let Some(account) = self.routes.get_mut(&route).filter(|_| faults_in(incident).is_some()) else {
            return;
        };
        let time_lost_s = end.since(start.max(account.lost_until)).as_secs_f64();
        account.faults.add(Faults { time_lost_s, ..Faults::default() }, now);
        (account.lost_until, account.last) = (account.lost_until.max(end), now);
        if incident.kind == Kind::Stall {
            account.stall = Some((now, incident.cause));
        }
    }

    /// Stalls from before `since` are left out.
    pub fn within(&self, window: Window, since: Timestamp) -> HashMap<Route, Trouble> {
        let trouble = |account: &Account| Trouble {
            faults: account.faults.get(window),
            places: account.places.iter().map(|(place, count)| (place.clone(), count.get(window))).collect(),
            stall: account.stall.filter(|&(time, _)| time >= since).map(|(_, cause)| cause),
            last: account.last,
        };
        let all = self.routes.iter().map(|(&route, account)| (route, trouble(account)));
        all.filter(|(_, it)| it.faults.count() > 0 || it.stall.is_some()).collect()
    }
}
