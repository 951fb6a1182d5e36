//! The flight recorder, and its folder.

use std::fs::{self, File};

use rocemon_testkit::capture::paced;
use rocemon_testkit::process::json_of;

use crate::cap::Cap;
use crate::write;

#[test]
#[ignore = "slow"]
fn gaps_on_more_flows_than_the_recorder_follows_are_all_recorded_within_the_folders_limit() {
    let psns = (0..40).filter(|&psn| psn != 20);
    let file = paced(psns.flat_map(|psn| (2..3002).map(move |qpn| write(qpn, psn))));
    let folder = tempfile::tempdir().unwrap();
    let flags = ["--max-flows=4096", "--record-limit=400KiB", "--record"];
    let report = json_of(Cap::mib(96).replay(&file).args(flags).arg(folder.path()));
    assert_eq!(report["monitor"]["alerts"]["recordings"], 3000);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 100);
}

/// Going through the folder's list for each file that is replaced would take a billion steps.
#[test]
#[ignore = "slow"]
fn a_second_replay_into_a_large_folder_replaces_its_files() {
    let folder = tempfile::tempdir().unwrap();
    for id in 0..60_000 {
        File::create(folder.path().join(format!("rocemon-20200101T000000.000000Z-gap-{id}.pcapng"))).unwrap();
    }
    let file = paced((2..10_002).flat_map(|qpn| [write(qpn, 0), write(qpn, 2)]));
    for _ in 0..2 {
        let flags = ["--max-flows=16384", "--record"];
        let report = json_of(Cap::mib(128).cpu_s(30).replay(&file).args(flags).arg(folder.path()));
        assert_eq!(report["monitor"]["alerts"]["recordings"], 10_000);
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 70_000);
    }
}
