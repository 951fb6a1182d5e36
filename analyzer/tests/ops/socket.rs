use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;

use nix::sys::signal::Signal;
use rocemon_testkit::process::{Running, eventually};

use crate::scene::{Recording, Scene, assert_says, loss, now_ns};

fn demo(scene: &Scene) -> Running {
    let running = Running::start(&mut scene.command("demo --format json --socket demo.sock", &[]));
    eventually("it responds", || scene.run("attach --socket demo.sock", &[]).status == 0);
    running
}

#[test]
fn the_socket_is_for_owner_and_group_and_goes_with_its_process() {
    let scene = Scene::new();
    let killed = demo(&scene);
    assert_eq!(scene.path("demo.sock").metadata().unwrap().mode() & 0o777, 0o660);
    assert_says(&scene.run("demo --socket demo.sock", &[]).expect(2).stderr, "taken");
    killed.end(Signal::SIGKILL);
    assert_says(&scene.run("attach --socket demo.sock", &[]).expect(2).stderr, "nothing is listening");

    demo(&scene).report();
    assert!(!scene.path("demo.sock").exists());
    assert_says(&scene.run("attach", &[]).expect(2).stderr, "no running `rocemon live`");
}

#[test]
fn a_file_in_the_sockets_place_is_left_alone() {
    let scene = Scene::new();
    scene.write("notes", "mine");
    scene.run("demo --socket notes", &[]).expect(2);
    assert_eq!(scene.read("notes"), "mine");
}

#[test]
fn clients_that_stall_or_talk_nonsense_hold_up_no_other() {
    let scene = Scene::new();
    let running = demo(&scene);
    let _stalled = [&b""[..], b"\"watch\"\n", b"\"wat", b"\xff\n", &[b'x'; 10_000]].map(|words| {
        let mut client = UnixStream::connect(scene.path("demo.sock")).unwrap();
        let _ = client.write_all(words);
        client
    });
    let packets =
        || scene.run("attach --socket demo.sock --format json", &[]).json()["totals"]["packets"].as_u64();
    let before = packets();
    eventually("it counts on", || packets() > before);
    running.report();
}

#[test]
#[ignore = "needs root"]
fn why_finds_the_running_live_and_prefers_it_to_a_pipe() {
    let scene = Scene::new();
    let (running, mirror) = scene.live("", &[]);
    mirror.send(&[loss(0), loss(1)].concat());

    let (input, feed) = std::io::pipe().unwrap();
    let mut pipe = Running::start(scene.command("replay - -v", &[]).stdin(input));
    pipe.wait_for("the source is open");
    let mut feed = Recording::starting_at(feed, now_ns());
    feed.add(&loss(0));
    pipe.wait_for("the socket for");
    eventually("`live` has both", || scene.run("why", &[]).expect(0).stdout.contains("2 connections"));
    assert_says(&scene.run("why -i pipe", &[]).expect(0).stdout, "1 connection");

    let mut second = Running::start(&mut scene.command("live -i switch0 --format json", &[]));
    second.wait_for("listening on");
    assert_says(&scene.run("why", &[]).expect(2).stderr, "several are running");
    assert_says(&scene.run("why -i mirror0", &[]).expect(0).stdout, "2 connections");
    running.report();
}
