//! Verdicts on the host's RDMA ports and their counters.

use super::Thresholds;
use super::verdict::{Item, Verdict};
use crate::host::counters::{self, Counters, Meaning};
use crate::host::rdma::Port;
use crate::host::{Host, shell_word};
use crate::text::{listed, plural};

pub fn judge(ports: &[&Port], thresholds: &Thresholds) -> Vec<Item> {
    let active = ports.iter().filter(|port| port.is_active()).count();
    let has_enough = thresholds.expect_ports.is_some_and(|expected| active >= expected.into());
    let mut items: Vec<_> = ports
        .iter()
        .map(|port| judge_port(port, ports, thresholds, has_enough).with(past_errors(port)))
        .collect();
    if items.is_empty() {
        items.push(Verdict::Skip.on("ports", "this host has no RDMA port"));
    }
    if let Some(expected) = thresholds.expect_ports.map(usize::from) {
        let text = format!("{} active, {expected} expected", plural(active as u64, "port"));
        items.push(Verdict::Fail.unless(active >= expected).on("port-count", text));
    }
    items
}

fn judge_port(port: &Port, all: &[&Port], thresholds: &Thresholds, others_suffice: bool) -> Item {
    let say = |verdict: Verdict, text: String| verdict.on("ports", text).about(&port.id);
    let Some(state) = &port.state else { return say(Verdict::Skip, "its state cannot be read".to_owned()) };
    let state = format!("{state}, {}", port.physical_state.as_deref().unwrap_or("physical state unknown"));
    if !port.is_active() && others_suffice {
        return say(Verdict::Skip, format!("{state}; taken as unused, since --expect-ports is met"));
    } else if !port.is_active() {
        return say(Verdict::Fail, state).with([fix_for_inactive(port)]);
    }

    let text = format!("{state}, {}", port.rate.as_deref().unwrap_or("rate unknown"));
    let alike = all.iter().filter(|other| other.is_active() && other.link_layer == port.link_layer);
    let fastest = alike.filter_map(|other| other.rate_gbps).fold(0.0, f64::max);
    let cable = || ["check the cable, and the speed and width that the switch port negotiated".to_owned()];
    match (port.rate_gbps, thresholds.expect_rate) {
        (None, Some(_)) => say(Verdict::Skip, text),
        (Some(rate), Some(expected)) if rate < expected => {
            say(Verdict::Fail, format!("{text}; {expected} Gb/s expected")).with(cable())
        }
        (Some(rate), None) if rate < fastest => {
            say(Verdict::Warn, format!("{text}; another port runs at {fastest} Gb/s"))
                .with(cable())
                .with(["if it is meant to be slower, give --expect-rate or --device".to_owned()])
        }
        _ => say(Verdict::Pass, text),
    }
}

/// The counters do not say how long ago these were, so they are mentioned and not judged.
fn past_errors(port: &Port) -> Option<String> {
    let describe = |(name, &total): (&String, &u64)| match name.as_str() {
        counters::LINK_DOWNED => plural(total, "link drop"),
        _ => format!("{name} {total}"),
    };
    let errors = listed(port.error_counters.iter().map(describe));
    (!errors.is_empty()).then(|| format!("since its counters were reset: {errors}"))
}

fn fix_for_inactive(port: &Port) -> String {
    match (port.physical_state.as_deref(), port.interface()) {
        (Some("LinkUp"), _) if port.is_infiniband() => {
            "no subnet manager has set it up: check with sminfo".to_owned()
        }
        (Some("Disabled"), Some(interface)) => format!("ip link set dev {} up", shell_word(interface)),
        _ => {
            "check the cable and the switch port; if it is unused, give --expect-ports or --device".to_owned()
        }
    }
}

/// The MTU of each active RoCE port's interface.
pub fn interface_mtus(host: &Host, ports: &[&Port]) -> Vec<u32> {
    let roce = ports.iter().filter(|port| port.is_active() && !port.is_infiniband());
    roce.filter_map(|port| host.interface(port.interface()?)?.mtu).collect()
}

/// The ports' counters at one moment, to compare later ones with.
pub struct Baseline<'a>(Vec<(&'a Port, Counters)>);

impl<'a> Baseline<'a> {
    pub fn take(ports: &[&'a Port]) -> Self {
        Self(ports.iter().map(|port| (*port, port.counters_now())).collect())
    }

    pub fn judge(&self) -> Vec<Item> {
        let judge = |(port, before): &(&Port, Counters)| {
            let rises = counters::risen(before, &port.counters_now());
            let rose = |meaning| rises.keys().any(|name| counters::meaning(name) == Some(meaning));
            let (verdict, text) = if before.is_empty() {
                (Verdict::Skip, "its error counters cannot be read".to_owned())
            } else if rises.is_empty() {
                (Verdict::Pass, "no error counter rose".to_owned())
            } else if rose(Meaning::Loss) {
                (Verdict::Fail, format!("the port lost packets: {}", counters::describe_rises(&rises)))
            } else {
                (Verdict::Warn, counters::describe_rises(&rises))
            };
            verdict.on("nic-counters", text).about(&port.id)
        };
        self.0.iter().map(judge).collect()
    }
}
