//! Is it the network or the disk? All connections here were set up before the capture began.

use rocemon::synth::{Packet, op};
use rocemon_engine::model::{CommandKind, DiagnosisKind, DiagnosisState, Snapshot, Status, StorageProtocol};
use rocemon_testkit::analysis::{analyse, analyse_with};
use rocemon_testkit::host;
use rocemon_testkit::storage::{Commands, Fate, MS, Queue, SECOND, US};
use rocemon_testkit::training::Training;

use crate::replay::{Timed, assert_engines_agree, capture};

const FAST: Fate = Fate::after(200 * US);
const QUEUE: Queue = Queue { initiator: 2, target: 1, commands: Commands::Nvme };
const NFS: Queue = Queue { commands: Commands::Nfs, ..QUEUE };
const OPCODE_AT: usize = 42;

fn merged(parts: impl IntoIterator<Item = Vec<Timed>>) -> Vec<Timed> {
    let mut frames = Vec::from_iter(parts.into_iter().flatten());
    frames.sort_by_key(|&(time, _)| time);
    frames
}

fn keep_alives(until: u64) -> Vec<Timed> {
    Queue { commands: Commands::KeepAlives, ..QUEUE }.frames(0..until, SECOND, |_| FAST)
}

/// Twenty commands a second.
fn steady(queue: Queue, seconds: u64, fate: impl Fn(u64) -> Fate) -> Vec<Timed> {
    queue.frames(0..seconds * SECOND, 50 * MS, fate)
}

/// Each as `kind worker state`.
fn diagnoses(report: &Snapshot) -> Vec<String> {
    report.diagnoses.iter().map(|it| format!("{} {} {}", it.kind, it.workers.join(" "), it.state)).collect()
}

/// 5,000 commands a second, of which the last 32 are stuck or not.
fn busy(last: Fate) -> Vec<Timed> {
    let end = 3500 * MS;
    let commands =
        QUEUE.frames(0..end, 200 * US, |time| if time < end - 32 * 200 * US { FAST } else { last });
    merged([commands, keep_alives(12 * SECOND)])
}

#[test]
fn a_healthy_target_has_its_commands_timed_and_is_no_job() {
    let fate = |time: u64| Fate {
        is_error: time == SECOND,
        ..Fate::after([MS, 3 * MS][(time / (50 * MS) % 2) as usize])
    };
    let queues = [2, 3, 4].map(|initiator| steady(Queue { initiator, ..QUEUE }, 20, fate));
    let report = analyse(merged(queues.into_iter().chain([keep_alives(20 * SECOND)])));
    let [target] = &report.storage[..] else { panic!("{:?}", report.storage) };
    assert_eq!(
        (target.protocol, &*target.worker, target.initiators.len()),
        (StorageProtocol::Nvme, "10.0.0.1", 3)
    );
    assert_eq!((target.commands, target.errors, target.unanswered), (1200, 3, 0));
    for (kind, expected) in [(CommandKind::Read, 1005.0), (CommandKind::Write, 3010.0)] {
        let latency = target.by_kind[&kind].summary.unwrap();
        assert!((latency.median_us / expected - 1.0).abs() < 0.03 && latency.samples == 600, "{latency:?}");
    }
    assert_eq!((report.health.status, diagnoses(&report), report.jobs.len()), (Status::Healthy, vec![], 0));
}

#[test]
fn bursts_in_step_from_several_initiators_are_no_job() {
    let burst = |initiator| {
        let mut frames = Queue { initiator, ..QUEUE }.frames(0..SECOND, MS, |_| FAST);
        frames.iter_mut().for_each(|(time, _)| *time += *time / (50 * MS) * SECOND);
        frames
    };
    let report = analyse(merged([2, 3, 4].map(burst)));
    assert_eq!((report.storage[0].commands, diagnoses(&report), report.jobs.len()), (3000, vec![], 0));
}

#[test]
fn storage_between_the_hosts_of_a_job_does_not_change_the_job() {
    let training = Training::ring(300 * MS);
    let (job, hosts) = (training.frames(), &training.hosts);
    let span = job[0].0..job[job.len() - 1].0;
    let queue = |&initiator: &u8| {
        Queue { initiator, target: hosts[0], ..QUEUE }.frames(span.clone(), 7 * MS, |_| FAST)
    };
    let (alone, both) = (analyse(job.clone()), analyse(merged(hosts[1..].iter().map(queue).chain([job]))));
    let shape = |report: &Snapshot| {
        Vec::from_iter(report.jobs.iter().map(|it| (it.workers.clone(), it.pattern, it.steps)))
    };
    assert_eq!((alone.jobs.len(), both.storage.len()), (1, 1));
    assert_eq!((shape(&both), diagnoses(&both)), (shape(&alone), vec![]));
}

#[test]
fn a_busy_queue_is_counted_whole_and_only_sampled() {
    let report = analyse(busy(FAST));
    let (target, latency) = (&report.storage[0], report.storage[0].latency.unwrap());
    assert_eq!((target.commands, target.unanswered, diagnoses(&report)), (17_500, 0, vec![]));
    assert!(
        (100..500).contains(&latency.samples) && (200.0..220.0).contains(&latency.median_us),
        "{latency:?}"
    );
}

#[test]
fn a_busy_queue_that_freezes_is_found_with_no_sample_among_its_last_commands() {
    let report = analyse(busy(Fate::STUCK));
    assert_eq!(diagnoses(&report), ["hung-target 10.0.0.1 open"]);
    // One command has always been open, and so is not known of.
    assert_eq!((report.storage[0].unanswered, report.health.status), (31, Status::Critical));
}

#[test]
fn a_hung_target_recovers_by_completing_commands() {
    let stuck = 10 * SECOND..10_200 * MS;
    let fate = |time| if stuck.contains(&time) { Fate::after(20 * SECOND) } else { FAST };
    for queue in [QUEUE, NFS] {
        let report = analyse(steady(queue, 100, fate));
        assert_eq!(diagnoses(&report), ["hung-target 10.0.0.1 resolved"]);
        assert_eq!((report.storage[0].unanswered, report.storage[0].waiting), (4, 0));
    }
}

#[test]
fn a_target_that_answers_keep_alives_no_more_is_not_called_hung() {
    let commands = steady(QUEUE, 5, |time| if time < 4950 * MS { FAST } else { Fate::STUCK });
    let others = steady(Queue { initiator: 7, target: 8, ..QUEUE }, 25, |_| FAST);
    let report = analyse(merged([commands, keep_alives(5 * SECOND), others]));
    assert_eq!((diagnoses(&report), report.health.status), (vec![], Status::Unsure));
    assert!(report.health.headline.contains("10.0.0.1"), "{}", report.health.headline);
}

#[test]
fn a_silent_target_is_hung_or_gone_until_retransmissions_show_which() {
    let frames = steady(NFS, 5, |time| if time < 4950 * MS { FAST } else { Fate::STUCK });
    let others = steady(Queue { initiator: 7, target: 8, ..QUEUE }, 35, |_| FAST);
    let unsure = analyse(merged([frames.clone(), others.clone()]));
    assert_eq!(diagnoses(&unsure), ["hung-target 10.0.0.1 open"]);
    assert!(unsure.health.headline.contains("hung or gone"), "{}", unsure.health.headline);

    let call = |attempt: u64| {
        let packet = Packet::new(host(3), host(1), op::WRITE_ONLY, 9, 70);
        (
            20 * SECOND + attempt * 500 * MS,
            Packet { payload_len: 64, ip_id: attempt as u16 + 1, ..packet }.frame(),
        )
    };
    let gone = analyse(merged([frames, others, (0..8).map(call).collect()]));
    assert_eq!(diagnoses(&gone), ["unreachable 10.0.0.1 open"]);
    assert_eq!(gone.diagnoses[0].id, unsure.diagnoses[0].id);
}

#[test]
fn completions_that_the_mirror_drops_are_not_unanswered() {
    for queue in [QUEUE, NFS] {
        let mut frames = steady(queue, 20, |_| FAST);
        let is_missed = |time: u64| time % (350 * MS) >= 100 * US && time % (350 * MS) < MS;
        frames.retain(|&(time, _)| !is_missed(time));
        let report = analyse(merged([frames, keep_alives(40 * SECOND)]));
        assert_eq!(diagnoses(&report), [""; 0]);
        assert!(report.storage.iter().all(|it| it.unanswered <= 1), "{:?}", report.storage);
    }
}

#[test]
fn slowness_is_judged_by_the_past_by_peers_or_beyond_doubt() {
    let disk = Fate::after(30 * MS);
    assert_eq!(diagnoses(&analyse(steady(QUEUE, 30, |_| disk))), [""; 0]);
    let peers = [5, 6].map(|target| steady(Queue { target, ..QUEUE }, 30, |_| FAST));
    let cases = [
        (steady(QUEUE, 40, |time| if time < 15 * SECOND { FAST } else { disk }), "before"),
        (merged(peers.into_iter().chain([steady(QUEUE, 30, |_| disk)])), "The usual NVMe target"),
        (steady(NFS, 10, |_| Fate::after(320 * MS)), "A working disk"),
    ];
    for (frames, reason) in cases {
        let report = analyse(frames);
        assert_eq!(diagnoses(&report), ["slow-target 10.0.0.1 open"], "{reason}");
        assert!(report.diagnoses[0].evidence[1].contains(reason), "{:?}", report.diagnoses[0].evidence);
    }
}

#[test]
fn a_slow_target_resolves_when_it_is_fast_again_and_not_when_that_has_become_usual() {
    let slow_in =
        |span: std::ops::Range<u64>| {
            analyse(steady(QUEUE, 240, |time| {
                if span.contains(&(time / SECOND)) { Fate::after(30 * MS) } else { FAST }
            }))
        };
    assert_eq!(diagnoses(&slow_in(20..240)), ["slow-target 10.0.0.1 open"]);
    let report = slow_in(20..60);
    assert_eq!(Vec::from_iter(report.diagnoses.iter().map(|it| it.state)), [DiagnosisState::Resolved]);
}

#[test]
fn a_queue_that_grows_with_the_load_is_no_fault() {
    let mut frames =
        QUEUE.frames(0..50 * SECOND, 5 * MS, |time| if time < SECOND { FAST } else { Fate::after(4 * MS) });
    frames.retain(|&(time, _)| time < 31 * SECOND);
    // The first second is stretched to twenty.
    let stretched =
        |time: u64| if time < SECOND { time + time / (5 * MS) * 95 * MS } else { time + 19 * SECOND };
    let report = analyse(frames.into_iter().map(|(time, frame)| (stretched(time), frame)));
    assert_eq!(diagnoses(&report), [""; 0]);
}

#[test]
fn time_on_the_wire_is_never_the_targets() {
    let late = 300 * MS;
    let fates =
        [Fate { ack: late, ..FAST }, Fate { fetch: late, ..FAST }, Fate { ack: late, is_lost: true, ..FAST }];
    for fate in fates {
        let report = analyse(QUEUE.frames(0..40 * SECOND, 400 * MS, |_| fate));
        let target = &report.storage[0];
        assert!(
            target.latency.unwrap().p99_us > 290e3 && target.target_time.summary.unwrap().p99_us < 300.0,
            "{target:?}"
        );
        assert!(!report.diagnoses.iter().any(|it| it.kind.is_of_storage()), "{:?}", report.diagnoses);
    }
}

fn lossy() -> Vec<Timed> {
    let lost = Fate { ack: 140 * MS, is_lost: true, ..FAST };
    let queue = |initiator| {
        let fate = |time: u64| if initiator == 3 && time % (600 * MS) == 400 * MS { lost } else { FAST };
        Queue { initiator, ..QUEUE }.frames(0..40 * SECOND, 200 * MS, fate)
    };
    merged([2, 3, 4].map(queue))
}

#[test]
fn loss_on_a_fast_disk_blames_the_link_alone() {
    let report = analyse(lossy());
    assert_eq!(Vec::from_iter(report.diagnoses.iter().map(|it| it.kind)), [DiagnosisKind::LossyLink]);
    assert!(report.diagnoses[0].workers.contains(&"10.0.0.3".into()));
}

#[test]
fn a_mirror_without_middle_packets_shows_the_same() {
    let without_middles = |mut frames: Vec<Timed>| {
        frames.retain(|(_, frame)| frame[OPCODE_AT] != op::WRITE_MIDDLE);
        analyse(frames)
    };
    assert_eq!(
        diagnoses(&without_middles(steady(QUEUE, 10, |_| Fate::after(320 * MS)))),
        ["slow-target 10.0.0.1 open"]
    );
    assert_eq!(diagnoses(&without_middles(busy(Fate::STUCK))), ["hung-target 10.0.0.1 open"]);
    let healthy = without_middles(busy(FAST));
    assert_eq!((healthy.storage[0].commands, diagnoses(&healthy)), (17_500, vec![]));
}

#[test]
fn other_programs_sends_are_not_storage() {
    let exchange = |psn: u32| {
        // Half-precision twos have the byte that an NVMe command has.
        let request =
            Packet { data: [0, 0x40].repeat(32), ..Packet::new(host(2), host(1), op::SEND_ONLY, 5, psn) };
        let reply = Packet { payload_len: 16, ..Packet::new(host(1), host(2), op::SEND_ONLY, 6, psn + 9000) };
        let acks = [
            Packet::new(host(1), host(2), op::ACK, 6, psn),
            Packet::new(host(2), host(1), op::ACK, 5, psn + 9000),
        ];
        [request.frame(), acks[0].frame(), reply.frame(), acks[1].frame()]
    };
    assert_eq!(analyse((0..).step_by(MS as usize).zip((0..1000).flat_map(exchange))).storage, []);
}

fn mixed() -> Vec<Timed> {
    let others = lossy().into_iter().filter(|(_, frame)| frame[29] != 2 && frame[33] != 2);
    merged([busy(Fate::STUCK), steady(NFS, 10, |_| Fate::after(320 * MS)), others.collect()])
}

#[test]
fn the_fast_path_changes_no_report() {
    let [fast, slow] = [true, false].map(|it| analyse_with(it, mixed()));
    assert_eq!((fast.storage.len(), &fast.storage, &fast.diagnoses), (2, &slow.storage, &slow.diagnoses));
}

#[test]
#[ignore = "needs root"]
fn the_engines_agree() {
    assert_engines_agree(capture(mixed()), &[], "");
}
