//! Every message that is understood, a row each. To read another program, add its rows.
//!
//! A row's named groups fill in what it means:
//!
//! | Group | Is |
//! |---|---|
//! | `host`, `device`, `gid`, `lid`, `qpn` | The writer's |
//! | `peer`, `peer_gid`, `peer_lid`, `peer_qpn` | Its peer's. `peer` is a name, or an address of a TCP socket |
//! | `status`, `words`, `syndrome` | A completion's status, by number, by name or description, or as mlx5 gives it |
//! | `connection` | What this host's earlier lines call the connection whose ends they gave |
//! | `text` | What to quote |
//!
//! White space has been reduced to single spaces. Let a pattern take in the character after a value, where there is
//! one: it shows that the value was not cut where the line was wrapped.

use rocemon_engine::diagnose::job_log::Cause::{self, *};

use self::Meaning::*;
use super::pattern::Pattern;

pub struct Shape {
    /// Every message of this shape holds one of these, in some case. The rest of a log is skipped unread.
    pub cues: &'static [&'static str],
    pub meaning: Meaning,
    pub pattern: Pattern,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Meaning {
    Failure(Cause),
    /// A failure with the status that the line gives.
    Completion,
    /// The ends of the failure on the writer's line before or after.
    QueuePair,
    /// The ends of `connection`, for later lines.
    Connection,
    /// perftest's GID, which belongs to the end that the line before gave.
    Gid,
    Bootstrap,
    /// It is connected if the group `connected` matched.
    Communicator,
    Connected,
    /// It is up if the group `up` matched.
    Port,
    Watchdog,
    Progress,
    /// A part of the flight recorder's finding, which is whole once it has `missing` or `culprits`.
    Analysis,
    Retry,
    Warning,
    /// It keeps the rows below it from matching. Its cues alone do not get a line read.
    Nothing,
}

impl Meaning {
    /// Whether it comes from more than the level of the message.
    pub fn is_specific(self) -> bool {
        !matches!(self, Nothing | Warning)
    }
}

const fn row(cues: &'static [&'static str], meaning: Meaning, pattern: &'static str) -> Shape {
    Shape { cues, meaning, pattern: Pattern::new(pattern) }
}

/// The first row that matches a message decides.
#[rustfmt::skip]
pub static SHAPES: [Shape; 97] = [
    // NCCL and its network plugins: `transport/net_ib`, `misc/ibvwrap.cc`, `misc/socket.cc`.
    row(&["; OOB", "Bootstrap: Using", "Bootstrap : Using"], Bootstrap,
        r"(?:; OOB|Bootstrap ?: Using) (?:\[0\])?[^ :]+:(?<address>[[:xdigit:]:.]+)(?:%[^ <]+)?<"),
    row(&["Init COMPLETE", "Init START"], Communicator,
        r"comm 0x[[:xdigit:]]+ rank (?<rank>\d+) n[Rr]anks (?<size>\d+) (?:.*busId (?<gpu>[[:xdigit:]]+) )?.*Init (?:START|(?<connected>COMPLETE))"),
    row(&["Connected all"], Connected, r"NCCL INFO Connected all (?:rings|trees)"),
    row(&[", retrying"], Retry, r"NCCL (?:INFO|WARN) (?<text>.*(?:failed|returned).*, retrying.*)"),
    row(&["NCCL INFO"], Nothing, r"NCCL INFO "),
    // 2.10 writes `error 12`, 2.20 `status=12`, and 2.28 `status=IBV_WC_RETRY_EXC_ERR(12)`.
    row(&["Got completion"], Completion,
        r"Got completion (?:from peer (?<peer>[^ <]+)\S* )?with (?:error |status=(?:\w+\()?)(?<status>\d+)"),
    row(&["Got CQE with error"], QueuePair, r"Got CQE with error.*qp_num=(?<qpn>\d+)"),
    row(&["ibv_modify_qp"], Failure(NoRoute), r"Call to ibv_modify_qp failed.*(?:timed out|unreachable|No route)"),
    row(&["closed by remote peer"], Failure(PeerClosed), r"Connection closed by remote peer(?: (?<peer>[^ <]+)<)?"),
    row(&["reset by peer", "Broken pipe"], Failure(PeerClosed),
        r"Call to (?:recv|send)(?: (?:from|to) (?<peer>[^ <]+)<\d+>)? failed ?: (?:Connection reset|Broken pipe)"),
    row(&["Call to recv", "Call to send"], Failure(Timeout),
        r"(?<text>Call to (?:recv|send) (?:from|to) (?<peer>[^ <]+)<\d+> failed ?: (?:Connection timed out|No route to host))"),
    row(&["Connect to", "connect returned"], Failure(ConnectFailed),
        r"(?:WARN|Net ?:|[sS]ocket\w*:).*?(?<text>[Cc]onnect (?:to (?<peer>[^ <]+)<\d+> (?:failed|returned)|returned).*)"),
    row(&["StartConnect: exceeded", "PollConnect: exceeded"], Failure(ConnectFailed), r"Connect: (?<text>exceeded \w+ \(\d+\))"),
    row(&["Cuda failure", "HIP failure", "Failed to CUDA"], Failure(OutOfMemory),
        r"(?<text>(?:Cuda|HIP) failure (?:\d+ )?'out of memory'|Failed to CUDA (?:host )?[cm]?alloc.*)"),
    row(&["Cuda failure", "HIP failure"], Failure(GpuError), r"(?<text>(?:Cuda|HIP) failure (?:\d+ )?'[^d'][^']*')"),
    row(&["Failed to malloc"], Failure(OutOfMemory), r"NCCL WARN (?<text>Failed to malloc \d+ bytes)"),

    // PyTorch: `ProcessGroupNCCL.cpp`, and the flight recorder's analyser.
    row(&["Watchdog caught"], Watchdog,
        r"Rank (?<rank>\d+)\] Watchdog caught collective operation timeout: WorkNCCL\((?:SeqNum=(?<sequence>\d+), )?OpType=(?<operation>\w+).*?ran for (?<milliseconds>\d+)"),
    // The group is `PG 1` or `PG 1 (name)`, and from 2.5 `PG ID 1 PG GUID 7(name)`, of which the GUID is job-wide.
    row(&["last enqueued"], Progress,
        r"\[(?:PG (?:ID \d+ PG GUID )?(?<group>[[:xdigit:]]+)\b[^\]]*?)?Rank (?<rank>\d+)\](?:.*?timeout from (?:rank (?<signaller>\d+)|(?<own>this local rank)))?.*?[Ll]ast enqueued (?:NCCL )?work: (?<enqueued>-?\d+).*?last completed (?:NCCL )?work: (?<completed>-?\d+)"),
    row(&["dump signal", "global timeout"], Failure(Aborted),
        r"(?<text>(?:Observed flight recorder|Received a) (?:dump signal|global timeout)[^.]*)"),
    row(&["Not all ranks joining"], Analysis,
        r"Not all ranks joining collective(?:[,:]? (?:sequence number: )?(?<sequence>\d+)|.* collective \w+:(?<operation>\w+) Missing ranks are \{(?<missing>[\d, ]+))"),
    row(&["Collective sequence number"], Analysis, r"Collective sequence number: (?<sequence>\d+) has errors"),
    row(&["collective: "], Analysis, r"collective: \w+:(?<operation>\w+)"),
    row(&["missing ranks: "], Analysis, r"missing ranks: [{\[](?<missing>[\d, ]+)"),
    row(&["Culprit rank"], Analysis, r"error msg: (?<culprits>Culprit rank \d+;.*)"),

    // Python. PyTorch puts the rank in front of an exception that nothing caught.
    row(&["out of memory"], Retry, r"(?i)(?<text>out of memory.*\b(?:retrying|skipping|reducing)\b.*)"),
    row(&["MemoryError", "out of memory", "can't allocate memory"], Failure(OutOfMemory),
        r"(?<text>\b\w*MemoryError: .*|\b\w+Error: .*(?:out of memory|can't allocate memory).*)|(?:^|: )MemoryError$"),
    row(&["closed by peer", "reset by peer"], Failure(PeerClosed),
        r"Error: .*(?:Connection closed by peer|Read error) \[(?<peer>[[:xdigit:]:.]+)\]:\d+"),
    row(&["Error: ", "Exception: ", "NCCL error"], Failure(Aborted),
        r"(?<text>Dist\w*Error: .*|SignalException: .*|NCCL [Ee]rror(?: in| \d+)?: .*|Error: .*(?:NCCL communicator was aborted|gloo/|reset by peer|Broken pipe|Connection refused).*)"),
    row(&["Error: CUDA error", "Error: HIP error"], Failure(GpuError), r"Error: (?<text>(?:CUDA|HIP) error: .*)"),
    row(&["Error: ", "Exception: "], Failure(Crash), r"\[rank\d+\]: (?<text>(?:\w+\.)*[A-Z_]\w*(?:Error|Exception): .*)"),

    // UCX: `ib_mlx5_log.c` for its mlx5 transports, `rc_verbs_iface.c` for any other NIC, `ud_ep.c`, `ucp_ep.c`.
    row(&["(synd 0x"], Completion, r"(?: on (?<device>[\w.-]+):\d.*)?\(synd 0x(?<syndrome>[[:xdigit:]]+)"),
    row(&["retry count exceeded"], Completion, r"(?<words>Transport retry count exceeded) on (?<device>[\w.-]+):\d"),
    row(&["completion with error"], Completion, r"completion with error: (?<words>[\w ]+)(?:\[qpn (?<qpn>0x[[:xdigit:]]+) )?"),
    row(&["[rqpn ", " wqe["], QueuePair, r"\[rqpn 0x|QP 0x[[:xdigit:]]+ wqe\["),
    row(&["unhandled timeout error"], Failure(Timeout),
        r"(?<text>UD endpoint \S+ to (?:(?<peer>[\w.-]+):\d+|<no debug data>): unhandled timeout error)"),
    row(&["UCX DEBUG", "UCX TRACE"], Nothing, r"UCX (?:DEBUG|TRACE) "),
    row(&["Endpoint timeout"], Failure(Timeout), r"(?<text>Endpoint timeout)(?:' on \w+/(?<device>[\w.-]+):\d)?"),
    row(&["reset by remote peer"], Failure(PeerClosed), r"Connection reset by remote peer"),
    row(&["ibv_create_ah"], Failure(ConnectFailed), r"(?<text>ibv_create_ah\(.* failed: (?:Connection timed out|No route to host|Network is unreachable))"),
    row(&["Destination is unreachable"], Failure(ConnectFailed), r"(?:ERROR|Error:|error) .*(?<text>Destination is unreachable)"),
    row(&["failed to register"], Failure(MemoryRegistration), r"UCX ERROR (?<text>failed to register .*)"),
    row(&["Caught signal"], Failure(Crash), r"^(?<text>Caught signal (?:4|7|8|11) \(.*)"),
    row(&["Fatal: ", "Assertion `"], Failure(Crash), r"^\w+\.\w+:\d+ (?<text>Fatal: .*|Assertion `.*)"),

    // Open MPI: `btl_openib_component.c`, and its handler of signals. Slurm's `srun`.
    row(&["error polling"], Completion,
        r"(?:from (?<host>[\w.-]+) to: (?<peer>[\w.-]+) )?error polling .*status number (?<status>\d+)"),
    row(&["] Signal: "], Failure(Crash), r"\[(?<host>[\w.-]+):\d+\] (?<text>Signal: .* \((?:4|7|8|11)\))"),
    row(&["srun: error"], Failure(OutOfMemory), r"srun: error: (?<host>[\w.-]+): (?<text>tasks? [\d,-]+: Out Of Memory)"),
    row(&["srun: error"], Failure(Crash), r"srun: error: (?<host>[\w.-]+): (?<text>tasks? [\d,-]+: (?:Segmentation fault|Bus error))"),

    // Mooncake's transfer engine: `worker_pool.cpp`, `rdma_endpoint.cpp`, `rdma_context.cpp`.
    row(&["Process failed for slice"], Completion, r"rocess failed for slice.*?\): (?<words>[\w ]+)"),
    row(&["Cannot make connection"], Failure(ConnectFailed), r"(?<text>Cannot make connection for endpoint: (?<peer>\S+?)(?::\d+)?@[\w.-]+)"),
    row(&["SocketHandShakePlugin"], Failure(ConnectFailed), r"SocketHandShakePlugin: (?<text>connect\(\)(?<peer>\S+):\d+: .*)"),
    row(&["Failed to modify QP"], Failure(NoRoute), r"Failed to modify QP to RTR.*(?:timed out|unreachable|No route)"),
    row(&["Failed to register memory"], Failure(MemoryRegistration), r"(?<text>Failed to register memory.*)"),

    // NVSHMEM. Its "status" is an errno, or a code of its own, and only `ibv_poll_cq`'s is a completion's.
    row(&["ibv_poll_cq failed"], Completion, r"ibv_poll_cq failed, status: (?<status>\d+)"),
    row(&["ibv_modify_qp"], Failure(NoRoute), r"non-zero status: (?:101|110|113) ibv_modify_qp failed"),
    row(&["mem registration failed"], Failure(MemoryRegistration), r"(?<text>mem registration failed.*)"),
    row(&["Unable to create ah"], Failure(CallFailed), r"(?<text>Unable to create ah)"),

    // libfabric's EFA provider, also as aws-ofi-nccl quotes it: `efa_errno.h`, `efa_rdm_ope.c`.
    row(&["Unresponsive receiver", "Unreachable remote"], Failure(Timeout),
        r"(?<text>(?:Unresponsive receiver|Unreachable remote)(?: \([\w ]+\)| - never received a response)?)"),
    row(&["Receiver not ready"], Completion, r"(?:message:|prov_err:|Error:).*(?<words>Receiver not ready)"),
    row(&["connection aborted", "receiver queue pair"], Failure(PeerClosed),
        r"Receiver connection aborted|Invalid receiver queue pair number"),

    // perftest: `perftest_communication.c`, `perftest_resources.h`.
    row(&["local address: LID"], Connection, r"(?<connection>)local address: LID (?<lid>\w+),? QPN (?<qpn>0x[[:xdigit:]]+)"),
    row(&["remote address: LID"], Connection, r"(?<connection>)remote address: LID (?<peer_lid>\w+),? QPN (?<peer_qpn>0x[[:xdigit:]]+)"),
    row(&["GID: "], Gid, r"(?<connection>)(?:^| )GID: (?<address>[[:xdigit:]:.]+)$"),
    row(&["Failed status"], Completion, r"(?<connection>)Failed status (?<status>\d+): wr_id"),
    row(&["Failed to modify QP"], Failure(CallFailed), r"(?<connection>)(?<text>Failed to modify QP (?:\d+ )?to \w+.*)"),
    row(&["Couldn't connect to"], Failure(ConnectFailed), r"(?<text>Couldn't connect to (?<peer>[\w.:-]+):\d+)$"),
    row(&["Couldn't allocate MR"], Failure(MemoryRegistration), r"(?<text>Couldn't allocate MR)"),

    // SPDK: `nvmf/rdma.c`, `nvme/nvme_rdma.c`, `nvme/nvme_qpair.c`.
    row(&["status: ("], Completion, r"(?:Error on CQ|WC error).*status: \((?<status>\d+)\)"),
    row(&["CQ transport error"], Failure(ConnectionLost), r"(?<text>CQ transport error -\d+.*)"),
    row(&["in failed state"], Failure(ConnectionLost), r"(?<text>ctrlr (?<peer_gid>[[:xdigit:]:.]+) in failed state)"),
    row(&["keep alive timeout"], Failure(Timeout), r"(?<text>Disconnecting host .* due to keep alive timeout)"),

    // The kernel's NVMe host and target: `nvme/host/rdma.c`, `nvme/target/rdma.c`, `nvme/target/core.c`.
    row(&["new ctrl: NQN"], Connection, r"nvme (?<connection>nvme\d+): new ctrl: NQN .*, addr \[?(?<peer_gid>[[:xdigit:]:.]+)\]?:\d+"),
    row(&["failed with status"], Completion,
        r"(?:nvme (?<connection>nvme\d+): )?\w+ for CQE \S+ failed with status [\w ]+ \((?<status>\d+)\)"),
    // A disk on PCIe goes on with "aborting" or "reset controller".
    row(&["nvme nvme"], Failure(Timeout), r"nvme (?<connection>nvme\d+): I/O .*(?<text>QID \d+ timeout)$"),
    row(&["nvme nvme"], Failure(ConnectionLost), r"nvme (?<connection>nvme\d+): (?<text>starting error recovery)"),
    row(&["nvme nvme"], Failure(ConnectFailed),
        r"nvme (?<connection>nvme\d+): (?<text>rdma connection establishment failed.*|Connect rejected.*|Failed reconnect attempt)"),
    row(&["keep-alive timer"], Failure(Timeout), r"nvmet: ctrl \d+ (?<text>keep-alive timer \(\d+ seconds\) expired)"),
    row(&["fatal error occurred"], Failure(Aborted), r"nvmet: ctrl \d+ (?<text>fatal error occurred)"),

    // Lustre's LNet over RDMA: `o2iblnd_cb.c`.
    row(&["Timed out tx for", "Timed out RDMA"], Failure(Timeout), r"(?<text>Timed out (?:tx for|RDMA with) (?<peer_gid>[[:xdigit:]:.]+)@o2ib\d*)"),
    row(&["@o2ib"], Failure(ConnectFailed),
        r"(?<text>(?<peer_gid>[[:xdigit:]:.]+)@o2ib\d*:? (?:ADDR ERROR|ROUTE ERROR|CONNECT ERROR|UNREACHABLE|REJECTED|rejected).*)"),
    row(&["@o2ib"], Completion, r"(?:Tx ->|Rx from) (?<peer_gid>[[:xdigit:]:.]+)@o2ib.*failed:? (?<status>\d+)"),
    row(&["RDMA (tx: "], Completion, r"RDMA \(tx: \w+\) failed: (?<status>\d+)"),
    row(&["@o2ib"], Failure(ConnectionLost), r"(?<text>Connection to \S+ \(at (?<peer_gid>[[:xdigit:]:.]+)@o2ib\d*\) was lost)"),

    // Any program. An asynchronous event, as `ibv_event_type_str` words it.
    row(&["port error", "port active"], Port, r"(?i)async.*event.*\bport (?:error|(?<up>active))"),
    row(&["work queue error"], Failure(BadRequest), r"(?<text>(?:invalid request local|local access violation) work queue error)"),
    row(&["catastrophic error", "async fatal event"], Failure(NicFatal),
        r"(?<text>(?:local|local work queue|SRQ) catastrophic error|async fatal event.*)"),
    row(&["CQ error"], Failure(NicFatal), r"(?i)async.*event.*(?<text>CQ error)"),
    row(&["health compromised", "Fatal error 1 detected"], Failure(NicFatal), r"mlx5_core .*(?<text>device's health compromised|Fatal error 1 detected)"),
    row(&["fallen off the bus"], Failure(GpuError), r"NVRM: .*(?<text>GPU has fallen off the bus)"),
    // A verb, or an event of RDMA CM.
    row(&["ibv_reg_"], Failure(MemoryRegistration), r"(?<text>(?:Call to )?ibv_reg_(?:dmabuf_)?mr\w*(?:\(.*\))? failed.*)"),
    row(&["ibv_create_", "ibv_modify_qp", "ibv_alloc_pd", "ibv_post_"], Failure(CallFailed),
        r"(?<text>(?:Call to |non-zero status: \d+ )?ibv_(?:create_[a-z]+|modify_qp|alloc_pd|post_\w+)(?:\(.*\))? failed.*)"),
    row(&["RDMA_CM_EVENT_"], Failure(ConnectFailed), r"(?<text>RDMA_CM_EVENT_(?:REJECTED|UNREACHABLE|(?:ADDR|ROUTE|CONNECT)_ERROR))"),
    // A completion's status: by its name, by those descriptions that nothing else uses, or by its number.
    row(&["IBV_WC_", "IB_WC_"], Completion, r"\bIBV?_WC_(?<words>\w+_ERR)\b"),
    row(&["retry counter exceeded", "Request Flushed", "WR flushed", "length error", "protection error", "operation error", "access error", "remote invalid"],
        Completion,
        r"(?i)(?<words>(?:transport|RNR) retry counter exceeded|(?:Work Request|WR) flushed|(?:local (?:length|protection|access|QP operation)|remote (?:access|operation|invalid request)) error|remote invalid RD request)"),
    row(&["wc status", "wc.status", "wc_status", "wc->status", "wc error", "cqe", "work completion", "completion with", "completion error", "completion status"],
        Completion,
        r"(?i)(?:(?:\b(?:wc|cqe|work completion)(?:\b|_)|completion (?:with )?error).{0,40}?|completion (?:with )?)(?:status|with error)[ =:(]+(?<status>\d+)\b"),
    row(&["Peer EFA addr", "NET/OFI Request"], Failure(CallFailed), r"(?:message|Error): (?<text>.+?)(?: My EFA addr|\. Completed length)"),
    row(&["NCCL WARN", "UCX ERROR", "non-zero status"], Warning, r"(?:NCCL WARN|UCX ERROR|non-zero status: -?\d+) (?<text>.+)"),
    row(&["reset by peer", "Connection refused", "No route to host", "failed to connect"], Warning,
        r"(?i)(?<text>(?:\S+ ){0,8}(?:reset by peer|Connection refused|No route to host|failed to connect).*)"),
];

/// What a line may add about its ends, whichever row it is of, each with its cue in lower case.
/// The first to give a thing decides.
pub static DETAILS: [(&str, Pattern); 17] = [
    // NCCL. From 2.20 there is no space before the peer's GID.
    ("gid", Pattern::new(r"local ?G(?:id|ID) (?<gid>[[:xdigit:]]*:[\w:.]+)[ ,]")),
    ("gid", Pattern::new(r"remote ?G(?:ids?|ID) ?(?<peer_gid>[[:xdigit:]]*:[\w:.]+)")),
    ("hca ", Pattern::new(r" hca (?<device>[\w.-]+)")),
    ("on dev ", Pattern::new(r" on dev (?<device>[\w.-]+)")),
    ("net/", Pattern::new(r"NET/\w+ ?: (?<device>[\w.-]+):\d+ ")),
    // UCX. RC has `dgid=` and `dlid=`, and DC a space and `rlid`.
    (" wqe[", Pattern::new(r"QP (?<qpn>0x[[:xdigit:]]+) wqe\[")),
    ("[rqpn ", Pattern::new(r"\[rqpn (?<peer_qpn>0x[[:xdigit:]]+)[ \]]")),
    ("dgid", Pattern::new(r"dgid[= ](?<peer_gid>[\w:.]+)[ \]]")),
    ("lid", Pattern::new(r"\b[dr]lid[= ](?<peer_lid>\w+)[ \]]")),
    ("async event on ", Pattern::new(r"Async event on (?<device>[\w.-]+):")),
    // Mooncake.
    ("local_nic: ", Pattern::new(r"local_nic: (?<device>[\w.-]+)[,)]")),
    ("for context ", Pattern::new(r"for context (?<device>[\w.-]+)")),
    ("peer_nic: ", Pattern::new(r"peer_nic: (?<peer>\S+?)(?::\d+)?@")),
    // libfabric's EFA provider. A host's ID is `N/A` until the two have shaken hands.
    ("fi_addr_efa", Pattern::new(r"(?:My EFA addr|our address): fi_addr_efa://\[(?<gid>[[:xdigit:]:]+)\]")),
    (
        "fi_addr_efa",
        Pattern::new(r"(?:Peer EFA addr|peer address):? fi_addr_efa://\[(?<peer_gid>[[:xdigit:]:]+)\]"),
    ),
    ("host id: ", Pattern::new(r"My host id: (?<host>i-[[:xdigit:]]+)")),
    ("host id: ", Pattern::new(r"Peer host id: (?<peer>i-[[:xdigit:]]+)")),
];
