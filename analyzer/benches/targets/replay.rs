//! Replay against tcpdump and cat, on files in the page cache.

use std::io::BufWriter;
use std::process::{Command, Stdio};
use std::time::Instant;

use rocemon_testkit::capture::PcapWriter;
use rocemon_testkit::process::{json_of, rocemon};
use tempfile::NamedTempFile;

use crate::traffic::{self, Script};
use crate::{Rounds, row};

const PACKETS: u32 = 5_000_000;
const ROUNDS: usize = 15;

fn capture(kind: Script, packets: u32, connections: u32, kept: usize) -> NamedTempFile {
    let (file, script) = (NamedTempFile::new().unwrap(), kind.steps());
    let mut writer = PcapWriter::new(BufWriter::with_capacity(1 << 20, file.as_file())).unwrap();
    for (number, packet) in (0u32..).zip(traffic::packets(packets, connections, &script)) {
        writer.write(1_800_000_000_000_000_000 + u64::from(number) * 100, &packet.cut(kept)).unwrap();
    }
    writer.into_inner().into_inner().unwrap().sync_all().unwrap();
    let totals = &json_of(rocemon().args(["replay", "--format", "json"]).arg(file.path()))["totals"];
    assert!(
        totals["packets"] == packets && (totals["resent_packets"] != 0) == (kind == Script::Lossy),
        "{totals}"
    );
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
    let of = |script, packets, connections| capture(script, packets, connections, 128);
    let healthy = of(Script::Writes, PACKETS, 1024);
    let work = "Replay, 5 million packets cut to 128 bytes";
    for (name, target, theirs) in [
        (
            "tcpdump",
            "at least 3.5",
            &mut (|| {
                seconds(
                    Command::new("tcpdump").args(["-nr", "-", "udp port 1"]).stdin(healthy.reopen().unwrap()),
                )
            }) as &mut dyn FnMut() -> f64,
        ),
        ("cat", "", &mut || cat(&healthy)),
    ] {
        let rounds = Rounds::of(ROUNDS, [&mut || replay(&healthy, &[]), theirs]);
        let ((ours, theirs), rate) = (rounds.pair(0, 1), |seconds: f64| f64::from(PACKETS) / seconds / 1e6);
        let against = format!("{name}, {:.1} M/s", rate(theirs));
        row(work, &format!("{:.1} M/s", rate(ours)), &against, &rounds.ratio(1, 0), target);
    }

    let compare = |work, ours: &mut dyn FnMut() -> f64, name, theirs: &mut dyn FnMut() -> f64, target| {
        let rounds = Rounds::of(ROUNDS, [&mut || ours(), &mut || theirs()]);
        let (ours, theirs) = rounds.pair(0, 1);
        let against = format!("{name}, {:.0} ms", theirs * 1e3);
        row(work, &format!("{:.0} ms", ours * 1e3), &against, &rounds.ratio(0, 1), target);
    };
    if let Some(other) = std::env::var_os("ROCEMON_BENCH_AGAINST") {
        let theirs = &mut || seconds(Command::new(&other).arg("replay").arg(healthy.path()));
        compare("Replay, healthy", &mut || replay(&healthy, &[]), "the other build", theirs, "at most 1");
    }
    for (work, script, connections, target) in [
        ("Replay, sprayed", Script::Sprayed, 1024, "at most 2"),
        ("Replay, 1% loss", Script::Lossy, 1024, "at most 2.5"),
        ("Replay, ten times the flows", Script::Writes, 10_240, "at most 2"),
    ] {
        let file = of(script, PACKETS, connections);
        compare(work, &mut || replay(&file, &[]), "healthy", &mut || replay(&healthy, &[]), target);
    }
    let [more, less] = [&healthy, &of(Script::Writes, PACKETS / 10, 1024)].map(peak_megabytes);
    let against = format!("a tenth of the packets, {less:.0} MB");
    row("Replay's memory", &format!("{more:.0} MB"), &against, &format!("{:.2}", more / less), "the same");
    drop(healthy);

    let whole = capture(Script::Writes, PACKETS / 10, 1024, usize::MAX);
    for (work, flags, target) in [
        ("Replay, 500,000 whole 4 KiB frames", &[][..], "at most 1.3"),
        ("The same with `--icrc`", &["--icrc"], "at most 2.5"),
    ] {
        compare(work, &mut || replay(&whole, flags), "cat", &mut || cat(&whole), target);
    }
}
