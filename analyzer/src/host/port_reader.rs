//! Polls one RDMA port's state and counters.

use std::time::{Duration, Instant};

use rocemon_engine::collect::devices::PortReading;

use super::counter_files::CounterFiles;
use super::nic_statistics::LinkStatistics;
use super::rdma::{self, PortId};
use super::tree::{Node, Tree};
use crate::model::{Address, Name, PortName};

/// A port has hundreds of GID slots, and they seldom change.
const SURVEY_INTERVAL: Duration = Duration::from_secs(60);
/// Where reading them is slow, they are read less often still.
const INTERVAL_PER_SURVEY_TIME: u32 = 5000;
const MAX_SURVEY_INTERVAL: Duration = Duration::from_secs(900);
const MAX_ADDRESSES: usize = 16;

pub struct PortReader {
    name: PortName,
    node: Node,
    tree: Tree,
    files: CounterFiles,
    survey: Option<Survey>,
}

/// What is read only now and then.
struct Survey {
    valid_until: Instant,
    state: Name,
    interface: Option<Name>,
    addresses: Vec<Address>,
    link: LinkStatistics,
}

impl PortReader {
    pub fn new(tree: &Tree, PortId { device, port }: &PortId) -> Self {
        let node = tree.at(&format!("sys/class/infiniband/{device}/ports/{port}"));
        let name = PortName { device: device.as_str().into(), port: *port };
        Self { name, node, tree: tree.clone(), files: CounterFiles::default(), survey: None }
    }

    pub fn read(&mut self) -> PortReading {
        let absent = PortReading { name: self.name.clone(), ..PortReading::default() };
        let Some(state) = self.state() else {
            (self.survey, self.files) = Default::default();
            return absent;
        };
        if self.survey.take_if(|survey| survey.state != state).is_some() {
            self.files.forget_failures();
        }
        let current = self.survey.take().filter(|survey| Instant::now() < survey.valid_until);
        let survey = current.unwrap_or_else(|| self.survey(state.clone()));
        let survey = self.survey.insert(survey);
        let counters = [self.files.read(), survey.link.read()].concat();
        PortReading {
            state: Some(state),
            interface: survey.interface.clone(),
            addresses: survey.addresses.iter().take(MAX_ADDRESSES).copied().collect(),
            omitted_addresses: survey.addresses.len().saturating_sub(MAX_ADDRESSES) as u64,
            counters,
            unreadable: self.files.unreadable(),
            ..absent
        }
    }

    fn state(&self) -> Option<Name> {
        let state = self.node.at("state").text().map(rdma::state_name).map(Name::from);
        // A read that fails while the port is there says nothing new.
        state.or_else(|| Some(self.survey.as_ref().filter(|_| self.node.exists())?.state.clone()))
    }

    fn survey(&mut self, state: Name) -> Survey {
        let started = Instant::now();
        let gids = rdma::gids(&self.node);
        let interface = gids.iter().find_map(|gid| gid.interface.as_deref());
        let mut addresses = Vec::from_iter(gids.iter().map(|gid| gid.address));
        addresses.sort_by_key(|&address| rdma::reach(address));
        let mut seen = std::collections::BTreeSet::new();
        addresses.retain(|&address| seen.insert(address));

        self.files.survey(&self.node);
        let link = LinkStatistics::open(&self.tree, interface);
        Survey {
            valid_until: started
                + (started.elapsed() * INTERVAL_PER_SURVEY_TIME).clamp(SURVEY_INTERVAL, MAX_SURVEY_INTERVAL),
            state,
            interface: interface.map(Name::from),
            addresses: addresses.into_iter().map(Address::from).collect(),
            link,
        }
    }
}
