//! Jobs, their steps, and the rank or link that holds one up.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rocemon::synth::{Packet, op};
use rocemon_engine::model::{Kind, Pattern, Severity, Snapshot, Status, WorkerState};
use rocemon_testkit::analysis::analyse;
use rocemon_testkit::capture::{Timed, capture};
use rocemon_testkit::overlapped::{self, Shape};
use rocemon_testkit::traffic::Connection;
use rocemon_testkit::training::{Collective, MS, Training, frames};
use rocemon_testkit::{host, sample};

use crate::replay::{assert_engines_agree, report};

/// The rank of host 6 in [`Training::ring`]. Host 2 sends to it, and it sends to host 3.
const SLOW: usize = 3;

fn slow_by(usual_ms: u64, extra_ms: u64) -> Training {
    Training::ring(0).computing(move |_, rank| Some(usual_ms + if rank == SLOW { extra_ms } else { 0 }))
}

fn hanging(step_ms: u64) -> Training {
    Training::ring(0).computing(move |step, rank| (step < 6 || rank != SLOW).then_some(step_ms))
}

/// Each as `kind host...`, by the last byte of the address.
fn diagnoses(report: &Snapshot) -> Vec<String> {
    let hosts = |names: &[_]| names.join(" ").replace("10.0.0.", "");
    report.diagnoses.iter().map(|it| format!("{} {}", it.kind, hosts(&it.workers))).collect()
}

#[track_caller]
fn assert_near(measured: Option<f64>, milliseconds: u64) {
    let error = measured.unwrap() * 1e3 / milliseconds as f64 - 1.0;
    assert!(error.abs() < 0.05, "{measured:?} s is not {milliseconds} ms");
}

/// Other frames keep the capture's time running.
fn then_silence(mut frames: Vec<Timed>, milliseconds: u64) -> Vec<Timed> {
    let end = frames.last().unwrap().0;
    frames.extend((1..=milliseconds / 250).map(|beat| (end + beat * 250 * MS, vec![0; 60])));
    frames
}

/// What the tap of this host's port sees.
fn at_port_of(number: u8, job: &Training) -> Vec<Timed> {
    frames(job.packets().into_iter().filter(|(_, it)| [it.src, it.dst].contains(&host(number))))
}

/// WRITEs of 16 kB at these times.
fn writes(from: u8, to: u8, times: impl IntoIterator<Item = u64>) -> Vec<(u64, Packet)> {
    let mut connection =
        Connection::new(host(from), host(to), 0x80_0000 + 512 * u32::from(from) + 2 * u32::from(to));
    connection.payload_len = 4096;
    times.into_iter().flat_map(|time| (time..).step_by(1000).zip(connection.exchange(4))).collect()
}

/// Hosts 1 to 6 and a storage server write to each other at random.
fn storage(seed: u64, mean_gap_ms: f64, until_ms: u64) -> Vec<(u64, Packet)> {
    let mut random = SmallRng::seed_from_u64(seed);
    let traffic = |(from, to)| {
        let next = |time: &u64| Some(time + MS + (-random.random::<f64>().ln() * mean_gap_ms * 1e6) as u64);
        writes(
            from,
            to,
            std::iter::successors(Some(0), next).skip(1).take_while(|&time| time < until_ms * MS),
        )
    };
    (1..=6).flat_map(|client| [(client, 200), (200, client)]).flat_map(traffic).collect()
}

#[test]
fn a_ring_is_given_in_the_order_of_its_data_for_steps_of_any_length() {
    for (step_ms, has_clear_to_send) in
        [(50, true), (50, false), (740, true), (60_000, true), (60_000, false)]
    {
        let report = analyse(Training { has_clear_to_send, ..Training::ring(step_ms * MS) }.frames());
        let [job] = &report.jobs[..] else { panic!("{step_ms} ms: {:?}", report.jobs) };
        assert_eq!(job.workers.join(" ").replace("10.0.0.", ""), "1 4 2 6 3 5");
        assert_eq!((job.pattern, job.steps, report.health.status), (Pattern::Ring, 10, Status::Healthy));
        assert_near(job.step_time_s, step_ms);
    }
}

#[test]
fn a_late_rank_is_named_with_how_late_it_is() {
    let report = analyse(slow_by(430, 310).frames());
    let (job, headline) = (&report.jobs[0], &report.health.headline);
    assert!(headline.starts_with("The network is clean; 10.0.0.6 arrives 31"), "{headline}");
    assert!((0.38..0.44).contains(&report.diagnoses[0].cost_share.unwrap()), "{headline}");
    let (late, lateness_s) = job.lateness().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap();
    assert_eq!(&**late, "10.0.0.6");
    for (measured, milliseconds) in [(job.compute_s, 430), (job.waiting_s, 310), (Some(lateness_s), 310)] {
        assert_near(measured, milliseconds);
    }
    assert!(job.communication_s < Some(0.021));
    let stragglers = report.workers.iter().filter(|it| it.state == WorkerState::Straggler);
    assert_eq!(Vec::from_iter(stragglers.map(|it| &*it.name)), ["10.0.0.6"]);
}

#[test]
fn a_late_rank_is_named_whatever_the_job() {
    for collective in [Collective::Ring(8), Collective::AllToAll] {
        for has_clear_to_send in [true, false] {
            for (usual, extra) in [(100, 30), (500, 100), (500, 500), (500, 1500), (50_000, 10_000)] {
                // With one message each and nothing to hold it back, only the longer pause shows where a step ends.
                if collective == Collective::AllToAll && !has_clear_to_send && extra >= usual {
                    continue;
                }
                let report =
                    analyse(Training { collective, has_clear_to_send, ..slow_by(usual, extra) }.frames());
                assert_eq!(diagnoses(&report), ["slow-rank 6"], "{usual}+{extra} ms, {has_clear_to_send}");
                assert!(report.jobs[0].step_time_s.is_some(), "{usual}+{extra} ms, {has_clear_to_send}");
                assert_near(report.jobs[0].step_time_s, usual + extra);
            }
        }
    }
}

#[test]
fn where_collectives_overlap_compute_only_a_slow_or_hung_rank_is_named() {
    for shape in [Shape::Ddp, Shape::Fsdp] {
        let found = |pace: fn(u64, u8) -> Option<f64>| {
            diagnoses(&analyse(then_silence(overlapped::job(shape, 30, pace), 12_000)))
        };
        assert_eq!(found(|_, host| Some(1.0 + 0.003 * f64::from(host))), [""; 0]);
        assert_eq!(found(|_, host| Some(if host == 4 { 1.25 } else { 1.0 })), ["slow-rank 4"]);
        assert_eq!(found(|step, host| (step < 25 || host != 4).then_some(1.0)), ["hung-rank 4"]);
    }
}

#[test]
fn a_pause_that_a_job_has_come_back_from_raises_nothing_the_next_time() {
    let pausing = |second_ms: u64| {
        let pause_ms = move |step| match step {
            6 => 20_000,
            14 => second_ms,
            _ => 0,
        };
        let job = Training { steps: 20, ..Training::ring(0) }
            .computing(move |step, rank| Some(500 + if rank == SLOW { pause_ms(step) } else { 0 }));
        diagnoses(&analyse(frames_with_beat(job.frames())))
    };
    assert_eq!(pausing(22_000), ["hung-rank 6"]);
    assert_eq!(pausing(90_000), ["hung-rank 6"; 2]);
}

#[test]
fn one_ports_tap_follows_the_wait_to_its_origin() {
    assert_eq!(diagnoses(&analyse(at_port_of(6, &slow_by(500, 400)))), ["slow-rank 6"]);
    // A neighbour's port does not show whether host 6 is waiting in turn.
    for port in [2, 3] {
        let report = analyse(at_port_of(port, &slow_by(500, 200)));
        assert_eq!(
            (diagnoses(&report), report.diagnoses[0].toward.as_deref()),
            (vec!["slow-rank ".into()], Some("10.0.0.6"))
        );
    }
    assert_eq!(diagnoses(&analyse(at_port_of(1, &slow_by(500, 200)))), [""; 0]);
}

#[test]
fn a_sender_whose_receiver_is_unseen_is_not_blamed_for_it() {
    let is_seen = |it: &Packet| it.src != host(6);
    let report = analyse(frames(slow_by(500, 200).packets().into_iter().filter(|(_, it)| is_seen(it))));
    assert_eq!(
        (diagnoses(&report), report.diagnoses[0].toward.as_deref()),
        (vec!["slow-rank ".into()], Some("10.0.0.6"))
    );
}

#[test]
fn of_two_hosts_the_late_one_is_named_only_if_the_other_is_seen_to_wait() {
    for extra in [150, 600] {
        let pair = |slices| Training {
            hosts: vec![1, 2],
            collective: Collective::Ring(slices),
            has_clear_to_send: false,
            ..Training::ring(0).computing(move |_, rank| Some(300 + extra * rank as u64))
        };
        assert_eq!(diagnoses(&analyse(pair(2).frames())), ["slow-rank 2"]);
        assert_eq!(diagnoses(&analyse(pair(1).frames())), [""; 0]);
    }
}

#[test]
fn of_two_soft_roce_hosts_the_one_that_sleeps_longer_is_named() {
    let report: Snapshot = serde_json::from_value(report(sample("slow-rank.pcap"), &[])).unwrap();
    assert_eq!((diagnoses(&report), report.jobs[0].steps), (vec!["slow-rank 2".to_owned()], 14));
    assert!((0.39..0.43).contains(&report.jobs[0].lateness_s[1].unwrap()));
}

#[test]
fn jobs_that_share_a_tap_and_a_storage_server_are_told_apart() {
    for seed in 0..4 {
        let other = Training {
            hosts: vec![11, 12, 13, 14],
            collective: Collective::AllToAll,
            ..Training::ring(610 * MS)
        };
        let shared =
            [slow_by(500, 200).packets(), other.packets(), storage(seed, 100.0 * (1 + seed) as f64, 7000)];
        let report = analyse(frames(shared.concat()));
        let jobs = Vec::from_iter(report.jobs.iter().map(|job| (job.pattern, job.workers.len(), job.steps)));
        assert_eq!(jobs, [(Pattern::Ring, 6, 10), (Pattern::AllToAll, 4, 10)], "seed {seed}");
        assert_eq!(diagnoses(&report), ["slow-rank 6"]);
    }
}

#[test]
fn a_job_whose_steps_vary_is_found_whole_though_its_wait_is_as_long_as_its_computing() {
    for seed in 0..6 {
        let noise = move |key: u64| SmallRng::seed_from_u64(seed << 32 | key).random_range(0..100);
        let compute = move |step, rank| {
            Some(300 + noise(step) + if rank == SLOW { 250 + noise(step + 100) } else { 0 })
        };
        let job =
            Training { steps: 30, collective: Collective::Ring(5), ..Training::ring(0) }.computing(compute);
        let report = analyse(frames([job.packets(), storage(seed, 300.0, 20_000)].concat()));
        let jobs = Vec::from_iter(
            report.jobs.iter().map(|job| (job.pattern, job.partial, job.workers.len(), job.steps)),
        );
        assert_eq!(
            (jobs, diagnoses(&report)),
            (vec![(Pattern::Ring, false, 6, 30)], vec!["slow-rank 6".into()]),
            "seed {seed}"
        );
    }
}

#[test]
fn the_nics_of_one_worker_count_as_one() {
    let workers = tempfile::NamedTempFile::new().unwrap();
    let entry =
        |host| format!("[[worker]]\nname = 'gpu-{host}'\naddresses = ['10.0.0.{host}', '10.0.1.{host}']\n");
    std::fs::write(&workers, String::from_iter((1..=6).map(entry))).unwrap();
    let file = capture(Training { nics: 2, ..slow_by(500, 200) }.frames());
    let report: Snapshot =
        serde_json::from_value(report(file, &["--workers", workers.path().to_str().unwrap()])).unwrap();
    assert_eq!((report.jobs.len(), diagnoses(&report)), (1, vec!["slow-rank gpu-6".to_owned()]));
}

#[test]
fn a_capture_may_begin_and_end_anywhere_in_a_step() {
    let whole = slow_by(500, 200).frames();
    for cut in (1..8).map(|eighth| eighth * whole.len() / 80) {
        let report = analyse(whole[cut..whole.len() - cut].to_vec());
        assert_eq!(diagnoses(&report), ["slow-rank 6"], "without {cut} frames");
        assert_near(report.jobs[0].step_time_s, 700);
    }
}

#[test]
fn a_long_run_counts_every_step_and_tells_when_a_rank_was_slow() {
    let job = Training {
        steps: 900,
        collective: Collective::Ring(2),
        hosts: vec![1, 2, 3, 6],
        ..Training::ring(0)
    };
    let job =
        job.computing(|step, rank| Some(if rank == SLOW && (200..500).contains(&step) { 150 } else { 100 }));
    let report = analyse(job.frames());
    assert_eq!((report.jobs[0].steps, diagnoses(&report)), (900, vec!["slow-rank 6".to_owned()]));
    let slow = &report.diagnoses[0];
    let [began, ended] =
        [slow.began, slow.ended].map(|time| time.unwrap().since(report.started.unwrap()).as_secs());
    assert!((19..22).contains(&began) && (63..67).contains(&ended), "{}", slow.summary);
}

#[test]
fn what_jobs_normally_do_raises_nothing() {
    let ring = || Training { steps: 16, ..Training::ring(0) };
    let cases = [
        ("a normal end", ring().computing(|_, _| Some(500))),
        ("a checkpoint", ring().computing(|step, _| Some(if step == 8 { 45_000 } else { 500 }))),
        (
            "one late step",
            ring().computing(|step, rank| Some(if (step, rank) == (8, SLOW) { 5000 } else { 500 })),
        ),
        (
            "a late rank each time",
            ring().computing(|step, rank| Some(if step % 6 == rank as u64 { 700 } else { 500 })),
        ),
        ("an early rank", ring().computing(|_, rank| Some(if rank == SLOW { 300 } else { 500 }))),
    ];
    for (name, job) in cases {
        let report = analyse(then_silence(job.frames(), 40_000));
        assert_eq!((diagnoses(&report), report.incidents.len()), (vec![], 0), "{name}");
        assert_eq!(Vec::from_iter(report.jobs.iter().map(|job| job.steps)), [16], "{name}");
    }
}

#[test]
fn a_rank_that_writes_a_checkpoint_while_the_others_wait_is_not_hung() {
    let job =
        Training::ring(0).computing(|step, rank| Some(if (step, rank) == (6, SLOW) { 30_000 } else { 500 }));
    let checkpoint = writes(6, 200, (3500..32_000).step_by(5).map(|time| time * MS));
    let report = analyse(frames([job.packets(), checkpoint].concat()));
    assert_eq!((diagnoses(&report), report.incidents.len()), (vec![], 0));
}

#[test]
fn workers_that_take_turns_are_not_late() {
    let each_step = |offset: u64| (0..12).map(move |step| (step * 500 + offset) * MS);
    let pipeline = (1..4).flat_map(|stage| {
        let turn = u64::from(stage) * 40;
        [writes(stage, stage + 1, each_step(turn)), writes(stage + 1, stage, each_step(320 - turn))]
    });
    let server =
        (2..6).flat_map(|worker| [writes(worker, 1, each_step(0)), writes(1, worker, each_step(150))]);
    let token_ring = (1..=4).map(|rank| writes(rank, rank % 4 + 1, each_step(u64::from(rank) * 60)));
    for packets in [Vec::from_iter(pipeline), server.collect(), token_ring.collect()] {
        let report = analyse(then_silence(frames(packets.concat()), 20_000));
        assert_eq!(diagnoses(&report), [""; 0]);
        assert_near(report.jobs[0].step_time_s, 500);
    }
}

#[test]
fn where_ranks_wait_only_for_their_neighbours_no_other_is_blamed() {
    for (ranks, slices, has_clear_to_send) in
        [(6, 1, true), (6, 2, true), (6, 2, false), (12, 2, true), (12, 3, false)]
    {
        for extra in [80, 310, 700] {
            let job = Training {
                steps: 30,
                collective: Collective::Ring(slices),
                has_clear_to_send,
                ..slow_by(430, extra)
            };
            let found = diagnoses(&analyse(Training { hosts: (3..3 + ranks).collect(), ..job }.frames()));
            assert!(
                found.iter().all(|it| it == "slow-rank 6"),
                "{ranks} ranks, {slices} slices, {extra} ms: {found:?}"
            );
        }
    }
}

#[test]
fn storage_traffic_is_no_job() {
    for seed in 0..24 {
        let mean_gap_ms = [30.0, 150.0, 600.0][seed as usize % 3];
        let report = analyse(then_silence(frames(storage(seed, mean_gap_ms, 2000 + 700 * seed)), 12_000));
        assert!(report.jobs.is_empty() && report.incidents.is_empty(), "seed {seed}: {:?}", report.jobs);
    }
}

#[test]
fn a_hang_is_critical_within_three_steps_or_ten_seconds() {
    for (step_ms, limit_ms) in [(50, 10_000), (900, 10_000), (20_000, 60_000)] {
        for has_clear_to_send in [true, false] {
            let job = Training { has_clear_to_send, ..hanging(step_ms) }.frames();
            assert_eq!(analyse(then_silence(job.clone(), limit_ms * 2 / 3)).incidents.len(), 0);
            let report = analyse(then_silence(job, limit_ms - 500));
            let [hang] = &report.incidents[..] else { panic!("{step_ms} ms: {:?}", report.incidents) };
            assert_eq!(
                (hang.kind, hang.severity, &*hang.worker),
                (Kind::Hang, Severity::Critical, "10.0.0.6")
            );
            assert_eq!(
                (diagnoses(&report), report.health.status),
                (vec!["hung-rank 6".to_owned()], Status::Critical)
            );
        }
    }
    assert_eq!(diagnoses(&analyse(then_silence(at_port_of(6, &hanging(500)), 10_000))), ["hung-rank 6"]);
}

#[test]
fn a_hang_that_ends_is_one_incident_of_its_true_length() {
    let job =
        Training::ring(0).computing(|step, rank| Some(if (step, rank) == (6, SLOW) { 20_500 } else { 500 }));
    let report = analyse(frames_with_beat(job.frames()));
    let [hang] = &report.incidents[..] else { panic!("{:?}", report.incidents) };
    assert_near(Some(hang.time_lost_s), 20_000);
    assert!(report.health.headline.contains("10.0.0.6 paused its job for 20."), "{}", report.health.headline);
    assert!(report.jobs[0].waiting_for.is_empty());
}

fn frames_with_beat(mut frames: Vec<Timed>) -> Vec<Timed> {
    frames.extend((0..frames.last().unwrap().0).step_by(1000 * MS as usize).map(|time| (time, vec![0; 60])));
    frames.sort_by_key(|&(time, _)| time);
    frames
}

#[test]
fn a_rank_whose_link_is_dead_is_not_called_hung() {
    let is_cut_off = |&(time, ref packet): &(u64, Packet)| time > 3200 * MS && packet.src == host(6);
    let report = analyse(then_silence(
        frames(hanging(500).packets().into_iter().filter(|it| !is_cut_off(it))),
        20_000,
    ));
    assert!(!report.kinds.contains_key(&Kind::Hang), "{:?}", diagnoses(&report));
}

#[test]
fn a_hang_that_turns_out_to_be_a_pulled_cable_is_corrected() {
    let request =
        [&[0xff; 12][..], &[8, 6, 0, 1, 8, 0, 6, 4, 0, 1], &[2; 6], &[10, 0, 0, 2], &[0; 6], &[10, 0, 0, 6]]
            .concat();
    let hung = then_silence(hanging(500).frames(), 20_000);
    let asked =
        [hung.clone(), Vec::from_iter((25..30).map(|second| (second * 1000 * MS, request.clone())))].concat();
    let (before, after) = (analyse(hung), analyse(asked));
    assert_eq!(
        (diagnoses(&after), &after.diagnoses[0].id),
        (vec!["unreachable 6".into()], &before.diagnoses[0].id)
    );
}

#[test]
fn a_rank_that_is_late_because_of_timeouts_is_not_called_slow() {
    // After each step, the ACK for its last message is lost, and it waits 200 ms to retransmit.
    let mut packets = slow_by(500, 200).packets();
    let own = |packet: &Packet| packet.src == host(6) && packet.opcode == op::WRITE_LAST;
    let lasts: Vec<_> = packets.iter().filter(|(_, it)| own(it)).skip(7).step_by(8).cloned().collect();
    for (time, last) in lasts {
        let ack = packets
            .iter_mut()
            .find(|(_, it)| it.opcode == op::ACK && it.dst == host(6) && it.psn == last.psn);
        ack.unwrap().0 += 200 * MS;
        packets.push((time + 200 * MS, Packet { ip_id: last.ip_id.wrapping_add(40), ..last }));
    }
    let report = analyse(frames(packets));
    assert!(report.kinds[&Kind::Timeout].warning >= 8);
    assert!(!diagnoses(&report).iter().any(|it| it.starts_with("slow-rank")), "{:?}", diagnoses(&report));
}

#[test]
fn a_slow_link_is_named_with_its_rate() {
    let job = |packet_ns| Training { steps: 30, packet_ns, ..Training::ring(100 * MS) };
    let report = analyse(job(|rank| if rank == SLOW { 400 } else { 200 }).frames());
    assert_eq!(diagnoses(&report), ["slow-link 6 3"]);
    // The true rates are 81.9 and 164 Gb/s, and they are kept to about one percent.
    assert!(
        report.health.headline.contains("81.7 Gb/s against its peers' 163 Gb/s"),
        "{}",
        report.health.headline
    );
    let both_ways = job(|rank| if [SLOW - 1, SLOW].contains(&rank) { 400 } else { 200 });
    assert_eq!(diagnoses(&analyse(both_ways.frames())), ["slow-link 6"]);
    assert_eq!(diagnoses(&analyse(job(|rank| 200 + 10 * rank as u64).frames())), [""; 0]);
}

#[test]
#[ignore = "needs root"]
fn the_probe_times_a_job_as_replay_does() {
    assert_engines_agree(capture(slow_by(430, 310).frames()), &[], "");
    assert_engines_agree(capture(then_silence(hanging(500).frames(), 12_000)), &[], "");
}
