//! The table of `docs/performance.md`. `cargo xtask bench` builds the yardsticks and runs this.

mod diagnosis;
mod driver;
mod end_to_end;
mod endpoint;
mod fleet;
mod footprint;
mod probe;
mod replay;
mod traffic;

fn main() {
    let parts: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let all: [(&str, fn()); 8] = [
        ("probe", probe::run),
        ("replay", replay::run),
        ("end-to-end", end_to_end::run),
        ("screen", screen),
        ("diagnosis", diagnosis::run),
        ("footprint", footprint::run),
        ("endpoint", endpoint::run),
        ("fleet", fleet::run),
    ];
    println!("| Work | Measured | Against | Result | Target |\n|---|---|---|---|---|");
    all.iter()
        .filter(|(name, _)| parts.is_empty() || parts.iter().any(|part| part == name))
        .for_each(|(_, run)| run());
}

fn screen() {
    let times = rocemon_testkit::screen::time_screen();
    for is_reset in [false, true] {
        let cases = times.iter().filter(|(case, _)| case.contains("reset") == is_reset);
        let (case, time) = cases.max_by_key(|(_, time)| time).unwrap();
        let work = format!("Screen, 100,000 flows, at its slowest ({case})");
        row(&work, &format!("{:.1} ms", time.as_secs_f64() * 1e3), "", "", "under 20 ms");
    }
}

fn row(work: &str, measured: &str, against: &str, result: &str, target: &str) {
    println!("| {work} | {measured} | {against} | {result} | {target} |");
}

/// The contestants take turns, so that the figures of one round come from one state of the machine.
struct Rounds<const N: usize>(Vec<[f64; N]>);

impl<const N: usize> Rounds<N> {
    fn of(count: usize, mut contestants: [&mut dyn FnMut() -> f64; N]) -> Self {
        Self((0..count).map(|_| contestants.each_mut().map(|contestant| contestant())).collect())
    }

    /// The round whose `result` is the median.
    fn median_by(&self, result: impl Fn([f64; N]) -> f64) -> [f64; N] {
        let mut rounds = self.0.clone();
        rounds.sort_by(|&a, &b| result(a).total_cmp(&result(b)));
        rounds[rounds.len() / 2]
    }

    /// The median ratio between two contestants, and its quartiles.
    fn ratio(&self, first: usize, second: usize) -> String {
        let mut ratios: Vec<f64> = self.0.iter().map(|round| round[first] / round[second]).collect();
        ratios.sort_by(f64::total_cmp);
        let [low, median, high] = [1, 2, 3].map(|quarters| ratios[ratios.len() * quarters / 4]);
        format!("{median:.2} ({low:.2} to {high:.2})")
    }

    /// The figures of two contestants, from the round with the median ratio between them.
    fn pair(&self, first: usize, second: usize) -> (f64, f64) {
        let round = self.median_by(|round| round[first] / round[second]);
        (round[first], round[second])
    }
}

fn median(count: usize, mut measure: impl FnMut() -> f64) -> f64 {
    Rounds::of(count, [&mut measure]).median_by(|[figure]| figure)[0]
}
