//! A round of `fleet` on a large cluster, from made-up evidence in a real store.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use rocemon::internal::store::{Access, Author, Location, Retention, Store, Writer};
use rocemon_engine::News;
use rocemon_engine::evidence::{Burst, EdgeState, Evidence, INTERVAL, Latest, Load, Receive, Route};
use rocemon_engine::model::{Address, Mac, Timestamp};
use rocemon_testkit::capture::EPOCH_NS;
use rocemon_testkit::fabric::worker;
use rocemon_testkit::process::{json_of, rocemon};
use serde_json::json;

use crate::row;

const COLLECTORS: u32 = 64;
const PEERS: u32 = 8;
const QPS: u32 = 8;
const SPINES: u32 = 32;
const RING: u32 = 128;
/// The hung rank's job stops halfway.
const ROUNDS: u32 = 4;
const STEP: Duration = Duration::from_secs(1);
const HUNG: u32 = 77;

struct Cluster {
    nics: u32,
}

fn address(nic: u32) -> Address {
    worker(nic).into()
}

fn spine(number: u32) -> Mac {
    Mac([2, 0, 0, 0, 0, number as u8])
}

impl Cluster {
    fn lossy_links(&self) -> impl Iterator<Item = u32> {
        (0..10).map(|number| RING + 5 + number * (self.nics / 12))
    }

    /// What a collector sees on its leaves' uplinks: all that its own NICs send and receive.
    fn evidence(&self, collector: u32, round: u32) -> Evidence {
        let (from, per_collector) = (Timestamp(EPOCH_NS).plus(round * INTERVAL), self.nics / COLLECTORS);
        let mut evidence = Evidence { from: from.into(), until: from.plus(INTERVAL), ..Evidence::default() };
        let own = collector * per_collector..(collector + 1) * per_collector;
        for (nic, peer) in own.clone().flat_map(|nic| (0..PEERS).map(move |peer| (nic, peer))) {
            let distance = 1 + peer * peer * 29;
            self.add_routes(&mut evidence, [nic, (nic + distance) % self.nics], true);
            let sender = (nic + self.nics - distance) % self.nics;
            if !own.contains(&sender) {
                self.add_routes(&mut evidence, [sender, nic], false);
            }
        }
        own.for_each(|nic| add_edge(&mut evidence, nic, round));
        (evidence.coverage.has_requests, evidence.coverage.has_responses) = (true, true);
        evidence
    }

    fn add_routes(&self, evidence: &mut Evidence, [sender, receiver]: [u32; 2], is_sending: bool) {
        let (ends, now) = ([sender, receiver].map(address), evidence.until);
        for qp in 0..QPS {
            let hash = (u64::from(sender) << 32 | u64::from(receiver) << 8 | u64::from(qp))
                .wrapping_mul(0x9e37_79b9_7f4a_7c15);
            let hash = ((hash ^ hash >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 32) as u32;
            let (port, path) = (0xc000 | (hash as u16) << 3 | qp as u16, (hash >> 16) % SPINES);
            let next_hop = if is_sending {
                spine(path)
            } else {
                Mac([2, 1, 0, 0, (receiver >> 13) as u8, (receiver >> 5) as u8])
            };
            let route = Route { ends, port, dscp: Some(26), next_hop: Some(next_hop) };
            let packets = 1_000_000 + (u64::from(hash) ^ (now.0 / 977)) % 100_000;
            evidence.loads.insert(
                route,
                Load { packets, bytes: packets * 4154, goodput: packets * 4096, messages: packets / 128 },
            );
            evidence.coverage.packets += packets;
            let losses = 20 * u64::from(self.lossy_links().any(|it| it == sender)) + 2 * u64::from(path == 0);
            if losses > 0 {
                let faults = evidence.faults.at(route);
                (faults.losses, faults.packets, faults.first, faults.last) =
                    (losses, losses, evidence.from, now);
            }
        }
        for host in ends {
            let host = evidence.hosts.at(host);
            (host.last_heard, host.last_progress, host.last_addressed) = (now, now, now);
        }
    }
}

/// To the next in its ring. The hung rank misses a step, which its ring begins and cannot end.
fn add_edge(evidence: &mut Evidence, nic: u32, round: u32) {
    let (next, from) = (nic / RING * RING + (nic + 1) % RING, evidence.from.get().unwrap());
    let is_stuck = nic / RING == HUNG / RING && round >= ROUNDS / 2;
    let steps = if is_stuck { u32::from(round == ROUNDS / 2 && nic != HUNG) } else { 10 };
    let burst = |step| Burst {
        end: from.plus(step * STEP + STEP / 2),
        bytes: 1 << 30,
        length_us: 200_000,
        pause_us: 800_000,
        ..Burst::default()
    };
    let receive = if is_stuck && next != HUNG { Receive::Open } else { Receive::Closed };
    let state = EdgeState {
        receive,
        is_counted: true,
        is_behind: is_stuck && nic == HUNG,
        is_acknowledged: Some(true),
    };
    let edge = evidence.edges.at([nic, next].map(address));
    (edge.bursts, edge.state) = ((0..steps).map(burst).collect(), Latest::at(from.plus(STEP), state));
}

fn fill(store: &Location, cluster: &Cluster) {
    for collector in 0..COLLECTORS {
        let author = Author { collector: format!("collector-{collector}").into(), source: None };
        let retention = Retention { keep: Duration::from_secs(3600), bytes: u64::MAX };
        let opened = Store::open(store, Access::Write).unwrap();
        let mut writer =
            Writer::start(opened, store.clone(), author, retention, |why| panic!("{why}")).unwrap();
        let evidence = (0..ROUNDS).map(|round| cluster.evidence(collector, round)).collect();
        writer.take(&mut News { evidence, ..News::default() }, &[], false);
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        runtime.block_on(writer.close(std::future::pending::<()>()));
        assert_eq!(writer.counters().written, u64::from(ROUNDS));
    }
}

/// Returns the seconds of a round, and the megabytes at the peak.
fn measure(store: &str, cluster: &Cluster, folder: &Path) -> [f64; 2] {
    fill(&Location::parse(store.into()).unwrap(), cluster);
    let (mut timed, started) = (Command::new("time"), Instant::now());
    timed.args(["--format=%M", "--output=peak"]).arg(rocemon().get_program()).current_dir(folder);
    let report = json_of(timed.args(["fleet", "--from=2020-01-01", "--format=json", "--store", store]));
    let seconds = started.elapsed().as_secs_f64() / f64::from(ROUNDS);

    let found = report["diagnoses"].as_array().unwrap().iter();
    let mut found =
        Vec::from_iter(found.map(|it| json!([it["kind"], it["workers"], it["next_hop"]]).to_string()));
    let links = cluster.lossy_links().map(|nic| json!(["lossy-link", [address(nic)], null]));
    let others = [json!(["lossy-path", [], spine(0)]), json!(["hung-rank", [address(HUNG)], null])];
    let mut expected = Vec::from_iter(links.chain(others).map(|it| it.to_string()));
    [&mut found, &mut expected].into_iter().for_each(|list| list.sort());
    assert_eq!(found, expected);
    [
        seconds,
        std::fs::read_to_string(folder.join("peak")).unwrap().trim().parse::<f64>().unwrap() * 1024.0 / 1e6,
    ]
}

pub fn run() {
    use rocemon_testkit::clickhouse::{ClickHouse, SERVER, sql};
    rocemon_testkit::wire::enter_namespace();
    let (folder, _server) = (tempfile::tempdir().unwrap(), ClickHouse::start());
    let [tenth, whole] = [1664, 16_384]
        .map(|nics| measure(&format!("{SERVER}/nics_{nics}"), &Cluster { nics }, folder.path()));
    let work =
        "A round of `fleet` on ClickHouse: 64 collectors, 16,384 NICs, a million routes, each seen twice";
    row(work, &format!("{:.1} s, {:.0} MB", whole[0], whole[1]), "", "", "under 10 s and 1 GB");
    row(
        "Ten times the routes",
        &format!("{:.1} s", whole[0]),
        &format!("{:.2} s", tenth[0]),
        &format!("{:.1}", whole[0] / tenth[0]),
        "at most 12",
    );
    let bytes: f64 =
        sql("SELECT sum(bytes_on_disk) FROM system.parts WHERE database = 'nics_16384' AND active")
            .parse()
            .unwrap();
    let per_day = bytes / f64::from(COLLECTORS * ROUNDS) * 24.0 * 3600.0 / INTERVAL.as_secs_f64();
    row("What one of those collectors stores in a day", &format!("{:.1} GB", per_day / 1e9), "", "", "");
}
