//! UCX's messages: `ib_mlx5_log.c` for its mlx5 transports, and `rc_verbs_iface.c` for any other NIC.

use rocemon_engine::diagnose::job_log::{Cause, Ends, Event, WcStatus};

use super::pattern::Pattern;

static SYNDROME: Pattern = Pattern::new(r"\(synd\ 0x(?<syndrome>[[:xdigit:]]+)");
static RETRIES: Pattern = Pattern::new(r"Transport\ retry\ count\ exceeded\ on\ ");
static DEVICE: Pattern = Pattern::new(r"\ on\ (?<device>[\w.-]+):\d");
static VERBS_ERROR: Pattern =
    Pattern::new(r"completion\ with\ error:\ (?<status>[\w\ ]+) (?:\[qpn\ (?<qpn>0x[[:xdigit:]]+))?");
static QPN: Pattern = Pattern::new(r"QP\ (?<qpn>0x[[:xdigit:]]+)\ wqe\[");
static PEER: Pattern =
    Pattern::new(r"\[rqpn\ (?<qpn>0x[[:xdigit:]]+) (?: [^\]]* dgid[=\ ](?<gid>[[:xdigit:]:.]+) )?");

pub fn parse(message: &[u8]) -> Option<Event> {
    let peer = PEER.find(message);
    let ends = Ends {
        qpn: QPN.find(message).and_then(|it| it.value("qpn")),
        peer_qpn: peer.as_ref().and_then(|it| it.value("qpn")),
        peer_gid: peer.and_then(|it| it.address("gid")),
        ..Ends::default()
    };
    let syndrome = SYNDROME.find(message).and_then(|it| u8::from_str_radix(it.text("syndrome")?, 16).ok());
    let by_words = || RETRIES.find(message).map(|_| WcStatus::RETRY_EXCEEDED);
    if let Some(status) = syndrome.map(status_of).or_else(by_words) {
        let device = DEVICE.find(message).and_then(|it| it.name("device"));
        Some(Event::Failure(Cause::Status(status), Ends { device, ..ends }))
    } else if let Some(fields) = VERBS_ERROR.find(message) {
        let status = WcStatus::described(fields.text("status")?)?;
        Some(Event::Failure(Cause::Status(status), Ends { qpn: fields.value("qpn"), ..ends }))
    } else {
        (ends != Ends::default()).then_some(Event::QueuePair(ends))
    }
}

/// `MLX5_CQE_SYNDROME_*` in rdma-core's `mlx5dv.h`.
fn status_of(syndrome: u8) -> WcStatus {
    match syndrome {
        0x01..=0x06 => WcStatus(syndrome),
        0x10..=0x16 => WcStatus(syndrome - 0x10 + 7),
        0x22 => WcStatus(16),
        _ => WcStatus::GENERAL,
    }
}
