//! What the reader should know besides the headline.

use rocemon_engine::findings::Finding;

use crate::model::{Class, Stop};
use crate::text::{count, listed_up_to, plural, qpn};

pub fn text(finding: &Finding) -> String {
    match finding {
        Finding::Stopped { stop, was_orderly } => stopped(stop, *was_orderly),
        Finding::Retrying(names) => format!("Retransmitting with no response: {}.", listed_up_to(3, names)),
        Finding::Quiet(names) => format!("Quiet while others go on: {}.", listed_up_to(3, names)),
        Finding::Straggler { worker, share_of_peers_rate, others } => {
            let others = if *others > 0 {
                format!(", and so do {}", plural(*others as u64, "other"))
            } else {
                String::new()
            };
            format!(
                "{worker} is a straggler: it sends {:.0}% as many messages as its peers{others}.",
                100.0 * share_of_peers_rate
            )
        }
        Finding::TableOverflow => {
            "The flow table overflowed, so some flows were not analysed: raise --max-flows, or filter.".into()
        }
        Finding::RingOverflow => {
            "The ring buffer overflowed, so incidents may be missing; those it could have touched say so."
                .into()
        }
        Finding::DeviceDrops => {
            "The collector's own device dropped frames, which look like the mirror's losses.".into()
        }
        Finding::UnjudgedGaps => {
            "PSN gaps from while an interface was down, or the mirror sampled, were not judged.".into()
        }
        Finding::HeadersRewritten => "Nearly every ICRC fails, so something rewrote the headers (NAT, or an \
                                      anonymiser); the packets were not corrupt."
            .into(),
        Finding::CorruptPackets => {
            "Some packets are corrupt: receivers drop them silently, so they act as loss after the tap."
                .into()
        }
        Finding::OneDirection => {
            "Where only one direction is seen, verdicts rest on retransmissions alone and take longer.".into()
        }
        Finding::MarksWithoutCnps(names) => format!(
            "No CNP follows the CE marks on packets from {}: check that the receivers have ECN on, and that the \
             mirror carries the CNP class.",
            listed_up_to(3, names)
        ),
        Finding::OddClass { class, usual, first_flow } => format!(
            "The class of {} differs from the rest: {} instead of {} (first {} to {} QP {}). It may be outside the \
             lossless class.",
            plural(class.flows, "flow"),
            class_name(class),
            class_name(usual),
            first_flow.src,
            first_flow.dst,
            qpn(first_flow.qpn())
        ),
        Finding::SharedSourcePort { hosts: [src, dst], port, qps } => {
            format!(
                "{qps} QPs from {src} to {dst} share UDP source port {port}, so ECMP puts them all on one path."
            )
        }
        &Finding::NotEcnCapable { flows, of } => {
            let which = if flows == of {
                "any flow".into()
            } else {
                format!("{} of {} flows", count(flows), count(of))
            };
            format!("Data is not ECN-capable on {which}, so a congested switch can only pause or drop it.")
        }
    }
}

fn stopped(stop: &Stop, was_orderly: bool) -> String {
    let when = stop.time.time_of_day();
    let first = stop.first_quiet.as_ref().map(|name| format!("{name} went quiet first"));
    let retrying = (!stop.retrying.is_empty())
        .then(|| format!("retransmitting with no response: {}", listed_up_to(3, &stop.retrying)));
    match (first, retrying) {
        (_, None) if was_orderly => {
            format!("Traffic ended at {when}, and its connections were closed in order.")
        }
        (None, None) => {
            format!("Traffic stopped at {when}: the job ended, or died of a cause this tap cannot see.")
        }
        (first, retrying) => {
            format!(
                "Traffic stopped at {when}: {}.",
                first.into_iter().chain(retrying).collect::<Vec<_>>().join("; ")
            )
        }
    }
}

fn class_name(class: &Class) -> String {
    match class.priority {
        Some(priority) => format!("DSCP {} priority {priority}", class.dscp),
        None => format!("DSCP {}", class.dscp),
    }
}
