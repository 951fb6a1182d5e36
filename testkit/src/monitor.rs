//! A `rocemon live` whose progress a test follows through its metrics.

use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::process::{Running, TIMEOUT, rocemon};

pub fn http_get(url: &str, query: &[(&str, &str)]) -> Result<String, ureq::Error> {
    let agent = ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build().new_agent();
    agent.get(url).query_pairs(query.iter().copied()).call()?.body_mut().with_config().read_to_string()
}

pub struct Monitor {
    pub process: Running,
    /// Of its metrics: `127.0.0.1:PORT`.
    pub address: String,
}

impl Monitor {
    /// `rocemon live` with these arguments, which hold no spaces.
    pub fn command(arguments: &str) -> Command {
        let mut command = rocemon();
        command
            .args(["live", "--format", "json", "--no-socket", "--metrics", "0"])
            .args(arguments.split_whitespace());
        command
    }

    /// Returns once it listens.
    pub fn start(arguments: &str) -> Self {
        Self::run(&mut Self::command(arguments), "listening on")
    }

    /// Returns once it has said `ready`.
    pub fn run(command: &mut Command, ready: &str) -> Self {
        let mut process = Running::start(command);
        let line = process.wait_for("/metrics");
        let address = line.split('/').nth(2).unwrap().to_owned();
        process.wait_for(ready);
        Self { process, address }
    }

    pub fn page(&self) -> String {
        // The server disconnects a client that takes seconds to ask, as one does when the machine stalls.
        let get = || http_get(&format!("http://{}/metrics", self.address), &[]);
        get().or_else(|_| get()).unwrap()
    }

    /// The value of one series, named with its labels as the page has them; 0 while there is none.
    pub fn metric(&self, series: &str) -> f64 {
        let page = self.page();
        let value = page.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
        value.map_or(0.0, |value| value.parse().unwrap())
    }

    /// If it gives up, it shows the counters, which say where the rest went.
    pub fn wait_until(&self, series: &str, at_least: u64) {
        let deadline = Instant::now() + TIMEOUT;
        while self.metric(series) < at_least as f64 {
            assert!(Instant::now() < deadline, "{series} did not reach {at_least}:\n{}", self.counters());
            std::thread::sleep(Duration::from_millis(120));
        }
    }

    fn counters(&self) -> String {
        let has_counted =
            |line: &&str| line.contains("_total") && !line.starts_with('#') && !line.ends_with(" 0");
        self.page().lines().filter(has_counted).take(100).collect::<Vec<_>>().join("\n")
    }

    /// Ends it once it has seen `frames`, which must be all it saw, and each accounted for exactly once.
    pub fn report(self, frames: u64) -> Value {
        self.wait_until("rocemon_frames_total", frames);
        let report = self.process.report();
        let (totals, capture) = (&report["totals"], &report["capture"]);
        let by_reason =
            ["other", "malformed"].into_iter().flat_map(|it| capture[it].as_object().unwrap().values());
        let shares =
            [&totals["packets"], &totals["mirror_duplicates"], &totals["pause_frames"], &capture["filtered"]];
        let accounted: u64 = by_reason.chain(shares).map(|count| count.as_u64().unwrap()).sum();
        assert_eq!((totals["frames"].as_u64(), accounted), (Some(frames), frames), "{totals}\n{capture}");
        report
    }
}
