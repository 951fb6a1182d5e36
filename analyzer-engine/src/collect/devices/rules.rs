//! The rules that turn a port's counters and state into a verdict. Each has a row in `docs/endpoints.md`.

use super::completions;
use super::counters::Rises;
use super::meaning::Meaning::{self, *};
use crate::model::Kind;
use crate::model::Severity::{self, Critical, Info, Warning};

#[derive(Debug, PartialEq, Eq)]
pub struct DeviceRule {
    pub name: &'static str,
    pub kind: Kind,
    /// The counters that it rests on, if any.
    pub meaning: Option<Meaning>,
    /// Whether this host should have got the harmed data. Otherwise it sent it, or the fault has no direction.
    pub is_receiver: bool,
    /// At first, and once it is sustained.
    pub severity: [Severity; 2],
}

impl DeviceRule {
    /// Whether a tap sees the same fault, and knows more of it. It cannot see why the NIC dropped a packet.
    pub(super) fn shows_on_the_wire(&self) -> bool {
        matches!(self.kind, Kind::Loss | Kind::Timeout | Kind::Stall | Kind::Rnr | Kind::FatalNak)
            && !matches!(self.meaning, Some(BadIcrc | BadCrc | Discarded))
    }
}

const fn sending(name: &'static str, kind: Kind, meaning: Meaning, severity: [Severity; 2]) -> DeviceRule {
    DeviceRule { name, kind, meaning: Some(meaning), is_receiver: false, severity }
}

const fn receiving(name: &'static str, kind: Kind, meaning: Meaning, severity: [Severity; 2]) -> DeviceRule {
    DeviceRule { is_receiver: true, ..sending(name, kind, meaning, severity) }
}

const fn of_state(name: &'static str, kind: Kind, severity: Severity) -> DeviceRule {
    DeviceRule { name, kind, meaning: None, is_receiver: false, severity: [severity; 2] }
}

pub static PORT_DOWN: DeviceRule = of_state("port-left-active", Kind::PortDown, Critical);
pub static NO_RESPONSE: DeviceRule = of_state("port-gets-no-response", Kind::Stall, Critical);
pub static QP_FAILED: DeviceRule = of_state("qp-failed", Kind::QpError, Critical);
pub static QP_STAYS_IN_ERROR: DeviceRule = of_state("qp-stays-in-error", Kind::QpError, Warning);
pub static QP_ONLY_FLUSHED: DeviceRule = of_state("qp-only-flushed", Kind::QpError, Info);
pub static SENDS_PAUSE_STORM: DeviceRule =
    receiving("counter-pause-storm-sent", Kind::PauseStorm, MicrosecondsPausing, [Critical; 2]);
pub static GETS_PAUSE_STORM: DeviceRule =
    sending("counter-pause-storm-received", Kind::PauseStorm, MicrosecondsPaused, [Critical; 2]);
pub static PAUSES_OFTEN: DeviceRule =
    receiving("counter-pausing", Kind::PauseStorm, MicrosecondsPausing, [Warning; 2]);
pub static IS_PAUSED_OFTEN: DeviceRule =
    sending("counter-paused", Kind::PauseStorm, MicrosecondsPaused, [Warning; 2]);

/// The first that holds decides, and the other counters that rose are its details.
static BY_COUNTER: [DeviceRule; 18] = [
    sending("counter-link-downed", Kind::PortDown, LinkDowned, [Critical; 2]),
    sending("counter-retry-exceeded", Kind::Stall, RetryExceeded, [Critical; 2]),
    sending("counter-rnr-retry-exceeded", Kind::Rnr, RnrRetryExceeded, [Critical; 2]),
    sending("counter-fatal-nak-received", Kind::FatalNak, FatalNakReceived, [Critical; 2]),
    receiving("counter-fatal-nak-sent", Kind::FatalNak, FatalNakSent, [Critical; 2]),
    receiving("counter-bad-icrc", Kind::Loss, BadIcrc, [Warning, Critical]),
    receiving("counter-bad-crc", Kind::Loss, BadCrc, [Warning, Critical]),
    sending("counter-sequence-nak", Kind::Loss, SequenceNakReceived, [Warning, Critical]),
    receiving("counter-out-of-sequence", Kind::Loss, OutOfSequence, [Warning, Critical]),
    receiving("counter-discard", Kind::Loss, Discarded, [Warning, Critical]),
    sending("counter-ack-timeout", Kind::Timeout, AckTimeout, [Warning, Critical]),
    sending("counter-retransmission", Kind::Timeout, Retransmission, [Warning, Critical]),
    receiving("counter-duplicate", Kind::Timeout, DuplicateRequest, [Warning; 2]),
    sending("counter-link-error", Kind::NicError, LinkError, [Warning; 2]),
    sending("counter-completion-error", Kind::NicError, CompletionError, [Warning; 2]),
    sending("counter-other-error", Kind::NicError, OtherError, [Warning; 2]),
    sending("counter-rnr-received", Kind::Rnr, RnrNakReceived, [Info, Warning]),
    receiving("counter-rnr-sent", Kind::Rnr, RnrNakSent, [Info, Warning]),
];

#[cfg(test)]
pub fn all() -> impl Iterator<Item = &'static DeviceRule> {
    let of_states = [&PORT_DOWN, &NO_RESPONSE, &QP_FAILED, &QP_STAYS_IN_ERROR, &QP_ONLY_FLUSHED];
    let of_pauses = [&SENDS_PAUSE_STORM, &GETS_PAUSE_STORM, &PAUSES_OFTEN, &IS_PAUSED_OFTEN];
    of_states.into_iter().chain(of_pauses).chain(&BY_COUNTER)
}

/// The rules that hold, in their order. `earlier` are the rises of the reading before, since a cause and its effect may
/// fall on either side of one.
pub(super) fn classify(
    rises: &Rises,
    earlier: &Rises,
    has_failed_completions: bool,
) -> impl Iterator<Item = &'static DeviceRule> {
    let stands_alone = move |meaning: Meaning| {
        (rises.of(meaning) > 0 || meaning == CompletionError && has_failed_completions)
            && meaning.follows_from().iter().all(|&it| rises.of(it) == 0 && earlier.of(it) == 0)
    };
    BY_COUNTER.iter().filter(move |rule| rule.meaning.is_some_and(stands_alone))
}

/// The faults that the rises of a whole run show, without what only follows from another or is no fault.
pub fn faults_in<'a>(rises: impl Iterator<Item = (&'a str, u64)>) -> Vec<Meaning> {
    let rises =
        Rises(rises.filter_map(|(name, rise)| Some((name.into(), Meaning::of(name)?, rise))).collect());
    classify(&rises, &rises, completions::excess(&rises) > 0).filter_map(|rule| rule.meaning).collect()
}
