//! The table of `docs/performance.md`. `cargo xtask bench` builds the yardsticks and runs this.

#[path = "../../tests/support/mod.rs"]
mod support;

mod driver;
mod footprint;
mod live;
mod probe;
mod replay;
mod traffic;

fn main() {
    let parts: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let all: [(&str, fn()); 5] = [
        ("probe", probe::run),
        ("replay", replay::run),
        ("screen", screen),
        ("footprint", footprint::run),
        ("live", live::run),
    ];
    println!("| Work | Measured | Against | Result | Target |\n|---|---|---|---|---|");
    all.iter()
        .filter(|(name, _)| parts.is_empty() || parts.iter().any(|part| part == name))
        .for_each(|(_, run)| run());
}

fn screen() {
    let times = rocemon::bench::time_screen();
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

/// The median of each contestant over several rounds. They take turns, so that a change of load hits all alike.
fn medians<const N: usize>(rounds: usize, mut contestants: [&mut dyn FnMut() -> f64; N]) -> [f64; N] {
    let mut results = [const { Vec::new() }; N];
    for _ in 0..rounds {
        contestants.iter_mut().zip(&mut results).for_each(|(contestant, results)| results.push(contestant()));
    }
    results.map(|mut results| {
        results.sort_by(f64::total_cmp);
        results[rounds / 2]
    })
}
