//! Finds the receivers at which traffic converges.
//!
//! Marks and CNPs are how a busy fabric works, so they alone are no fault. A receiver is named when several senders are
//! slowed down for it, and far more than for the other receivers.

use std::collections::BTreeMap;

use super::{Basis, Directory, Finding, Scope};
use crate::evidence::{Congested, Evidence, Sum};
use crate::model::{Address, Diagnosis, DiagnosisKind};

const MIN_SENDERS: u64 = 2;
const MIN_SIGNS: u64 = 50;
/// Of the packets that it receives.
const MIN_SHARE: f64 = 0.01;
/// Against the median share of the other receivers.
const MIN_CONTRAST: f64 = 8.0;

#[derive(Clone, Copy, Default)]
struct Receiver {
    packets: u64,
    signs: Congested,
    most_of_one_sender: u64,
    senders: u64,
}

impl Receiver {
    /// A tap near the senders sees the CNPs and not the marks that drew them.
    fn signs(&self) -> u64 {
        self.signs.marks.max(self.signs.cnps)
    }

    fn share(&self) -> f64 {
        self.signs() as f64 / self.packets.max(1) as f64
    }
}

/// The most congested first.
pub fn diagnose(recent: &Evidence, has_only_naks: bool, directory: &dyn Directory) -> Vec<Finding> {
    let mut receivers = BTreeMap::<Address, Receiver>::new();
    for (&[_, receiver], signs) in recent.congestion.iter() {
        let receiver = receivers.entry(receiver).or_default();
        receiver.signs.add(signs);
        receiver.most_of_one_sender = receiver.most_of_one_sender.max(signs.marks + signs.cnps);
    }
    // A peer that only sends control messages through the queue is not what fills it.
    for (&[_, receiver], signs) in recent.congestion.iter() {
        let receiver = receivers.entry(receiver).or_default();
        receiver.senders += u64::from((signs.marks + signs.cnps) * 4 >= receiver.most_of_one_sender);
    }
    let is_busy = |it: &Receiver| it.senders >= MIN_SENDERS && it.signs() >= MIN_SIGNS;
    if !receivers.values().any(is_busy) {
        return Vec::new();
    }
    recent.hosts.iter().for_each(|(&host, it)| receivers.entry(host).or_default().packets = it.received);
    // Where no packet at all is known, as on a mirror of NAKs and CNPs, receivers are compared by their signs alone.
    let has_packets = receivers.values().any(|it| it.packets > 0) || !has_only_naks;
    let is_known = |it: &Receiver| if has_packets { it.packets > 0 } else { it.signs() > 0 };
    let mut receivers: Vec<_> = receivers.into_iter().filter(|(_, it)| is_known(it)).collect();
    receivers.sort_by(|a, b| b.1.share().total_cmp(&a.1.share()));
    let usual = receivers.get((receivers.len() / 2).max(1)).map_or(0.0, |(_, it)| it.share());

    let is_congested = |it: &Receiver| is_busy(it) && it.share() >= MIN_SHARE.max(MIN_CONTRAST * usual);
    let describe = |(worker, it): (Address, Receiver)| {
        let workers = directory.names(&[worker]);
        let diagnosis =
            Diagnosis { workers, addresses: vec![worker], ..Diagnosis::of(DiagnosisKind::Congestion) };
        let (Congested { marks, cnps, first, last }, Receiver { senders, packets, .. }) = (it.signs, it);
        let basis = Basis::Congestion { senders, marks, cnps, packets, usual_share: usual };
        let scope = Scope { receivers: [worker].into(), ..Scope::default() };
        Finding::new(diagnosis, basis, scope, [first.get().unwrap_or(last), last])
    };
    receivers.into_iter().filter(|(_, it)| is_congested(it)).take(8).map(describe).collect()
}
