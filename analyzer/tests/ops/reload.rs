//! These feed `replay -` through a pipe, which reloads just as `live` does and needs no privileges.

use std::io::PipeWriter;
use std::os::unix::fs::symlink;

use nix::sys::signal::Signal;
use rocemon_testkit::process::Running;

use crate::scene::{Recording, Scene, assert_says, loss};

/// Returns once the first loss has been logged to `log`.
fn start(scene: &Scene, flags: &str) -> (Running, Recording<PipeWriter>) {
    let (input, feed) = std::io::pipe().unwrap();
    let running = Running::start(scene.command(&format!("replay - --format json {flags}"), &[]).stdin(input));
    let mut feed = Recording::new(feed);
    feed.add(&loss(0));
    scene.wait_for_lines("log", 1);
    (running, feed)
}

#[test]
fn sighup_takes_up_new_settings_and_reopens_the_events_file() {
    let scene = Scene::new();
    scene.write("names", "10.0.0.2 renamed\n");
    scene.write("settings.toml", "events = 'log'");
    let (mut running, mut feed) = start(&scene, "--config settings.toml");

    std::fs::rename(scene.path("log"), scene.path("log.1")).unwrap();
    scene.write(
        "settings.toml",
        "events = 'log'\nworkers = 'names'\non-alert = 'echo $ROCEMON_WORKER >> hooked'",
    );
    running.signal(Signal::SIGHUP);
    running.wait_for("reloaded the workers and the alert settings");
    feed.add(&loss(1));
    scene.wait_for_lines("hooked", 1);
    running.report();
    assert_eq!(scene.read("hooked"), "renamed\n");
    assert_eq!([scene.json_lines("log.1").len(), scene.json_lines("log").len()], [1, 1]);
}

#[test]
fn bad_settings_leave_the_old_in_force_and_the_log_is_still_reopened() {
    let scene = Scene::new();
    scene.write("settings.toml", "events = 'log'\non-alert = 'echo old >> hooked'");
    let (mut running, mut feed) = start(&scene, "--config settings.toml");

    std::fs::rename(scene.path("log"), scene.path("log.1")).unwrap();
    let mistakes = [
        ("hook-timeuot = 5", "line 2: unknown key `hook-timeuot`; the nearest is `hook-timeout`"),
        ("workers = 'absent'", "absent"),
        ("events = 'no/such/folder'", "no/such/folder"),
        ("record = 'kept'", "takes a restart"),
    ];
    for (mistake, reason) in mistakes {
        scene.write("settings.toml", format!("on-alert = 'echo new >> hooked'\n{mistake}"));
        running.signal(Signal::SIGHUP);
        assert_says(&running.wait_for("keeping the old settings"), reason);
    }
    feed.add(&loss(1));
    scene.wait_for_lines("hooked", 2);
    running.report();
    assert_eq!(scene.read("hooked"), "old\nold\n");
    assert_eq!(scene.json_lines("log").len(), 1);
}

#[test]
fn the_workers_file_is_followed_as_a_config_map_swaps_it() {
    let scene = Scene::new();
    let publish = |folder: &str, content: &str| {
        std::fs::create_dir(scene.path(folder)).unwrap();
        scene.write(&format!("{folder}/names"), content);
        symlink(folder, scene.path("next")).unwrap();
        std::fs::rename(scene.path("next"), scene.path("data")).unwrap();
    };
    publish("first", "10.0.0.2 rank-1\n");
    symlink("data/names", scene.path("names")).unwrap();
    let (mut running, mut feed) = start(&scene, "--workers names --events log");

    publish("second", "10.0.0.2 rank-2\n");
    running.wait_for("reloaded the workers from names");
    feed.add(&loss(1));
    publish("third", "10.0.0.2 rank-3\n10.0.0.256 rank-4\n");
    running.wait_for("keeping the old workers");
    feed.add(&loss(2));
    scene.wait_for_lines("log", 3);
    let workers: Vec<_> = scene.json_lines("log").iter_mut().map(|event| event["worker"].take()).collect();
    assert_eq!(workers, ["rank-1", "rank-2", "rank-2"]);
}

#[test]
fn a_settings_file_saved_on_windows_reads_the_same() {
    let scene = Scene::new().with_losses(1);
    let text = "\u{feff}format = \"json\"\r\nfail_on = [\"loss\"]\r\n";
    for bytes in [text.as_bytes().to_vec(), text.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        scene.write("settings.toml", bytes);
        assert!(
            scene.run("replay losses.pcap --config settings.toml", &[]).expect(1).stdout.starts_with('{')
        );
    }
}
