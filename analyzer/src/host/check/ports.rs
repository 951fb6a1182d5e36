//! Verdicts on the host's RDMA ports and their counters.

use super::Thresholds;
use super::verdict::{Item, Verdict};
use crate::host::counters::{self, Counters, Trouble};
use crate::host::rdma::Port;
use crate::host::{Host, net, routes, shell_word};
use crate::text::{listed, plural, when};

/// What a port is to the node, as far as its route shows.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// It does not carry the default route, or the node has no other port.
    Fabric,
    /// It carries the default route, so it is the front end, or a rail that doubles as one.
    DefaultRoute,
    /// A bond with the default route beside faster ports, which is how GPU nodes reach all but their fabric.
    FrontEnd,
}

/// The ports to be judged, each with its role.
pub struct Ports<'a>(Vec<(&'a Port, Role)>);

impl<'a> Ports<'a> {
    pub fn new(host: &Host, ports: &[&'a Port]) -> Self {
        let routed = routes::default_interfaces(&host.tree);
        let is_routed = |port: &Port| {
            port.gids.iter().filter_map(|gid| gid.interface.as_ref()).any(|name| routed.contains(name))
        };
        let is_bond = |port: &Port| {
            let stack = port.interface().map(|name| net::stack(&host.tree, name)).unwrap_or_default();
            port.id.device.contains("_bond") || stack.iter().any(|name| net::is_bond(&host.tree, name))
        };
        let others = Vec::from_iter(ports.iter().filter(|port| !is_routed(port)));
        let role = |port: &Port| {
            let is_faster = |other: &&&Port| port.rate_gbps.is_some() && other.rate_gbps > port.rate_gbps;
            match is_routed(port) && !others.is_empty() {
                true if is_bond(port) && others.iter().any(is_faster) => Role::FrontEnd,
                true => Role::DefaultRoute,
                false => Role::Fabric,
            }
        };
        Self(ports.iter().map(|&port| (port, role(port))).collect())
    }

    /// The active ports but the front end's.
    fn active(&self) -> impl Iterator<Item = &(&'a Port, Role)> {
        self.0.iter().filter(|(port, role)| port.is_active() && *role != Role::FrontEnd)
    }

    pub fn judge(&self, thresholds: &Thresholds) -> Vec<Item> {
        let judge = |&(port, role)| self.judge_port(port, role, thresholds).with(past_errors(port));
        let mut items = Vec::from_iter(self.0.iter().map(judge));
        if items.is_empty() {
            items.push(Verdict::Skip.on("ports", "this host has no RDMA port"));
        }
        if let Some(expected) = thresholds.expect_ports.map(usize::from) {
            let (active, has_front_end) =
                (self.active().count(), self.0.iter().any(|it| it.1 == Role::FrontEnd));
            let besides = when(has_front_end, " besides the front end");
            let text = format!("{} active{besides}, {expected} expected", plural(active as u64, "port"));
            items.push(Verdict::Fail.unless(active >= expected).on("port-count", text));
        }
        items
    }

    fn judge_port(&self, port: &Port, role: Role, thresholds: &Thresholds) -> Item {
        let say = |verdict: Verdict, text: String| verdict.on("ports", text).about(&port.id);
        let suffice = |ports: usize| thresholds.expect_ports.is_some_and(|expected| ports >= expected.into());
        let Some(state) = &port.state else {
            return say(Verdict::Skip, "its state cannot be read".to_owned());
        };
        let state =
            format!("{state}, {}", port.physical_state.as_deref().unwrap_or("physical state unknown"));
        if !port.is_active() && suffice(self.active().count()) {
            return say(Verdict::Skip, format!("{state}; taken as unused, since --expect-ports is met"));
        } else if !port.is_active() {
            return say(Verdict::Fail, state).with([fix_for_inactive(port)]);
        }

        let text = format!("{state}, {}", port.rate.as_deref().unwrap_or("rate unknown"));
        let alike = self.active().filter(|(other, _)| other.link_layer == port.link_layer);
        let fastest = alike.filter_map(|(other, _)| other.rate_gbps).fold(0.0, f64::max);
        // A port with the default route must not stand in for a rail that has come up slow.
        let at_rate = |rate| {
            self.active().filter(move |(it, role)| *role == Role::Fabric && it.rate_gbps >= Some(rate))
        };
        let cable =
            || ["check the cable, and the speed and width that the switch port negotiated".to_owned()];
        match (port.rate_gbps, thresholds.expect_rate) {
            _ if role == Role::FrontEnd => say(
                Verdict::Skip,
                format!("{text}; taken as the front end, since it is a bond with the default route"),
            ),
            (None, Some(_)) => say(Verdict::Skip, text),
            (Some(rate), Some(expected)) if rate < expected && suffice(at_rate(expected).count()) => say(
                Verdict::Skip,
                format!("{text}; taken as no rail, since --expect-ports is met at {expected} Gb/s"),
            ),
            (Some(rate), Some(expected)) if rate < expected => {
                let item = say(Verdict::Fail, format!("{text}; {expected} Gb/s expected")).with(cable());
                if role == Role::Fabric || thresholds.expect_ports.is_some() {
                    return item;
                }
                let doubt = "it has the default route, and may be the front end; --expect-ports settles that";
                Item { verdict: Verdict::Warn, ..item }.with([doubt.to_owned()])
            }
            (Some(rate), None) if rate < fastest => {
                say(Verdict::Warn, format!("{text}; another port runs at {fastest} Gb/s"))
                    .with(cable())
                    .with(["if it is meant to be slower, give --expect-rate or --device".to_owned()])
            }
            _ => say(Verdict::Pass, text),
        }
    }

    /// The MTU of each active RoCE port's interface.
    pub fn interface_mtus(&self, host: &Host) -> Vec<u32> {
        let roce = self.active().filter(|(port, _)| !port.is_infiniband());
        roce.filter_map(|(port, _)| host.interface(port.interface()?)?.mtu).collect()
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

/// The ports' counters at one moment, to compare later ones with.
pub struct Baseline<'a>(Vec<(&'a Port, Counters)>);

impl<'a> Baseline<'a> {
    pub fn take(ports: &[&'a Port]) -> Self {
        Self(ports.iter().map(|port| (*port, port.counters_now())).collect())
    }

    pub fn judge(&self) -> Vec<Item> {
        let judge = |(port, before): &(&Port, Counters)| {
            let rises = counters::risen(before, &port.counters_now());
            let trouble = counters::trouble(&rises);
            let (verdict, text) = if before.is_empty() {
                (Verdict::Skip, "its error counters cannot be read".to_owned())
            } else if rises.is_empty() {
                (Verdict::Pass, "no error counter rose".to_owned())
            } else if trouble.is_none() {
                (Verdict::Pass, format!("only what is no fault rose: {}", counters::describe_rises(&rises)))
            } else if trouble == Some(Trouble::Loss) {
                (Verdict::Fail, format!("the port lost packets: {}", counters::describe_rises(&rises)))
            } else {
                (Verdict::Warn, counters::describe_rises(&rises))
            };
            verdict.on("nic-counters", text).about(&port.id)
        };
        self.0.iter().map(judge).collect()
    }
}
