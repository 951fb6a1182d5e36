//! Hosts, ranks and places in a job's logs, in words.

use rocemon_engine::diagnose::job_log::{Party, Place};

use crate::text::{self, joined, known, listed, listed_up_to, prefixed, when};

pub const MAX_LISTED: usize = 8;

pub fn place(place: &Place) -> String {
    format!("at {}:{}{}", place.file, place.line, known(place.time, |time| format!(" ({time})")))
}

/// `None` if the logs give nothing to call it by.
pub fn own_name(party: &Party) -> Option<String> {
    let address = party.address.or(party.bootstrap_address).map(|address| address.to_string());
    let rank = || (!party.ranks.is_empty()).then(|| ranks(&party.ranks));
    party.host.as_ref().map(|host| host.to_string()).or(address).or_else(rank)
}

fn name(party: &Party) -> String {
    let writer = || party.writer_of.as_ref().map(|file| format!("the host that wrote {file}"));
    own_name(party).or_else(writer).unwrap_or_else(|| "a host that the log does not name".to_owned())
}

/// For the start of a sentence. A host's own name keeps its case.
pub fn subject(party: &Party) -> String {
    let mut name = name(party);
    if party.host.is_none() && party.address.or(party.bootstrap_address).is_none() {
        name[..1].make_ascii_uppercase();
    }
    name
}

/// `gpu-3 (rank 24, mlx5_0, GID 10.1.0.3)`.
pub fn party(party: &Party) -> String {
    let (name, has_host) = (name(party), party.host.is_some());
    let facts = listed([
        Some(ranks(&party.ranks)).filter(|ranks| *ranks != name).unwrap_or_default(),
        known(party.device.as_ref(), |device| device.to_string()),
        known(party.address, |address| match (has_host, address.lid()) {
            (true, None) => format!("GID {address}"),
            (true, Some(lid)) => format!("LID {lid}"),
            (false, None) => "a GID".to_owned(),
            (false, Some(_)) => String::new(),
        }),
        known(party.qpn, |qpn| format!("QP {}", text::qpn(qpn))),
        known(party.bootstrap_address, |address| match has_host || party.address.is_some() {
            true => format!("bootstrap address {address}"),
            false => "a bootstrap address".to_owned(),
        }),
    ]);
    name + &when(!facts.is_empty(), &format!(" ({facts})"))
}

/// `ranks 0-7, 16`, from sorted numbers.
pub fn ranks(ranks: &[u32]) -> String {
    let runs = ranks.chunk_by(|a, b| a.checked_add(1) == Some(*b));
    let runs = runs.map(|run| joined("-", run.iter().take(1).chain(run[1..].last())));
    prefixed(if ranks.len() == 1 { "rank " } else { "ranks " }, &listed_up_to(MAX_LISTED, runs))
}
