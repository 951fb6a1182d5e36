//! Holds a suspect against the rival that needs none: some share of all routes takes a bad path, and those lose alike.
//! A clean QP between two troubled hosts fits that rival, and counts against either host.

use std::collections::BTreeMap;

use super::rows::Row;

/// How many routes there are with so many faults and about so much traffic. A million routes then take a few hundred
/// entries.
#[derive(Clone, Default)]
struct Census(BTreeMap<(u64, i16), f64>);

/// Loss may go by packets or by bytes, so there is a census for each.
pub struct PathModel {
    all: [Census; 2],
    /// What a route is taken to have carried if the tap shows only its NAKs.
    usual: [f64; 2],
}

const STEPS_PER_DOUBLING: f64 = 4.0;

impl PathModel {
    /// Of the rows that are not explained yet.
    pub fn of(rows: &[Row]) -> Self {
        let open = || rows.iter().filter(|row| !row.is_explained);
        let loaded = open().filter(|row| row.load.packets > 0).count().max(1) as f64;
        let usual =
            [0, 1].map(|measure| (open().map(|row| traffic(row)[measure]).sum::<f64>() / loaded).max(1.0));
        let mut model = Self { all: Default::default(), usual };
        model.all = model.census(open());
        model
    }

    fn census<'a>(&self, rows: impl Iterator<Item = &'a Row>) -> [Census; 2] {
        let mut both: [Census; 2] = Default::default();
        for row in rows {
            let traffic = if row.load.packets > 0 { traffic(row) } else { self.usual };
            for (census, traffic) in both.iter_mut().zip(traffic) {
                let step = (traffic.max(1.0).log2() * STEPS_PER_DOUBLING).round() as i16;
                *census.0.entry((row.count(), step)).or_default() += 1.0;
            }
        }
        both
    }

    /// The logarithm of the odds that all the routes which cross a suspect lose, against a path alone. Each comes with
    /// whether its data crosses, and not only its ACKs.
    pub fn odds_against<'a>(&self, crossing: impl Iterator<Item = (&'a Row, bool)> + Clone) -> f64 {
        let inside = self.census(crossing.clone().filter(|&(_, has_data)| has_data).map(|(row, _)| row));
        // A lost ACK costs a timeout, and either cause may lose it.
        let by_acks = self
            .census(crossing.filter(|(row, has_data)| !has_data && row.losses() == 0).map(|(row, _)| row));
        let fits = [0, 1].map(|measure| {
            let all = self.all[measure].without(&by_acks[measure]);
            (inside[measure].fit(1.0) + all.without(&inside[measure]).best_fit(), all.best_fit())
        });
        f64::max(fits[0].0, fits[1].0) - f64::max(fits[0].1, fits[1].1)
    }
}

fn traffic(row: &Row) -> [f64; 2] {
    [row.load.packets as f64, row.load.bytes as f64]
}

impl Census {
    fn without(&self, part: &Self) -> Self {
        let left = self.0.iter().map(|(key, routes)| (*key, routes - part.0.get(key).unwrap_or(&0.0)));
        Self(left.filter(|&(_, routes)| routes > 0.0).collect())
    }

    /// Each with its faults, its traffic, and how many such routes there are.
    fn entries(&self) -> impl Iterator<Item = (f64, f64, f64)> {
        self.0.iter().map(|(&(faults, step), &routes)| {
            (faults as f64, (f64::from(step) / STEPS_PER_DOUBLING).exp2(), routes)
        })
    }

    /// The log-likelihood if this share of the routes lose, each at random.
    fn fit(&self, share: f64) -> f64 {
        let (faults, traffic) = self.entries().fold((0.0, 0.0), |sum, (faults, traffic, routes)| {
            (sum.0 + faults * routes, sum.1 + traffic * routes)
        });
        let of_route = |faults_here: f64, traffic_here: f64| {
            let expected = faults / (share * traffic) * traffic_here;
            match faults_here > 0.0 {
                true => share.ln() + faults_here * expected.ln() - expected,
                false if share == 1.0 => -expected,
                false => (share * (-expected).exp() + 1.0 - share).ln(),
            }
        };
        self.entries().map(|(faults, traffic, routes)| routes * of_route(faults, traffic)).sum()
    }

    fn best_fit(&self) -> f64 {
        let routes: f64 = self.0.values().sum();
        let shares =
            (0..).map(|step| (-f64::from(step) / 2.0).exp2()).take_while(|share| share * routes >= 0.5);
        // With many faults on each troubled route, a share that is a little off costs more than any suspect gains.
        let traffic = |least: f64| {
            self.entries()
                .filter(|it| it.0 >= least)
                .map(|(_, traffic, routes)| traffic * routes)
                .sum::<f64>()
        };
        let troubled = Some(traffic(1.0) / traffic(0.0)).filter(|&share| share > 0.0);
        shares.chain(troubled).map(|share| self.fit(share)).reduce(f64::max).unwrap_or(0.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_of_many_bad_links_beats_a_path_however_long_it_has_lost() {
        for (links, faults) in (2..12).flat_map(|links| [(links, 5), (links, 80), (links, 5000)]) {
            let census =
                |links: u32, clean| Census([((faults, 80), f64::from(64 * links)), ((0, 80), clean)].into());
            let odds =
                census(1, 0.0).fit(1.0) + census(links - 1, 1e5).best_fit() - census(links, 1e5).best_fit();
            assert!(odds > 100.0, "{links} links, {faults} faults: {odds}");
        }
    }
}
