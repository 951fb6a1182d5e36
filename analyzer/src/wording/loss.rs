//! The diagnoses of loss in words.

use rocemon_engine::diagnose::{Loss, LossPattern};
use rocemon_engine::evidence::{Place, PortErrors};

use super::diagnosis::Sentences;
use super::location;
use crate::model::{Diagnosis, DropReport, DropSite, Label, LinkDirection, Side};
use crate::text::{count, counted, joined, known, listed, listed_up_to, loss_rate, plural, when};

const LINK_ERRORS: &str = "FCS and symbol errors";

pub fn sentences(diagnosis: &Diagnosis, loss: &Loss) -> Sentences {
    let rate = known(diagnosis.loss_rate, |rate| format!(" ({} of packets)", loss_rate(rate)));
    let between =
        known(diagnosis.between.as_ref(), |[first, second]| format!(", between {first} and {second}"));
    let (place, next_step) = place_and_next_step(diagnosis, loss);
    // UC has no NAK to tell the network's drop from the mirror's.
    let is_unconfirmed = loss.losses + loss.timeouts == 0;
    let lead = if is_unconfirmed { "Packets go missing" } else { "Loss" };
    let reported =
        known(loss.drops.as_ref(), |drops| format!(": {} reports it", location::drop_site(&drops.site)));
    let summary = format!("{lead} {place}{between}{rate}{reported}.");
    let evidence = evidence(diagnosis, loss).into_iter().filter(|it| !it.is_empty()).collect();
    let next_step = match (&loss.drops, &diagnosis.between) {
        (Some(drops), _) => after_drops(&drops.site),
        (_, Some([_, second])) if is_unconfirmed => format!(
            "Compare the receiver's own count with {second}'s, since that mirror may have dropped them. If they agree: \
             {next_step}"
        ),
        _ if loss.is_congested => format!(
            "The receiver is congested, so a full queue is likelier than a cable: read the discards of its switch port, \
             and check that PFC covers this priority. Otherwise: {next_step}"
        ),
        _ => next_step,
    };
    Sentences { summary, evidence, next_step }
}

fn place_and_next_step(diagnosis: &Diagnosis, loss: &Loss) -> (String, String) {
    let [sender, receiver] = &loss.main_pair;
    let traffic = match loss.pairs {
        _ if loss.is_one_way => format!("from {sender} to {receiver}"),
        1 => format!("from {sender} to {receiver} and back"),
        pairs => format!("in {} of workers", plural(pairs as u64, "pair")),
    };
    let segment = diagnosis.between.as_ref().map(|[first, second]| {
        format!(
            "Read the {LINK_ERRORS} and the discards of each port from the tap {first} to the tap {second}."
        )
    });
    let find_the_path = "Find the uplink or spine that these UDP source ports hash to, and read its error and discard \
                         counters. A tap on the leaves' uplinks would name it.";
    match &loss.pattern {
        LossPattern::Host => host(diagnosis, loss),
        LossPattern::EitherEnd if segment.is_some() => (traffic, segment.unwrap_or_default()),
        LossPattern::EitherEnd => (
            format!("{traffic}, on the link of either or the path between them"),
            format!(
                "To tell which, compare the {LINK_ERRORS} at {sender}'s switch port with those at {receiver}'s NIC. A \
                 second tap on the path would also decide."
            ),
        ),
        LossPattern::Segment => (traffic, segment.unwrap_or_default()),
        LossPattern::Group { .. } => {
            let label = diagnosis.label.clone().unwrap_or_default();
            let next_step = format!(
                "Read the {LINK_ERRORS} and the discards of the switch and the uplinks that the workers of {} share.",
                location::label(&label)
            );
            (group(&label, diagnosis.direction.unwrap_or(LinkDirection::Both)), segment.unwrap_or(next_step))
        }
        LossPattern::NextHop { .. } => {
            let hop = known(diagnosis.next_hop, |mac| location::switch_at(mac, diagnosis.switch_name.as_ref()));
            let next_step = format!("Read the {LINK_ERRORS} and the discards on the ports of {hop}, and at their far ends.");
            (format!("on the paths through {hop}"), next_step)
        }
        LossPattern::Ports { .. } => {
            let ports = listed_up_to(3, &diagnosis.udp_source_ports);
            let ports = when(!ports.is_empty(), &format!(", those of UDP source ports {ports}"));
            (format!("on some ECMP paths{ports}"), find_the_path.to_owned())
        }
        LossPattern::Class => (
            format!("at DSCP {}, and not in the other classes", diagnosis.dscp.unwrap_or_default()),
            "That class is not lossless: have these jobs use the DSCP that PFC covers (NCCL_IB_TC), or check the switches' \
             map from DSCP to priority."
                .to_owned(),
        ),
        LossPattern::Spread => (
            format!("{traffic}, with no host in common"),
            "Look for a setting that is wrong everywhere, such as PFC or buffers, or for a switch that all of it \
             crosses. A second tap, or sFlow's drop notifications, would place it."
                .to_owned(),
        ),
    }
}

fn host(diagnosis: &Diagnosis, loss: &Loss) -> (String, String) {
    let host = listed(&diagnosis.workers);
    let (link, counters) = match diagnosis.direction {
        Some(LinkDirection::Uplink) => (format!("the link from {host}"), "its switch port"),
        Some(LinkDirection::Downlink) => {
            (format!("the link to {host}"), "its NIC, and the discards at its switch port")
        }
        Some(LinkDirection::Both) => (format!("the link of {host}, both ways"), "both ends of its cable"),
        None => (format!("the link of {host}"), "both ends of its cable"),
    };
    let further = match &loss.place {
        _ if loss.packets == 0 && loss.pairs >= 3 => "that its connections share".to_owned(),
        _ if loss.pairs >= 3 && loss.elsewhere.is_some() => String::new(),
        Some((Place::BeforeFirst(tap), _)) => format!("from there to the tap {tap}"),
        Some((Place::AfterLast(tap), _)) => format!("from the tap {tap} to there"),
        _ if loss.elsewhere.is_none() => "beyond it, since the tap sees no traffic that avoids it".to_owned(),
        _ => "that its few connections share".to_owned(),
    };
    let further = when(!further.is_empty(), &format!(" If there are none, look at the path {further}."));
    let doubt = when(loss.elsewhere.is_none() && loss.place.is_none(), " or beyond it");
    let next_step = format!(
        "For {host}, read the {LINK_ERRORS} at {counters}; if they rise, change the cable or its optics."
    );
    (format!("on {link}{doubt}"), next_step + &further)
}

fn group(label: &Label, direction: LinkDirection) -> String {
    let way = match direction {
        LinkDirection::Uplink => "on the way out of",
        LinkDirection::Downlink => "on the way into",
        LinkDirection::Both => "in the traffic of",
    };
    format!("{way} {}", location::label(label))
}

fn evidence(diagnosis: &Diagnosis, loss: &Loss) -> [String; 7] {
    let faults = [
        counted(loss.losses, "loss", ""),
        counted(loss.timeouts, "timeout", ""),
        counted(loss.gaps, "UC gap", ""),
    ];
    let among = when(loss.packets > 0, &format!(" in {}", plural(loss.packets, "packet")));
    let pairs = when(loss.pairs > 1, &format!(", in {} of workers", plural(loss.pairs as u64, "pair")));
    let elsewhere = known(loss.elsewhere, |(faults, packets)| {
        let faults = if faults == 0 { "none".to_owned() } else { count(faults) };
        format!("; {faults} in the {} that cross no suspect", plural(packets, "packet"))
    });
    let pattern = match &loss.pattern {
        LossPattern::Group { rivals } | LossPattern::NextHop { rivals } if !rivals.is_empty() => {
            let rivals = rivals.iter().map(|(label, direction)| group(label, *direction));
            format!("Loss {} fits as well.", listed_up_to(3, rivals))
        }
        &LossPattern::Ports { lossy, clean, same_hosts } => format!(
            "It keeps to {}, while {} {} lose next to nothing, so it follows no host.",
            plural(lossy, "connection"),
            count(clean),
            if same_hosts { "others between the same hosts" } else { "others" }
        ),
        _ => String::new(),
    };
    let place = match (&loss.place, loss.side) {
        (Some((Place::Between([first, second]), placed)), _) => {
            format!("For {} of them, {first} saw the packet and {second} did not.", count(*placed))
        }
        (Some((Place::BeforeFirst(tap), placed)), _) => {
            format!("For {} of them, the packet did not reach even the first tap, {tap}.", count(*placed))
        }
        (Some((Place::AfterLast(tap), placed)), _) => {
            format!("For {} of them, the packet passed even the last tap, {tap}.", count(*placed))
        }
        (None, Some(Side::BeforeTap)) => "The packets are lost before the tap.".to_owned(),
        (None, Some(Side::AfterTap)) => "The packets are lost after the tap.".to_owned(),
        (None, None) => String::new(),
    };
    let alike = format!(
        "Loss in {} of workers looks alike; if they share a switch, start there.",
        plural(loss.alike as u64, "other pair")
    );
    let is_unconfirmed = loss.gaps > 0 && diagnosis.between.is_some();
    [
        format!("{}{among}{pairs}{elsewhere}.", listed(faults)),
        pattern,
        place,
        when(is_unconfirmed, "UC has no NAK, so nothing shows whether the receiver lacked them too."),
        known(loss.drops.as_ref(), |drops| format!("{}.", location::drop_report(drops))),
        when(loss.alike > 0, &alike),
        joined(" ", loss.ports.iter().map(|(host, errors)| own_port(host, errors))),
    ]
}

fn own_port(host: &str, errors: &PortErrors) -> String {
    match errors.link_errors {
        0 => format!("The NIC of {host} counts no damaged frame, which clears the cable towards it."),
        frames => format!("The NIC of {host} itself counts {}.", plural(frames, "damaged frame")),
    }
}

pub fn of_drops(report: &DropReport) -> Sentences {
    Sentences {
        summary: format!("{}.", location::drop_report(report)),
        evidence: vec![
            "The switch says so itself. It limits the rate of such reports, so it may have dropped more."
                .into(),
        ],
        next_step: after_drops(&report.site),
    }
}

fn after_drops(site: &DropSite) -> String {
    let advice = match site.reason.as_str() {
        "no-buffer" | "unknown-buffer" => {
            "check that PFC covers RoCE's priority, and the headroom of its buffer"
        }
        "red" => "have WRED mark RoCE's class with ECN, and not drop it",
        "acl" | "tc-ingress" | "tc-egress" => "look for a rule that matches RoCE's UDP port",
        "pkt-too-big" | "frag-needed" => "raise the MTU, or lower the hosts'",
        "ttl-exceeded" => "look for a routing loop",
        reason
            if ["route", "unreachable", "dst-", "neigh", "nexthop"].iter().any(|it| reason.contains(it)) =>
        {
            "check the route and the neighbour entry for the receiver"
        }
        _ => "read the drop counters, and the log",
    };
    format!("On {}, {advice}.", location::switch_port(site.switch, site.switch_name.as_ref(), site.port))
}
