//! These feed `replay -` through a pipe, which reloads just as `live` does and needs no privileges.

use std::io::PipeWriter;
use std::os::unix::fs::symlink;

use nix::sys::signal::Signal;
use rocemon_testkit::host;
use rocemon_testkit::process::Running;
use rocemon_testkit::traffic::Connection;

use crate::scene::{Recording, Scene, after_a_gap, assert_says, loss};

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

#[test]
fn a_name_holds_from_when_it_was_given() {
    let scene = Scene::new();
    scene.write("names", "10.0.0.2 old leaf=1\n10.0.0.1 peer\n");
    let (mut running, mut feed) = start(&scene, "--workers names --events log --gap-wait 1h");
    // This gap stays open across both changes. The loss after it shows that it has been read.
    feed.add(&[&after_a_gap(0, 0)[..], &after_a_gap(0, 1), &loss(1)].concat());
    scene.wait_for_lines("log", 2);

    scene.write("names", "10.0.0.2 new leaf=2\n10.0.0.1 peer\n");
    running.wait_for("reloaded the workers");
    feed.add(&[&after_a_gap(0, 2)[..], &loss(2)].concat());
    scene.wait_for_lines("log", 3);
    scene.write("names", "10.0.0.2 unused\n10.0.0.1 peer\n");
    running.wait_for("reloaded the workers");

    let report = running.report();
    let column = |table: &str, field: &str| -> Vec<_> {
        report[table].as_array().unwrap().iter().map(|row| row[field].clone()).collect()
    };
    assert_eq!(column("incidents", "kind"), ["loss", "gap", "loss", "gap", "loss"]);
    assert_eq!(column("incidents", "worker"), ["old", "old", "old", "new", "new"]);
    assert_eq!(column("flows", "worker"), ["old", "peer", "new", "old", "peer", "new", "peer"]);
    assert!(!report["workers"].to_string().contains("unused"));
    let worker = |name| report["workers"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap();
    assert_eq!([&worker("old")["violations"], &worker("new")["violations"]], [3, 2]);
}

#[test]
fn renaming_a_worker_in_a_healthy_job_blames_neither_name() {
    let scene = Scene::new();
    scene.write("names", "10.0.0.11 old\n");
    let (mut running, mut feed) = start(&scene, "--workers names --events log");
    let mut links =
        [11, 12, 13, 14, 15].map(|number| Connection::new(host(number), host(9), u32::from(number) * 2));
    // Nine seconds in all, at a packet every 100 microseconds.
    let mut work = |feed: &mut Recording<_>, marker| {
        for _ in 0..900 {
            feed.add(&links.iter_mut().flat_map(|link| link.exchange(9)).collect::<Vec<_>>());
        }
        feed.add(&loss(marker));
        scene.wait_for_lines("log", marker as usize + 1);
    };
    work(&mut feed, 1);
    scene.write("names", "10.0.0.11 new\n");
    running.wait_for("reloaded the workers");
    work(&mut feed, 2);

    let report = running.report();
    for name in ["old", "new"] {
        let worker = report["workers"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap();
        assert_eq!((&worker["state"], &worker["sent"]["packets"]), (&"ok".into(), &8100.into()), "{name}");
    }
}
