//! An RDMA port's error and congestion counters, under the names of several drivers.

use std::collections::BTreeMap;

use super::tree::Node;
use crate::text::listed;

pub type Counters = BTreeMap<String, u64>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    /// Packets were lost or came out of order.
    Loss,
    Congestion,
    OtherError,
}

pub const LINK_DOWNED: &str = "link_downed";

/// `None` for a counter of normal traffic.
pub fn meaning(name: &str) -> Option<Meaning> {
    use rocemon_engine::collect::devices::Meaning::{self as Exact, *};
    match Exact::of(name)? {
        RetryExceeded | LinkDowned | BadIcrc | SequenceNakReceived | OutOfSequence | Discarded
        | AckTimeout | Retransmission => Some(Meaning::Loss),
        TransmitWait => None,
        exact if exact.is_error() => Some(Meaning::OtherError),
        _ => Some(Meaning::Congestion),
    }
}

/// Every error and congestion counter that can be read, zeros too.
pub(super) fn read(port: &Node) -> Counters {
    let mut counters = Counters::new();
    for folder in [port.at("counters"), port.at("hw_counters")] {
        let names = folder.names().into_iter().filter(|name| meaning(name).is_some());
        counters.extend(names.filter_map(|name| folder.at(&name).value().map(|value| (name, value))));
    }
    counters
}

/// The counters that rose, and by how much.
pub fn risen(before: &Counters, after: &Counters) -> Counters {
    let rise = |(name, now): (&String, &u64)| Some((name.clone(), now.checked_sub(*before.get(name)?)?));
    after.iter().filter_map(rise).filter(|(_, rise)| *rise > 0).collect()
}

/// `packet_seq_err +3, out_of_sequence +9`.
pub fn describe_rises(rises: &Counters) -> String {
    listed(rises.iter().map(|(name, rise)| format!("{name} +{rise}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counters_of_ordinary_work_are_no_trouble() {
        for name in ["ack_deferred", "lifespan", "sent_pkts", "port_xmit_data", "rx_write_requests"] {
            assert_eq!(meaning(name), None, "{name}");
        }
        for name in ["symbol_error", "VL15_dropped", "port_xmit_discards", "out_of_buffer", "send_rnr_err"] {
            assert_eq!(meaning(name), Some(Meaning::OtherError), "{name}");
        }
        assert_eq!(meaning("np_cnp_sent"), Some(Meaning::Congestion));
        assert_eq!(meaning("packet_seq_err"), Some(Meaning::Loss));
    }

    #[test]
    fn irdmas_names_are_known() {
        for (names, expected) in [
            (["ip4InDiscards", "tcpRetransSegs", "RetransSegs"], Some(Meaning::Loss)),
            (["tcpInProtoErrors", "ip6OutNoRoutes", "ip4InTruncatedPkts"], Some(Meaning::OtherError)),
            (["cnpHandled", "cnpSent", "RxECNMrkd"], Some(Meaning::Congestion)),
            (["ip4InOctets", "iwInRdmaWrites", "RxUDP"], None),
        ] {
            assert_eq!(names.map(meaning), [expected; 3], "{names:?}");
        }
    }

    #[test]
    fn a_counter_that_was_reset_or_unreadable_before_did_not_rise() {
        let of = |pairs: &[(&str, u64)]| pairs.iter().map(|(name, n)| (name.to_string(), *n)).collect();
        let rises =
            risen(&of(&[("a", 5), ("b", 9), ("c", 1)]), &of(&[("a", 8), ("b", 0), ("c", 1), ("d", 7)]));
        assert_eq!(rises, of(&[("a", 3)]));
    }
}
