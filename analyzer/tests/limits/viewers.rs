//! The screen, and the clients of the socket, with a full flow table.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use rocemon_testkit::capture::paced;
use rocemon_testkit::process::{Running, TIMEOUT, eventually};
use tempfile::NamedTempFile;

use crate::cap::Cap;
use crate::terminal::Terminal;
use crate::write;

const FLOWS: u32 = 120_000;

fn many_flows() -> NamedTempFile {
    paced((2..2 + FLOWS).map(|qpn| write(qpn, 0)))
}

#[test]
#[ignore = "slow"]
fn stopped_clients_neither_fill_the_memory_nor_keep_others_out() {
    let folder = tempfile::tempdir().unwrap();
    let socket = folder.path().join("socket");
    let (input, mut feed) = std::io::pipe().unwrap();
    let mut command = Cap::mib(352).rocemon();
    command.args(["replay", "-", "--format=csv", "--flow-expiry=1h", "--socket"]).arg(&socket);
    let _running = Running::start(command.stdin(input));
    feed.write_all(&std::fs::read(many_flows()).unwrap()).unwrap();

    let stopped = |hello: &str| {
        let mut client = UnixStream::connect(&socket).unwrap();
        client.set_read_timeout(Some(TIMEOUT)).unwrap();
        // A client that is refused may find the socket closed already.
        let _ = writeln!(client, "{hello:?}");
        client
    };
    let mut attached = Terminal::run(Cap::mib(128).rocemon().args(["attach", "--socket"]).arg(&socket));
    attached.shows("10.0.0.1");
    for hello in ["report", "watch"] {
        let mut clients = Vec::new();
        for count in 1..=15 {
            // Those of the last round may still hold their places.
            eventually("one more is served", || {
                let (mut client, mut start) = (stopped(hello), [0; 10]);
                if client.read_exact(&mut start).is_ok() && &start == b"{\"snapshot" {
                    clients.push(client);
                }
                clients.len() == count
            });
        }
    }
    assert!(attached.types("q").ends().success());
}

#[test]
#[ignore = "slow"]
fn the_screen_shows_a_full_table() {
    let mut command = Cap::mib(352).rocemon();
    command.args(["replay", "--tui"]);
    let file = many_flows();
    let mut terminal = Terminal::run(command.arg(file.path()));
    terminal.shows(" END ").types("2").shows("120,000").types("q");
    assert!(terminal.ends().success());
}
