//! Takes a line apart: the launcher's prefix, then the header and the message of each record on it.

use std::sync::LazyLock;
use std::time::Duration;

use foldhash::HashSet;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use memchr::memmem::{self, Finder};
use rocemon_engine::diagnose::job_log::{Ends, LogTime, MAX_ROWS, Writer, short_name};

use super::pattern::{Fields, Pattern};
use super::shapes::{DETAILS, Meaning, SHAPES, Shape};
use super::{ends, status};
use crate::model::{Name, Timestamp};

/// NCCL's, UCX's, PyTorch's, glog's, libfabric's and Open MPI's. Ranks that share a pipe may write several records on
/// one line.
static HEADER: Pattern = Pattern::new(
    r"(?x) (?: \[rank(?<rank>\d+)\]:\ ? )? (?:
        (?<stamp> \[\d{4}-[\d\-:.\ T]+\]\ )? (?<host>[[:alnum:]][\w.-]*) : (?<pid>\d+) : (?<thread>\d+) \ \[-?\d+\]\ 
      | (?: \[(?<epoch>\d{10})\.\d+\]\ +)? \[(?<ucx_host>[\w.-]+) : (?<ucx_pid>\d+)\ * : [\w:\ ]+\]\ 
      | \[[EWIF] \ ProcessGroupNCCL
      | \[? \b [EWIF] (?:\d{4})? (?<month>\d{1,2})(?<day>\d\d)\ (?<clock>\d\d:\d\d:\d\d) \.\d+ \ 
      | libfabric: (?<fabric_pid>\d+) : (?: (?<fabric_epoch>\d{10}) : )?
      | \[\[?\d+,\d+\]?, (?<mpi_rank>\d+) \] \[ \w+\.c : [^\]]* \]
    )",
);

/// What else a line, but seldom the rest of a wrapped one, begins with: a rank, a time, or a place in a source file.
static PREFIX: Pattern = Pattern::new(
    r"(?x) ^\s* (?:
        \[(?:rank|default)\d+\]: | \[[\w@.-]+,\d+\]<std | \d+:\  | \{
      | \[? \d{4}-\d\d-\d\d [T\ ] \d | \[? (?:[A-Z][a-z]{2}\ +){1,2} \d+\ \d\d: | [\w.-]+\ kernel:
      | (?:[\w.-]+:\ )? \[\ *\d+\.\d{6}\]
      | / \S+ \.(?:cpp|cu) : \d+ :
    )",
);

/// torchrun's and Open MPI's. The numbers of `srun --label` and `[default3]` may be those of nodes or local ranks.
static RANK: Pattern = Pattern::new(r"\[rank(?<rank>\d+)\]:|\[[\w@.-]+,(?<mpi>\d+)\]<std(?:out|err)>");

/// As syslog and the journal name a kernel's host, and as pdsh and clush do in front of `dmesg`.
static KERNEL_HOST: Pattern = Pattern::new(
    r"(?:^| )(?<host>[[:alpha:]][\w.-]*) kernel: |^(?<remote>[[:alpha:]][\w.-]*|\d+\.[\d.]+): \[(?: ?\d+\.\d{6}\]|[A-Z][a-z]{2} [A-Z])",
);
static UPTIME: Pattern = Pattern::new(r"\[ ?(?<seconds>\d{1,9})\.\d{6}\]");

static ISO_TIME: Pattern = Pattern::new(
    r"(?<date>\d{4}-\d\d-\d\d)[T ](?<clock>\d\d:\d\d:\d\d)(?:[.,]\d+)?(?<zone>Z| UTC| ?[+-]\d\d:?\d\d)?",
);
/// As `mpirun --timestamp-output` and `dmesg -T` write it, and without the year, as syslog does.
static C_TIME: Pattern = Pattern::new(r"(?<time>[A-Z][a-z]{2} \d+ \d\d:\d\d:\d\d)(?: (?<year>\d{4})\b)?");

/// The end of a progress bar, where it runs into a host's name: a number, or the unit of a rate.
static BAR_END: Pattern = Pattern::new(r"^\d[\d.]*(?:e[+-]\d\d)?(?:it|[kMG]B)?");
static RATE_END: Pattern = Pattern::new(r"(?:it|B|[a-z]{3})/(?<unit>s)|s/(?<item>it|step|batch)");

/// A message that some row of the table matches.
pub struct Record<'a> {
    pub shape: &'static Shape,
    /// Its index in the table.
    pub row: usize,
    pub fields: Fields<'a>,
    pub ends: Ends,
    pub writer: Writer,
    pub time: Option<LogTime>,
    pub uptime: Option<Duration>,
}

impl Record<'_> {
    /// How many things it tells.
    pub fn facts(&self) -> usize {
        let Ends { device, gid, qpn, peer, peer_gid, peer_qpn } = &self.ends;
        let ends = [device.is_some(), gid.is_some(), qpn.is_some(), peer.is_some(), peer_gid.is_some()];
        let others =
            [peer_qpn.is_some(), self.writer.host.is_some(), self.writer.rank.is_some(), self.time.is_some()];
        let is_specific = self.shape.meaning.is_specific();
        self.fields.count() - usize::from(self.fields.has("text"))
            + ends.into_iter().chain(others).chain([is_specific]).filter(|&is_known| is_known).count()
    }
}

pub fn begins_record(line: &[u8]) -> bool {
    PREFIX.regex().is_match(line)
        || HEADER.regex().find(line.trim_ascii_start()).is_some_and(|it| it.start() == 0)
}

#[derive(Default)]
pub struct Parser {
    /// The names that have stood clear of any progress bar.
    hosts: HashSet<Name>,
}

impl Parser {
    /// `line` is plain. `is_redrawn` says that it came after a carriage return, as a progress bar does.
    pub fn records<'a>(&mut self, line: &'a [u8], is_redrawn: bool) -> Vec<Record<'a>> {
        let mut headers = HEADER.find_all(line).peekable();
        let prefix = &line[..headers.peek().map_or(line.len(), |header| header.range().start)];
        let prefix_time = iso_time(prefix).or_else(|| c_time(prefix));
        let mut prefix_rank =
            RANK.find_all(prefix).filter_map(|it| it.value("rank").or(it.value("mpi"))).last();

        // The kernel has no header, and PyTorch quotes NCCL's last error without one.
        let mut records =
            Vec::from_iter(record(prefix, Writer { rank: prefix_rank, ..Writer::default() }, prefix_time));
        for record in &mut records {
            let host = KERNEL_HOST.find(prefix).and_then(|it| it.name("host").or(it.name("remote")));
            record.writer.host = record.writer.host.take().or(host.map(|host| short_name(&host).into()));
            record.uptime = UPTIME.find(prefix).and_then(|it| it.value("seconds")).map(Duration::from_secs);
        }
        while let Some(header) = headers.next() {
            let end = headers.peek().map_or(line.len(), |next| next.range().start);
            let host = self.host(&header, line, is_redrawn).or(header.name("ucx_host"));
            let writer = Writer {
                host: host.map(|host| short_name(&host).into()),
                pid: header.value("pid").or(header.value("ucx_pid")).or(header.value("fabric_pid")),
                thread: header.value("thread"),
                rank: header.value("rank").or(header.value("mpi_rank")).or(prefix_rank.take()),
            };
            // The program's own time is exact, but a time with a zone is worth more.
            let time = prefix_time.filter(|time| time.has_zone()).or(header_time(&header)).or(prefix_time);
            records.extend(record(&line[header.range().end..end], writer, time));
        }
        records
    }

    /// NCCL begins a line with its host's name, and a progress bar ends with no newline.
    fn host(&mut self, header: &Fields<'_>, line: &[u8], is_redrawn: bool) -> Option<Name> {
        let (name, start) = (header.name("host")?, header.start_of("host")?);
        let follows_sign = start > 0 && matches!(line[start - 1], b'=' | b'/');
        let begins_with_fraction = name
            .split_once('.')
            .is_some_and(|(whole, rest)| whole.parse::<u64>().is_ok() && rest.contains(char::is_alphabetic));
        let is_after_bar = follows_sign || begins_with_fraction || is_redrawn && start > 0;
        if header.has("stamp") || !is_after_bar {
            if self.hosts.len() < MAX_ROWS && !self.hosts.contains(&name) {
                self.hosts.insert(name.clone());
            }
            return Some(name);
        }
        let endings = (0..name.len()).map(|cut| &name[cut..]);
        let known = endings.filter_map(|ending| self.hosts.get(ending)).next().cloned();
        // Docker names a container with twelve hex digits.
        let is_container = name.len() == 12 && name.bytes().all(|byte| byte.is_ascii_hexdigit());
        let around = start.saturating_sub(4);
        let unit = RATE_END.find(&line[around..]).map(|it| it.range()).filter(|it| around + it.start < start);
        let number = || BAR_END.find(name.as_bytes()).filter(|_| !is_container).map(|it| it.range().end);
        let cut = unit.and_then(|it| (around + it.end).checked_sub(start)).or_else(number).unwrap_or(0);
        known.or(Some(name.get(cut..).filter(|rest| !rest.is_empty()).map_or(name.clone(), Name::from)))
    }
}

static CUES: LazyLock<Vec<Vec<Finder<'static>>>> = LazyLock::new(|| {
    let finder = |cue: &&str| Finder::new(&cue.to_ascii_lowercase()).into_owned();
    SHAPES.iter().map(|shape| shape.cues.iter().map(finder).collect()).collect()
});

/// A pattern is compiled only once a message has its cue.
fn record(message: &[u8], mut writer: Writer, time: Option<LogTime>) -> Option<Record<'_>> {
    let lower = (!message.is_empty()).then(|| message.to_ascii_lowercase())?;
    let cued =
        SHAPES.iter().enumerate().filter(|(row, _)| CUES[*row].iter().any(|cue| cue.find(&lower).is_some()));
    let mut matched = cued.filter_map(|(row, shape)| Some((row, shape, shape.pattern.find(message)?)));
    let (row, shape, fields) =
        matched.find(|(_, it, fields)| it.meaning != Meaning::Completion || status::of(fields).is_some())?;
    let has_ends = matches!(
        shape.meaning,
        Meaning::Failure(_) | Meaning::Completion | Meaning::QueuePair | Meaning::Port
    );
    let cued = DETAILS.iter().filter(|(cue, _)| has_ends && memmem::find(&lower, cue.as_bytes()).is_some());
    let details = Vec::from_iter(cued.filter_map(|(_, pattern)| pattern.find(message)));
    let all = || [&fields].into_iter().chain(&details);
    writer.host =
        writer.host.or_else(|| all().find_map(|it| it.name("host")).map(|host| short_name(&host).into()));
    let ends = all().map(ends::of).fold(Ends::default(), Ends::or);
    Some(Record { shape, row, ends, fields, writer, time, uptime: None })
}

fn utc(time: jiff::Timestamp) -> LogTime {
    LogTime::Utc(Offset::UTC.to_datetime(time))
}

fn header_time(header: &Fields<'_>) -> Option<LogTime> {
    if let Some(stamp) = header.bytes("stamp") {
        return iso_time(stamp);
    } else if let Some(seconds) = header.value("epoch").or(header.value("fabric_epoch")) {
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
    let fields = C_TIME.find(text)?;
    let year = fields.value::<i16>("year");
    let whole = format!("{} {}", fields.text("time")?, year.unwrap_or(LogTime::ANY_YEAR));
    let clock = DateTime::strptime("%b %e %T %Y", whole).ok()?;
    Some(if year.is_some() { LogTime::Local(clock) } else { LogTime::Yearless(clock) })
}
