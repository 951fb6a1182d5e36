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

/// Where the kernel's `ib_wc_status_msg`, UCX or libfabric's EFA provider has other words.
const OTHER_WORDS: [(u8, &str); 10] = [
    (5, "WR flushed"),
    (5, "Work Request Flushed"),
    (9, "invalid request error"),
    (12, "Transport retry count exceeded"),
    (13, "Receiver not ready"),
    (16, "operation aborted"),
    (16, "Receiver connection aborted"),
    (20, "Unresponsive receiver"),
    (20, "Unreachable remote"),
    (15, "Invalid receiver queue pair number"),
];

impl WcStatus {
    pub const FLUSH: Self = Self(5);
    pub const RETRY_EXCEEDED: Self = Self(12);
    pub const RNR_RETRY_EXCEEDED: Self = Self(13);
    pub const RESPONSE_TIMEOUT: Self = Self(20);
    pub const GENERAL: Self = Self(21);

    /// `None` for success, and for a number that is no status.
    pub fn of_error(number: u8) -> Option<Self> {
        const TM_RNDV_INCOMPLETE: u8 = 23;
        (1..=TM_RNDV_INCOMPLETE).contains(&number).then_some(Self(number))
    }

    /// Its name after `IBV_WC_`, and its description.
    pub fn names(self) -> Option<(&'static str, &'static str)> {
        NAMES.iter().find(|(number, ..)| *number == self.0).map(|&(_, name, words)| (name, words))
    }

    /// The status whose name or description `text` begins with, in any case.
    pub fn described(text: &str) -> Option<Self> {
        let own = NAMES.iter().flat_map(|&(number, name, words)| [(number, name), (number, words)]);
        let begins = |words: &str| text.get(..words.len()).is_some_and(|it| it.eq_ignore_ascii_case(words));
        own.chain(OTHER_WORDS).find(|(_, words)| begins(words)).map(|(number, _)| Self(number))
    }

    /// Whether the request failed before it left the host.
    pub fn is_local(self) -> bool {
        matches!(self.0, 1..=4 | 6 | 8)
    }

    /// Whether the peer refused the request with a NAK.
    pub fn is_fatal_nak(self) -> bool {
        matches!(self.0, 9..=11 | 15)
    }
}
