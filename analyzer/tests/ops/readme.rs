//! Runs the commands that the README gives under "Use", and checks those of the page of symptoms.

use std::path::Path;
use std::process::Command;

use rocemon_testkit::process::{own_state, rocemon};
use rocemon_testkit::wire::{enter_namespace, mirror};

const README: &str = include_str!("../../../README.md");

/// Runs a line as a shell would, in the checkout, and returns what it printed.
fn run(line: &str) -> String {
    let program = rocemon().get_program().to_owned();
    let mut shell = Command::new("sh");
    own_state(&mut shell).arg("-c").arg(line.replacen("rocemon", "\"$0\"", 1)).arg(program);
    let output = shell.current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("..")).output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.code() < Some(2), "{line}: {printed}");
    printed
}

#[test]
fn its_commands_on_the_samples_work() {
    let printed: Vec<String> = README
        .lines()
        .filter(|line| {
            line.starts_with("rocemon ") && line.contains("captures/") && !line.contains("--store")
        })
        .map(run)
        .collect();
    assert_eq!(printed.len(), 4);
    for (printed, expected) in
        printed.iter().zip(["A timeout", "timeout on 10.0.0.2", "retry exceeded", "Look at gpu-3"])
    {
        assert!(printed.contains(expected), "{printed}");
    }
}

#[test]
fn its_fleet_names_the_slow_rank() {
    let folder = tempfile::tempdir().unwrap();
    let lines = README.lines().filter(|line| line.contains("/tmp/fleet.db"));
    let printed =
        Vec::from_iter(lines.map(|line| run(&line.replace("/tmp", folder.path().to_str().unwrap()))));
    assert!(
        printed.len() == 3 && ["late", "leaf-1", "leaf-2"].iter().all(|part| printed[2].contains(part)),
        "{printed:?}"
    );
}

#[test]
fn every_command_on_the_page_of_symptoms_has_the_flags_given_there() {
    let quoted = include_str!("../../../docs/symptoms.md").split('`').skip(1).step_by(2);
    let commands = quoted.filter_map(|text| text.trim_start_matches("sudo ").strip_prefix("rocemon "));
    let printed: Vec<_> = commands.map(|words| run(&format!("rocemon {words} --help"))).collect();
    assert!(printed.len() > 10 && printed.iter().all(|help| help.contains("Options:")), "{printed:?}");
}

#[test]
#[ignore = "needs root"]
fn its_commands_on_an_interface_work() {
    enter_namespace();
    mirror(0);
    let commands = README.lines().filter_map(|line| line.strip_prefix("sudo "));
    let printed: Vec<String> = commands.map(|line| run(&format!("{line} --duration 200ms"))).collect();
    assert!(
        printed.len() == 2 && printed.iter().all(|printed| printed.contains("native XDP")),
        "{printed:?}"
    );
}
