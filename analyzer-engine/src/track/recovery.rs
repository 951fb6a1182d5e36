//! What a fault has cost so far, and whether there is evidence that it is over. Silence is none: a dead host that
//! nobody calls any more has not recovered.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Round;
use super::storage::{self, Limit};
use crate::diagnose::{Assessment, Basis, Finding, Impact, Scope};
use crate::evidence::{INTERVAL, Window};
use crate::model::{Diagnosis, DiagnosisKind, Timestamp};

/// A suspect must be well for this long, so that a fault which comes and goes is one diagnosis.
const HOLD: Duration = Duration::from_secs(60);
/// Clean traffic proves recovery once it would have had so many faults at the earlier rate. A fault that goes on gives
/// such a run once in 20,000 tries. A tenth of that rate may be another cause's.
const EXPECTED_FAULTS: f64 = 10.0;
/// NCCL's last retries are 4.3 s apart. After this long, a stalled QP has given up.
const LAST_RETRY: Duration = Duration::from_secs(10);
/// A link that flaps is unreachable again only once it stays away for longer than a QP can wait.
const LONG_OUTAGE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Course {
    began: Timestamp,
    last_sign: Timestamp,
    faults: u64,
    time_lost_s: f64,
    /// The packets that have crossed the suspect up to the last sign, and since.
    packets: u64,
    packets_since: u64,
    /// The faults that were expected since then, less [`EXPECTED_FAULTS`] for each that came.
    credit: f64,
    /// For how long the suspect has been seen to be well.
    well_s: f64,
    /// Only a switch's reports show it.
    is_reported_only: bool,
    is_stalled: bool,
    /// Of a host that is away: since when.
    away_since: Option<Timestamp>,
    /// A hung job has gone on, on the same connections.
    has_resumed: bool,
    /// Of a slow target.
    limit: Option<Limit>,
    #[serde(skip)]
    restarted: Timestamp,
    #[serde(skip)]
    has_new_sign: bool,
}

impl Course {
    pub fn new(finding: &Finding) -> Self {
        Self { began: finding.began, away_since: Some(finding.began), ..Self::default() }
    }

    pub fn note_restart(&mut self, now: Timestamp) {
        self.restarted = now;
    }

    pub fn period(&self) -> [Timestamp; 2] {
        [self.began, self.last_sign.max(self.began)]
    }

    pub fn has_resumed(&self) -> bool {
        self.has_resumed
    }

    pub fn was_active_since(&self, time: Timestamp) -> bool {
        self.last_sign.max(self.restarted) >= time
    }

    /// True if the finding has a later sign than any before.
    pub fn note_sign(&mut self, finding: &Finding) -> bool {
        self.has_new_sign = finding.last > self.last_sign;
        self.limit = Limit::of(&finding.basis).map(|found| self.limit.unwrap_or(found));
        self.is_reported_only = matches!(finding.basis, Basis::Drops(_));
        // Loss has its signs in the faults themselves, which tell a fault that goes on from a stray one.
        if !matches!(finding.basis, Basis::Loss(_)) || self.last_sign == Timestamp(0) {
            self.last_sign = self.last_sign.max(finding.last);
        }
        self.has_new_sign
    }

    /// Takes what new evidence shows of the suspect. True once it has recovered.
    #[expect(clippy::too_many_arguments, reason = "each kind has its own evidence of recovery")]
    pub fn follow(
        &mut self,
        diagnosis: &mut Diagnosis,
        scope: &Scope,
        impact: Impact,
        is_found: bool,
        assessment: &Assessment,
        window: &Window,
        round: &Round<'_>,
    ) -> bool {
        let (fresh, has_new_sign) = (round.fresh, std::mem::take(&mut self.has_new_sign));
        self.faults += impact.faults;
        let is_in_use = impact.packets > 0;
        // Of the time that has just passed: whether it has shown a sign, and whether it could have.
        let (has_sign, is_watched, is_proven) = match diagnosis.kind {
            DiagnosisKind::HungRank => return !is_found && self.has_rank_returned(scope, assessment, round),
            DiagnosisKind::Unreachable | DiagnosisKind::LinkFlap => {
                (!self.has_host_returned(diagnosis, scope, impact, window, round.now), true, true)
            }
            DiagnosisKind::Pause => {
                (has_new_sign, fresh.coverage.packets + fresh.coverage.sflow_datagrams > 0, !is_found)
            }
            _ if self.is_reported_only => {
                (has_new_sign, fresh.coverage.sflow_datagrams > 0 || is_in_use, !round.is_last)
            }
            DiagnosisKind::LossyLink | DiagnosisKind::LossyPath | DiagnosisKind::LossyClass => {
                (self.weigh_loss(impact), true, self.credit >= EXPECTED_FAULTS)
            }
            DiagnosisKind::SlowRank | DiagnosisKind::SlowLink => {
                let is_judged = |host| {
                    let is_running = |job: &crate::diagnose::Job| {
                        round.now.since(job.last_data) < HOLD && job.last_data > self.last_sign
                    };
                    assessment.jobs.iter().any(|job| is_running(job) && job.judged.contains(host))
                };
                (has_new_sign, !is_found && scope.senders.iter().any(is_judged), !is_found)
            }
            DiagnosisKind::HungTarget | DiagnosisKind::SlowTarget => {
                let hosts = &diagnosis.addresses;
                let exceeded = self.limit.and_then(|limit| limit.last_exceeded(hosts, window));
                self.last_sign = self.last_sign.max(exceeded.unwrap_or_default());
                let is_working = storage::has_completed(hosts, self.limit, self.last_sign, fresh);
                (has_new_sign || exceeded.is_some(), is_working, !is_found)
            }
            DiagnosisKind::Congestion => {
                (has_new_sign, true, !is_found && self.note_use(impact, has_new_sign))
            }
        };
        if has_sign {
            self.well_s = 0.0;
        } else if is_watched {
            self.well_s += fresh.length().min(HOLD).as_secs_f64();
        }
        is_proven && !has_sign && (self.well_s >= HOLD.as_secs_f64() || round.is_last && self.well_s > 0.0)
    }

    /// Whether traffic has come since the last sign.
    fn note_use(&mut self, impact: Impact, has_sign: bool) -> bool {
        self.packets_since = if has_sign { 0 } else { self.packets_since + impact.packets };
        self.packets_since > 0
    }

    /// True if the loss goes on.
    fn weigh_loss(&mut self, impact: Impact) -> bool {
        self.time_lost_s += impact.time_lost_ns as f64 / 1e9;
        self.packets_since += impact.packets;
        let rate = (self.faults - impact.faults) as f64 / self.packets.max(1) as f64;
        self.credit = (self.credit + rate * impact.packets as f64).min(3.0 * EXPECTED_FAULTS);
        self.credit -= EXPECTED_FAULTS * impact.faults as f64;
        let goes_on = self.credit < 0.0;
        if goes_on {
            self.packets += std::mem::take(&mut self.packets_since);
            (self.credit, self.last_sign) = (0.0, self.last_sign.max(impact.last_fault));
        }
        goes_on
    }

    /// Also turns the diagnosis from one kind of outage into the other.
    fn has_host_returned(
        &mut self,
        diagnosis: &mut Diagnosis,
        scope: &Scope,
        impact: Impact,
        window: &Window,
        now: Timestamp,
    ) -> bool {
        if impact.last_stall != Timestamp(0) {
            (self.last_sign, self.is_stalled) = (self.last_sign.max(impact.last_stall), impact.is_stalled);
        }
        let is_back = |host: &&_| {
            window
                .hosts()
                .get(*host)
                .is_some_and(|it| it.last_progress > self.last_sign && it.port.is_down.get() != Some(&true))
        };
        let (back, all) = (scope.hosts().filter(is_back).count(), scope.hosts().count());
        let has_returned = 2 * back > all && (!self.is_stalled || now.since(self.last_sign) >= LAST_RETRY);
        if !has_returned {
            let since = *self.away_since.get_or_insert(self.last_sign);
            if now.since(since) >= LONG_OUTAGE {
                diagnosis.kind = DiagnosisKind::Unreachable;
            }
        } else if let Some(since) = self.away_since.take() {
            // If its connections had given up, it was back no sooner than now.
            self.last_sign = if self.is_stalled { now } else { self.last_sign };
            self.time_lost_s += self.last_sign.since(since).as_secs_f64();
            (diagnosis.kind, self.is_stalled) = (DiagnosisKind::LinkFlap, false);
        }
        has_returned || self.away_since.is_none()
    }

    fn has_rank_returned(&mut self, scope: &Scope, assessment: &Assessment, round: &Round<'_>) -> bool {
        let is_of_a_job = |ends| assessment.jobs.iter().any(|job| job.edges.contains(ends));
        let edges = round
            .fresh
            .edges
            .iter()
            .filter(|(ends, _)| scope.senders.contains(&ends[0]) && is_of_a_job(*ends));
        let returns = edges.filter_map(|(_, edge)| Some((edge.bursts.first()?.start(), edge.newest_flow)));
        let Some((time, newest_flow)) = returns.filter(|&(time, _)| time > self.began).min() else {
            return false;
        };
        (self.last_sign, self.has_resumed) = (time, newest_flow <= self.began);
        true
    }

    /// The figures of a finding are those of one window. These are of its whole life.
    pub fn add_cost(&self, diagnosis: &mut Diagnosis, now: Timestamp) {
        let [began, last] = self.period();
        let length_s = last.since(began).as_secs_f64();
        diagnosis.time_lost_s = match diagnosis.kind {
            DiagnosisKind::HungRank => {
                diagnosis.incidents = u64::from(!diagnosis.workers.is_empty());
                if diagnosis.ended.is_some() { length_s } else { now.since(began).as_secs_f64() }
            }
            DiagnosisKind::Unreachable | DiagnosisKind::LinkFlap => {
                diagnosis.incidents = diagnosis.incidents.max(self.faults);
                self.time_lost_s + self.away_since.map_or(0.0, |since| now.since(since).as_secs_f64())
            }
            DiagnosisKind::LossyLink | DiagnosisKind::LossyPath | DiagnosisKind::LossyClass => {
                diagnosis.incidents = diagnosis.incidents.max(self.faults);
                // One timeout is not most of the time.
                diagnosis.cost_share =
                    Some((self.time_lost_s / length_s.max(INTERVAL.as_secs_f64())).min(1.0));
                self.time_lost_s
            }
            DiagnosisKind::HungTarget => length_s,
            _ => diagnosis.cost_share.unwrap_or(0.0) * length_s,
        };
    }
}
