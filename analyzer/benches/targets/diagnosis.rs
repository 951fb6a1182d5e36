//! How long it takes to diagnose a large cluster.

use std::time::Duration;

use rocemon::internal::{AnalysisOptions, Batch, Feeder, Frame, ReplayOptions, Userspace, WorkerRules};
use rocemon_common::wire::Link;
use rocemon_engine::model::{Scope, Timestamp};
use rocemon_testkit::capture::EPOCH_NS;
use rocemon_testkit::fabric::{self, Route, worker};
use rustix::time::{ClockId, clock_gettime};

use crate::row;

const WORKERS: u32 = 10_000;
const PEERS: u32 = 6;
const BAD_LINKS: u32 = 10;

/// Stray loss makes every host a suspect, so this is the slow case.
pub fn run() {
    let is_bad = |number: u32| number.is_multiple_of(WORKERS / BAD_LINKS);
    let route = |from: u32, peer: u32| {
        let to = (from + 1 + peer * peer * 37) % WORKERS;
        let losses = if is_bad(to) { 10 } else { u32::from(peer == 0) };
        Route { packets: 4, losses, ..Route::new(from, to) }
    };
    let routes = Vec::from_iter((0..WORKERS).flat_map(|from| (0..PEERS).map(move |peer| route(from, peer))));
    let line = |number| format!("{} gpu-{number} leaf={} rail={}\n", worker(number), number / 32, number % 8);
    let workers = WorkerRules::from_text(&String::from_iter((0..WORKERS).map(line))).unwrap();
    let options = AnalysisOptions { workers, ..AnalysisOptions::default() };
    let mut feeder =
        Feeder::new(Userspace::new(&options).unwrap(), &options, &ReplayOptions::default()).unwrap();
    for (number, (_, packet)) in (0..).zip(fabric::packets(&routes, 5)) {
        let (time, data) = (Some(Timestamp(EPOCH_NS + number * 100)), packet.headers());
        feeder
            .feed(Batch::Listed(&[Frame { time, link: Some(Link::Ethernet), data: &data, interface: 0 }]))
            .unwrap();
    }
    let cpu_time = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap();
    let started = cpu_time();
    feeder.finish();
    let snapshot = feeder.snapshot(Scope::SUMMARY);
    let milliseconds = (cpu_time() - started).as_secs_f64() * 1e3;
    let named = Vec::from_iter(snapshot.diagnoses.iter().flat_map(|it| &it.workers));
    assert!(
        named.len() == BAD_LINKS as usize && named.iter().all(|it| is_bad(it[4..].parse().unwrap())),
        "{named:?}"
    );
    let work = "A report that finds 10 bad links among 10,000 workers and 60,000 connections";
    row(work, &format!("{milliseconds:.0} ms"), "", "", "under 1 s");
}
