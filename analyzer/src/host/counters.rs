//! An RDMA port's error and congestion counters, under the names of several drivers.

use std::collections::BTreeMap;

use rocemon_engine::collect::devices::{Meaning, faults_in};

use super::tree::Node;
use crate::text::listed;

pub type Counters = BTreeMap<String, u64>;

pub const LINK_DOWNED: &str = "link_downed";

/// What the counters that rose during a run come to, mildest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trouble {
    Congestion,
    OtherError,
    /// Packets were lost or came out of order.
    Loss,
}

/// `None` if all that rose does so on a healthy port too, as flushes and adaptive retransmissions do.
pub fn trouble(rises: &Counters) -> Option<Trouble> {
    use Meaning::*;
    let faults = faults_in(rises.iter().map(|(name, &rise)| (name.as_str(), rise)));
    let of_faults = faults.into_iter().map(|fault| match fault {
        RetryExceeded | LinkDowned | BadIcrc | BadCrc | SequenceNakReceived | OutOfSequence | Discarded
        | AckTimeout | Retransmission => Trouble::Loss,
        _ => Trouble::OtherError,
    });
    of_faults.max().or(rises.keys().any(|name| is_congestion(name)).then_some(Trouble::Congestion))
}

pub fn is_congestion(name: &str) -> bool {
    Meaning::of(name).is_some_and(|meaning| !meaning.is_error())
}

/// The files of a port's error and congestion counters.
pub(super) fn files(port: &Node) -> Vec<(String, Node)> {
    let is_wanted = |name: &String| Meaning::of(name).is_some_and(|meaning| meaning != Meaning::TransmitWait);
    let mut files = Vec::new();
    for folder in [port.at("counters"), port.at("hw_counters")] {
        files.extend(
            folder.names().into_iter().filter(is_wanted).map(|name| (name.clone(), folder.at(&name))),
        );
    }
    files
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

    fn of(pairs: &[(&str, u64)]) -> Counters {
        pairs.iter().map(|(name, rise)| (name.to_string(), *rise)).collect()
    }

    fn meaning(name: &str) -> Option<Trouble> {
        trouble(&of(&[(name, 1)]))
    }

    #[test]
    fn what_follows_from_a_flush_or_an_rnr_nak_is_no_loss() {
        assert_eq!(
            trouble(&of(&[("req_cqe_error", 9), ("req_cqe_flush_error", 9), ("roce_adp_retrans", 5)])),
            None
        );
        assert_eq!(
            trouble(&of(&[("req_cqe_error", 9), ("req_cqe_flush_error", 8)])),
            Some(Trouble::OtherError)
        );
        assert_eq!(
            trouble(&of(&[("send_rnr_err", 4), ("out_of_seq_request", 3)])),
            Some(Trouble::OtherError)
        );
    }

    #[test]
    fn counters_of_ordinary_work_are_no_trouble() {
        for name in ["ack_deferred", "lifespan", "sent_pkts", "port_xmit_data", "rx_write_requests"] {
            assert_eq!(meaning(name), None, "{name}");
        }
        for name in ["symbol_error", "VL15_dropped", "port_xmit_discards", "out_of_buffer", "send_rnr_err"] {
            assert_eq!(meaning(name), Some(Trouble::OtherError), "{name}");
        }
        assert_eq!(meaning("np_cnp_sent"), Some(Trouble::Congestion));
        assert_eq!(meaning("packet_seq_err"), Some(Trouble::Loss));
    }

    #[test]
    fn irdmas_names_are_known() {
        for (names, expected) in [
            (["ip4InDiscards", "tcpRetransSegs", "RetransSegs"], Some(Trouble::Loss)),
            (["tcpInProtoErrors", "ip6OutNoRoutes", "ip4InTruncatedPkts"], Some(Trouble::OtherError)),
            (["cnpHandled", "cnpSent", "RxECNMrkd"], Some(Trouble::Congestion)),
            (["ip4InOctets", "iwInRdmaWrites", "RxUDP"], None),
        ] {
            assert_eq!(names.map(meaning), [expected; 3], "{names:?}");
        }
    }

    #[test]
    fn a_counter_that_was_reset_or_unreadable_before_did_not_rise() {
        let rises =
            risen(&of(&[("a", 5), ("b", 9), ("c", 1)]), &of(&[("a", 8), ("b", 0), ("c", 1), ("d", 7)]));
        assert_eq!(rises, of(&[("a", 3)]));
    }
}
