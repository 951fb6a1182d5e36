//! Storage targets, and what is wrong with them.

use std::time::Duration;

use rocemon_engine::diagnose::storage::{HungTarget, SlowTarget, Yardstick};

use super::diagnosis::{Sentences, suspects};
use crate::model::{CommandKind, Diagnosis, Latency, StorageProtocol, StorageTarget};
use crate::text::{duration, known, listed_up_to, micros, plural, when};

pub fn protocol(protocol: StorageProtocol) -> &'static str {
    match protocol {
        StorageProtocol::Nvme => "NVMe",
        StorageProtocol::Nfs => "NFS",
    }
}

/// Empty if there were no samples.
pub fn median(latency: Option<Latency>) -> String {
    known(latency, |it| micros(it.median_us))
}

pub fn median_of(target: &StorageTarget, kind: CommandKind) -> String {
    median(target.by_kind.get(&kind).and_then(|it| it.summary))
}

pub(super) fn unanswered(target: &str, commands: u64) -> String {
    format!(
        "Storage target {target} has left {} unanswered for over 5 s. The tap does not show whether it or the network is the cause.",
        plural(commands, "command")
    )
}

fn time(length: Duration) -> String {
    duration(length.as_secs_f64())
}

pub(super) fn slow(diagnosis: &Diagnosis, slow: &SlowTarget) -> Sentences {
    let (target, name) = (suspects(diagnosis), protocol(slow.protocol));
    let command = match slow.kind {
        CommandKind::Read => "read",
        CommandKind::Write => "write",
        CommandKind::Other => "call",
    };
    let yardstick = match slow.yardstick {
        Yardstick::Past(usual) => format!("It took {} before, under a like load.", time(usual)),
        Yardstick::Peers(usual) => format!("The usual {name} target here takes {}.", time(usual)),
        Yardstick::AnyDisk => {
            format!("A working disk takes less than {}, even with a full queue.", time(slow.limit))
        }
    };
    let split = format!(
        "At the median of {}, the ACK and the data take {}. The rest is spent in the target.",
        plural(slow.samples, &format!("sampled {command}")),
        time(slow.network_time)
    );
    Sentences {
        summary: format!(
            "{name} target {target} is slow: it holds a {command} for {}, and the network is not the cause.",
            time(slow.target_time)
        ),
        evidence: vec![split, yardstick],
        next_step: format!(
            "On {target}, run `iostat -x 1`. If a disk is as slow there, check its queue, its SMART log and any rebuild. \
             If none is, check the CPU load of the target's threads."
        ),
    }
}

pub(super) fn hung(diagnosis: &Diagnosis, hung: &HungTarget) -> Sentences {
    let (target, name) = (suspects(diagnosis), protocol(hung.protocol));
    let held = format!(
        "At least {} from {} had waited for over 5 s, with nothing on its way in either direction.",
        plural(hung.commands, "command"),
        listed_up_to(3, &hung.initiators)
    );
    let life = match (hung.is_alive, hung.completes_others) {
        (true, true) => "It completes other commands, so one of its disks or threads is stuck.",
        (true, false) => "It has been heard since, so its host and its link were up.",
        (false, _) => "Nothing has been asked of it since, so it may also have died or been cut off.",
    };
    Sentences {
        summary: format!(
            "{name} target {target} is hung{}: it acknowledged commands, and has not completed them.",
            when(!hung.is_alive, " or gone")
        ),
        evidence: vec![held, life.to_owned()],
        next_step: format!(
            "{}On {target}, look in the kernel log for I/O timeouts and blocked tasks, and in `/sys/block/*/inflight` \
             for the disk that holds them.",
            when(!hung.is_alive, &format!("Check that {target} is up. "))
        ),
    }
}
