use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::process::Command;

use nix::sys::signal::Signal;
use rocemon_testkit::process::{Running, eventually};
use rocemon_testkit::wire;

use crate::scene::{Mirror, Outcome, Scene, assert_says, loss, status_field};

const NOBODY: u32 = 65534;

/// CAP_NET_ADMIN, CAP_NET_RAW, CAP_PERFMON and CAP_BPF.
const THE_FOUR: u64 = 1 << 12 | 1 << 13 | 1 << 38 | 1 << 39;

const REPORT_ON_ITSELF: &str =
    "cat /proc/self/status > status; cat \"$ROCEMON_RECORDING\" > copy; echo >> done";

fn capabilities(status: &str) -> u64 {
    let sets = ["CapInh", "CapPrm", "CapEff", "CapAmb"]
        .map(|set| u64::from_str_radix(status_field(status, set), 16));
    sets.into_iter().fold(0, |all, set| all | set.unwrap())
}

/// Waits, since a thread that only lent its capabilities may not be quite gone yet.
fn only_the_main_thread_has_the_four(running: &Running) {
    let holds_some = |task: &std::fs::DirEntry| {
        let status = std::fs::read_to_string(task.path().join("status")).unwrap_or_default();
        !status.is_empty() && capabilities(&status) != 0
    };
    let process = format!("/proc/{}", running.pid());
    eventually("only one thread has capabilities", || {
        std::fs::read_dir(format!("{process}/task")).unwrap().flatten().filter(holds_some).count() == 1
    });
    assert_eq!(capabilities(&std::fs::read_to_string(format!("{process}/status")).unwrap()), THE_FOUR);
}

/// As nobody, with only these capabilities.
fn unprivileged(scene: &Scene, capabilities: &str, arguments: &[&str]) -> Command {
    // The build folder may be closed to other users.
    let copy = scene.path("rocemon");
    if !copy.exists() {
        Outcome::of(Command::new("cp").arg(scene.command("", &[]).get_program()).arg(&copy)).expect(0);
    }
    let mut command = Command::new("setpriv");
    scene.set_up(&mut command).args(["--reuid=65534", "--regid=65534", "--clear-groups"]);
    command
        .args(["inh-caps", "ambient-caps", "bounding-set"].map(|set| format!("--{set}=-all{capabilities}")));
    command.arg(copy).args(arguments);
    command
}

#[test]
#[ignore = "needs root"]
fn four_capabilities_are_enough_even_to_attach_again_and_the_hook_gets_none() {
    let (scene, _first) = (Scene::new(), Mirror::new());
    let arguments =
        ["live", "-i", "mirror0", "--format", "json", "--record", "kept", "--on-alert", REPORT_ON_ITSELF];
    let mut running =
        Running::start(&mut unprivileged(&scene, ",+bpf,+net_admin,+perfmon,+net_raw", &arguments));
    running.wait_for("listening on mirror0 (native XDP)");
    only_the_main_thread_has_the_four(&running);

    wire::ip("link del switch0");
    let mirror = Mirror(wire::mirror(0));
    running.wait_for("listening on mirror0");
    mirror.send(&loss(0));
    scene.wait_for_lines("done", 1);
    assert_eq!(running.report()["totals"]["packets"], 9);
    assert_eq!(capabilities(&scene.read("status")), 0);
}

#[test]
#[ignore = "needs root"]
fn root_keeps_only_the_four_and_its_hook_does_not_get_the_rest_back() {
    let scene = Scene::new();
    let (running, mirror) =
        scene.live("--metrics 0 --events log --record kept --on-alert", &[REPORT_ON_ITSELF]);
    only_the_main_thread_has_the_four(&running);
    mirror.send(&loss(0));
    scene.wait_for_lines("done", 1);
    assert_eq!(capabilities(&scene.read("status")), 0);

    let stranger = Outcome::of(&mut unprivileged(&scene, "", &["attach"])).expect(2);
    assert_says(&stranger.stderr, "only its owner and group");
}

#[test]
#[ignore = "needs root"]
fn the_sockets_group_may_attach() {
    let scene = Scene::new();
    let _live = scene.live("--socket-group 65534", &[]);
    let report = Outcome::of(&mut unprivileged(&scene, "", &["attach", "--format", "json"])).json();
    assert_eq!(report["source"]["interfaces"][0]["name"], "mirror0");
}

#[test]
#[ignore = "needs root"]
fn under_sudo_the_hook_is_the_invoking_user_and_a_private_home_stays_usable() {
    let (scene, mirror) = (Scene::new(), Mirror::new());
    chown(scene.path(""), Some(NOBODY), Some(NOBODY)).unwrap();
    std::fs::set_permissions(scene.path(""), std::fs::Permissions::from_mode(0o700)).unwrap();
    scene.write("settings.toml", format!("events = 'log'\nrecord = 'kept'\non-alert = '{REPORT_ON_ITSELF}'"));
    let mut command =
        scene.command("live -i mirror0 --format json --config settings.toml --socket sock", &[]);
    let mut running = Running::start(command.env("SUDO_UID", NOBODY.to_string()));
    running.wait_for("listening on");
    running.signal(Signal::SIGHUP);
    running.wait_for("reloaded");
    mirror.send(&loss(0));
    scene.wait_for_lines("done", 1);
    running.report();

    let status = scene.read("status");
    assert_eq!(status_field(&status, "Uid"), "65534\t65534\t65534\t65534");
    assert!(!status_field(&status, "Groups").split(' ').any(|group| group == "0"));
    assert_eq!(capabilities(&status), 0);
    assert!(scene.path("copy").metadata().unwrap().size() > 0);
    assert!(!scene.path("sock").exists());

    let mut told_otherwise = scene.command("alert-test --hook-user root --on-alert", &["id -u"]);
    assert_says(
        &Outcome::of(told_otherwise.env("SUDO_UID", NOBODY.to_string())).expect(0).stderr,
        "hook: 0\n",
    );
}
