use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::Path;
use std::process::Command;

use nix::sys::signal::Signal;

use crate::scene::{Mirror, Outcome, Scene, assert_says, loss, status_field};
use crate::support::process::Running;
use crate::support::wire;

const NOBODY: u32 = 65534;

/// CAP_NET_ADMIN, CAP_NET_RAW, CAP_PERFMON and CAP_BPF.
const THE_FOUR: u64 = 1 << 12 | 1 << 13 | 1 << 38 | 1 << 39;

const REPORT_ON_ITSELF: &str =
    "cat /proc/self/status > status; cat \"$ROCEMON_RECORDING\" > copy; echo >> done";

fn capabilities(status: &Path) -> u64 {
    let sets = ["CapInh", "CapPrm", "CapEff", "CapAmb"]
        .map(|set| u64::from_str_radix(&status_field(status, set), 16));
    sets.into_iter().fold(0, |all, set| all | set.unwrap())
}

/// The name and capabilities of each thread that has any.
fn privileged_threads(running: &Running) -> Vec<(String, u64)> {
    let tasks = std::fs::read_dir(format!("/proc/{}/task", running.pid())).unwrap();
    let statuses = tasks.map(|task| task.unwrap().path().join("status"));
    statuses
        .map(|status| (status_field(&status, "Name"), capabilities(&status)))
        .filter(|&(_, held)| held != 0)
        .collect()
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
    assert_eq!(privileged_threads(&running), [("rocemon".to_owned(), THE_FOUR)]);

    wire::ip("link del switch0");
    let mirror = Mirror(wire::mirror(0));
    running.wait_for("listening on mirror0");
    mirror.send(&loss(0));
    scene.wait_for_lines("done", 1);
    assert_eq!(running.report()["totals"]["packets"], 9);
    assert_eq!(capabilities(&scene.path("status")), 0);
}

#[test]
#[ignore = "needs root"]
fn root_keeps_only_the_four_and_its_hook_does_not_get_the_rest_back() {
    let scene = Scene::new();
    let (running, mirror) =
        scene.live("--metrics 0 --events log --record kept --on-alert", &[REPORT_ON_ITSELF]);
    assert_eq!(privileged_threads(&running), [("rocemon".to_owned(), THE_FOUR)]);
    mirror.send(&loss(0));
    scene.wait_for_lines("done", 1);
    assert_eq!(capabilities(&scene.path("status")), 0);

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

    let status = scene.path("status");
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
