use std::path::Path;
use std::sync::Arc;

use rand::rngs::SmallRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rocemon_engine::diagnose::{Finding, diagnose};
use rocemon_engine::evidence::{Evidence, INTERVAL, Load, Route, Sum, Window};

use super::backlog::{Backlog, Intervals, Record};
use super::*;
use crate::model::{Address, Incident, Mac};
use crate::source::{self, AnalysisOptions, ReplayOptions};

const SAMPLES: [&str; 5] = ["write-loss-random", "black-hole.sent", "slow-rank", "tail-loss", "rnr"];
const ALWAYS: Span = Timestamp(0)..=Timestamp(u64::MAX);
const DAY: Duration = Duration::from_secs(24 * 3600);

/// As the engine hands it out.
fn slices_of(sample: &str) -> Vec<Evidence> {
    let files = vec![Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../captures/{sample}.pcap"))];
    let options = AnalysisOptions { is_stored: true, max_flows: 1024, ..AnalysisOptions::default() };
    let session =
        source::open_replay(&options, &ReplayOptions { files, ..ReplayOptions::default() }).unwrap();
    let mut slices = Vec::new();
    source::run_to_end(session, |advance| slices.extend(advance.news.evidence)).unwrap();
    slices
}

fn new_store() -> (Store, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    (Store::open(&Location::File(folder.path().join("store")), Access::Write).unwrap(), folder)
}

fn write(store: &mut Store, records: impl IntoIterator<Item = Record>) {
    let (records, author) = (Vec::from_iter(records), Author { collector: "a".into(), source: None });
    store.write(&author, &Vec::from_iter(&records), [].iter(), Timestamp(0)).unwrap();
}

fn findings(evidence: &[Evidence]) -> Vec<Finding> {
    let mut window = Window::default();
    evidence.iter().for_each(|it| window.add(&"a".into(), it));
    diagnose(&window, &AnalysisOptions::default().engine(Duration::ZERO).collector).findings
}

fn random_routes(rng: &mut SmallRng, count: usize) -> impl Iterator<Item = (Route, Load)> {
    (0..count).map(|_| {
        let address = |rng: &mut SmallRng| match rng.random() {
            true => Address::from(std::net::IpAddr::from(rng.random::<[u8; 4]>())),
            false => Address::from(std::net::IpAddr::from(rng.random::<[u8; 16]>())),
        };
        let route = Route {
            ends: [address(rng), address(rng)],
            port: rng.random(),
            dscp: rng.random_bool(0.5).then(|| rng.random_range(0..64)),
            next_hop: rng.random_bool(0.5).then(|| Mac(rng.random())),
        };
        let [packets, bytes, goodput, messages] = rng.random::<[u32; 4]>().map(u64::from);
        (route, Load { packets, bytes, goodput, messages })
    })
}

/// The interval with this number, in 1970.
fn interval(number: u32, routes: usize) -> Record {
    let (from, rng) = (Timestamp(0).plus(number * INTERVAL), &mut SmallRng::seed_from_u64(number.into()));
    let loads = random_routes(rng, routes).collect();
    Record::Evidence(Box::new(Evidence {
        from: from.into(),
        until: from.plus(INTERVAL),
        loads,
        ..Evidence::default()
    }))
}

fn incident(id: u64) -> Record {
    Record::Incident(Arc::new(Incident { id, ..Incident::default() }))
}

fn incident_ids(store: &mut Store) -> Vec<u64> {
    let mut ids = Vec::new();
    let take = |incident: Incident, _| {
        ids.push(incident.id);
        true
    };
    store.incidents(&ALWAYS, take).unwrap();
    ids.sort_unstable();
    ids
}

fn route_rows(store: &mut Store) -> usize {
    let mut rows = 0;
    let count = |()| {
        rows += 1;
        true
    };
    store.read(&Select::of(&tables::ROUTES, []), |_| Some(()), count).unwrap();
    rows
}

#[test]
fn evidence_comes_back_from_the_store_as_it_was_with_the_same_diagnoses() {
    let mut found = 0;
    for slices in SAMPLES.map(slices_of) {
        for seed in 0..8 {
            let (rng, mut sums) = (&mut SmallRng::seed_from_u64(seed), Intervals::default());
            let some = slices.iter().filter(|_| seed == 0 || rng.random_bool(0.8));
            let mut written =
                Vec::from_iter(some.filter_map(|it| sums.add(Box::new(it.clone()))).map(|it| *it));
            written.extend(sums.end().map(|it| *it));
            written.iter_mut().for_each(|it| it.loads.extend(random_routes(rng, 4 * seed as usize)));

            let (mut store, _folder) = new_store();
            for _ in 0..2 {
                write(&mut store, written.iter().map(|it| Record::Evidence(Box::new(it.clone()))));
            }
            let batches = store.batches(&ALWAYS).unwrap();
            let read = Vec::from_iter(batches.iter().map(|batch| store.evidence(batch).unwrap().unwrap()));
            assert_eq!((&read, store.skipped), (&written, 0), "seed {seed}");
            assert_eq!(findings(&read), findings(&written), "seed {seed}");
            found += findings(&read).len();
        }
    }
    assert!(found >= 8, "{found}");
}

#[test]
fn evidence_summed_in_any_order_and_grouping_gives_one_result() {
    let slices = SAMPLES.map(slices_of).concat();
    let whole = Evidence::of(&slices);
    assert!(!whole.faults.is_empty() && !whole.edges.is_empty() && slices.len() > 10);
    for seed in 0..32 {
        let (rng, mut parts) = (&mut SmallRng::seed_from_u64(seed), slices.clone());
        while parts.len() > 1 {
            parts.shuffle(rng);
            parts = parts.chunks(rng.random_range(2..6)).map(Evidence::of).collect();
        }
        assert!(parts[0] == whole, "seed {seed}");
    }
}

#[test]
fn evidence_is_kept_for_a_day_from_its_arrival_and_the_rest_for_longer() {
    let (mut store, _folder) = new_store();
    write(&mut store, [interval(1, 3), incident(1)]);
    let left_after = [DAY / 2, 2 * DAY, 91 * DAY].map(|age| {
        let retention = Retention { keep: 90 * DAY, bytes: 1 << 30 };
        store.database.expire(retention, crate::clock::now().plus(age)).unwrap();
        [store.batches(&ALWAYS).unwrap().len(), route_rows(&mut store), incident_ids(&mut store).len()]
    });
    assert_eq!(left_after, [[1, 3, 1], [0, 0, 1], [0, 0, 0]]);
}

#[test]
fn the_oldest_records_go_to_keep_the_files_within_their_limit() {
    const LIMIT: u64 = 1_000_000;
    let (mut store, folder) = new_store();
    for number in 1..=60 {
        write(&mut store, [interval(number, 200), incident(number.into())]);
        store.database.expire(Retention { keep: DAY, bytes: LIMIT }, crate::clock::now()).unwrap();
    }
    let batches = store.batches(&ALWAYS).unwrap();
    assert!((10..60).contains(&batches.len()), "{}", batches.len());
    assert_eq!(batches.last().unwrap().time, Timestamp(0).plus(60 * INTERVAL));
    assert_eq!(route_rows(&mut store), 200 * batches.len());
    assert_eq!(incident_ids(&mut store), Vec::from_iter(1..=60));
    drop(store);
    let bytes = folder.path().join("store").metadata().unwrap().len();
    assert!(bytes <= LIMIT, "{bytes}");
}

#[test]
fn a_backlog_drops_its_oldest_records_and_counts_them() {
    let mut backlog = Backlog::default();
    (0..40_000).for_each(|id| backlog.push(incident(id)));
    assert_eq!((backlog.trim(), backlog.len()), (40_000 - 32_768, 32_768));
    assert!(matches!(backlog.pop(), Some(Record::Incident(oldest)) if oldest.id == 40_000 - 32_768));
}
