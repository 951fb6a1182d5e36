//! The messages of PyTorch's watchdog: `ProcessGroupNCCL.cpp`.

use rocemon_engine::diagnose::job_log::{Event, Progress, Timeout};

use super::pattern::Pattern;

static TIMEOUT: Pattern = Pattern::new(
    r"Rank\ (?<rank>\d+)\]\ Watchdog\ caught\ collective\ operation\ timeout:\ WorkNCCL\(
      (?:SeqNum=(?<sequence>\d+),\ )? OpType=(?<operation>\w+) .*? ran\ for\ (?<milliseconds>\d+)",
);
/// The group is `PG 1` or `PG 1 (name)`, and from 2.5 `PG ID 1 PG GUID 7(name)`, of which the GUID is job-wide.
static PROGRESS: Pattern = Pattern::new(
    r"\[ (?: PG\ (?:ID\ \d+\ PG\ GUID\ )? (?<group>\w+) [^\]]*? )? Rank\ (?<rank>\d+)\] .*?
      [Ll]ast\ enqueued\ (?:NCCL\ )?work:\ (?<enqueued>-?\d+) .*? last\ completed\ (?:NCCL\ )?work:\ (?<completed>-?\d+)",
);

pub fn parse(message: &[u8]) -> Option<Event> {
    if let Some(fields) = TIMEOUT.find(message) {
        return Some(Event::Timeout(Timeout {
            group_rank: fields.value("rank")?,
            sequence: fields.value("sequence").unwrap_or(-1),
            operation: fields.name("operation")?,
            waited_s: fields.value::<u64>("milliseconds")? as f64 / 1000.0,
        }));
    }
    let fields = PROGRESS.find(message)?;
    Some(Event::Progress(Progress {
        group: fields.name("group").unwrap_or(Progress::WORLD.into()),
        group_rank: fields.value("rank")?,
        // Some versions print -1, for no work yet, as an unsigned number.
        enqueued: fields.value::<i128>("enqueued")? as i64,
        completed: fields.value::<i128>("completed")? as i64,
    }))
}
