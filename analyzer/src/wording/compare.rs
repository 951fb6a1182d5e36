//! What `compare` says of two runs, besides its table.

use crate::text::{count, plural};

pub fn summary(changes: usize, good: &str, bad: &str) -> String {
    match changes {
        0 => format!("There is no significant change from {good} to {bad}."),
        count => format!("{} from {good} to {bad}.", plural(count as u64, "change")),
    }
}

pub fn unsure(run: &str, headline: &str) -> String {
    format!("{run} may not show all that went wrong. {headline}")
}

pub fn no_steps(run: &str, has_timing: bool) -> String {
    match has_timing {
        true => format!("{run} shows no job with steps, so step time is not compared."),
        false => {
            format!("{run} is from a release that timed no jobs. To compare step time, give its capture.")
        }
    }
}

pub fn fault_rate(per_packet: f64) -> String {
    if per_packet == 0.0 {
        "none".to_owned()
    } else {
        format!("1 in {} packets", count(per_packet.recip().round() as u64))
    }
}
