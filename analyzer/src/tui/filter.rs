//! The `/` filter, which keeps the rows that match every word.

use std::cell::RefCell;
use std::ops::RangeInclusive;

use foldhash::{HashMap, HashSet};
use ipnet::IpNet;
use strum::VariantArray;

use crate::model::{Address, Kind, Qpn, Side, Transport, Worker};
use crate::text::values;

const TRANSPORTS: [Transport; 5] =
    [Transport::Rc, Transport::Uc, Transport::Rd, Transport::Ud, Transport::Xrc];

pub struct Filter<'a>(Vec<Word<'a>>);

pub struct Word<'a> {
    text: &'a str,
    qpn: Option<Qpn>,
    pub transport: Option<Transport>,
    kinds: Vec<Kind>,
    side: Option<Side>,
    /// A whole address is a subnet of one, so that `10.0.0.1` does not find `10.0.0.12`.
    subnet: Option<IpNet>,
    range: Option<RangeInclusive<u32>>,
    /// The workers whose name or labels match.
    workers: HashSet<&'a str>,
    /// A cache, because formatting an address is slow and 100,000 flows share few addresses.
    addresses: RefCell<HashMap<Address, bool>>,
}

impl<'a> Filter<'a> {
    pub fn new(text: &'a str, workers: &'a [Worker]) -> Self {
        Self(text.split_whitespace().map(|word| Word::new(word, workers)).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has_range(&self) -> bool {
        self.0.iter().any(|word| word.range.is_some())
    }

    pub fn keeps(&self, matches: impl Fn(&Word) -> bool) -> bool {
        self.0.iter().all(matches)
    }
}

impl<'a> Word<'a> {
    fn new(text: &'a str, workers: &'a [Worker]) -> Self {
        let range = text.split_once('-').and_then(|(from, to)| Some(from.parse().ok()?..=to.parse().ok()?));
        let lower = text.to_lowercase();
        let is_kind = |kind: &Kind| kind.to_string().starts_with(&lower) || kind.label().contains(&lower);
        let mut word = Self {
            text,
            qpn: text.parse().ok(),
            transport: TRANSPORTS
                .into_iter()
                .find(|transport| transport.to_string().eq_ignore_ascii_case(text)),
            kinds: Kind::VARIANTS.iter().copied().filter(is_kind).collect(),
            side: Side::VARIANTS.iter().copied().find(|side| side.to_string().starts_with(&lower)),
            subnet: values::subnet(text).ok(),
            range,
            workers: HashSet::default(),
            addresses: RefCell::default(),
        };
        // A worker's whole name means that worker: `gpu-1` does not find `gpu-12`.
        word.workers = match workers.iter().find(|worker| worker.name.eq_ignore_ascii_case(text)) {
            Some(worker) => [&*worker.name].into_iter().collect(),
            None => {
                workers.iter().filter(|worker| word.describes(worker)).map(|worker| &*worker.name).collect()
            }
        };
        word
    }

    fn describes(&self, worker: &Worker) -> bool {
        let is_label = |(label, value): (&String, &String)| match self.text.split_once('=') {
            Some((key, wanted)) => label.eq_ignore_ascii_case(key) && value.eq_ignore_ascii_case(wanted),
            None => self.is_in(value),
        };
        self.subnet.is_none() && (self.is_in(&worker.name) || worker.labels.iter().any(is_label))
    }

    /// Whether it is part of `text`, whatever the case.
    pub fn is_in(&self, text: &str) -> bool {
        text.as_bytes().windows(self.text.len()).any(|part| part.eq_ignore_ascii_case(self.text.as_bytes()))
    }

    pub fn names_worker(&self, name: &str) -> bool {
        self.workers.contains(name)
    }

    pub fn names_address(&self, address: Address) -> bool {
        match self.subnet {
            Some(subnet) => address.ip().is_some_and(|ip| subnet.contains(&ip)),
            None if !self.text.contains(['.', ':', '-']) => false,
            None => *self
                .addresses
                .borrow_mut()
                .entry(address)
                .or_insert_with(|| self.is_in(&address.to_string())),
        }
    }

    /// Whether it names one end of a flow in any way.
    pub fn names_end(&self, worker: &str, address: Address, qpn: Option<Qpn>) -> bool {
        (qpn.is_some() && qpn == self.qpn) || self.names_worker(worker) || self.names_address(address)
    }

    pub fn names_verdict(&self, kind: Kind, side: Option<Side>) -> bool {
        self.kinds.contains(&kind) || (side.is_some() && side == self.side)
    }

    pub fn covers(&self, index: u32) -> bool {
        self.range.as_ref().is_some_and(|range| range.contains(&index))
    }
}
