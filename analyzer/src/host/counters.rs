//! An RDMA port's error and congestion counters, under the names of several drivers.

use std::collections::BTreeMap;

use super::tree::Node;
use crate::text::{joined, listed};

pub type Counters = BTreeMap<String, u64>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    /// Packets were lost or came out of order.
    Loss,
    Congestion,
    OtherError,
}

pub const LINK_DOWNED: &str = "link_downed";

/// Names are in snake case here.
const LOSS: &[&str] = &[
    // Every driver with `counters/`
    LINK_DOWNED,
    // mlx5
    "rx_icrc_encapsulated",
    "out_of_sequence",
    "packet_seq_err",
    "implied_nak_seq_err",
    "local_ack_timeout_err",
    "roce_adp_retrans",
    "req_transport_retries_exceeded",
    // Soft-RoCE
    "out_of_seq_request",
    "rcvd_seq_err",
    "completer_retry_err",
    "retry_exceeded_err",
    // bnxt_re
    "to_retransmits",
    "seq_err_naks_rcvd",
    "max_retry_exceeded",
    "oos_drop_count",
    // irdma, which counts RoCE under the names of TCP
    "tcp_retrans_segs",
    "retrans_segs",
    "ip4_in_discards",
    "ip6_in_discards",
];

const ERROR_WORDS: &[&str] = &[
    "err",
    "discard",
    "drop",
    "nak",
    "exceeded",
    "invalid",
    "duplicate",
    "retrans",
    "out_of_buffer",
    "truncated",
    "no_routes",
    "missing_resp",
];

/// `None` for a counter of normal traffic.
pub fn meaning(name: &str) -> Option<Meaning> {
    let name = snake_case(name);
    if LOSS.contains(&name.as_str()) {
        Some(Meaning::Loss)
    } else if name.contains("cnp") || name.contains("ecn") {
        Some(Meaning::Congestion)
    } else {
        // "ack_deferred" holds "err" too, so a word counts only at the start of a part of the name.
        let starts_a_part = |word: &&str| name.starts_with(word) || name.contains(&format!("_{word}"));
        ERROR_WORDS.iter().any(starts_a_part).then_some(Meaning::OtherError)
    }
}

/// irdma writes `ip4InDiscards`.
fn snake_case(name: &str) -> String {
    let words = name.as_bytes().chunk_by(|a, b| a.is_ascii_uppercase() || !b.is_ascii_uppercase());
    joined("_", words.map(String::from_utf8_lossy)).to_ascii_lowercase()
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
