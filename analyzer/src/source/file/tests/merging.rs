use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::sys::stat::Mode;

use super::build::{gzip, pcap, pcapng};
use super::{Packet, drain, packets, read, save};
use crate::source::file::{Batch, Captures, Status};

fn every(step: usize, first: usize, packets: &[Packet]) -> Vec<Packet> {
    packets.iter().skip(first).step_by(step).cloned().collect()
}

#[test]
fn overlapping_files_interleave_however_few_frames_are_taken() {
    let all = packets(9000);
    let (_folder, paths) =
        save(&[pcap(&every(3, 2, &all)), gzip(&pcapng(&every(3, 0, &all))), pcap(&every(3, 1, &all))]);
    for max in [usize::MAX, 37] {
        let mut captures = Captures::open(&paths).unwrap();
        assert!(drain(&mut captures, max).unwrap().packets == all);
        let (read, total) = captures.progress();
        assert_eq!(Some(read), total);
    }
}

#[test]
fn rotated_files_join_in_any_order_even_where_times_tie() {
    let mut all = packets(3000);
    for last in (9..2999).step_by(10) {
        all[last + 1].0 = all[last].0;
    }
    let files: Vec<_> = all.chunks(10).rev().map(pcap).collect();
    assert!(read(&files).unwrap().packets == all);
}

#[test]
fn a_wrong_time_holds_no_file_back() {
    for wrong in [0, 4_000_000_000_000_000_000] {
        let mut all = packets(100);
        all[41].0 = wrong;
        let got = read(&[pcap(&every(2, 0, &all)), pcap(&every(2, 1, &all))]).unwrap();
        let right =
            |packets: Vec<Packet>| Vec::from_iter(packets.into_iter().filter(|(time, _)| *time != wrong));
        assert_eq!(right(got.packets), right(all));
    }
}

#[test]
fn a_file_named_twice_is_read_once() {
    let (_folder, paths) = save(&[pcap(&packets(5))]);
    let got = drain(&mut Captures::open(&[paths[0].clone(), paths[0].clone()]).unwrap(), usize::MAX).unwrap();
    assert_eq!(got.packets, packets(5));
    assert!(got.problems[0].message.contains("twice") && !got.problems[0].damage);
}

fn fifo(folder: &Path, name: &str) -> PathBuf {
    let path = folder.join(name);
    nix::unistd::mkfifo(&path, Mode::S_IRWXU).unwrap();
    path
}

/// Opens both ends, which never blocks.
fn writer(fifo: &Path) -> File {
    File::options().read(true).write(true).open(fifo).unwrap()
}

fn next_frame(captures: &mut Captures) -> Vec<u8> {
    let (deadline, mut next) = (Instant::now() + Duration::from_secs(60), None);
    while next.is_none() {
        assert!(Instant::now() < deadline, "no frame came");
        let take_one = |frames: crate::source::file::Batch<'_>| {
            next = Some(frames.get(0).unwrap().data.to_vec());
            1
        };
        captures.read(Duration::from_millis(20), take_one).unwrap();
    }
    next.unwrap()
}

#[test]
fn a_pipe_gives_each_frame_as_soon_as_it_is_whole() {
    let (folder, all) = (tempfile::tempdir().unwrap(), packets(3));
    let path = fifo(folder.path(), "pipe");
    let mut captures = Captures::open(std::slice::from_ref(&path)).unwrap();
    assert_eq!(captures.read(Duration::from_millis(5), |_| 0).unwrap(), Status::Waiting);
    let (mut pipe, mut written) = (writer(&path), 0);
    for count in 1..=all.len() {
        let file = pcapng(&all[..count]);
        file[written..].iter().for_each(|&byte| pipe.write_all(&[byte]).unwrap());
        written = file.len();
        assert_eq!(next_frame(&mut captures), all[count - 1].1);
    }
    drop(pipe);
    assert!(drain(&mut captures, 1).unwrap().problems.is_empty());
}

#[test]
fn a_silent_pipe_does_not_hold_up_live_traffic_on_another() {
    let folder = tempfile::tempdir().unwrap();
    let paths = [fifo(folder.path(), "silent"), fifo(folder.path(), "busy")];
    let (_silent, mut busy) = (writer(&paths[0]), writer(&paths[1]));
    busy.write_all(&pcap(&[(crate::clock::now().0, vec![1; 60])])).unwrap();
    assert_eq!(next_frame(&mut Captures::open(&paths).unwrap()), [1; 60]);
}

#[test]
fn progress_counts_what_was_taken_and_not_what_was_read_ahead() {
    let all = packets(20_000);
    let (_folder, paths) = save(&[pcap(&all)]);
    let (mut captures, mut taken) = (Captures::open(&paths).unwrap(), 0);
    while taken < 10_000 {
        let take = |frames: Batch<'_>| {
            taken += frames.count();
            frames.count()
        };
        captures.read(Duration::from_secs(60), take).unwrap();
    }
    let (passed, exact) = (captures.progress().0, pcap(&all[..taken]).len() as u64);
    assert!(passed.abs_diff(exact) < exact / 100, "{passed} against {exact}");
}
