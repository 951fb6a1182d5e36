//! The terminal is the user's, and is left as it was found.

use nix::sys::signal::Signal;
use rocemon_testkit::process::{Running, rocemon};

use crate::terminal::Terminal;

fn demo() -> Terminal {
    let mut terminal = Terminal::run(rocemon().arg("demo"));
    terminal.shows("gpu-3");
    assert!(terminal.screen().alternate_screen());
    terminal
}

#[test]
#[ignore = "slow"]
fn every_orderly_end_restores_the_terminal() {
    for key in ["q", "\x03", "/typing\x03"] {
        assert!(demo().types(key).ends_restored().success(), "{key:?}");
    }
    for signal in [Signal::SIGINT, Signal::SIGTERM] {
        assert!(demo().signal(signal).ends_restored().success(), "{signal}");
    }
    assert!(Terminal::run(rocemon().args(["demo", "--duration", "1s"])).ends_restored().success());
}

#[test]
fn a_fatal_signal_restores_it_too() {
    assert!(!demo().signal(Signal::SIGUSR1).ends_restored().success());
}

#[test]
fn a_dropped_ssh_session_ends_the_program_without_a_panic() {
    let status = demo().hang_up().ends();
    assert!(matches!(status.code(), Some(0 | 2)), "{status}");
}

#[test]
fn it_follows_the_terminals_size() {
    let mut terminal = demo();
    terminal.resize(180, 50).shows("RTT P99");
    terminal.resize(12, 3).types("?").shows("─ Keys");
    terminal.resize(80, 24).shows("save the report");
}

#[test]
fn a_key_that_comes_together_with_a_resize_is_not_held_back() {
    let mut terminal = demo();
    for columns in 81..141 {
        terminal.resize(columns, 24).types("?").shows("─ Keys");
        terminal.resize(columns, 25).types("?").shows("─ Workers");
    }
}

#[test]
fn ascii_and_no_color_are_honoured() {
    let mut terminal = Terminal::run(rocemon().args(["demo", "--ascii"]).env("NO_COLOR", "1"));
    let screen = terminal.shows(">gpu-").screen();
    assert!(screen.contents().is_ascii(), "{}", screen.contents());
    let mut cells = (0..24).flat_map(|row| (0..80).filter_map(move |column| screen.cell(row, column)));
    assert!(cells.all(|cell| (cell.fgcolor(), cell.bgcolor()) == Default::default()));
}

#[test]
fn a_noisy_failing_hook_is_reported_and_leaves_the_screen_alone() {
    let hook = "printf 'NO%sISE\\n' ''; exit 3";
    let mut terminal = Terminal::run(rocemon().args(["demo", "--on-alert", hook]));
    let contents = terminal.shows(" hooks failed · ").screen().contents();
    assert!(
        contents.starts_with("rocemon ") && !contents.lines().any(|line| line.starts_with("NOISE")),
        "{contents}"
    );
}

#[test]
fn the_saved_report_is_the_json_report() {
    let folder = tempfile::tempdir().unwrap();
    Terminal::run(rocemon().arg("demo").current_dir(&folder))
        .shows("gpu-7")
        .types("w")
        .shows("saved rocemon-");
    let mut files = folder.path().read_dir().unwrap().map(|file| file.unwrap().path());
    let json = std::fs::read(files.find(|path| path.extension().unwrap() == "json").unwrap()).unwrap();
    let report: serde_json::Value = serde_json::from_slice(&json).unwrap();
    assert!(report["totals"]["packets"].as_u64().unwrap() > 0);
}

#[test]
fn the_log_waits_until_the_screen_has_closed() {
    let mut terminal = Terminal::run(rocemon().args(["demo", "-vvv"]));
    let contents = terminal.shows("loss before tap").screen().contents();
    assert!(!contents.contains("TRACE") && !contents.contains("DEBUG"), "{contents}");
    assert!(terminal.resize(120, 2000).types("q").ends_restored().success());
    terminal.shows("TRACE");
}

#[test]
fn an_attached_screen_closes_on_a_signal_and_when_the_run_ends() {
    let folder = tempfile::tempdir().unwrap();
    let socket = folder.path().join("sock");
    let mut demo = Running::start(rocemon().args(["demo", "-v", "--quiet", "--socket"]).arg(&socket));
    demo.wait_for("the source is open");
    let attach = || Terminal::run(rocemon().args(["attach", "--socket"]).arg(&socket));
    assert!(attach().shows("gpu-3").signal(Signal::SIGTERM).ends_restored().success());

    let mut terminal = attach();
    terminal.shows("›gpu-3").types("\r").shows("leaf=leaf-1").types("\r").shows("PSN against time");
    assert!(demo.end(Signal::SIGTERM).status.success());
    assert!(terminal.ends_restored().success());
    terminal.shows("has ended");
}
