//! The severity of a verdict from the wire. Those from a device's counters have theirs in `devices/rules.rs`.

use std::time::Duration;

use super::Verdict;
use crate::model::{Kind, Severity};

const BRIEF_RNR: Duration = Duration::from_secs(1);
pub const LASTING_RNR: Duration = Duration::from_secs(2);

/// `info` cost nothing, `critical` means that a connection is dying or loss is sustained, and the rest is `warning`.
pub fn severity(verdict: &Verdict) -> Severity {
    if let super::Detail::Hang(hang) = verdict.detail {
        return hang.severity;
    }
    // A NAK or a retransmission is proof that does not depend on what the monitor missed.
    let is_unproven = verdict.is_uncertain && verdict.naks == 0 && verdict.retransmitted_packets < 2;
    match verdict.rule.kind {
        Kind::Stall | Kind::FatalNak | Kind::PauseStorm => Severity::Critical,
        Kind::Rnr if verdict.rule.ends_the_connection => Severity::Critical,
        Kind::Loss | Kind::Timeout if verdict.sustained.is_some() => Severity::Critical,
        Kind::Rnr if verdict.time_lost >= LASTING_RNR => Severity::Critical,
        Kind::Rnr if verdict.time_lost < BRIEF_RNR && verdict.sustained.is_none() => Severity::Info,
        Kind::CaptureLoss => Severity::Info,
        Kind::Reorder if verdict.retransmitted_packets == 0 => Severity::Info,
        Kind::Gap if verdict.is_tap_lossy => Severity::Info,
        _ if is_unproven => Severity::Info,
        _ => Severity::Warning,
    }
}

#[cfg(test)]
mod tests {
    use rocemon_common::flow::Role;

    use super::*;
    use crate::collect::verdict::Moment;
    use crate::collect::verdict::rules::all_rules;
    use crate::model::Psn;

    fn of(kind: Kind, change: impl FnOnce(&mut Verdict)) -> Severity {
        let rule = all_rules().find(|rule| rule.kind == kind && !rule.ends_the_connection).unwrap();
        let mut verdict = Verdict::new(rule, Role::Request, Moment::default(), Psn::new(0));
        change(&mut verdict);
        severity(&verdict)
    }

    #[test]
    fn loss_is_a_warning_until_it_is_sustained() {
        assert_eq!(of(Kind::Loss, |_| ()), Severity::Warning);
        assert_eq!(of(Kind::Loss, |it| it.sustained = Some(10)), Severity::Critical);
    }

    #[test]
    fn rnr_grows_with_the_time_it_costs() {
        let lasting = |millis| of(Kind::Rnr, |it| it.time_lost = Duration::from_millis(millis));
        assert_eq!([999, 1000, 2000].map(lasting), [Severity::Info, Severity::Warning, Severity::Critical]);
        assert_eq!(of(Kind::Rnr, |it| it.sustained = Some(20)), Severity::Warning);
    }

    #[test]
    fn what_cost_nothing_is_info() {
        assert_eq!(of(Kind::CaptureLoss, |_| ()), Severity::Info);
        assert_eq!(of(Kind::Reorder, |_| ()), Severity::Info);
        assert_eq!(of(Kind::Reorder, |it| it.retransmitted_packets = 1), Severity::Warning);
        assert_eq!(of(Kind::Gap, |_| ()), Severity::Warning);
        assert_eq!(of(Kind::Gap, |it| it.is_tap_lossy = true), Severity::Info);
    }

    #[test]
    fn an_uncertain_verdict_warns_only_with_proof() {
        assert_eq!(of(Kind::Loss, |it| it.is_uncertain = true), Severity::Info);
        assert_eq!(of(Kind::Loss, |it| (it.is_uncertain, it.naks) = (true, 1)), Severity::Warning);
        assert_eq!(of(Kind::Stall, |it| it.is_uncertain = true), Severity::Critical);
    }
}
