//! NCCL's messages, and those of its network plugins: `transport/net_ib`, `misc/ibvwrap.cc`, `misc/socket.cc`.

use rocemon_engine::diagnose::job_log::{Cause, Ends, Event, Peer, WcStatus};

use super::pattern::{Fields, Pattern};
use crate::model::Name;

/// 2.10 writes `error 12`, 2.20 `status=12`, and 2.28 `status=IBV_WC_RETRY_EXC_ERR(12)`.
static COMPLETION: Pattern = Pattern::new(
    r"Got\ completion\ (?: from\ peer\ (?<peer>[^\s<]+)\S*\ )? with\ (?: error\  | status= (?:\w+\()? ) (?<status>\d+)",
);
static NO_ROUTE: Pattern =
    Pattern::new(r"Call\ to\ ibv_modify_qp\ failed .* (?: timed\ out | unreachable | No\ route )");
static PEER_CLOSED: Pattern = Pattern::new(r"Connection\ closed\ by\ remote\ peer\ (?<peer>[^\s<]+)<");
static QUEUE_PAIR: Pattern = Pattern::new(r"Got\ CQE\ with\ error .* qp_num=(?<qpn>\d+)");
static PORT: Pattern = Pattern::new(
    r"NET/\w+\ ?:\ (?: (?<device>[\w.-]+):\d+\ )? Got\ [\w\ -]*async\ [\w\ ]*event .* port\ (?<state>error|active)",
);
static GID: Pattern = Pattern::new(r"local\ ?G(?:id|ID)\ (?<gid>[[:xdigit:]]*:[[:xdigit:]:.]+)");
/// From 2.20 there is no space before it.
static PEER_GID: Pattern = Pattern::new(r"remote\ ?G(?:ids?|ID)\ ?(?<gid>[[:xdigit:]]*:[[:xdigit:]:.]+)");
static DEVICE: Pattern = Pattern::new(r"\ (?:hca|on\ dev)\ (?<device>[\w.-]+)");

static BOOTSTRAP: Pattern = Pattern::new(
    r"(?: ;\ OOB | Bootstrap\ ?:\ Using )\ (?:\[0\])? [^\s:]+ : (?<address>[[:xdigit:]:.]+) (?:%[^\s<]+)? <",
);
static COMMUNICATOR: Pattern = Pattern::new(
    r"comm\ 0x[[:xdigit:]]+\ rank\ (?<rank>\d+)\ nranks\ (?<size>\d+)\ .* Init\ (?:COMPLETE|START)",
);
static WARNING: Pattern = Pattern::new(r"NCCL\ WARN\ (?<text>[\ -~]{1,200})");

pub fn parse(message: &[u8]) -> Option<Event> {
    let failure = |cause, fields: Fields<'_>| Some(Event::Failure(cause, ends(message, &fields)));
    if let Some(fields) = COMPLETION.find(message) {
        failure(Cause::Status(WcStatus(fields.value("status").filter(|&status| status != 0)?)), fields)
    } else if let Some(fields) = NO_ROUTE.find(message) {
        failure(Cause::NoRoute, fields)
    } else if let Some(fields) = PEER_CLOSED.find(message) {
        failure(Cause::PeerClosed, fields)
    } else if let Some(fields) = QUEUE_PAIR.find(message) {
        Some(Event::QueuePair(Ends { qpn: fields.value("qpn"), ..Ends::default() }))
    } else if let Some(fields) = PORT.find(message) {
        Some(Event::Port { device: fields.name("device"), is_up: fields.text("state") == Some("active") })
    } else if let Some(fields) = BOOTSTRAP.find(message) {
        fields.address("address").map(Event::Bootstrap)
    } else if let Some(fields) = COMMUNICATOR.find(message) {
        Some(Event::Communicator { rank: fields.value("rank")?, size: fields.value("size")? })
    } else {
        Some(Event::Warning(WARNING.find(message)?.text("text")?.trim_end().to_owned()))
    }
}

fn ends(message: &[u8], fields: &Fields<'_>) -> Ends {
    let peer = |text: Name| match text.split('%').next().unwrap_or_default().parse() {
        Ok(address) => Peer::Address(address),
        Err(_) => Peer::Host(short_name(&text)),
    };
    Ends {
        device: DEVICE.find(message).and_then(|it| it.name("device")),
        gid: GID.find(message).and_then(|it| it.address("gid")),
        peer: fields.name("peer").map(peer),
        peer_gid: PEER_GID.find(message).and_then(|it| it.address("gid")),
        ..Ends::default()
    }
}

/// NCCL cuts its own host's name at the first dot, but not its peer's.
pub fn short_name(host: &str) -> Name {
    let first = host.split('.').next().filter(|first| !first.bytes().all(|byte| byte.is_ascii_digit()));
    first.unwrap_or(host).into()
}
