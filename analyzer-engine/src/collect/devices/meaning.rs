//! What each driver's counters mean. The names are from the sources of mlx5, bnxt_re, irdma and rxe.

/// "Received" and "sent" are said of the NAK or the pause frame. The order matters: those up to `FatalNakSent` end a
/// connection, and those up to `Flush` are errors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Meaning {
    RetryExceeded,
    RnrRetryExceeded,
    FatalNakReceived,
    FatalNakSent,
    LinkDowned,
    BadIcrc,
    SequenceNakReceived,
    OutOfSequence,
    Discarded,
    AckTimeout,
    /// After a timeout or any NAK.
    Retransmission,
    DuplicateRequest,
    RnrNakReceived,
    RnrNakSent,
    LinkError,
    /// Flushes included.
    CompletionError,
    OtherError,
    /// Closing a QP in good order causes these too.
    Flush,
    EcnMarked,
    CnpSent,
    CnpReceived,
    OtherCongestion,
    PauseReceived,
    PauseSent,
    TransmitWait,
}

use Meaning::*;

/// The drivers' names, as [`snake_case`] writes them.
const NAMES: &[(Meaning, &[&str])] = &[
    (RetryExceeded, &["req_transport_retries_exceeded", "max_retry_exceeded", "retry_exceeded_err"]),
    (RnrRetryExceeded, &["req_rnr_retries_exceeded", "retry_rnr_exceeded_err"]),
    (FatalNakReceived, &["req_remote_access_errors", "req_remote_invalid_request"]),
    (FatalNakReceived, &["remote_access_err", "remote_invalid_req_err", "remote_op_err"]),
    (FatalNakSent, &["resp_remote_access_errors", "resp_local_length_error", "res_exceeds_wqe"]),
    (FatalNakSent, &["res_rx_invalid_rkey", "res_rx_no_perm", "res_rx_range_err"]),
    (FatalNakSent, &["res_tx_invalid_rkey", "res_tx_no_perm", "res_tx_range_err"]),
    (LinkDowned, &["link_downed"]),
    (BadIcrc, &["rx_icrc_encapsulated"]),
    (SequenceNakReceived, &["packet_seq_err", "implied_nak_seq_err", "seq_err_naks_rcvd", "rcvd_seq_err"]),
    (OutOfSequence, &["out_of_sequence", "oos_drop_count", "out_of_seq_request"]),
    (Discarded, &["ip4_in_discards", "ip6_in_discards", "rx_roce_discards"]),
    (AckTimeout, &["local_ack_timeout_err", "roce_adp_retrans", "to_retransmits"]),
    // irdma counts RoCE under the names of TCP.
    (Retransmission, &["completer_retry_err", "tcp_retrans_segs", "retrans_segs"]),
    (DuplicateRequest, &["duplicate_request", "dup_req"]),
    (RnrNakReceived, &["rnr_nak_retry_err", "rnr_naks_rcvd", "rcvd_rnr_err"]),
    (RnrNakSent, &["out_of_buffer", "rx_out_of_buffer", "send_rnr_err"]),
    (LinkError, &["symbol_error", "port_rcv_errors", "link_error_recovery", "local_link_integrity_errors"]),
    (CompletionError, &["req_cqe_error", "resp_cqe_error"]),
    (Flush, &["req_cqe_flush_error", "resp_cqe_flush_error"]),
    (EcnMarked, &["np_ecn_marked_roce_packets", "rx_ecnmrkd", "rx_ecn_marked_pkts"]),
    (CnpSent, &["np_cnp_sent", "cnp_sent", "tx_cnp_pkts"]),
    (CnpReceived, &["rp_cnp_handled", "cnp_handled", "rx_cnp_pkts"]),
    (TransmitWait, &["port_xmit_wait"]),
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
    "truncated",
    "no_routes",
    "missing_resp",
];

impl Meaning {
    /// `None` for a counter of normal traffic.
    pub fn of(name: &str) -> Option<Self> {
        let name = snake_case(name);
        // "ack_deferred" holds "err" too, so a word counts only at the start of a part of the name.
        let has = |word: &&str| name.starts_with(word) || name.contains(&format!("_{word}"));
        if let Some(&(meaning, _)) = NAMES.iter().find(|(_, names)| names.contains(&&*name)) {
            Some(meaning)
        } else if name.contains("cnp") || name.contains("ecn") {
            Some(OtherCongestion)
        } else if ERROR_WORDS.iter().any(has) {
            Some(OtherError)
        } else if ["pause", "pfc", "xoff"].iter().any(has) {
            let counts_frames = !["duration", "transition", "storm", "watchdog"].iter().any(has);
            counts_frames.then_some(if has(&"tx") { PauseSent } else { PauseReceived })
        } else {
            None
        }
    }

    pub fn is_error(self) -> bool {
        self <= Flush
    }

    /// Whether it ends a connection, and so puts a QP in the error state.
    pub(super) fn is_fatal(self) -> bool {
        self <= FatalNakSent
    }

    /// What makes this counter rise although it has no fault of its own to report.
    pub(super) fn follows_from(self) -> &'static [Self] {
        match self {
            // The packets behind one that got an RNR NAK are out of sequence, and all are sent again.
            OutOfSequence => &[RnrNakSent],
            DuplicateRequest => &[RnrNakSent, OutOfSequence],
            Retransmission => &[RnrNakReceived, SequenceNakReceived],
            CompletionError => &[Flush],
            _ => &[],
        }
    }
}

/// irdma writes `ip4InDiscards`.
fn snake_case(name: &str) -> String {
    let words = name.as_bytes().chunk_by(|a, b| a.is_ascii_uppercase() || !b.is_ascii_uppercase());
    Vec::from_iter(words.map(String::from_utf8_lossy)).join("_").to_ascii_lowercase()
}

/// Whether a counter that does not wrap has stopped. The narrow ones are InfiniBand's PortCounters.
pub(super) fn is_saturated(name: &str, value: u64) -> bool {
    let narrow_max = match name {
        "local_link_integrity_errors" | "excessive_buffer_overrun_errors" => 0xf,
        "link_error_recovery" | "port_xmit_constraint_errors" | "port_rcv_constraint_errors" => 0xff,
        "link_downed" => 0xff,
        "symbol_error" | "port_rcv_errors" | "port_xmit_discards" | "VL15_dropped" => 0xffff,
        "port_rcv_remote_physical_errors" | "port_rcv_switch_relay_errors" => 0xffff,
        _ => u64::MAX,
    };
    value == narrow_max || is_all_ones(value)
}

/// Also what a device that has stopped answering reads as.
pub(super) fn is_all_ones(value: u64) -> bool {
    value == u64::from(u32::MAX) || value == u64::MAX
}

/// The ways in which drivers count one quantity, best first: counters to add up, and their unit.
pub(super) type Quantity = &'static [(&'static [&'static str], u64)];

pub(super) const SENT_PACKETS: Quantity = &[
    (&["port_xmit_packets"], 1),
    (&["tx_pkts"], 1),
    (&["sent_pkts"], 1),
    (&["ip4OutPkts", "ip6OutPkts"], 1),
];
pub(super) const RECEIVED_PACKETS: Quantity =
    &[(&["port_rcv_packets"], 1), (&["rx_pkts"], 1), (&["rcvd_pkts"], 1), (&["ip4InPkts", "ip6InPkts"], 1)];
pub(super) const SENT_BYTES: Quantity = &[
    (&["port_xmit_data"], 4),
    (&["tx_bytes"], 1),
    (&["sent_bytes"], 1),
    (&["ip4OutOctets", "ip6OutOctets"], 1),
];
pub(super) const RECEIVED_BYTES: Quantity = &[
    (&["port_rcv_data"], 4),
    (&["rx_bytes"], 1),
    (&["rcvd_bytes"], 1),
    (&["ip4InOctets", "ip6InOctets"], 1),
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pause_frames_are_known_by_ethtools_names() {
        let cases = [
            (["rx_prio3_pause", "rx_pfc_frames", "link_xoff_rx.nic"], Some(PauseReceived)),
            (["tx_pause_ctrl_phy", "tx_pfc_ena_frames_pri3", "port.tx_priority_3_xoff_tx"], Some(PauseSent)),
            (["rx_prio3_pause_duration", "rx_prio3_pause_transition", "rx_priority_3_xon.nic"], None),
        ];
        for (names, expected) in cases {
            assert_eq!(names.map(Meaning::of), [expected; 3], "{names:?}");
        }
    }
}
