//! Generated and mutated frames must give one report in both engines.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rocemon::synth::{Packet, syndrome};
use rocemon_testkit::process::{eventually, rocemon};
use rocemon_testkit::traffic::Connection;
use rocemon_testkit::wire::two_cpus;
use rocemon_testkit::{host, sample, tunnel};
use rustix::thread::{Pid, sched_setaffinity};
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::replay::{Timed, assert_engines_agree, capture, list, paced, report};
use crate::simulation::network::{Faults, simulate};

fn tagged(frame: &[u8], vlan: u8) -> Vec<u8> {
    [&frame[..12], &[0x81, 0, 0x60, vlan], &frame[12..]].concat()
}

pub fn mutated_traffic() -> Vec<Timed> {
    let faults = Faults { drop: 0.02, reorder: 0.02, duplicate: 0.02 };
    let (mut random, mut frames) = (SmallRng::seed_from_u64(9), Vec::new());
    let (v4, v6) = ((host(1), host(2)), ("fd00::1".parse().unwrap(), "fd00::2".parse().unwrap()));
    let pause = [&[1, 0x80, 0xc2, 0, 0, 1, 2, 0, 0, 0, 0, 1, 0x88, 8, 1, 1, 0, 0x28][..], &[0, 9].repeat(21)]
        .concat();
    for seed in 0..24 {
        for (sequence, (time, frame)) in (0..).zip(simulate(seed, faults, faults, true).frames) {
            let mut frame = match seed % 6 {
                _ if random.random_bool(0.01) => pause.clone(),
                0 => tunnel::erspan2(v4, seed as u16, sequence, &frame),
                1 => tunnel::erspan3(v6, seed as u16, sequence, &tunnel::vxlan(v4, seed, &frame)),
                2 => tunnel::vxlan(v4, seed, &frame),
                3 => tagged(&frame, seed as u8),
                4 => tagged(&tunnel::erspan3(v4, seed as u16, sequence, &tagged(&frame, seed as u8)), 1),
                _ => frame,
            };
            while random.random_bool(0.1) {
                let at = random.random_range(0..frame.len());
                frame[at] ^= 1 << random.random_range(0..8);
            }
            frame.truncate(if random.random_bool(0.02) {
                random.random_range(0..frame.len())
            } else {
                usize::MAX
            });
            frames.push((u64::from(seed) * 700_000_000 + time, frame));
        }
    }
    frames.sort_by_key(|&(time, _)| time);
    frames
}

#[test]
fn every_frame_is_accounted_for() {
    let frames = mutated_traffic();
    let count = frames.len() as u64;
    let report = report(capture(frames), &["--max-flows", "64"]);
    let sum = |name: &str| {
        report["capture"][name].as_object().unwrap().values().filter_map(|it| it.as_u64()).sum::<u64>()
    };
    let totals =
        ["packets", "mirror_duplicates", "pause_frames"].map(|name| report["totals"][name].as_u64().unwrap());
    assert_eq!(totals.iter().sum::<u64>() + sum("other") + sum("malformed"), count);
    assert!(
        totals.iter().all(|&total| total > 0)
            && sum("malformed") > 0
            && !list(&report, "incidents").is_empty()
    );
}

#[test]
#[ignore = "needs root"]
fn the_engines_agree_on_mutated_frames() {
    let file = capture(mutated_traffic());
    assert_engines_agree(&file, &[], "");
    assert_engines_agree(&file, &["--max-flows", "64", "--flow-expiry", "2s"], "first-buffer");
    assert_engines_agree(&file, &["--host", "10.0.0.0/28", "--qpn", "20", "--qpn", "10"], "frags");
    assert_engines_agree(&file, &["--vlan", "3", "--vlan", "10"], "");
}

#[test]
#[ignore = "needs root"]
fn the_engines_agree_on_headers_past_the_probes_short_copy() {
    let (options, ports) = ([1; 40], [0, 80, 0x48, 0x53]);
    let mut set_up = tunnel::ip((host(1), host(2)), 6, &[&options, &ports, &[0; 8], &[0x50; 8]]);
    set_up[14] = 0x4f;
    let ends = ("fd00::1".parse().unwrap(), "fd00::2".parse().unwrap());
    let file = paced([tunnel::erspan3(ends, 1, 0, &set_up)]);
    assert_eq!(report(&file, &[])["capture"]["other"]["tcp-setup"], 1);
    assert_engines_agree(&file, &[], "");
}

#[test]
#[ignore = "needs root"]
fn the_engines_agree_on_real_set_ups() {
    assert_engines_agree(sample("cm-rping.pcap"), &[], "");
    assert_engines_agree(sample("write-4qp.pcap"), &[], "frags");
}

#[test]
#[ignore = "needs root"]
fn the_probes_report_is_the_same_when_its_process_moves_to_another_cpu() {
    // Two CPUs would each see their own half, and neither the hole between.
    let numbers = [0, 1, 3, 6, 7, 8];
    let mut link = Connection::new(host(1), host(2), 10);
    let mut packets = [link.exchange(2), link.exchange(2)].concat();
    // Its event shows that the first half has been through the probe.
    packets[2].syndrome = syndrome::REMOTE_ACCESS;
    let wrap =
        |(number, packet): (u32, Packet)| tunnel::erspan2((host(8), host(9)), 1, number, &packet.frame());
    let frames: Vec<_> = numbers.into_iter().zip(packets).map(wrap).collect();
    let [first_half, whole] = [&frames[..3], &frames].map(|part| fs::read(paced(part.to_vec())).unwrap());

    let ([first_cpu, second_cpu], events) = (two_cpus(), NamedTempFile::new().unwrap());
    sched_setaffinity(None, &first_cpu).unwrap();
    let mut command = rocemon();
    command.args(["replay", "--format", "json", "--engine", "kernel", "-", "--events"]).arg(events.path());
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    input.write_all(&first_half).unwrap();
    eventually("the first half is read", || !fs::read(&events).unwrap().is_empty());
    for thread in fs::read_dir(format!("/proc/{}/task", child.id())).unwrap() {
        let id = thread.unwrap().file_name().to_str().unwrap().parse().unwrap();
        sched_setaffinity(Pid::from_raw(id), &second_cpu).unwrap();
    }
    input.write_all(&whole[first_half.len()..]).unwrap();
    drop(input);

    let report: Value = serde_json::from_slice(&child.wait_with_output().unwrap().stdout).unwrap();
    let session = &report["capture"]["erspan"][0];
    assert_eq!([&session["frames"], &session["missed"]], [6, 3]);
}
