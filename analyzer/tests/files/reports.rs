use rocemon_testkit::sample;
use serde_json::Value;

use crate::{every_sample, list, replay, report, run};

#[test]
fn text_opens_with_the_conclusion_and_has_no_colour_in_a_pipe() {
    for path in every_sample() {
        let text = run(&mut replay(&path)).stdout;
        assert_eq!(text.lines().next(), report(&mut replay(&path))["health"]["headline"].as_str());
        assert!(!text.contains('\x1b'));
    }
}

#[test]
fn the_costliest_incident_comes_first_and_repeats_are_folded() {
    let text = run(&mut replay(sample("write-loss-random.pcap"))).stdout;
    let rows: Vec<&str> = text.lines().filter(|line| line.contains("(warning)")).collect();
    assert!(rows[0].trim_start().starts_with("timeout") && rows[1].contains(" x loss before tap"), "{text}");
}

#[test]
fn each_qpn_stands_beside_its_host_in_hex_and_decimal() {
    let incident = &report(&mut replay(sample("wrap-loss.pcap")))["incidents"][0];
    let end = |host: &str, qpn: &str| {
        format!("{0} QP {1:#x} ({1})", incident[host].as_str().unwrap(), incident[qpn].as_u64().unwrap())
    };
    let text = run(&mut replay(sample("wrap-loss.pcap"))).stdout;
    assert!(text.contains(&format!("{} -> {}", end("src", "peer_qpn"), end("dst", "qpn"))), "{text}");
}

#[test]
fn csv_says_what_json_says() {
    let json = report(&mut replay(sample("write-loss-random.pcap")));
    for table in ["workers", "flows", "incidents"] {
        let output =
            run(replay(sample("write-loss-random.pcap")).args(["--format", "csv", "--table", table])).stdout;
        let mut reader = csv::Reader::from_reader(output.as_bytes());
        let headings = reader.headers().unwrap().clone();
        let rows: Vec<_> = reader.records().map(Result::unwrap).collect();
        assert_eq!(rows.len(), list(&json[table]).len());
        let mut compared = 0;
        for (row, object) in rows.iter().zip(list(&json[table])) {
            for (heading, cell) in headings.iter().zip(row) {
                match object
                    .get(heading)
                    .or_else(|| object.pointer(&format!("/{}", heading.replacen('_', "/", 1))))
                {
                    Some(Value::String(text)) => assert_eq!(cell, text, "{heading}"),
                    Some(number @ Value::Number(_)) => {
                        assert_eq!(&cell.parse::<Value>().unwrap(), number, "{heading}")
                    }
                    _ => continue,
                }
                compared += 1;
            }
        }
        assert!(compared > 10 * rows.len(), "{table}");
    }
}

#[test]
fn the_report_of_a_small_capture_fits_a_screen() {
    for name in ["write-4qp.pcap", "wrap-loss.pcap", "bad-rkey.pcap", "cm-rping.pcap", "tail-loss.pcap"] {
        let text = run(replay(name).current_dir(sample(""))).stdout;
        let fits = |line: &str| line.len() <= 80 || line.contains("Wireshark: ");
        assert!(text.lines().count() <= 32 && text.lines().skip(1).all(fits), "{text}");
    }
}
