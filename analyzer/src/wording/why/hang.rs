//! A collective that never ended, in words.

use rocemon_engine::diagnose::job_log::{Absence, Hang, Party};

use super::party::{MAX_LISTED, place, ranks};
use crate::text::{self, known, listed_up_to, prefixed, when};

/// The headline, and the reasoning behind it.
pub fn headline(hang: &Hang) -> (String, String) {
    let operation = collective(hang);
    let absent = |parties: &[Party]| {
        let rank =
            |party: &Party| ranks(&party.ranks) + &known(party.host.as_ref(), |host| format!(" on {host}"));
        listed_up_to(MAX_LISTED, parties.iter().map(rank))
            + &when(hang.has_group_ranks, " of the process group")
    };
    match &hang.absence {
        Absence::Missing { ranks } => (
            format!("Look at {}, which never joined {operation}.", absent(ranks)),
            "The flight recorder has that collective from the other ranks only: look at the program, not the network."
                .to_owned(),
        ),
        Absence::Mismatch { ranks } => (
            format!("The call of {operation} on {} does not match that of another rank.", absent(ranks)),
            "The flight recorder found another operation, size, type or state there. It compares each rank with the \
             first, so if it lists nearly all, the odd one is the rank that it leaves out."
                .to_owned(),
        ),
        Absence::Behind { ranks, enqueued } => (
            format!("Look at {}, which never joined {operation}.", absent(ranks)),
            format!(
                "The last collective enqueued there was {}, and none was pending: look at the program, not the \
                 network.",
                if *enqueued < 0 { "none".to_owned() } else { enqueued.to_string() }
            ),
        ),
        Absence::Silent { ranks } => (
            format!("Look at {}, which may never have joined {operation}.", absent(ranks)),
            "The other ranks logged a timeout, and nothing came from there. A log that is missing, or a rank that \
             was killed before it could write, looks the same."
                .to_owned(),
        ),
        Absence::Nobody => (
            format!("Every rank was waiting when {operation} timed out."),
            "The logs cannot tell a stuck network or GPU from ranks that called different collectives.".to_owned(),
        ),
        Absence::Unknown { ranks } => (
            match hang.signalled_by {
                Some(rank) => format!("The job hung: rank {rank} timed out, and the logs do not show which rank held it up."),
                None => format!("The logs do not show which rank held up {operation}."),
            },
            format!(
                "Give the logs of all {}ranks. A rank that logs a timeout was waiting, and is seldom the cause.",
                known(*ranks, |ranks| format!("{ranks} "))
            ),
        ),
    }
}

pub fn details(hang: &Hang) -> Vec<String> {
    let (operation, place) = (collective(hang), place(&hang.place));
    let waiting = prefixed(" Waiting: ", &ranks(&hang.waiting));
    let waiting = waiting.clone() + &when(!waiting.is_empty(), ".");
    let what = match hang.absence {
        _ if hang.waited_s > 0.0 => format!(
            "Watchdog: {operation} timed out {place}, so the hang began {} before that.{waiting}",
            text::whole_seconds(hang.waited_s as u64),
        ),
        Absence::Missing { .. } | Absence::Mismatch { .. } => format!("Flight recorder: {place}."),
        _ => format!("Watchdog: the ranks here were told of a timeout {place}.{waiting}"),
    };
    let group =
        "PyTorch before 2.2 numbers ranks within their process group, which may not be the whole job.";
    vec![what, when(hang.has_group_ranks, group)]
}

fn collective(hang: &Hang) -> String {
    match (&*hang.operation, hang.sequence) {
        ("", ..0) => "a collective".to_owned(),
        ("", sequence) => format!("collective {sequence}"),
        (operation, ..0) => operation.to_owned(),
        (operation, sequence) => format!("{operation} {sequence}"),
    }
}
