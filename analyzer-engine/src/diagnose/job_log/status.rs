use serde::Serialize;

/// The status of a work completion: `enum ibv_wc_status` in rdma-core's `verbs.h`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct WcStatus(pub u8);

/// Each status's name after `IBV_WC_`, and what `ibv_wc_status_str` calls it.
const NAMES: [(u8, &str, &str); 17] = [
    (1, "LOC_LEN_ERR", "local length error"),
    (2, "LOC_QP_OP_ERR", "local QP operation error"),
    (4, "LOC_PROT_ERR", "local protection error"),
    (5, "WR_FLUSH_ERR", "Work Request Flushed Error"),
    (6, "MW_BIND_ERR", "memory management operation error"),
    (7, "BAD_RESP_ERR", "bad response error"),
    (8, "LOC_ACCESS_ERR", "local access error"),
    (9, "REM_INV_REQ_ERR", "remote invalid request error"),
    (10, "REM_ACCESS_ERR", "remote access error"),
    (11, "REM_OP_ERR", "remote operation error"),
    (12, "RETRY_EXC_ERR", "transport retry counter exceeded"),
    (13, "RNR_RETRY_EXC_ERR", "RNR retry counter exceeded"),
    (15, "REM_INV_RD_REQ_ERR", "remote invalid RD request"),
    (16, "REM_ABORT_ERR", "aborted error"),
    (19, "FATAL_ERR", "fatal error"),
    (20, "RESP_TIMEOUT_ERR", "response timeout error"),
    (21, "GENERAL_ERR", "general error"),
];

impl WcStatus {
    pub const FLUSH: Self = Self(5);
    pub const RETRY_EXCEEDED: Self = Self(12);
    pub const RNR_RETRY_EXCEEDED: Self = Self(13);
    pub const GENERAL: Self = Self(21);

    /// Its name after `IBV_WC_`, and its description.
    pub fn names(self) -> Option<(&'static str, &'static str)> {
        NAMES.iter().find(|(number, ..)| *number == self.0).map(|&(_, name, words)| (name, words))
    }

    /// The status whose description `text` begins with.
    pub fn described(text: &str) -> Option<Self> {
        NAMES.iter().find(|(.., words)| text.starts_with(words)).map(|&(number, ..)| Self(number))
    }

    /// Whether the peer refused the request with a NAK.
    pub fn is_fatal_nak(self) -> bool {
        matches!(self.0, 9..=11 | 15)
    }
}
