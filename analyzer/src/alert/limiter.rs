//! Rate limits for live alerts. Nothing is forgotten: what is held back is counted in a later alert, and when
//! none comes, the newest one held goes out itself with the count.

use std::time::{Duration, Instant};

use foldhash::HashMap;

use crate::model::{Address, Qpn, Settled};

const MINUTE: Duration = Duration::from_secs(60);

/// How many flows have a limit of their own. Further ones meet only the overall limit.
const MAX_FLOWS: usize = 4096;

/// Alerts a minute, which may all come at once. Zero is no limit.
#[derive(Clone, Copy)]
pub struct Limits {
    pub overall: u32,
    pub per_flow: u32,
}

/// An alert that goes out, and how many were folded into it.
pub type Passed = (Settled, u64);

/// The limits of one severity. Each has its own, so that a storm of warnings cannot hide a critical alert.
pub struct Limiter {
    overall: Bucket,
    flows: HashMap<(Address, Address, Option<Qpn>, Option<u32>), Bucket>,
    /// Alerts that will never go out themselves.
    pub folded: u64,
}

/// A token bucket, kept as the time at which it is full again, and what waits behind it.
struct Bucket {
    full_at: Instant,
    newest: Option<Settled>,
    waiting: u64,
}

impl Bucket {
    fn new(now: Instant) -> Self {
        Self { full_at: now, newest: None, waiting: 0 }
    }

    fn has_token(&self, limit: u32, now: Instant) -> bool {
        limit == 0 || self.full_at + MINUTE / limit <= now + MINUTE
    }

    /// Keeps `alert` as the newest. Returns 1 if it replaces another, which is then only counted, and otherwise 0.
    fn hold(&mut self, alert: Settled) -> u64 {
        self.waiting += 1;
        self.newest.replace(alert).is_some().into()
    }

    /// Spends a token, and returns how many were waiting.
    fn pass(&mut self, limit: u32, now: Instant, folded: &mut u64) -> u64 {
        self.full_at = self.full_at.max(now) + MINUTE.checked_div(limit).unwrap_or_default();
        *folded += u64::from(self.newest.take().is_some());
        std::mem::take(&mut self.waiting)
    }

    fn release(&mut self, limit: u32, now: Instant) -> Option<Passed> {
        let alert = self.newest.take()?;
        Some((alert, self.pass(limit, now, &mut 0) - 1))
    }
}

impl Limiter {
    pub fn new(now: Instant) -> Self {
        Self { overall: Bucket::new(now), flows: HashMap::default(), folded: 0 }
    }

    pub fn admit(&mut self, alert: Settled, limits: Limits, now: Instant) -> Option<Passed> {
        let key = (alert.incident.src, alert.incident.dst, alert.incident.qpn, alert.incident.vni);
        let empty = match self.flows.get_mut(&key) {
            Some(flow) if !flow.has_token(limits.per_flow, now) => Some(flow),
            _ => Some(&mut self.overall).filter(|overall| !overall.has_token(limits.overall, now)),
        };
        if let Some(bucket) = empty {
            self.folded += bucket.hold(alert);
            return None;
        }
        let mut folded = self.overall.pass(limits.overall, now, &mut self.folded);
        if self.flows.len() < MAX_FLOWS || self.flows.contains_key(&key) {
            let flow = self.flows.entry(key).or_insert_with(|| Bucket::new(now));
            folded += flow.pass(limits.per_flow, now, &mut self.folded);
        }
        Some((alert, folded))
    }

    /// The held alerts that the limits now have room for.
    pub fn release(&mut self, limits: Limits, now: Instant) -> Vec<Passed> {
        let mut passed = Vec::new();
        self.flows.retain(|_, flow| {
            if flow.has_token(limits.per_flow, now)
                && self.overall.has_token(limits.overall, now)
                && let Some((alert, folded)) = flow.release(limits.per_flow, now)
            {
                passed.push((alert, folded + self.overall.pass(limits.overall, now, &mut self.folded)));
            }
            flow.full_at > now || flow.newest.is_some()
        });
        if self.overall.has_token(limits.overall, now) {
            passed.extend(self.overall.release(limits.overall, now));
        }
        passed
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use rand::rngs::SmallRng;
    use rand::{Rng, SeedableRng};

    use super::*;
    use crate::model::Incident;

    const LIMITS: Limits = Limits { overall: 6, per_flow: 2 };
    const UNLIMITED: Limits = Limits { overall: 0, per_flow: 0 };

    fn on(qpn: u32) -> Settled {
        Settled {
            diagnosis: None,
            incident: Arc::new(Incident { qpn: Some(qpn.into()), ..Incident::default() }),
            headers: vec![],
        }
    }

    #[test]
    fn a_noisy_flow_is_folded_into_its_own_next_alert_and_hides_no_other() {
        let start = Instant::now();
        let mut limiter = Limiter::new(start);
        let mut admit = |qpn, now| limiter.admit(on(qpn), LIMITS, now).map(|(_, folded)| folded);
        assert_eq!([1, 1, 1, 1, 1].map(|qpn| admit(qpn, start)), [Some(0), Some(0), None, None, None]);
        assert_eq!(admit(2, start), Some(0));
        assert_eq!(admit(1, start + MINUTE / 2), Some(3));
    }

    #[test]
    fn the_end_of_a_storm_is_told_even_if_nothing_follows() {
        let start = Instant::now();
        let mut limiter = Limiter::new(start);
        assert_eq!((0..100).filter_map(|qpn| limiter.admit(on(qpn), LIMITS, start)).count(), 6);
        assert!(limiter.release(LIMITS, start + MINUTE / 7).is_empty());
        let [(newest, folded)] = &limiter.release(LIMITS, start + MINUTE / 6)[..] else { panic!() };
        assert_eq!((newest.incident.qpn, *folded), (Some(99.into()), 93));
    }

    #[test]
    fn every_alert_goes_out_or_is_counted_in_one_that_does() {
        for seed in 0..50 {
            let mut random = SmallRng::seed_from_u64(seed);
            let start = Instant::now();
            let (mut limiter, mut now, mut passed) = (Limiter::new(start), start, Vec::new());
            for _ in 0..1000 {
                now += Duration::from_millis(random.random_range(0..=seed * 100));
                passed.extend(limiter.admit(on(random.random_range(0..8)), LIMITS, now));
                if random.random_bool(0.2) {
                    passed.extend(limiter.release(LIMITS, now));
                }
            }
            assert!(passed.len() as u64 <= 6 + (now - start).as_secs() / 10, "seed {seed}");
            passed.extend(limiter.release(UNLIMITED, now));
            let folded: u64 = passed.iter().map(|(_, folded)| folded).sum();
            assert_eq!((passed.len() as u64 + folded, limiter.folded), (1000, folded), "seed {seed}");
        }
    }
}
