//! What the reader should know besides the headline.

use std::collections::BTreeMap;

use rocemon_common::flow::WINDOW_DEPTH;
use rocemon_engine::model::{Ending, Limit, Note};

use super::traffic::class_name;
use crate::model::{Mrc, Stop};
use crate::text::{count, listed, listed_up_to, plural, qpn};

pub fn text(note: &Note) -> String {
    match note {
        Note::Stopped { stop, ending } => stopped(stop, *ending),
        Note::Retrying(names) => format!("Retransmitting with no response: {}.", listed_up_to(3, names)),
        Note::Quiet(names) => format!("Quiet while others go on: {}.", listed_up_to(3, names)),
        Note::Unanswered { target, commands } => super::storage::unanswered(target, *commands),
        Note::Devices(finding) => super::device::finding(finding),
        Note::NoRoceAtTap { frames: 0 } => "No frames have arrived at the interfaces.".into(),
        &Note::NoRoceAtTap { frames } => format!("No RoCE in {} at the interfaces.", plural(frames, "frame")),
        Note::LimitsReached(limits) => {
            format!(
                "rocemon has reached its limit on {}: docs/limits.md says what it leaves out.",
                listed(limits.iter().map(limit))
            )
        }
        Note::SilentCollectors(names) => super::fleet::silent(names),
        &Note::ClockOff { ref collector, ahead_s, is_corrected } => {
            super::fleet::clock_off(collector, ahead_s, is_corrected)
        }
        Note::TableOverflow => {
            "The flow table overflowed, so some flows were not analysed: raise --max-flows, or filter.".into()
        }
        Note::RingOverflow => {
            "The ring buffer overflowed, so incidents may be missing; those it could have touched say so."
                .into()
        }
        Note::DeviceDrops => {
            "The collector's own device dropped frames, which look like the mirror's losses.".into()
        }
        Note::UnjudgedGaps => {
            "PSN gaps from while an interface was down, or the mirror sampled, were not judged.".into()
        }
        Note::HeadersRewritten => "Nearly every ICRC fails, so something rewrote the headers (NAT, or an \
                                      anonymiser); the packets were not corrupt."
            .into(),
        Note::CorruptPackets => {
            "Some packets are corrupt: receivers drop them silently, so they act as loss after the tap."
                .into()
        }
        &Note::Filtered(filter) => format!("Thin mirror: {}.", super::tap::filter(filter)),
        Note::OneDirection => {
            "Where only one direction is seen, verdicts rest on retransmissions alone and take longer.".into()
        }
        Note::UnmatchedNaks(naks) => format!(
            "{} asked for packets that this tap does not show: they were lost on another path. A tap at the hosts' \
             own ports shows both directions.",
            plural(*naks, "NAK")
        ),
        Note::NotSequenced(packets, mrc) => not_sequenced(packets, mrc.as_ref()),
        Note::UnknownEncapsulation(frames) => {
            format!("rocemon does not look inside {}.", encapsulations(frames))
        }
        &Note::ShortSnapLength(frames) => format!(
            "The snap length is too short to judge {}: keep at least 128 bytes, and more in a tunnel.",
            plural(frames, "frame")
        ),
        &Note::ClockSteps(steps) => format!(
            "The clock was stepped ({}). Verdicts allow for it, and times are as that clock showed them.",
            plural(steps, "step")
        ),
        &Note::AbsurdTimestamps(frames) => {
            format!("An absurd timestamp was ignored on {}.", plural(frames, "frame"))
        }
        &Note::Reordered { depth } => format!(
            "Packets are constantly reordered, up to {} deep, as spraying or adaptive routing does it. That is no fault \
             unless it draws NAKs.",
            count(depth.into())
        ),
        Note::ReorderedTooDeep => format!(
            "Packets were overtaken by more than {} others, so counts of messages and retransmissions are not exact.",
            count(WINDOW_DEPTH.into())
        ),
        Note::MarksWithoutCnps(names) => format!(
            "No CNP follows the CE marks on packets from {}: check that the receivers have ECN on, and that the \
             mirror carries the CNP class.",
            listed_up_to(3, names)
        ),
        Note::OddClass { class, usual, first_flow } => format!(
            "The class of {} differs from the rest: {} instead of {} (first {} to {} QP {}). It may be outside the \
             lossless class.",
            plural(class.flows, "flow"),
            class_name(class),
            class_name(usual),
            first_flow.src,
            first_flow.dst,
            qpn(first_flow.qpn())
        ),
        Note::SharedSourcePort { hosts: [src, dst], port, qps } => {
            format!(
                "{qps} QPs from {src} to {dst} share UDP source port {port}, so ECMP puts them all on one path."
            )
        }
        &Note::NotEcnCapable { flows, of } => {
            let which = if flows == of {
                "any flow".into()
            } else {
                format!("{} of {} flows", count(flows), count(of))
            };
            format!("Data is not ECN-capable on {which}, so a congested switch can only pause or drop it.")
        }
    }
}

pub fn not_sequenced(packets: &BTreeMap<String, u64>, mrc: Option<&Mrc>) -> String {
    let each = packets.iter().map(|(transport, &packets)| {
        let name = match transport.as_str() {
            "mrc" => "MRC",
            "dc" => "DC",
            "ultra-ethernet" => "Ultra Ethernet",
            _ => "unknown opcodes",
        };
        format!("{name} ({})", plural(packets, "packet"))
    });
    let trouble = mrc.map(|mrc| {
        let nacks =
            mrc.nacks.iter().map(|(reason, &nacks)| format!("{} for {reason}", plural(nacks, "NACK")));
        let all = std::iter::once(plural(mrc.retransmissions, "retransmission")).chain(nacks);
        format!(" MRC's own headers show {}.", listed(all))
    });
    format!(
        "Counted but not sequenced, so loss there is not judged: {}.{}",
        listed(each),
        trouble.unwrap_or_default()
    )
}

/// The commonest first.
pub fn encapsulations(frames: &BTreeMap<String, u64>) -> String {
    let mut frames: Vec<_> = frames.iter().collect();
    frames.sort_by_key(|&(_, &count)| std::cmp::Reverse(count));
    let each: Vec<_> =
        frames.iter().map(|&(name, &count)| format!("{name} ({})", plural(count, "frame"))).collect();
    listed_up_to(3, &each)
}

fn limit(limit: &Limit) -> &'static str {
    match limit {
        Limit::Workers => "workers",
        Limit::AddressesOfAWorker => "a worker's addresses",
        Limit::AddressPairs => "pairs of addresses",
        Limit::MulticastGroups => "multicast groups",
        Limit::Taps => "taps",
        Limit::Segments => "segments between taps",
        Limit::DropReports => "drop reports",
        Limit::UnclaimedNaks => "NAKs whose flow is not known",
        Limit::FaultyRoutes => "routes with faults",
        Limit::ClockSteps => "steps of the clock",
        Limit::Diagnoses => "diagnoses",
        Limit::Jobs => "jobs",
        Limit::StorageTargets => "storage targets",
    }
}

fn stopped(stop: &Stop, ending: Ending) -> String {
    let when = stop.time.time_of_day();
    let first = stop.first_quiet.as_ref().map(|name| format!("{name} went quiet first"));
    let retrying = (!stop.retrying.is_empty())
        .then(|| format!("retransmitting with no response: {}", listed_up_to(3, &stop.retrying)));
    match (first, retrying) {
        (_, None) if ending == Ending::NothingOutstanding => {
            format!("Traffic ended at {when}, with every request acknowledged.")
        }
        (_, None) if ending == Ending::Closed => {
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
