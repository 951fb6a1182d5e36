//! The one name of each quantity that heads a column in several tables, on screen and in the text report.

pub const WORKER: &str = "WORKER";
pub const STATE: &str = "STATE";
pub const SENDER: &str = "SENDER";
pub const RECEIVER: &str = "RECEIVER";
/// Of the host in the column to its left.
pub const QPN: &str = "QPN";
pub const PEER_QPN: &str = "PEER QPN";
pub const DEVICE: &str = "DEVICE";
pub const PORT: &str = "PORT";
pub const QPS: &str = "QPS";
pub const JOB: &str = "JOB";
pub const PROGRESS: &str = "PROGRESS";
pub const TRANSPORT: &str = "TYPE";

// These count what was sent, unless they begin with RX.
pub const PACKETS: &str = "PACKETS";
pub const MESSAGES: &str = "MESSAGES";
pub const BYTES: &str = "BYTES";
pub const RATE: &str = "RATE";
pub const GOODPUT: &str = "GOODPUT";
pub const RX_PACKETS: &str = "RX PACKETS";
pub const RX_BYTES: &str = "RX BYTES";
pub const RX_RATE: &str = "RX RATE";
/// From sFlow's samples.
pub const ESTIMATED_RATE: &str = "EST. RATE";
pub const ESTIMATED_RX_RATE: &str = "EST. RX RATE";

pub const VIOLATIONS: &str = "VIOLATIONS";
/// Losses and timeouts for each packet.
pub const LOSS: &str = "LOSS";
pub const RX_LOSS: &str = "RX LOSS";
pub const MISSING: &str = "MISSING";
pub const RETRANSMITS: &str = "RETRANSMITS";
pub const TIME_LOST: &str = "TIME LOST";
/// The share of the time for which a job waits for a rank.
pub const WAITED_FOR: &str = "WAITED FOR";
pub const RTT: &str = "RTT";
pub const RTT_P99: &str = "RTT P99";
pub const CE_MARKS: &str = "CE";
pub const CNPS: &str = "CNPS";
/// What a SwitchML switch counts as its "sequence violations".
pub const DISCARDED: &str = "DISCARDED";
