//! Generated and mutated frames must give one report in both engines.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rocemon::synth::tunnel;

use crate::replay::{Timed, assert_engines_agree, capture, list, report};
use crate::simulation::network::{Faults, simulate};
use crate::support::{host, sample};

fn mutated_traffic() -> Vec<Timed> {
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
                3 => [&frame[..12], &[0x81, 0, 0x60, seed as u8], &frame[12..]].concat(),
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
}

#[test]
#[ignore = "needs root"]
fn the_engines_agree_on_real_set_ups() {
    assert_engines_agree(sample("cm-rping.pcap"), &[], "");
    assert_engines_agree(sample("write-4qp.pcap"), &[], "frags");
}
