//! `replay --tui`, from a file and from a pipe.

use std::io::Write;
use std::process::Stdio;

use rocemon::synth::{Packet, op, syndrome};
use rocemon_testkit::capture::PcapWriter;
use rocemon_testkit::host;
use rocemon_testkit::process::rocemon;

use crate::terminal::Terminal;

const SECOND: u64 = 1_000_000_000;
const START: u64 = 1_700_000_000 * SECOND;

fn send(psn: u32) -> Vec<u8> {
    Packet { ack_request: true, ..Packet::new(host(1), host(2), op::SEND_ONLY, 0x20, psn) }.frame()
}

fn response(psn: u32, syndrome: u8) -> Vec<u8> {
    Packet { syndrome, ..Packet::new(host(2), host(1), op::ACK, 0x10, psn) }.frame()
}

/// One message a second from `psns`, each acknowledged.
fn healthy(capture: &mut PcapWriter<impl Write>, psns: std::ops::Range<u32>) {
    for psn in psns {
        capture.write(START + u64::from(psn) * SECOND, &send(psn)).unwrap();
        capture.write(START + u64::from(psn) * SECOND + 1000, &response(psn, syndrome::ACK)).unwrap();
    }
}

/// The NAK and the retransmission that follow when `psn + 1` has come without `psn`.
fn recovery(capture: &mut PcapWriter<impl Write>, psn: u32) {
    let frames =
        [response(psn, syndrome::SEQUENCE), send(psn), send(psn + 1), response(psn + 1, syndrome::ACK)];
    for (frame, step) in frames.iter().zip(1..) {
        capture.write(START + u64::from(psn) * SECOND + step * 1000, frame).unwrap();
    }
}

#[test]
fn a_file_pauses_changes_speed_and_jumps_to_its_incident() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut capture = PcapWriter::new(file.as_file()).unwrap();
    healthy(&mut capture, 0..3000);
    capture.write(START + 3000 * SECOND, &send(3001)).unwrap();
    recovery(&mut capture, 3000);
    healthy(&mut capture, 3002..4000);

    let mut terminal = Terminal::run(rocemon().args(["replay", "--tui"]).arg(file.path()));
    terminal.shows("10.0.0.1").types("+").shows(" 2×").types("p").shows("PAUSED");
    terminal.types("n").shows("loss before tap").shows("PAUSED");
    terminal.types("\r\r").shows("PSN against time").types("\r").shows("PSN 3000").shows("Wireshark filter");
    terminal.types("n").shows(" END ").types("q");
    assert!(terminal.ends_restored().success());
}

#[test]
fn on_a_pipe_a_psn_gap_shows_at_once_and_the_keys_still_work() {
    let mut command = rocemon();
    command.args(["replay", "--tui", "--gap-wait", "10m", "-"]);
    let mut terminal = Terminal::run_with(&mut command, |command, _| command.stdin(Stdio::piped()));
    let pipe = terminal.child.stdin.take().unwrap();
    terminal.shows("Waiting for");

    let mut capture = PcapWriter::new(pipe).unwrap();
    healthy(&mut capture, 0..10);
    capture.write(START + 10 * SECOND, &send(11)).unwrap();
    terminal.shows("1 pending").types("4").shows("Incidents by flow");
    recovery(&mut capture, 10);
    terminal.shows("warning").shows("loss before tap").types("q");
    assert!(terminal.ends_restored().success());
}
