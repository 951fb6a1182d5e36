//! CM requests that are repeated, and get no answer of any kind.

use std::collections::BTreeMap;
use std::time::Duration;

use rocemon_common::probe::SetupHeader;

use crate::model::Timestamp;

/// A request that comes again sooner is the mirror's copy.
const MIN_TIMEOUT: Duration = Duration::from_millis(10);

struct Request {
    first: SetupHeader,
    last: Timestamp,
    repeats: u32,
}

/// By the connection's ID. It holds no more than the table of connections does.
#[derive(Default)]
pub struct Unanswered(BTreeMap<u64, Request>);

impl Unanswered {
    pub fn note_request(&mut self, id: u64, header: &SetupHeader) {
        let time = Timestamp(header.time);
        let request = self.0.entry(id).or_insert(Request { first: *header, last: time, repeats: 0 });
        if time.since(request.last) >= MIN_TIMEOUT {
            (request.last, request.repeats) = (time, request.repeats + 1);
        }
    }

    pub fn forget(&mut self, id: u64) {
        self.0.remove(&id);
    }

    /// Removes those whose client has given up, or is still repeating itself when the input ends.
    pub fn take_failed(&mut self, now: Timestamp, is_final: bool) -> Vec<(u64, SetupHeader)> {
        let has_failed = |_: &u64, it: &mut Request| {
            let timeout = it.last.since(Timestamp(it.first.time)).checked_div(it.repeats);
            timeout.is_some_and(|timeout| now.since(it.last) > 2 * timeout) || is_final && it.repeats >= 2
        };
        self.0.extract_if(.., has_failed).map(|(id, request)| (id, request.first)).collect()
    }
}
