//! Where packets were seen, and how complete that view is. What is known of a tap's quality holds for that tap
//! alone, and expires.

pub mod counters;
mod filters;
mod neighbours;
mod other_traffic;
mod sampling;
mod segments;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use filters::Filters;
pub use filters::Shown;
use foldhash::HashMap;
use neighbours::Neighbours;
use other_traffic::OtherTraffic;
use rocemon_common::flow::Origin;
use sampling::Sampling;
pub use segments::{Matched, Segments};

use crate::bounded::RecentMap;
use crate::evidence::{Latest, Table, TapState};
use crate::model::{Address, ErspanSession, MirrorFilter, Name, Seen, Timestamp};

const MAX_TAPS: usize = 4096;
/// For this long after a tap has missed packets, its other gaps are likely to be its own too.
const LOSSY_FOR: Duration = Duration::from_secs(30);

/// An interface or file, or one mirror session on it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TapId(u16);

#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct TapKey {
    interface: u32,
    mirror_source: Option<Address>,
    mirror_session: Option<u16>,
}

#[derive(Default)]
struct Tap {
    key: TapKey,
    last_miss: Option<Timestamp>,
    erspan_missed: u64,
}

#[derive(Default)]
struct Interface {
    name: Option<Arc<str>>,
    is_file: bool,
    /// The last time it was not being watched.
    last_outage: Timestamp,
    device_drops: u64,
    last_device_drop: Option<Timestamp>,
}

pub struct Taps {
    pub sampling: Sampling,
    pub filters: Filters,
    pub segments: Segments,
    pub other_traffic: OtherTraffic,
    pub neighbours: Neighbours,
    /// Of each interface that is to be watched: since the last evidence, and when it was last told of.
    watched: BTreeMap<Name, (TapState, Timestamp)>,
    taps: Vec<Tap>,
    by_key: HashMap<TapKey, TapId>,
    interfaces: HashMap<u32, Interface>,
    /// Most flows are seen in one of a few places, so they share the description.
    descriptions: RecentMap<Seen, Arc<Seen>>,
}

impl Default for Taps {
    fn default() -> Self {
        let (sampling, segments, other_traffic, neighbours, watched, taps, by_key, interfaces) =
            Default::default();
        Self {
            sampling,
            filters: Filters::default(),
            segments,
            other_traffic,
            neighbours,
            watched,
            taps,
            by_key,
            interfaces,
            descriptions: RecentMap::new(4096),
        }
    }
}

impl Taps {
    /// Past the limit, further taps share the last one's record.
    pub fn of(&mut self, origin: &Origin) -> TapId {
        let (mirror_source, mirror_session) = (origin.mirror_source(), origin.mirror_session());
        let key = TapKey { interface: origin.interface, mirror_source, mirror_session };
        if self.taps.len() < MAX_TAPS && !self.by_key.contains_key(&key) {
            self.by_key.insert(key, TapId(self.taps.len() as u16));
            self.taps.push(Tap { key, ..Tap::default() });
        }
        self.by_key.get(&key).copied().unwrap_or(TapId(MAX_TAPS as u16 - 1))
    }

    pub fn describe(&mut self, origin: &Origin) -> Arc<Seen> {
        let seen = Seen {
            interface: self.interfaces.get(&origin.interface).and_then(|it| it.name.clone()),
            erspan_source: origin.mirror_source(),
            erspan_session: origin.mirror_session(),
            vlan: Some(origin.vlan.id()).filter(|&id| id != 0),
            priority: origin.vlan.priority(),
        };
        let known = self.descriptions.get(&seen).cloned();
        known.unwrap_or_else(|| self.descriptions.insert(seen.clone(), Arc::new(seen)).clone())
    }

    /// `eth1`, or `ERSPAN 7 from 10.9.0.1`.
    pub fn name(&self, tap: TapId) -> Name {
        let TapKey { interface, mirror_source, mirror_session } = self.taps[usize::from(tap.0)].key;
        let name = self.interfaces.get(&interface);
        let name = name.and_then(|it| if it.is_file { Some("the capture".into()) } else { it.name.clone() });
        match (mirror_source, mirror_session) {
            (Some(source), Some(session)) => format!("ERSPAN {session} from {source}").into(),
            (Some(source), None) => format!("GRE from {source}").into(),
            (None, _) => name.unwrap_or_else(|| format!("interface {interface}").into()),
        }
    }

    /// Of the tap, interface or file with this name.
    pub fn filter_of(&self, name: &str) -> Option<MirrorFilter> {
        let is_named = |tap: TapId| {
            *self.name(tap) == *name
                || self.interface_of(tap).is_some_and(|it| it.name.as_deref() == Some(name))
        };
        self.filters.all().filter(|&(tap, _)| is_named(tap)).map(|(_, filter)| filter).max()
    }

    pub fn name_interface(&mut self, interface: u32, name: &str) {
        self.interfaces.entry(interface).or_default().name = Some(name.into());
    }

    pub fn is_full(&self) -> bool {
        self.taps.len() >= MAX_TAPS
    }

    pub fn has_interfaces(&self) -> bool {
        !self.interfaces.is_empty()
    }

    pub fn note_file(&mut self, interface: u32) {
        self.interfaces.entry(interface).or_default().is_file = true;
    }

    pub fn note_outage(&mut self, interface: u32, now: Timestamp) {
        self.interfaces.entry(interface).or_default().last_outage = now;
    }

    pub fn note_watched(&mut self, name: &str, is_watched: bool, now: Timestamp) {
        let (state, told_at) = self.watched.entry(name.into()).or_insert((TapState::default(), now));
        state.unwatched_ns +=
            crate::model::nanos(now.since(std::mem::replace(told_at, now))) * u64::from(!is_watched);
        state.is_unwatched = Latest::at(now, !is_watched);
    }

    pub fn states(&self) -> Table<Name, TapState> {
        self.watched.iter().map(|(name, &(state, _))| (name.clone(), state)).collect()
    }

    pub fn forget_unwatched_time(&mut self) {
        self.watched.values_mut().for_each(|(state, _)| state.unwatched_ns = 0);
    }

    pub fn note_device_drops(&mut self, interface: u32, total: u64, now: Timestamp) {
        let interface = self.interfaces.entry(interface).or_default();
        if std::mem::replace(&mut interface.device_drops, total) < total {
            interface.last_device_drop = Some(now);
        }
    }

    /// The receiver got packets that this tap did not.
    pub fn note_miss(&mut self, tap: TapId, time: Timestamp) {
        let last_miss = &mut self.taps[usize::from(tap.0)].last_miss;
        *last_miss = Some(time).max(*last_miss);
    }

    /// Gaps in a session's own sequence numbers are frames lost between the switch and the collector.
    pub fn note_erspan(&mut self, sessions: &[ErspanSession], now: Timestamp) {
        for session in sessions.iter().filter(|session| session.missed > 0) {
            let name = (Some(session.source), Some(session.session));
            for tap in
                self.taps.iter_mut().filter(|tap| (tap.key.mirror_source, tap.key.mirror_session) == name)
            {
                if std::mem::replace(&mut tap.erspan_missed, session.missed) < session.missed {
                    tap.last_miss = Some(now);
                }
            }
        }
    }

    pub fn is_on_interface(&self, tap: TapId, interface: u32) -> bool {
        self.taps[usize::from(tap.0)].key.interface == interface
    }

    pub fn is_lossy_at(&self, tap: TapId, time: Timestamp) -> bool {
        let last_miss = self.taps[usize::from(tap.0)].last_miss.max(self.last_device_drop(tap));
        last_miss.is_some_and(|miss| time.since(miss) < LOSSY_FOR)
    }

    pub fn last_device_drop(&self, tap: TapId) -> Option<Timestamp> {
        self.interface_of(tap)?.last_device_drop
    }

    pub fn had_outage_since(&self, tap: TapId, time: Timestamp) -> bool {
        self.interface_of(tap).is_some_and(|interface| time < interface.last_outage)
    }

    pub fn device_drops(&self) -> u64 {
        self.interfaces.values().map(|interface| interface.device_drops).sum()
    }

    fn interface_of(&self, tap: TapId) -> Option<&Interface> {
        self.interfaces.get(&self.taps[usize::from(tap.0)].key.interface)
    }
}
