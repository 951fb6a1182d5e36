//! Polls one RDMA port's state and counters.

use std::time::{Duration, Instant};

use rocemon_engine::collect::devices::{Meaning, PortReading};

use super::ethtool::Ethtool;
use super::rdma::{self, PortId};
use super::tree::{Node, Tree};
use crate::model::{Address, Name, PortName};

/// A port has hundreds of GID slots, and they seldom change.
const SURVEY_INTERVAL: Duration = Duration::from_secs(60);
/// Where reading them is slow, they are read less often still.
const INTERVAL_PER_SURVEY_TIME: u32 = 5000;
const MAX_SURVEY_INTERVAL: Duration = Duration::from_secs(900);
const MAX_ADDRESSES: usize = 16;
/// Name prefixes of the files among the counters that hold a setting or a gauge.
const NOT_COUNTERS: [&str; 3] = ["lifespan", "active_", "watermark_"];

pub struct PortReader {
    name: PortName,
    node: Node,
    is_this_host: bool,
    survey: Option<Survey>,
}

/// What is read only now and then.
struct Survey {
    valid_until: Instant,
    state: Name,
    interface: Option<Name>,
    addresses: Vec<Address>,
    counters: Vec<(Name, Node)>,
    /// Pause frames are counted by the Ethernet driver, if at all.
    ethtool: Option<Ethtool>,
    pause_counters: Vec<(usize, Name)>,
    statistics: usize,
}

impl PortReader {
    pub fn new(tree: &Tree, PortId { device, port }: &PortId) -> Self {
        let node = tree.at(&format!("sys/class/infiniband/{device}/ports/{port}"));
        let name = PortName { device: device.as_str().into(), port: *port };
        Self { name, node, is_this_host: tree.is_this_host(), survey: None }
    }

    pub fn read(&mut self) -> PortReading {
        let absent = PortReading { name: self.name.clone(), ..PortReading::default() };
        let Some(state) = self.state() else {
            self.survey = None;
            return absent;
        };
        let is_current = |it: &Survey| it.state == state && Instant::now() < it.valid_until;
        let survey = self.survey.take().filter(is_current).unwrap_or_else(|| self.survey(state.clone()));
        let value = |(name, file): &(Name, Node)| Some((name.clone(), file.number()?));
        let mut counters = Vec::from_iter(survey.counters.iter().filter_map(value));
        let pauses = survey.pauses();
        let (interface, addresses) = (survey.interface.clone(), survey.addresses.clone());
        self.survey = pauses.is_some().then_some(survey);
        counters.extend(pauses.into_iter().flatten());
        PortReading { state: Some(state), interface, addresses, counters, ..absent }
    }

    fn state(&self) -> Option<Name> {
        let state = self.node.at("state").text().map(rdma::state_name).map(Name::from);
        // A read that fails while the port is there says nothing new.
        state.or_else(|| Some(self.survey.as_ref().filter(|_| self.node.exists())?.state.clone()))
    }

    fn survey(&self, state: Name) -> Survey {
        let started = Instant::now();
        let gids = rdma::gids(&self.node);
        let interface = gids.iter().find_map(|gid| gid.interface.as_deref());
        let mut addresses = Vec::from_iter(gids.iter().map(|gid| gid.address));
        addresses.sort_by_key(|&address| rdma::reach(address));
        let mut seen = std::collections::BTreeSet::new();
        addresses.retain(|&address| seen.insert(address));

        let mut counters = Vec::new();
        for folder in [self.node.at("counters"), self.node.at("hw_counters")] {
            let names =
                folder.names().into_iter().filter(|name| !NOT_COUNTERS.iter().any(|it| name.starts_with(it)));
            let new = names.filter(|name| counters.iter().all(|(known, _): &(Name, _)| **known != **name));
            counters.extend(Vec::from_iter(new.map(|name| (name.as_str().into(), folder.at(&name)))));
        }

        let ethtool = interface.filter(|_| self.is_this_host).and_then(|name| Ethtool::open(name).ok());
        let names = ethtool.as_ref().and_then(|it| it.statistic_names().ok()).unwrap_or_default();
        let is_pause =
            |name: &str| matches!(Meaning::of(name), Some(Meaning::PauseReceived | Meaning::PauseSent));
        let pauses = names.iter().enumerate().filter(|(_, name)| is_pause(name));
        let pause_counters = Vec::from_iter(pauses.map(|(index, name)| (index, name.as_str().into())));
        Survey {
            valid_until: started
                + (started.elapsed() * INTERVAL_PER_SURVEY_TIME).clamp(SURVEY_INTERVAL, MAX_SURVEY_INTERVAL),
            state,
            interface: interface.map(Name::from),
            addresses: addresses.into_iter().take(MAX_ADDRESSES).map(Address::from).collect(),
            counters,
            ethtool: ethtool.filter(|_| !pause_counters.is_empty()),
            pause_counters,
            statistics: names.len(),
        }
    }
}

impl Survey {
    /// `None` if the driver's list of statistics has changed, as it does with the number of queues.
    fn pauses(&self) -> Option<Vec<(Name, u64)>> {
        let Some(ethtool) = &self.ethtool else { return Some(Vec::new()) };
        let values = ethtool.statistic_values(self.statistics).ok()?;
        self.pause_counters.iter().map(|(index, name)| Some((name.clone(), *values.get(*index)?))).collect()
    }
}
