//! Workers, settings and Azure files.

use std::fs::{self, File};
use std::net::Ipv4Addr;
use std::path::Path;
use std::process::Command;

use rocemon_testkit::process::json_of;
use rocemon_testkit::sample;

use crate::cap::{Cap, assert_refused};
use crate::save;

const MAX_FILE_LEN: usize = 16 << 20;
/// For reading up to the limit and no further.
const ONE_FILE: Cap = Cap::mib(64);

fn replay_with(cap: Cap, flag: &str, file: &(impl AsRef<Path> + ?Sized)) -> Command {
    let mut command = cap.replay(&sample("wrap-loss.pcap"));
    command.arg(flag).arg(file.as_ref());
    command
}

/// Counts from the sample's first host.
fn address(number: u32) -> Ipv4Addr {
    Ipv4Addr::from_bits(0x0a00_0001 + number)
}

#[test]
fn a_workers_or_settings_file_may_have_16_mib() {
    for (flag, line) in [("--workers", "10.0.0.0/24 a\n#"), ("--config", "max-flows = 64\n#")] {
        let padded = |length: usize| save([line, &" ".repeat(length - line.len())].concat());
        let report = json_of(&mut replay_with(Cap::mib(128), flag, &padded(MAX_FILE_LEN)));
        assert!(report["flows"][0]["worker"] == "a" || report["monitor"]["flow_capacity"] == 64, "{flag}");
        assert_refused(&mut replay_with(ONE_FILE, flag, &padded(MAX_FILE_LEN + 1)), "limit of 16 MiB");
        assert_refused(&mut replay_with(ONE_FILE, flag, "/dev/zero"), "limit of 16 MiB");
    }
}

#[test]
fn a_larger_azure_file_is_refused() {
    for name in ["var/lib/hyperv/.kvp_pool_0", "var/lib/waagent/SharedConfig.xml"] {
        let root = tempfile::tempdir().unwrap();
        let path = root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        File::create(path).unwrap().set_len(1 << 30).unwrap();
        let output = ONE_FILE.rocemon().args(["devices", "--root"]).arg(root.path()).output().unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(said.contains(name) && said.contains("larger than the limit"), "{said}");
    }
}

#[test]
fn a_list_is_refused_at_its_250_001st_rule() {
    let list: String = (0..260_000).map(|number| format!("{} w{number}\n", address(number))).collect();
    let cause = "line 250001: more than the limit of 250,000 rules";
    assert_refused(&mut replay_with(Cap::mib(224), "--workers", &save(list)), cause);
}

#[test]
fn rules_that_multiply_are_refused_before_they_are_made() {
    let hosts = Vec::from_iter((0..10_000).map(|number| address(number).to_string()));
    let file = save(format!("[[worker]]\nname = 'a'\naddresses = {hosts:?}\npeer = {hosts:?}"));
    assert_refused(&mut replay_with(Cap::mib(160), "--workers", &file), "limit of 250,000 rules");
}

#[test]
fn a_large_file_with_no_address_is_refused_at_its_first_line() {
    let file = save("word\n".repeat(500_000));
    assert_refused(&mut replay_with(Cap::SMALL, "--workers", &file), "line 1: \"word\" is not an IP address");
}

#[test]
fn a_long_header_is_not_read_again_for_every_row() {
    let rows: String = (0..10_000).map(|number| format!(",{},w{number}\n", address(number))).collect();
    let file = save(format!("{},ip,name\n{rows}", "-".repeat(1 << 20)));
    assert_eq!(json_of(&mut replay_with(Cap::SMALL, "--workers", &file))["flows"][0]["worker"], "w1");
}

/// 512 MB, the DaemonSet's limit.
const ANY_FILE: Cap = Cap::mib(488);

/// `start`, and then as many parts as fit in a file.
fn filled(start: &str, part: impl Fn(u32) -> String, end: &str) -> tempfile::NamedTempFile {
    let mut text = start.to_owned();
    for part in (0..).map(part) {
        if text.len() + part.len() + end.len() > MAX_FILE_LEN {
            break;
        }
        text += &part;
    }
    save(text + end)
}

#[test]
#[ignore = "slow"]
fn toml_made_of_tiny_tables_is_refused_before_it_is_parsed() {
    let files = [
        filled("[[worker]]\nname = [", |_| "{a.b.c.d=1},".into(), "]"),
        filled("[[worker]]\n", |number| format!("k{number}.a.a.a.a.a.a.a.a=1\n"), ""),
        filled("[[worker]]\nname = [", |_| "1,".into(), "]"),
    ];
    for file in &files {
        for flag in ["--workers", "--config"] {
            assert_refused(&mut replay_with(Cap::mib(128), flag, file), "TOML tokens since line 1");
        }
    }
}

#[test]
#[ignore = "slow"]
fn the_largest_toml_files_of_real_workers_open() {
    let labels = |n| format!("labels = {{ host = 'gpu-{}', leaf = {}, rank = {n} }}", n / 8, n / 256);
    let hosts: String = (0..250_000).map(|number| format!("  '{}',\n", address(number))).collect();
    let files = [
        filled(
            "",
            |n| format!("[[worker]]\nname = 'w{n}'\naddresses = ['{}']\n{}\n", address(n), labels(n)),
            "",
        ),
        filled(
            "worker = [",
            |n| format!("{{ name = 'w{n}', address = '{}', {} }},", address(n), labels(n)),
            "]",
        ),
        save(format!("[[worker]]\nname = 'w1'\naddresses = [\n{hosts}]")),
    ];
    for file in &files {
        assert_eq!(json_of(&mut replay_with(Cap::mib(256), "--workers", file))["flows"][0]["worker"], "w1");
    }
}

#[test]
#[ignore = "slow"]
fn two_million_labels_open_and_many_more_are_refused() {
    let csv = |columns: usize, rows: u32| {
        let header: String = (0..columns).map(|column| format!(",label{column}")).collect();
        let cells = ",1".repeat(columns);
        let rows: String =
            (0..rows).map(|number| format!("w{number},{}{cells}\n", address(number))).collect();
        save(format!("name,ip{header}\n{rows}"))
    };
    let report = json_of(&mut replay_with(ANY_FILE, "--workers", &csv(8, 250_000)));
    assert_eq!(report["workers"][0]["labels"]["label7"], "1");
    assert_refused(&mut replay_with(ANY_FILE, "--workers", &csv(250, 30_000)), "limit of 224 MiB");
    let long = save(format!("10.0.0.1 a note={}", "x".repeat(64 << 10)));
    assert_refused(&mut replay_with(Cap::SMALL, "--workers", &long), "line 1: the worker's labels");
}
