//! A scratch folder to run in, and traffic with known faults.

use std::fs;
use std::io::{BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::UNIX_EPOCH;

use rocemon::synth::{Packet, op, syndrome};
use rocemon_testkit::capture::{PcapWriter, capture};
use rocemon_testkit::fabric::lossy_spells;
use rocemon_testkit::process::{Running, eventually, own_state, rocemon};
use rocemon_testkit::{host, sample, wire};
use serde_json::Value;

pub struct Scene(tempfile::TempDir);

pub struct Outcome {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            status: output.status.code().unwrap(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    #[track_caller]
    pub fn expect(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.status, 0, "{}", self.stderr);
        serde_json::from_str(&self.stdout).unwrap()
    }
}

#[track_caller]
pub fn assert_says(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

impl Scene {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        // Some tests run as other users.
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o1777)).unwrap();
        Self(folder)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn json_lines(&self, name: &str) -> Vec<Value> {
        self.read(name).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn wait_for_lines(&self, name: &str, count: usize) {
        eventually(&format!("{name} has {count} lines"), || self.read(name).matches('\n').count() >= count);
    }

    /// Copies in one of the project's captures.
    pub fn with_sample(self, name: &str) -> Self {
        fs::copy(sample(name), self.path(name)).unwrap();
        self
    }

    /// Writes `losses.pcap`, with one loss on each of `count` connections.
    pub fn with_losses(self, count: u32) -> Self {
        let mut feed = Recording::new(fs::File::create(self.path("losses.pcap")).unwrap());
        (0..count).for_each(|connection| feed.add(&loss(connection)));
        self
    }

    /// Writes `spells.pcap`, in which the link to 10.1.0.2 is lossy twice, and recovers each time.
    pub fn with_two_faults(self) -> Self {
        fs::copy(capture(lossy_spells(&[10..30, 150..170], 290)), self.path("spells.pcap")).unwrap();
        self
    }

    pub fn set_up<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        // Under sudo, hooks would run as whoever started the tests.
        own_state(command)
            .current_dir(&self.0)
            .env_remove("SUDO_UID")
            .env("ROCEMON_SOCKET_DIR", self.0.path().join("run"))
    }

    /// `words` is split at spaces, and `whole` is not.
    pub fn command(&self, words: &str, whole: &[&str]) -> Command {
        let mut command = rocemon();
        let mut arguments: Vec<&str> = words.split_whitespace().chain(whole.iter().copied()).collect();
        if arguments.contains(&"--on-alert") || arguments.contains(&"--on-diagnosis") {
            // The default would kill a hook during which the machine stalls. A later flag overrides this one.
            arguments.insert(1, "--hook-timeout=1h");
        }
        self.set_up(&mut command).args(arguments);
        command
    }

    pub fn run(&self, words: &str, whole: &[&str]) -> Outcome {
        Outcome::of(&mut self.command(words, whole))
    }

    /// `live` on a new mirror in a private network namespace.
    pub fn live(&self, words: &str, whole: &[&str]) -> (Running, Mirror) {
        let mirror = Mirror::new();
        let mut running =
            Running::start(&mut self.command(&format!("live -i mirror0 --format json {words}"), whole));
        running.wait_for("listening on mirror0 (");
        (running, mirror)
    }
}

pub struct Mirror(pub wire::RawSocket);

impl Mirror {
    pub fn new() -> Self {
        wire::enter_namespace();
        Self(wire::mirror(0))
    }

    pub fn send(&self, packets: &[Packet]) {
        packets.iter().for_each(|packet| self.0.send(&packet.frame()).unwrap());
    }
}

/// A capture being written, a packet every 100 microseconds.
pub struct Recording<W: Write> {
    writer: PcapWriter<BufWriter<W>>,
    nanos: u64,
}

pub fn now_ns() -> u64 {
    UNIX_EPOCH.elapsed().unwrap().as_nanos() as u64
}

impl<W: Write> Recording<W> {
    pub fn new(out: W) -> Self {
        Self::starting_at(out, 1_700_000_000_000_000_000)
    }

    pub fn starting_at(out: W, nanos: u64) -> Self {
        Self { writer: PcapWriter::new(BufWriter::with_capacity(1 << 16, out)).unwrap(), nanos }
    }

    /// In one write, since a pause between two packets on a pipe counts as a silence on the wire.
    pub fn add(&mut self, packets: &[Packet]) {
        for packet in packets {
            self.nanos += 100_000;
            self.writer.write(self.nanos, &packet.frame()).unwrap();
        }
        self.writer.flush().unwrap();
    }
}

/// A connection from QP 0x4b + n on 10.0.0.2 to QP 0x103e + n on 10.0.0.1 loses its third packet and recovers.
pub fn loss(connection: u32) -> Vec<Packet> {
    let start = 1000 + connection * 4096;
    let write = |psn| Packet {
        payload_len: 64,
        length: 64,
        ack_request: true,
        ..Packet::new(host(2), host(1), op::WRITE_ONLY, 0x103e + connection, start + psn)
    };
    let ack = |psn| Packet::new(host(1), host(2), op::ACK, 0x4b + connection, start + psn);
    let nak = |psn| Packet { syndrome: syndrome::SEQUENCE, ..ack(psn) };
    let packets = [write(0), ack(0), write(1), ack(1), write(3), nak(2), write(2), write(3), ack(3)];
    packets.into_iter().zip(1..).map(|(packet, ip_id)| Packet { ip_id, ..packet }).collect()
}

/// Four packets of a UC flow; the PSN before them is missing unless `round` is the first.
pub fn after_a_gap(flow: u32, round: u32) -> [Packet; 4] {
    [0, 1, 2, 3]
        .map(|step| Packet::new(host(2), host(1), op::UC | op::WRITE_ONLY, 100 + flow, round * 5 + step))
}

/// A field of `/proc/.../status`.
pub fn status_field<'a>(status: &'a str, name: &str) -> &'a str {
    status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap().trim()
}

/// Whether a process that a hook named still runs.
pub fn is_running(pid: &str) -> bool {
    fs::read_to_string(format!("/proc/{}/stat", pid.trim())).is_ok_and(|stat| !stat.contains(") Z "))
}
