//! Keeps the manual in step with the program.

use std::collections::BTreeSet;

use crate::scene::{Scene, assert_says};

fn page(name: &str) -> String {
    std::fs::read_to_string(format!("{}/../docs/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// The words that start with `prefix`.
fn words(text: &str, prefix: &str) -> BTreeSet<String> {
    let all = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-' && c != '_');
    all.filter(|word| word.starts_with(prefix) && !word.ends_with('-')).map(str::to_owned).collect()
}

#[test]
fn the_reference_has_every_command_and_flag_and_no_other() {
    let (scene, reference) = (Scene::new(), page("reference.md"));
    let help = scene.run("--help", &[]).expect(0).stdout;
    let listed =
        help.lines().skip_while(|&line| line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let commands =
        listed.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next());

    let manual = scene.run("man", &[]).expect(0).stdout.replace("\\-", "-");
    let mut flags = words(&help, "--");
    for command in commands.filter(|&command| command != "help") {
        assert_says(&reference, &format!("| `rocemon {command}"));
        let own = words(&scene.run(command, &["-h"]).expect(0).stdout, "--");
        own.iter().filter(|&flag| flag != "--help").for_each(|flag| assert_says(&manual, flag));
        // These three have a page of their own.
        if !["devices", "doctor", "check"].contains(&command) {
            flags.extend(own);
        }
    }
    let documented = words(&reference, "--");
    assert_eq!(flags.symmetric_difference(&documented).collect::<Vec<_>>(), [""; 0]);
    assert_eq!(words(&page("alerts.md"), "--").difference(&flags).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn the_reference_has_every_variable_of_a_hook() {
    let scene = Scene::new();
    scene.run("alert-test --on-alert", &["env >> env", "--on-diagnosis", "env >> env"]).expect(0);
    let mut set = words(&scene.read("env"), "ROCEMON_");
    set.remove("ROCEMON_BINARY");
    set.remove("ROCEMON_CHDB_PYTHON");
    assert_eq!(set, words(&page("reference.md"), "ROCEMON_"));
}

#[test]
fn the_sample_settings_file_is_accepted() {
    let (scene, reference) = (Scene::new(), page("reference.md"));
    let sample = reference.split("```toml").nth(1).unwrap().split("```").next().unwrap();
    scene.write("sample.toml", sample);
    // `attach` checks the whole file, and acts on none of its destinations.
    assert_says(&scene.run("attach --config sample.toml", &[]).expect(2).stderr, "no running");
}

#[test]
fn completions_know_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        assert_says(&Scene::new().run("completions", &[shell]).expect(0).stdout, "alert-test");
    }
}
