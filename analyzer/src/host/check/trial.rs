//! One perftest program on one port: its own figures, beside the wire's and the NIC's.

use anyhow::Result;
use serde::Serialize;

use super::Thresholds;
use super::verdict::{Item, Verdict};
use crate::host::counters::{self, Counters};
use crate::host::interrupt::Interrupt;
use crate::host::perftest::{Figures, Outcome, Peer, Program, Request, Results};
use crate::host::rdma::{Port, PortId};
use crate::host::watch::Watch;
use crate::text::{bytes, plural};

const SHARE_OF_LINK_RATE: f64 = 0.9;
const GBPS_WITHOUT_LINK_RATE: f64 = 50.0;

#[derive(Debug, Serialize)]
pub struct Trial {
    pub program: Program,
    #[serde(flatten)]
    pub port: PortId,
    /// Null when it did not run to its end.
    pub results: Option<Results>,
    /// Null when no interface was watched.
    pub wire: Option<OnWire>,
    /// The port's error and congestion counters that rose, and by how much.
    pub nic_counters: Counters,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct OnWire {
    pub packets: u64,
    pub goodput_bytes: u64,
    pub resent_packets: u64,
    pub seq_naks: u64,
}

impl Trial {
    pub fn run(
        peer: &mut Peer,
        request: &Request,
        port: &Port,
        watch: Option<&mut Watch>,
        interrupt: &Interrupt,
    ) -> Result<(Self, Outcome)> {
        let counted = port.counters_now();
        let (outcome, wire) = match watch {
            None => (peer.run(request, port, interrupt), None),
            Some(watch) => {
                let before = watch.totals();
                let outcome = watch.during(|| peer.run(request, port, interrupt))?;
                let after = watch.totals();
                let wire = OnWire {
                    packets: after.packets.saturating_sub(before.packets),
                    goodput_bytes: after.goodput_bytes.saturating_sub(before.goodput_bytes),
                    resent_packets: after.resent_packets.saturating_sub(before.resent_packets),
                    seq_naks: after.seq_naks.saturating_sub(before.seq_naks),
                };
                (outcome, Some(wire))
            }
        };
        let results = if let Outcome::Measured(results) = outcome { Some(results) } else { None };
        let nic_counters = counters::risen(&counted, &port.counters_now());
        Ok((Self { program: request.program, port: port.id.clone(), results, wire, nic_counters }, outcome))
    }

    pub fn judge(&self, outcome: Outcome, port: &Port, thresholds: &Thresholds) -> Item {
        let item = match outcome {
            Outcome::Skipped(why) => Verdict::Skip.on(check_of(self.program), why),
            Outcome::Failed(why) => Verdict::Fail.on(check_of(self.program), why),
            Outcome::Measured(results) => judge_results(&results, port, thresholds),
        };
        let wire = self.wire.filter(|wire| wire.packets > 0).map(|wire| {
            let (packets, data) = (plural(wire.packets, "packet"), bytes(wire.goodput_bytes));
            let (retransmits, naks) =
                (plural(wire.resent_packets, "retransmit"), plural(wire.seq_naks, "sequence NAK"));
            format!("on the wire: {packets} with {data} of data, {retransmits}, {naks}")
        });
        let nic = (!self.nic_counters.is_empty())
            .then(|| format!("NIC counters: {}", counters::describe_rises(&self.nic_counters)));
        item.about(format!("{} {}", self.program, self.port)).with(wire).with(nic)
    }
}

pub fn check_of(program: Program) -> &'static str {
    if program.measures_bandwidth() { "bandwidth" } else { "latency" }
}

fn judge_results(results: &Results, port: &Port, thresholds: &Thresholds) -> Item {
    let how = format!("at {}", plural(results.size, "byte"));
    match results.figures {
        Figures::Bandwidth { gbps } => match (thresholds.min_gbps, port.rate_gbps) {
            (Some(min), _) => Item::bandwidth(gbps, &how, min, ""),
            (None, Some(rate)) => {
                Item::bandwidth(gbps, &how, rate * SHARE_OF_LINK_RATE, " (90% of the link rate)")
            }
            (None, None) => {
                Item::bandwidth(gbps, &how, GBPS_WITHOUT_LINK_RATE, " (the link rate is unknown)")
            }
        },
        Figures::Latency { latency_us, average_us, p99_us } => {
            let spread = average_us
                .zip(p99_us)
                .map(|(mean, p99)| format!("mean {mean:.2} us, 99th percentile {p99:.2} us"));
            Item::latency(latency_us, &how, thresholds.max_latency_us).with(spread)
        }
    }
}
