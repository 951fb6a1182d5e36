//! The ordered table of rules. The first whose condition holds gives an episode its verdict.
//!
//! To add a rule, put it in [`RULES`] above the rules that it must win over, and give it a case in this file's test
//! and a row in `docs/verdicts.md`. `docs/architecture.md` says how to add a fact and a scenario. Then run both:
//!
//! - `cargo test -p rocemon-engine`, which fails until the rule has its case;
//! - `cargo test -p rocemon --test engine`, which fails until it has its row, and runs the scenarios and simulations.

use rocemon_common::wire::Syndrome;

use crate::model::{Cause, Kind, Side};

/// All that the rules know of an episode. `recovery` gathers it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Facts {
    pub sighting: Sighting,
    pub reaction: Reaction,
    pub policy: Policy,
    pub sender_fault: Option<SenderFault>,
    /// The receiver answered both the packet and its retransmission.
    pub was_answered_twice: bool,
    /// After a NAK, the sender has sent nothing for longer than it would wait to retry.
    pub has_given_up: bool,
    /// Present once one PSN has been retransmitted again and again with no progress.
    pub stall: Option<Stall>,
}

/// What the tap saw of the packet in question, when that was first sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sighting {
    Seen,
    /// There was a PSN gap in its place.
    Missing,
    /// It lies in a gap that begins with several packets which the receiver did get.
    AmongMirrorMisses,
    /// There was a gap, which it filled before anyone asked for it.
    Late,
    /// It came late, on a flow where that is usual.
    Overtaken,
    /// It came with its payload cut off by a switch.
    Trimmed,
    /// The sender fell silent inside a message, and much later went on with this packet.
    AfterSilence,
    /// There was a gap, but the monitor was not watching the interface for part of it.
    Unwatched,
    /// The tap does not see that direction, or began to later.
    #[default]
    Unknown,
}

/// What the two ends did about it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reaction {
    #[default]
    None,
    Nak(Syndrome),
    /// The sender retransmitted sooner than any timer fires, so a NAK or an implied NAK made it.
    PromptRetransmission,
    /// The sender retransmitted after a silence.
    TimerRetransmission,
    /// A READ response was retransmitted, so the requester had issued the READ again.
    ReadReissued,
    /// An ACK covered the PSN, with no NAK before it.
    Acknowledged,
    /// The traffic went on, and nobody asked for the PSN.
    TrafficWentOn,
}

/// How the sender recovers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Policy {
    /// So far it has retransmitted little more than was asked for.
    #[default]
    SelectiveRepeat,
    /// It retransmits everything from the PSN on, because its receiver drops whatever comes out of order.
    GoBackN,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SenderFault {
    OpcodeSequence,
    PsnReused,
    /// It counts a READ's PSNs by another path MTU than the responder.
    PathMtu,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stall {
    /// Whether the peer has sent anything to anyone since. `None` if the tap never sees it send.
    pub is_peer_heard: Option<bool>,
    /// It is stuck on the flow's first large packet, and smaller ones had got through.
    pub only_large_packets_fail: bool,
    /// It is stuck on the flow's first packet, and the peer has asked for a PSN that nobody has sent.
    pub expects_another_psn: bool,
}

#[derive(Debug)]
pub struct Rule {
    /// The incident's `rule`.
    pub name: &'static str,
    pub kind: Kind,
    pub side: Option<Side>,
    pub cause: Option<Cause>,
    /// The connection fails, which it does not with every incident of this kind.
    pub ends_the_connection: bool,
    condition: fn(&Facts) -> bool,
}

impl Rule {
    const fn new(name: &'static str, kind: Kind, condition: fn(&Facts) -> bool) -> Self {
        Self { name, kind, side: None, cause: None, ends_the_connection: false, condition }
    }

    /// For an incident that is no episode of a PSN space, and so is not chosen from [`RULES`].
    const fn direct(name: &'static str, kind: Kind) -> Self {
        Self::new(name, kind, |_| false)
    }

    const fn side(self, side: Side) -> Self {
        Self { side: Some(side), ..self }
    }

    const fn cause(self, cause: Cause) -> Self {
        Self { cause: Some(cause), ..self }
    }

    const fn ending_the_connection(self) -> Self {
        Self { ends_the_connection: true, ..self }
    }
}

/// Section numbers are those of the InfiniBand Architecture Specification, volume 1.
static RULES: &[Rule] = &[
    // A responder checks the order of First, Middle and Last packets.
    Rule::new("opcode-sequence", Kind::Protocol, |it| it.sender_fault == Some(SenderFault::OpcodeSequence)),
    Rule::new("psn-reused", Kind::Protocol, |it| it.sender_fault == Some(SenderFault::PsnReused)),
    Rule::new("path-mtu-mismatch", Kind::Protocol, |it| it.sender_fault == Some(SenderFault::PathMtu))
        .cause(Cause::Mtu),
    Rule::new("rnr-retries-exceeded", Kind::Rnr, |it| {
        it.nak().is_some_and(Syndrome::is_rnr) && it.has_given_up
    })
    .ending_the_connection(),
    // 9.7.5.2.8: an RNR NAK is the receiver's doing, so the retransmissions that follow it are no loss.
    Rule::new("rnr-nak", Kind::Rnr, |it| it.nak().is_some_and(Syndrome::is_rnr)),
    Rule::new("fatal-nak", Kind::FatalNak, |it| it.nak().is_some_and(Syndrome::is_fatal)),
    Rule::new("stall-on-wrong-psn", Kind::Stall, |it| it.stalls(|stall| stall.expects_another_psn))
        .cause(Cause::PsnMismatch),
    Rule::new("stall-on-large-packets", Kind::Stall, |it| it.stalls(|stall| stall.only_large_packets_fail))
        .cause(Cause::Mtu),
    Rule::new("stall-peer-heard", Kind::Stall, |it| it.stalls(|stall| stall.is_peer_heard == Some(true)))
        .cause(Cause::Path),
    Rule::new("stall-peer-silent", Kind::Stall, |it| it.stalls(|stall| stall.is_peer_heard == Some(false)))
        .cause(Cause::PeerSilent),
    Rule::new("stall-peer-unseen", Kind::Stall, |it| it.stall.is_some()),
    Rule::new("late-packet", Kind::Reorder, |it| it.sighting == Sighting::Late),
    Rule::new("sprayed-to-go-back-n", Kind::Reorder, |it| {
        it.sighting == Sighting::Overtaken && it.policy == Policy::GoBackN && it.nak().is_some()
    }),
    Rule::new("trimmed-then-nak", Kind::Loss, |it| it.sighting == Sighting::Trimmed && it.nak().is_some())
        .side(Side::BeforeTap)
        .cause(Cause::Trimmed),
    Rule::new("tail-of-message", Kind::Loss, |it| it.sighting == Sighting::AfterSilence)
        .side(Side::BeforeTap),
    Rule::new("nak-among-mirror-misses", Kind::Loss, |it| it.sighting == Sighting::AmongMirrorMisses),
    // 9.7.5.2: a sequence error NAK names the PSN that the responder expects.
    Rule::new("gap-then-nak", Kind::Loss, |it| it.sighting == Sighting::Missing && it.nak().is_some())
        .side(Side::BeforeTap),
    Rule::new("gap-then-retransmission", Kind::Loss, |it| {
        it.sighting == Sighting::Missing && it.is_retransmitted()
    })
    .side(Side::BeforeTap),
    Rule::new("seen-then-nak", Kind::Loss, |it| it.was_seen() && it.nak().is_some()).side(Side::AfterTap),
    Rule::new("seen-then-retransmission", Kind::Loss, |it| it.was_seen() && it.was_asked_for())
        .side(Side::AfterTap),
    Rule::new("loss-out-of-view", Kind::Loss, |it| {
        it.was_asked_for() || it.sighting == Sighting::Unwatched && it.is_retransmitted()
    }),
    Rule::new("spurious-timeout", Kind::Timeout, |it| {
        it.reaction == Reaction::TimerRetransmission && it.was_answered_twice
    })
    .cause(Cause::Spurious),
    // 9.7.6.1.3: the requester's transport timer.
    Rule::new("ack-timeout", Kind::Timeout, |it| it.reaction == Reaction::TimerRetransmission),
    // 9.7.5.1.2: an ACK covers every PSN before its own.
    Rule::new("gap-acknowledged", Kind::CaptureLoss, |it| it.reaction == Reaction::Acknowledged),
    Rule::new("gap-never-asked-for", Kind::CaptureLoss, |it| it.reaction == Reaction::TrafficWentOn),
];

/// When no rule of the table holds.
static GAP_UNEXPLAINED: Rule = Rule::direct("gap-unexplained", Kind::Gap);
pub static GAP_BETWEEN_TAPS: Rule = Rule::direct("gap-between-taps", Kind::Gap);
pub static CM_REJECT: Rule = Rule::direct("cm-reject", Kind::Rejected);
pub static CM_UNANSWERED: Rule = Rule::direct("cm-unanswered", Kind::ConnectTimeout);
pub static PAUSE_STORM: Rule = Rule::direct("pause-storm", Kind::PauseStorm);
pub static UNANSWERED_WITHOUT_TIMER: Rule = Rule::direct("unanswered-without-timer", Kind::Stall);
pub static ABSENT_RANK: Rule = Rule::direct("absent-rank", Kind::Hang);

pub fn classify(facts: &Facts) -> &'static Rule {
    RULES.iter().find(|rule| (rule.condition)(facts)).unwrap_or(&GAP_UNEXPLAINED)
}

pub fn all_rules() -> impl Iterator<Item = &'static Rule> {
    RULES.iter().chain([
        &GAP_UNEXPLAINED,
        &GAP_BETWEEN_TAPS,
        &CM_REJECT,
        &CM_UNANSWERED,
        &PAUSE_STORM,
        &UNANSWERED_WITHOUT_TIMER,
        &ABSENT_RANK,
    ])
}

impl Facts {
    pub fn new(sighting: Sighting, reaction: Reaction) -> Self {
        Self { sighting, reaction, ..Self::default() }
    }

    fn nak(&self) -> Option<Syndrome> {
        if let Reaction::Nak(syndrome) = self.reaction { Some(syndrome) } else { None }
    }

    fn was_seen(&self) -> bool {
        matches!(self.sighting, Sighting::Seen | Sighting::Overtaken)
    }

    /// The receiver showed that it lacked the packet, whether or not the tap saw how.
    fn was_asked_for(&self) -> bool {
        matches!(self.reaction, Reaction::Nak(_) | Reaction::PromptRetransmission | Reaction::ReadReissued)
    }

    fn is_retransmitted(&self) -> bool {
        self.was_asked_for() || self.reaction == Reaction::TimerRetransmission
    }

    fn stalls(&self, condition: impl FnOnce(Stall) -> bool) -> bool {
        self.stall.is_some_and(condition)
    }
}

#[cfg(test)]
mod tests {
    use Reaction::{
        Acknowledged, Nak, PromptRetransmission, ReadReissued, TimerRetransmission, TrafficWentOn,
    };
    use Sighting::{AfterSilence, Late, Missing, Overtaken, Seen, Trimmed, Unknown, Unwatched};

    use super::*;

    const SEQUENCE_NAK: Reaction = Nak(Syndrome::SEQUENCE_ERROR);

    fn fault(fault: SenderFault) -> Facts {
        Facts { sender_fault: Some(fault), ..Facts::default() }
    }

    fn stall(is_peer_heard: Option<bool>, only_large_packets_fail: bool) -> Facts {
        let stall = Stall { is_peer_heard, only_large_packets_fail, ..Stall::default() };
        Facts { stall: Some(stall), ..Facts::new(Missing, SEQUENCE_NAK) }
    }

    /// Facts, and the rule that must take them.
    fn cases() -> Vec<(Facts, &'static str)> {
        vec![
            (fault(SenderFault::OpcodeSequence), "opcode-sequence"),
            (fault(SenderFault::PsnReused), "psn-reused"),
            (fault(SenderFault::PathMtu), "path-mtu-mismatch"),
            (Facts { has_given_up: true, ..Facts::new(Seen, Nak(Syndrome(0x2e))) }, "rnr-retries-exceeded"),
            (
                Facts {
                    stall: Some(Stall { expects_another_psn: true, ..Stall::default() }),
                    ..Facts::default()
                },
                "stall-on-wrong-psn",
            ),
            (Facts::new(Trimmed, SEQUENCE_NAK), "trimmed-then-nak"),
            (Facts::new(AfterSilence, TimerRetransmission), "tail-of-message"),
            (Facts { was_answered_twice: true, ..Facts::new(Seen, TimerRetransmission) }, "spurious-timeout"),
            (Facts::new(Seen, Nak(Syndrome(0x2e))), "rnr-nak"),
            (Facts::new(Missing, Nak(Syndrome(0x62))), "fatal-nak"),
            (stall(Some(true), true), "stall-on-large-packets"),
            (stall(Some(true), false), "stall-peer-heard"),
            (stall(Some(false), false), "stall-peer-silent"),
            (stall(None, false), "stall-peer-unseen"),
            (Facts::new(Late, Acknowledged), "late-packet"),
            (Facts::new(Late, SEQUENCE_NAK), "late-packet"),
            (
                Facts { policy: Policy::GoBackN, ..Facts::new(Overtaken, SEQUENCE_NAK) },
                "sprayed-to-go-back-n",
            ),
            (Facts::new(Overtaken, SEQUENCE_NAK), "seen-then-nak"),
            (Facts::new(Sighting::AmongMirrorMisses, SEQUENCE_NAK), "nak-among-mirror-misses"),
            (Facts::new(Missing, SEQUENCE_NAK), "gap-then-nak"),
            (Facts::new(Missing, TimerRetransmission), "gap-then-retransmission"),
            (Facts::new(Missing, ReadReissued), "gap-then-retransmission"),
            (Facts::new(Seen, SEQUENCE_NAK), "seen-then-nak"),
            (Facts::new(Seen, PromptRetransmission), "seen-then-retransmission"),
            (Facts::new(Seen, ReadReissued), "seen-then-retransmission"),
            (Facts::new(Unknown, SEQUENCE_NAK), "loss-out-of-view"),
            (Facts::new(Unwatched, TimerRetransmission), "loss-out-of-view"),
            (Facts::new(Seen, TimerRetransmission), "ack-timeout"),
            (Facts::new(Unknown, TimerRetransmission), "ack-timeout"),
            (Facts::new(Missing, Acknowledged), "gap-acknowledged"),
            (Facts::new(Missing, TrafficWentOn), "gap-never-asked-for"),
            (Facts::new(Missing, Reaction::None), "gap-unexplained"),
        ]
    }

    #[test]
    fn each_case_gets_its_rule() {
        for (facts, name) in cases() {
            assert_eq!(classify(&facts).name, name, "{facts:?}");
        }
    }

    #[test]
    fn every_rule_has_a_case() {
        for rule in RULES {
            assert!(cases().iter().any(|&(_, name)| name == rule.name), "add a case for {}", rule.name);
        }
    }
}
