use strum::VariantArray;

use super::series::render;
use super::{Limits, parse_address};
use crate::model::{
    Bucket, CommandKind, Diagnosis, DiagnosisId, DiagnosisState, Flow, FlowId, Histogram, Job, Kind,
    KindTotal, Snapshot, StorageTarget, Worker, WorkerState,
};

fn lines(snapshot: Snapshot, flows: usize, name: &str) -> Vec<String> {
    let text = render(snapshot, Limits { flows, ..Limits::default() }).unwrap();
    text.lines().filter(|line| line.starts_with(name)).map(str::to_owned).collect()
}

#[test]
fn every_kind_is_there_from_the_start_so_that_its_first_incident_is_an_increase() {
    let kinds = [(Kind::Loss, KindTotal { warning: 3, ..KindTotal::default() })].into();
    let found = lines(Snapshot { kinds, ..Snapshot::default() }, 0, "rocemon_incidents_total");
    assert_eq!(found.len(), 3 * Kind::VARIANTS.len());
    assert!(found.contains(&r#"rocemon_incidents_total{kind="loss",severity="warning"} 3"#.into()));
    assert!(found.contains(&r#"rocemon_incidents_total{kind="stall",severity="critical"} 0"#.into()));
}

#[test]
fn a_job_has_its_step_time_and_past_the_cap_its_latest_workers() {
    let job = Job {
        workers: ["c", "a", "b"].map(Into::into).into(),
        lateness_s: vec![Some(0.25), Some(0.0), None],
        waited_for: vec![Some(0.0), Some(0.5), None],
        step_time_s: Some(0.75),
        ..Job::default()
    };
    let page =
        render(Snapshot { jobs: vec![job], ..Snapshot::default() }, Limits { workers: 1, flows: 0 }).unwrap();
    let series = |name| Vec::from_iter(page.lines().filter_map(|line| line.strip_prefix(name)));
    assert_eq!(series("rocemon_job_step_seconds"), [r#"{first_worker="a"} 0.75"#]);
    assert_eq!(series("rocemon_worker_lateness_seconds"), [r#"{worker="c",first_worker="a"} 0.25"#]);
    assert_eq!(series("rocemon_worker_waited_for_ratio"), [r#"{worker="a",first_worker="a"} 0.5"#]);
}

#[test]
fn a_diagnosis_has_series_only_while_it_is_open() {
    let of = |id: &str, state| Diagnosis {
        id: DiagnosisId(id.into()),
        state,
        workers: vec![id.into()],
        ..Diagnosis::default()
    };
    let diagnoses = vec![of("a", DiagnosisState::Open), of("b", DiagnosisState::Resolved)];
    let snapshot = Snapshot { diagnoses, ..Snapshot::default() };
    for name in ["rocemon_diagnosis{", "rocemon_open_diagnosis{"] {
        let found = lines(snapshot.clone(), 0, name);
        assert!(found.len() == 1 && found[0].contains(r#"="a""#), "{found:?}");
    }
}

#[test]
fn a_storage_target_has_a_histogram_for_each_kind_of_command() {
    let buckets = vec![Bucket { up_to_s: 0.001, count: 3 }, Bucket { up_to_s: 1.0, count: 4 }];
    let by_kind = [(CommandKind::Read, Histogram { buckets, ..Histogram::default() })].into();
    let (worker, target) = ("disks".into(), "10.0.0.1".parse().unwrap());
    let storage = vec![StorageTarget { worker, target, by_kind, ..StorageTarget::default() }];
    let found =
        lines(Snapshot { storage, ..Snapshot::default() }, 0, "rocemon_storage_latency_seconds_bucket");
    let labels = r#"worker="disks",target="10.0.0.1",protocol="nvme",command="read""#;
    assert!(found.iter().all(|line| line.contains(labels)), "{found:?}");
    assert_eq!(Vec::from_iter(found.iter().map(|line| line.rsplit(' ').next().unwrap())), ["3", "7"]);
}

#[test]
fn large_counts_stay_exact() {
    let mut snapshot = Snapshot::default();
    snapshot.totals.bytes = (1 << 60) + 1;
    assert_eq!(lines(snapshot, 0, "rocemon_bytes_total"), ["rocemon_bytes_total 1152921504606846977"]);
}

#[test]
fn names_and_labels_from_a_workers_file_stay_text() {
    let labels = [("leaf-1", "a\\b"), ("leaf.1", "same key"), ("worker", "7")];
    let labels = labels.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
    let workers = vec![Worker { name: "a\"} 1\nup".into(), labels, ..Worker::default() }];
    assert_eq!(
        lines(Snapshot { workers, ..Snapshot::default() }, 0, "rocemon_worker_info"),
        [r#"rocemon_worker_info{worker="a\"} 1\\nup",label_leaf_1="a\\b",label_worker="7"} 1"#]
    );
}

#[test]
fn flows_get_series_only_on_request_and_troubled_ones_first() {
    let mut flows: Vec<Flow> = (0..5).map(|id| Flow { id: FlowId(id), ..Flow::default() }).collect();
    flows[4].trouble.get_or_insert_default().violations = 1;
    let snapshot = Snapshot { flows, flows_omitted: 10, ..Snapshot::default() };
    assert!(lines(snapshot.clone(), 0, "rocemon_flow_packets_total").is_empty());
    let found = lines(snapshot.clone(), 2, "rocemon_flow_packets_total");
    assert!(found.len() == 2 && found[0].contains(r#"flow="4""#) && found[1].contains(r#"flow="0""#));
    assert_eq!(lines(snapshot, 2, "rocemon_flows_without_series"), ["rocemon_flows_without_series 13"]);
}

#[test]
fn the_last_latency_bucket_has_no_bound() {
    let mut snapshot = Snapshot::default();
    snapshot.latency.buckets = vec![Bucket { up_to_s: 0.5, count: 2 }, Bucket { up_to_s: 1.0, count: 3 }];
    assert_eq!(
        lines(snapshot, 0, "rocemon_ack_latency_seconds_bucket"),
        [
            r#"rocemon_ack_latency_seconds_bucket{le="0.5"} 2"#,
            r#"rocemon_ack_latency_seconds_bucket{le="+Inf"} 5"#
        ]
    );
}

#[test]
fn only_a_spelled_out_address_leaves_loopback() {
    let parsed = |text| parse_address(text).ok().map(|address| address.to_string());
    assert_eq!(parsed("9791").unwrap(), "127.0.0.1:9791");
    assert_eq!(parsed("localhost:9791").unwrap(), "127.0.0.1:9791");
    assert_eq!(parsed("0.0.0.0:80").unwrap(), "0.0.0.0:80");
    assert_eq!(parsed("[::]:80").unwrap(), "[::]:80");
    for wrong in ["", ":9791", "65536", "10.0.0.1", "collector:9791"] {
        assert_eq!(parsed(wrong), None, "{wrong}");
    }
}

#[test]
fn past_the_cap_troubled_workers_stay_and_quiet_ones_go_first() {
    use WorkerState::{Failing, Ok, Quiet};
    let worker = |(name, state): (&str, _)| Worker { name: name.into(), state, ..Worker::default() };
    let worst_first = [("failing", Failing), ("gone", Quiet), ("busy", Ok), ("also busy", Ok)];
    let snapshot = Snapshot { workers: worst_first.map(worker).into(), ..Snapshot::default() };
    let page = render(snapshot, Limits { workers: 2, flows: 0 }).unwrap();
    let named = worst_first.map(|(name, _)| page.contains(&format!("worker=\"{name}\"")));
    assert_eq!(named, [true, false, true, false]);
    assert!(page.contains("\nrocemon_workers_without_series 2\n"));
}

#[test]
fn a_full_table_of_workers_makes_a_small_page() {
    let worker = |rank| Worker { name: format!("gpu-node-{rank}").into(), ..Worker::default() };
    let snapshot = Snapshot { workers: (0..16_384).map(worker).collect(), ..Snapshot::default() };
    let page = render(snapshot, Limits::default()).unwrap();
    assert!(page.len() < 3_000_000, "{}", page.len());
    assert!(page.contains("\nrocemon_workers_without_series 14336\n"));
}

#[test]
fn no_control_character_reaches_the_page() {
    let hostile = "a\x1b[2J\r\t\0\u{9b}\u{202e}";
    let labels = [(hostile.to_owned(), hostile.to_owned())].into();
    let snapshot = Snapshot {
        workers: vec![Worker { name: hostile.into(), labels, ..Worker::default() }],
        flows: vec![Flow { worker: hostile.into(), ..Flow::default() }],
        ..Snapshot::default()
    };
    let page = render(snapshot, Limits { workers: 1, flows: 1 }).unwrap();
    assert!(page.contains(r#"worker="a\\u{1b}[2J\\r\\t\\u{0}\\u{9b}\\u{202e}""#), "{page}");
    assert!(page.chars().all(|it| it == '\n' || it.is_ascii() && !it.is_control()));
}
