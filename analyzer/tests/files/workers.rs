use std::process::Command;

use rocemon::internal::{Names, WorkerRules};
use rocemon::synth::{Packet, op};
use rocemon_testkit::capture::PcapWriter;
use rocemon_testkit::{host, sample};
use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};

use crate::{list, replay, report, run, save};

/// Two workers on one address. Worker 3 loses a Middle on its second QP, and the switch discards the rest.
fn switchml_capture() -> Vec<u8> {
    let whole = [(op::WRITE_FIRST, 0), (op::WRITE_MIDDLE, 1), (op::WRITE_MIDDLE, 2), (op::WRITE_LAST, 3)];
    let lossy = [whole[0], whole[2], whole[3]];
    let mut writer = PcapWriter::new(Vec::new()).unwrap();
    let flows = [(0x80_0000, &whole[..]), (0x83_0001, &lossy[..])];
    let packets = flows.iter().flat_map(|(qpn, packets)| packets.iter().map(move |packet| (*qpn, *packet)));
    for ((qpn, (opcode, psn)), number) in packets.zip(1..) {
        let packet = Packet::new(host(1), host(9), opcode | op::UC, qpn, psn);
        writer.write(number * 1000, &Packet { payload_len: 256, length: 1024, ..packet }.frame()).unwrap();
    }
    writer.into_inner()
}

pub fn replay_of_switchml(folder: &TempDir) -> Command {
    let mut command = replay(save(folder, "switchml.pcap", switchml_capture()));
    command.args(["--workers", "switchml"]);
    command
}

fn packets_sent(report: &Value) -> Value {
    let entry =
        |worker: &Value| (worker["name"].as_str().unwrap().to_owned(), worker["sent"]["packets"].clone());
    list(&report["workers"]).iter().map(entry).collect()
}

#[test]
fn switchml_gets_its_two_tables() {
    let text = run(&mut replay_of_switchml(&tempdir().unwrap())).stdout;
    let rows: Vec<String> =
        text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert!(
        rows.iter()
            .any(|row| row.starts_with("worker-3") && row.contains("02:00:0a:00:00:01 10.0.0.1 0xffff 3"))
    );
    for queue_pair in ["0 0 0 0x800000 (8388608) 4 1 0 0", "1537 3 1 0x830001 (8585217) 3 0 2 1"] {
        assert!(rows.iter().any(|row| row == queue_pair), "{text}");
    }
}

#[test]
fn a_masked_qpn_tells_apart_workers_on_one_address() {
    let folder = tempdir().unwrap();
    let worker = |name, qpn| {
        format!("[[worker]]\nname = '{name}'\naddresses = '10.0.0.1'\nqpn = {qpn}\nqpn_mask = 0xff0000\n")
    };
    let workers = save(&folder, "workers", worker("a", "0x800000") + &worker("b", "0x830000"));
    let report = report(replay(save(&folder, "capture", switchml_capture())).arg("--workers").arg(workers));
    assert_eq!(packets_sent(&report), json!({"a": 4, "b": 3, "10.0.0.9": 0}));
}

#[test]
fn a_workers_own_qpn_names_it_as_sender_too() {
    let by_address = report(&mut replay(sample("write-4qp.pcap")));
    let flow = list(&by_address["flows"]).iter().max_by_key(|flow| flow["packets"].as_u64()).unwrap();
    let folder = tempdir().unwrap();
    let text =
        format!("[[worker]]\nname = 'one'\naddresses = {}\nlocal_qpn = {}", flow["src"], flow["peer_qpn"]);
    let named = report(replay(sample("write-4qp.pcap")).arg("--workers").arg(save(&folder, "workers", text)));
    assert_eq!(packets_sent(&named)["one"], flow["packets"]);
}

#[test]
fn a_list_saved_by_a_spreadsheet_names_the_workers() {
    let folder = tempdir().unwrap();
    let text = "\u{feff}Name\tIP\r\nnœud 1\t10.0.0.1\r\nnœud 2\t10.0.0.2\r\n";
    let workers =
        save(&folder, "workers.txt", text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    let by_address = packets_sent(&report(&mut replay(sample("wrap-loss.pcap"))));
    let named = packets_sent(&report(replay(sample("wrap-loss.pcap")).arg("--workers").arg(workers)));
    assert_eq!(named, json!({"nœud 1": by_address["10.0.0.1"], "nœud 2": by_address["10.0.0.2"]}));
}

#[test]
fn a_mistake_names_the_file_and_the_line() {
    let folder = tempdir().unwrap();
    let workers = save(&folder, "hosts", "10.0.0.1 a\n10.0.0.300 b\n");
    let outcome = run(replay(sample("wrap-loss.pcap")).arg("--workers").arg(workers));
    assert_eq!(outcome.status, 2);
    assert!(outcome.stderr.contains("hosts: line 2: \"10.0.0.300\""), "{}", outcome.stderr);
}

#[test]
fn the_examples_in_the_manual_are_accepted() {
    let folder = tempdir().unwrap();
    let blocks = include_str!("../../../docs/workers.md").split("```").skip(1).step_by(2);
    let examples: Vec<&str> = blocks.map(|block| block.split_once('\n').unwrap().1).collect();
    assert_eq!(examples.len(), 5);
    for switch in &examples[3..] {
        let rules = WorkerRules::from_text(switch).unwrap();
        assert_eq!(rules.name_of_switch("10.255.0.1".parse().unwrap()).as_deref(), Some("spine-1"));
    }
    for (example, name) in examples.into_iter().zip(["gpu-01", "gpu-01", "rank-0"]) {
        let report =
            report(replay(sample("wrap-loss.pcap")).arg("--workers").arg(save(&folder, "file", example)));
        assert!(packets_sent(&report)[name].as_u64() > Some(0), "{example}");
    }
}
