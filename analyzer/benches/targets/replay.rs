//! Replay against tcpdump, tshark and cat, on files in the page cache.

use std::io::BufWriter;
use std::process::{Command, Stdio};
use std::time::Instant;

use rocemon_testkit::capture::PcapWriter;
use rocemon_testkit::process::{json_of, rocemon};
use tempfile::NamedTempFile;

use crate::traffic::{self, Script};
use crate::{Rounds, row};

const PACKETS: u32 = 5_000_000;

fn capture(packets: u32, connections: u32, kept: usize) -> NamedTempFile {
    let (file, script) = (NamedTempFile::new().unwrap(), Script::Writes.steps());
    let mut writer = PcapWriter::new(BufWriter::with_capacity(1 << 20, file.as_file())).unwrap();
    for (number, packet) in (0u32..).zip(traffic::packets(packets, connections, &script)) {
        writer.write(1_800_000_000_000_000_000 + u64::from(number) * 100, &packet.cut(kept)).unwrap();
    }
    writer.into_inner().into_inner().unwrap().sync_all().unwrap();
    let totals = &json_of(rocemon().args(["replay", "--format", "json"]).arg(file.path()))["totals"];
    assert!(totals["packets"] == packets && totals["incidents"] == 0, "{totals}");
    file
}

fn seconds(command: &mut Command) -> f64 {
    let started = Instant::now();
    assert!(command.stdout(Stdio::null()).stderr(Stdio::null()).status().unwrap().success(), "{command:?}");
    started.elapsed().as_secs_f64()
}

fn replay(file: &NamedTempFile, flags: &[&str]) -> f64 {
    seconds(rocemon().arg("replay").arg(file.path()).args(flags))
}

fn peak_megabytes(file: &NamedTempFile) -> f64 {
    let mut command = Command::new("/usr/bin/time");
    let output = command
        .args(["--format=%M"])
        .arg(rocemon().get_program())
        .arg("replay")
        .arg(file.path())
        .output()
        .unwrap();
    String::from_utf8_lossy(&output.stderr).trim().parse::<f64>().unwrap() * 1024.0 / 1e6
}

pub fn run() {
    let cat = |file: &NamedTempFile| seconds(Command::new("cat").arg(file.path()));
    let (cut, short, wide) =
        (capture(PACKETS, 1024, 128), capture(PACKETS / 10, 1024, 128), capture(PACKETS, 10_240, 128));
    let mut tcpdump =
        || seconds(Command::new("tcpdump").args(["-nr", "-", "udp port 1"]).stdin(cut.reopen().unwrap()));
    let rounds = Rounds::of(
        15,
        [
            &mut || replay(&cut, &[]),
            &mut tcpdump,
            &mut || cat(&cut),
            &mut || replay(&short, &[]),
            &mut || replay(&wide, &[]),
        ],
    );
    let fields = [
        "-n",
        "-T",
        "fields",
        "-e",
        "infiniband.bth.destqp",
        "-e",
        "infiniband.bth.psn",
        "-c",
        "100000",
        "-r",
    ];
    let tshark = seconds(Command::new("tshark").args(fields).arg(cut.path())) * f64::from(PACKETS) / 1e5;

    let rate = |seconds: f64| format!("{:.3} M/s", f64::from(PACKETS) / seconds / 1e6);
    let (ours, _) = rounds.pair(0, 1);
    for (name, (ours, theirs), target) in [
        ("tcpdump", rounds.pair(0, 1), "at least 2.5x"),
        ("tshark", (ours, tshark), ""),
        ("cat", rounds.pair(0, 2), ""),
    ] {
        let against = format!("{name}, {}", rate(theirs));
        row(
            "Replay, 5 million packets cut to 128 bytes",
            &rate(ours),
            &against,
            &format!("{:.2}x", theirs / ours),
            target,
        );
    }
    let compare = |work, (ours, theirs): (f64, f64), name, target| {
        row(
            work,
            &format!("{:.0} ms", ours * 1e3),
            &format!("{name}, {:.0} ms", theirs * 1e3),
            &format!("{:.2}x", ours / theirs),
            target,
        );
    };
    compare("Replay, ten times the packets", rounds.pair(0, 3), "itself", "at most 11x");
    let [more, less] = [&cut, &short].map(peak_megabytes);
    row(
        "Its memory",
        &format!("{more:.0} MB"),
        &format!("itself, {less:.0} MB"),
        &format!("{:.2}x", more / less),
        "the same",
    );
    compare("Replay, ten times the flows", rounds.pair(4, 0), "itself", "at most 2x");
    drop((cut, short, wide));

    let whole = capture(PACKETS / 10, 1024, usize::MAX);
    let rounds = Rounds::of(
        15,
        [&mut || replay(&whole, &[]), &mut || replay(&whole, &["--icrc"]), &mut || cat(&whole)],
    );
    compare("Replay, 500,000 whole 4 KiB frames", rounds.pair(0, 2), "cat", "at most 1.3x");
    compare("The same with `--icrc`", rounds.pair(1, 2), "cat", "at most 2.5x");
}
