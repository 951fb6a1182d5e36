//! Takes a line apart: the launcher's prefix, then the header and the message of each record on it.

use jiff::civil::DateTime;
use jiff::tz::Offset;
use rocemon_engine::diagnose::job_log::{Entry, LogTime, Place, Writer};

use super::pattern::{Fields, Pattern};
use super::{nccl, pytorch, ucx};
use crate::model::Timestamp;

/// Every useful line holds one of these. A colour's escape code counts too, since it may split one of the others.
pub static MARKER: Pattern = Pattern::new(
    r"NCCL\ WARN | Got\ completion | Init\ COMPLETE | Init\ START | ;\ OOB\  | Bootstrap\ ?:\ Using | Call\ to\ ibv_modify
    | Connection\ closed\ by | \(synd\ 0x | retry\ count\ exceeded | completion\ with\ error | \[rqpn\  | \ wqe\[
    | Watchdog\ caught | ast\ enqueued\  | \x1b | \\u001b",
);

/// NCCL's, UCX's, and PyTorch's. Ranks that share a pipe may write several records on one line.
static HEADER: Pattern = Pattern::new(
    r"(?: \[rank(?<rank>\d+)\]:\ ? )? (?:
        (?<stamp> \[\d{4}-[\d\-:.\ T]+\]\ )? (?<host>[[:alnum:]][\w.-]*) : (?<pid>\d+) : (?<thread>\d+) \ \[-?\d+\]\ 
      | (?: \[(?<epoch>\d{10})\.\d+\]\ +)? \[(?<ucx_host>[\w.-]+) : (?<ucx_pid>\d+)\ * : [\w:\ ]+\]\ 
      | \[[EWIF] (?: (?<month>\d{1,2})(?<day>\d\d)\ (?<clock>\d\d:\d\d:\d\d)[.\d]* )? \ ProcessGroupNCCL
    )",
);

/// torchrun's and Open MPI's. The numbers of `srun --label` and `[default3]` may be those of nodes or local ranks.
static RANK: Pattern = Pattern::new(r"\[rank(?<rank>\d+)\]: | \[[\w@.-]+,(?<mpi>\d+)\]<std(?:out|err)>");

static ISO_TIME: Pattern = Pattern::new(
    r"(?<date>\d{4}-\d\d-\d\d) [T\ ] (?<clock>\d\d:\d\d:\d\d) (?:[.,]\d+)? (?<zone> Z | \ UTC | \ ?[+-]\d\d:?\d\d )?",
);
/// As `mpirun --timestamp-output` writes it.
static C_TIME: Pattern = Pattern::new(r"(?<time>[A-Z][a-z]{2}\ +\d+\ \d\d:\d\d:\d\d\ \d{4})");

/// Calls `take` for each record that is understood. `place` has no time yet.
pub fn parse(line: &[u8], place: &Place, mut take: impl FnMut(Entry)) {
    let unwrapped = unwrap_json(line);
    let line = unwrapped.as_ref().map_or(line, String::as_bytes);
    let plain = line.contains(&0x1b).then(|| anstream::adapter::strip_bytes(line).into_vec());
    let line = plain.as_deref().unwrap_or(line);
    if plain.is_some() && !MARKER.regex().is_match(line) {
        return;
    }
    let mut headers = HEADER.find_all(line).peekable();
    let prefix = &line[..headers.peek().map_or(line.len(), |header| header.range().start)];
    let prefix_time = iso_time(prefix).or_else(|| c_time(prefix));
    let mut prefix_rank = RANK.find_all(prefix).filter_map(|it| it.value("rank").or(it.value("mpi"))).last();

    let mut record = |message: &[u8], writer: Writer, time: Option<LogTime>| {
        let event = nccl::parse(message).or_else(|| ucx::parse(message)).or_else(|| pytorch::parse(message));
        // The library's own time is exact, but a time with a zone is worth more.
        let time = prefix_time.filter(|time| matches!(time, LogTime::Utc(_))).or(time).or(prefix_time);
        if let Some(event) = event {
            take(Entry { place: Place { time, ..place.clone() }, writer, event });
        }
    };
    // PyTorch quotes NCCL's last error with no header.
    record(prefix, Writer { rank: prefix_rank, ..Writer::default() }, None);
    while let Some(header) = headers.next() {
        let end = headers.peek().map_or(line.len(), |next| next.range().start);
        let writer = Writer {
            host: header.name("host").or(header.name("ucx_host")).map(|host| nccl::short_name(&host)),
            pid: header.value("pid").or(header.value("ucx_pid")),
            thread: header.value("thread"),
            rank: header.value("rank").or(prefix_rank.take()),
        };
        record(&line[header.range().end..end], writer, header_time(&header));
    }
}

/// Docker and log collectors wrap each line in a JSON object.
pub fn unwrap_json(line: &[u8]) -> Option<String> {
    let object: serde_json::Map<_, _> =
        serde_json::from_slice(line.starts_with(b"{").then_some(line)?).ok()?;
    let field = |names: &[&str]| names.iter().find_map(|name| object.get(*name)?.as_str());
    let time = field(&["time", "timestamp", "@timestamp"]).unwrap_or_default();
    Some(format!("{time} {}", field(&["log", "message", "msg", "textPayload", "MESSAGE"])?))
}

fn utc(time: jiff::Timestamp) -> LogTime {
    LogTime::Utc(Offset::UTC.to_datetime(time))
}

fn header_time(header: &Fields<'_>) -> Option<LogTime> {
    if let Some(stamp) = header.text("stamp") {
        return iso_time(stamp.as_bytes());
    } else if let Some(seconds) = header.value("epoch") {
        return jiff::Timestamp::from_second(seconds).ok().map(utc);
    }
    let date =
        jiff::civil::Date::new(LogTime::ANY_YEAR, header.value("month")?, header.value("day")?).ok()?;
    Some(LogTime::Yearless(date.to_datetime(header.value("clock")?)))
}

fn iso_time(text: &[u8]) -> Option<LogTime> {
    let fields = ISO_TIME.find(text)?;
    let clock = format!("{}T{}", fields.text("date")?, fields.text("clock")?);
    match fields.text("zone") {
        Some(zone) => (clock + zone).parse::<Timestamp>().ok().map(|time| utc(time.into())),
        None => clock.parse().ok().map(LogTime::Local),
    }
}

fn c_time(text: &[u8]) -> Option<LogTime> {
    DateTime::strptime("%b %e %T %Y", C_TIME.find(text)?.text("time")?).ok().map(LogTime::Local)
}
