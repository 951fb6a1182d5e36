//! The two statistical tests. Each gives a natural logarithm of odds, and takes losses to come at random.

use crate::evidence::{Load, Sum};

/// So many faults in so many bytes. Bit errors go by bytes, and a flow of ACKs then hardly counts as clean.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rate {
    pub faults: f64,
    pub bytes: f64,
}

impl Rate {
    pub fn add(&mut self, faults: u64, bytes: u64) {
        (self.faults, self.bytes) = (self.faults + faults as f64, self.bytes + bytes as f64);
    }

    pub fn without(self, part: Self) -> Self {
        Self { faults: self.faults - part.faults, bytes: self.bytes - part.bytes }
    }

    pub fn per_byte(self) -> f64 {
        self.faults / self.bytes.max(1.0)
    }

    fn log_likelihood(self) -> f64 {
        if self.faults > 0.0 { self.faults * self.per_byte().ln() } else { 0.0 }
    }
}

/// How much better the faults in `all` are explained if `part` has a higher rate of its own.
pub fn gain(part: Rate, all: Rate) -> f64 {
    let rest = all.without(part);
    if part.per_byte() <= rest.per_byte() {
        return 0.0;
    }
    part.log_likelihood() + rest.log_likelihood() - all.log_likelihood()
}

/// The routes that have next to no faults, although they would if all lost alike.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spared {
    pub routes: u64,
    /// The odds against chance, allowing for any of the routes being the lucky ones.
    pub surprise: f64,
}

/// Takes each route's faults and load.
pub fn spared(routes: impl Iterator<Item = (u64, Load)> + Clone) -> Spared {
    // Without its load, a route's faults say nothing of the others.
    let routes = routes.filter(|(_, load)| load.packets > 0);
    let (mut faults, mut all) = (0, Load::default());
    for (own, load) in routes.clone() {
        faults += own;
        all.add(&load);
    }
    let (mut spared, mut count) = (Spared::default(), 0.0);
    for (own, load) in routes {
        // Loss may go by packets or by bytes, and the route must be spared either way.
        let share = f64::min(
            load.packets as f64 / all.packets.max(1) as f64,
            load.bytes as f64 / all.bytes.max(1) as f64,
        );
        let (own, expected) = (own as f64, share * faults as f64);
        if expected < 0.1 {
            continue;
        }
        count += 1.0;
        if own * 10.0 <= expected {
            spared.routes += 1;
            spared.surprise += expected - own - if own > 0.0 { own * (expected / own).ln() } else { 0.0 };
        }
    }
    let ways: f64 =
        (0..spared.routes).map(|chosen| ((count - chosen as f64) / (chosen + 1) as f64).ln()).sum();
    Spared { surprise: spared.surprise - ways, ..spared }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_gains_by_its_rate_and_not_by_its_count() {
        let all = Rate { faults: 100.0, bytes: 1000.0 };
        assert_eq!(gain(Rate { faults: 90.0, bytes: 900.0 }, all), 0.0);
        assert!((gain(Rate { faults: 100.0, bytes: 100.0 }, all) - 100.0 * 10f64.ln()).abs() < 1e-9);
    }

    #[test]
    fn a_few_lucky_routes_are_no_surprise() {
        let surprise = |faults: &[u64]| {
            spared(faults.iter().map(|&it| (it, Load { packets: 9, bytes: 99, ..Load::default() }))).surprise
        };
        assert!(surprise(&[3, 0, 2, 1, 4, 0, 2, 4]) < 1.0);
        assert!(surprise(&[14, 0, 0, 0, 11, 0, 0, 0]) > 15.0);
    }
}
