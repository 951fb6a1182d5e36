//! What each driver's counters mean. The names are from the sources of mlx5, bnxt_re, irdma, MANA, EFA and rxe, and
//! from the firmware of ionic, whose driver only passes them on.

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
    BadCrc,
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
    CompletionError,
    /// mlx5 counts the two together.
    CompletionErrorOrFlush,
    OtherError,
    /// By mlx5's adaptive timer, which is far shorter than the ACK timeout, or by EFA. Healthy fabrics have these.
    EarlyRetransmission,
    /// Closing a QP in good order causes these too.
    Flush,
    EcnMarked,
    CnpSent,
    CnpReceived,
    OtherCongestion,
    PauseReceived,
    PauseSent,
    /// By the switch.
    MicrosecondsPaused,
    /// For which this port held the switch paused.
    MicrosecondsPausing,
    TransmitWait,
}

use Meaning::*;

/// The drivers' names, as [`snake_case`] writes them.
const NAMES: &[(Meaning, &[&str])] = &[
    // mlx5, and the counters of InfiniBand that it has on RoCE too.
    (RetryExceeded, &["req_transport_retries_exceeded"]),
    (RnrRetryExceeded, &["req_rnr_retries_exceeded"]),
    (FatalNakReceived, &["req_remote_access_errors", "req_remote_invalid_request"]),
    (FatalNakSent, &["resp_remote_access_errors", "resp_local_length_error"]),
    (LinkDowned, &["link_downed"]),
    (BadIcrc, &["rx_icrc_encapsulated"]),
    (SequenceNakReceived, &["packet_seq_err", "implied_nak_seq_err"]),
    (OutOfSequence, &["out_of_sequence"]),
    (AckTimeout, &["local_ack_timeout_err"]),
    (DuplicateRequest, &["duplicate_request"]),
    (RnrNakReceived, &["rnr_nak_retry_err"]),
    (RnrNakSent, &["out_of_buffer"]),
    (LinkError, &["symbol_error", "port_rcv_errors", "link_error_recovery", "local_link_integrity_errors"]),
    (CompletionErrorOrFlush, &["req_cqe_error", "resp_cqe_error"]),
    (EarlyRetransmission, &["roce_adp_retrans", "roce_adp_retrans_to"]),
    (Flush, &["req_cqe_flush_error", "resp_cqe_flush_error"]),
    (EcnMarked, &["np_ecn_marked_roce_packets"]),
    (CnpSent, &["np_cnp_sent"]),
    (CnpReceived, &["rp_cnp_handled"]),
    (TransmitWait, &["port_xmit_wait"]),
    // bnxt_re
    (RetryExceeded, &["max_retry_exceeded"]),
    (FatalNakReceived, &["remote_access_err", "remote_invalid_req_err", "remote_op_err"]),
    (FatalNakSent, &["res_exceeds_wqe", "res_rx_invalid_rkey", "res_rx_no_perm", "res_rx_range_err"]),
    (FatalNakSent, &["res_tx_invalid_rkey", "res_tx_no_perm", "res_tx_range_err"]),
    (SequenceNakReceived, &["seq_err_naks_rcvd"]),
    (OutOfSequence, &["oos_drop_count"]),
    (Discarded, &["rx_roce_discards"]),
    (AckTimeout, &["to_retransmits"]),
    (DuplicateRequest, &["dup_req"]),
    (RnrNakReceived, &["rnr_naks_rcvd"]),
    (RnrNakSent, &["rx_out_of_buffer"]),
    (EcnMarked, &["rx_ecn_marked_pkts"]),
    (CnpSent, &["tx_cnp_pkts"]),
    (CnpReceived, &["rx_cnp_pkts"]),
    // irdma, which counts RoCE under the names of TCP.
    (Discarded, &["ip4_in_discards", "ip6_in_discards"]),
    (Retransmission, &["tcp_retrans_segs", "retrans_segs"]),
    (EcnMarked, &["rx_ecnmrkd"]),
    (CnpSent, &["cnp_sent"]),
    (CnpReceived, &["cnp_handled"]),
    // ionic, whose `outouf` is spelled so. Its flushes are not among its completion errors.
    (RetryExceeded, &["req_tx_retry_excd_err"]),
    (FatalNakReceived, &["req_rx_rmt_acc_err", "req_rx_rmt_req_err", "req_rx_oper_err"]),
    (FatalNakSent, &["resp_tx_rmt_acc_err", "resp_tx_rmt_inval_req_err", "resp_tx_rmt_oper_err"]),
    (FatalNakSent, &["resp_rx_loc_len_err", "resp_rx_inval_request"]),
    (SequenceNakReceived, &["req_rx_pkt_seq_err", "req_rx_impl_nak_seq_err"]),
    (OutOfSequence, &["resp_rx_outouf_seq", "resp_rx_ccl_cts_outouf_seq", "resp_tx_pkt_seq_err"]),
    (AckTimeout, &["tx_rdma_ack_timeout", "tx_rdma_ccl_cts_ack_timeout"]),
    (Retransmission, &["tx_rdma_retx_pkts", "tx_rdma_ccl_cts_retx_pkts"]),
    (DuplicateRequest, &["resp_rx_dup_request"]),
    (RnrNakReceived, &["req_rx_rnr_retry_err"]),
    (RnrNakSent, &["resp_rx_outof_buf", "resp_tx_rnr_retry_err"]),
    (CompletionError, &["req_rx_cqe_err", "resp_rx_cqe_err"]),
    (OtherError, &["req_rx_inval_pkts", "resp_rx_outof_atomic"]),
    (Flush, &["req_rx_cqe_flush", "resp_rx_cqe_flush"]),
    (EcnMarked, &["rx_rdma_ecn_pkts"]),
    (CnpSent, &["tx_rdma_cnp_pkts"]),
    (CnpReceived, &["rx_rdma_cnp_pkts"]),
    // MANA
    (RetryExceeded, &["requester_retries_exceeded"]),
    (RnrRetryExceeded, &["requester_rnr_nak_retries_exceeded"]),
    (FatalNakReceived, &["nak_inv_req", "nak_access_error", "nak_opp_error", "nak_inv_read"]),
    (FatalNakSent, &["responder_rem_access_error", "responder_local_len_error"]),
    (
        SequenceNakReceived,
        &["requester_oos_nak", "requester_implicit_nak", "requester_readresp_psn_mismatch"],
    ),
    (OutOfSequence, &["responder_oos"]),
    (AckTimeout, &["requester_timeout"]),
    (DuplicateRequest, &["responder_dup_request", "dup_rx_requests"]),
    (RnrNakReceived, &["requester_rnr_nak"]),
    (RnrNakSent, &["responder_rnr_nak"]),
    (OtherError, &["responder_malformed_wqe"]),
    (CnpReceived, &["received_cnps"]),
    // EFA
    (AckTimeout, &["unresponsive_remote_events"]),
    (OtherError, &["impaired_remote_conn_events"]),
    (EarlyRetransmission, &["retrans_pkts", "retrans_bytes", "retrans_timeout_events"]),
    // rxe
    (RetryExceeded, &["retry_exceeded_err"]),
    (RnrRetryExceeded, &["retry_rnr_exceeded_err"]),
    (SequenceNakReceived, &["rcvd_seq_err"]),
    (OutOfSequence, &["out_of_seq_request"]),
    (Retransmission, &["completer_retry_err"]),
    (RnrNakReceived, &["rcvd_rnr_err"]),
    (RnrNakSent, &["send_rnr_err"]),
];

/// The errors that only `ethtool -S` has, of mlx5, bnxt and ionic. Its others are not of RDMA: there,
/// `rx_out_of_buffer` is no RNR.
const LINK_NAMES: &[(Meaning, &[&str])] = &[
    (BadCrc, &["rx_crc_errors_phy", "rx_fcs_err_frames", "frames_rx_bad_fcs"]),
    (Discarded, &["rx_discards_phy"]),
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
    /// `None` for a counter of normal traffic. The counter of a bond's port has that port and a slash in front.
    pub fn of(name: &str) -> Option<Self> {
        let name = snake_case(name.rsplit('/').next().unwrap_or(name));
        // "ack_deferred" holds "err" too, so a word counts only at the start of a part of the name.
        let has = |word: &&str| name.starts_with(word) || name.contains(&format!("_{word}"));
        if let Some(&(meaning, _)) = NAMES.iter().chain(LINK_NAMES).find(|(_, names)| names.contains(&&*name))
        {
            Some(meaning)
        } else if name.contains("cnp") || name.contains("ecn") {
            Some(OtherCongestion)
        } else if ERROR_WORDS.iter().any(has) {
            Some(OtherError)
        } else if !["pause", "pripause", "pfc", "xoff"].iter().any(has) {
            None
        } else if ["duration", "1us"].iter().any(has) {
            Some(if has(&"tx") { MicrosecondsPausing } else { MicrosecondsPaused })
        } else {
            let counts_frames = !["transition", "storm", "watchdog"].iter().any(has);
            counts_frames.then_some(if has(&"tx") { PauseSent } else { PauseReceived })
        }
    }

    /// Whether this counter of `ethtool -S` bears on RDMA.
    pub fn is_of_link(name: &str) -> bool {
        LINK_NAMES.iter().any(|(_, names)| names.contains(&name))
            || matches!(
                Self::of(name),
                Some(PauseReceived | PauseSent | MicrosecondsPaused | MicrosecondsPausing)
            )
    }

    pub(super) fn is_pause_time(self) -> bool {
        matches!(self, MicrosecondsPaused | MicrosecondsPausing)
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
            CompletionError | OtherError => {
                &[RetryExceeded, RnrRetryExceeded, FatalNakReceived, FatalNakSent]
            }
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
    (&["tx_packets"], 1),
    (&["tx_rdma_ucast_pkts", "tx_rdma_mcast_pkts"], 1),
    (&["sent_pkts"], 1),
    (&["ip4OutPkts", "ip6OutPkts"], 1),
];
pub(super) const RECEIVED_PACKETS: Quantity = &[
    (&["port_rcv_packets"], 1),
    (&["rx_pkts"], 1),
    (&["rx_packets"], 1),
    (&["rx_rdma_ucast_pkts", "rx_rdma_mcast_pkts"], 1),
    (&["rcvd_pkts"], 1),
    (&["ip4InPkts", "ip6InPkts"], 1),
];
pub(super) const SENT_BYTES: Quantity = &[
    (&["port_xmit_data"], 4),
    (&["tx_bytes"], 1),
    (&["tx_rdma_ucast_bytes", "tx_rdma_mcast_bytes"], 1),
    (&["sent_bytes"], 1),
    (&["ip4OutOctets", "ip6OutOctets"], 1),
];
pub(super) const RECEIVED_BYTES: Quantity = &[
    (&["port_rcv_data"], 4),
    (&["rx_bytes"], 1),
    (&["rx_rdma_ucast_bytes", "rx_rdma_mcast_bytes"], 1),
    (&["rcvd_bytes"], 1),
    (&["ip4InOctets", "ip6InOctets"], 1),
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_ethtool_counts_of_the_link_is_known() {
        let cases = [
            (["rx_prio3_pause", "rx_pfc_frames", "link_xoff_rx.nic"], Some(PauseReceived)),
            (["tx_pause_ctrl_phy", "tx_pfc_ena_frames_pri3", "port.tx_priority_3_xoff_tx"], Some(PauseSent)),
            (
                ["rx_prio3_pause_duration", "pfc_pri3_rx_duration_us", "rx_pripause_3_1us_count"],
                Some(MicrosecondsPaused),
            ),
            (
                ["tx_global_pause_duration", "pfc_pri3_tx_duration_us", "tx_pripause_3_1us_count"],
                Some(MicrosecondsPausing),
            ),
            (["rx_crc_errors_phy", "rx_fcs_err_frames", "frames_rx_bad_fcs"], Some(BadCrc)),
            (["pfc_pri3_rx_transitions", "rx_prio3_pause_transition", "rx_priority_3_xon.nic"], None),
        ];
        for (names, expected) in cases {
            assert_eq!(names.map(Meaning::of), [expected; 3], "{names:?}");
            assert_eq!(names.map(Meaning::is_of_link), [expected.is_some(); 3], "{names:?}");
        }
        let others = ["rx_discards_phy", "rx_out_of_buffer", "rx_xdp_drop", "tx_packets"];
        assert_eq!(others.map(Meaning::is_of_link), [true, false, false, false]);
    }
}
