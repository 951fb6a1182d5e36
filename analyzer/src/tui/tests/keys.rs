//! What the keys do.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rocemon_testkit::screen::cluster;

use super::{User, job};
use crate::model::{FlowId, Incident, Kind, Playback, PlaybackCommand, Qpn, Request, Snapshot};

/// The job a moment later: gpu-3 has sent 500 more packets and lost one of them.
fn later() -> Snapshot {
    let mut job = job::troubled();
    job.workers[0].sent.packets += 500;
    job.workers[0].violations += 1;
    job.flows[3].packets += 500;
    job.flows[3].trouble.as_mut().unwrap().violations += 1;
    job.totals.incidents += 1;
    job.kinds.entry(Kind::Loss).or_default().warning += 1;
    job.incidents.push(Arc::new(job::incident(6, 3, Kind::Loss, 60.5)));
    job
}

#[test]
fn enter_drills_from_worker_to_flow_to_incident_and_esc_goes_back() {
    let mut user = User::watching(job::troubled());
    user.types("⏎").sees("Overview ›  gpu-3");
    user.types("⏎").sees("PSN against time");
    user.types("⏎").sees("Wireshark filter").sees("PSN 55500");
    user.types("⏎").sees("PSN against time");
    user.types("⎋⎋").sees("─ Workers");
    assert_eq!(user.requests, [Request::Focus(Some(FlowId(3))), Request::Focus(None)]);
}

#[test]
fn the_selection_stays_on_its_row_as_rows_reorder() {
    let mut reordered = job::troubled();
    reordered.workers.reverse();
    let mut user = User::watching(job::troubled());
    assert_eq!(user.types("j↓k").selected()[0], "gpu-6");
    assert_eq!(user.receives(reordered).selected()[0], "gpu-6");
    assert_eq!(user.types("sS").selected()[0], "gpu-6");
}

#[test]
fn until_it_is_moved_the_cursor_rests_on_the_worst_worker() {
    let mut worse = job::troubled();
    worse.workers.swap(0, 7);
    assert_eq!(User::watching(job::troubled()).receives(worse).selected()[0], "gpu-7");
}

#[test]
fn columns_sort_both_ways_and_return_to_worst_first() {
    let mut user = User::watching(job::troubled());
    assert_eq!(user.types("s").sees("WORKER▲").selected()[0], "gpu-0");
    assert_eq!(user.types("S").sees("WORKER▼").selected()[0], "gpu-7");
    assert_eq!(user.types("→lS").sees("RATE▲").selected()[0], "gpu-6");
    assert_eq!(user.types("←h←").does_not_see("▲").selected()[0], "gpu-3");
}

#[test]
fn a_long_table_scrolls_to_its_end() {
    let mut user = User::watching(cluster(50, 300));
    assert_eq!(user.types("2sG").sees("-300 of 300").selected()[0], "gpu-49");
    assert_eq!(user.types("g").sees("─ 1-").selected()[0], "gpu-0");
}

#[test]
fn the_filter_takes_names_labels_addresses_and_qpns() {
    let cases = [
        ("GPU-3", 2),
        ("leaf=leaf-1", 5),
        ("gpu-3 gpu-4", 1),
        ("10.0.0.4", 2),
        ("10.0.0.0/30", 4),
        ("0x103", 1),
        ("516", 1),
        ("rc", 8),
    ];
    for (filter, rows) in cases {
        User::watching(job::troubled())
            .types(&format!("2/{filter}⏎"))
            .sees_rows(rows)
            .types("⎋")
            .sees_rows(8);
    }
    User::watching(job::troubled()).types("2/quit⏎").sees("Nothing matches");
    User::watching(job::troubled()).types("4/mirror⏎").sees_rows(1);
    User::watching(job::troubled()).types("4/loss before⏎").sees_rows(1);
}

#[test]
fn a_whole_name_or_address_does_not_find_longer_ones() {
    for filter in ["gpu-1", "10.0.0.1"] {
        User::watching(cluster(50, 50)).types(&format!("/{filter}⏎")).sees_rows(1);
    }
}

#[test]
fn freezing_holds_the_screen_and_thawing_catches_up() {
    let mut user = User::watching(job::troubled());
    let frozen = user.types(" ").sees("FROZEN").screen();
    assert_eq!(user.receives(later()).screen(), frozen);
    user.types(" ").does_not_see("FROZEN").sees("5 faults");
}

#[test]
fn a_flow_opened_while_frozen_gets_its_plot() {
    let mut user = User::watching(Snapshot { focus: None, ..job::troubled() });
    user.types(" ⏎⏎").does_not_see("PSN against time");
    user.receives(later()).sees("PSN against time").sees("157,000,000 packets");
}

#[test]
fn a_reset_counts_from_zero_but_keeps_the_monitors_losses() {
    let lossy = |mut job: Snapshot| {
        job.monitor.signals_dropped = 9;
        job
    };
    let mut user = User::watching(lossy(job::troubled()));
    user.types("r").sees("reset 02:11:00").sees("0 faults").does_not_see("timeout");
    user.receives(lossy(later())).sees("1 fault ").sees("monitor: 9 signals lost");
    user.types("⏎").sees("500 packets, 0 messages").sees("1 violation in");
    user.types("⏎").sees("500 packets").sees_rows(1);
}

#[test]
fn after_a_reset_flows_sort_and_the_map_adds_up_by_what_came_since() {
    let mut next = later();
    next.flows[6].packets += 700;
    (next.pairs[5].bytes, next.pairs[5].violations) = (next.pairs[5].bytes + 2000, 2);
    let mut user = User::watching(job::troubled());
    user.types("2r").receives(next).types("ssssss").sees("PACKETS▼");
    assert_eq!(user.selected()[0], "gpu-6");
    assert!(user.selected().contains(&"700".to_owned()), "{}", user.screen());
    user.types("6").sees("gpu-5 → gpu-6: ").sees("2.00 kB, 2 violations");
}

#[test]
fn a_reset_reaches_switchmls_queue_pairs() {
    let mut next = job::switchml();
    next.flows[0].switchml.as_mut().unwrap().packets += 12;
    let mut user = User::watching(job::switchml());
    user.types("8br").receives(next).does_not_see("990");
    assert_eq!(user.selected()[3..5], ["0x800002", "12"]);
}

#[test]
fn a_second_reset_starts_from_zero_again() {
    let mut user = User::watching(job::troubled());
    user.types("r⏎⏎").receives(later()).sees("500 packets");
    user.types("r").sees(" 0 packets, 0 messages");
}

#[test]
fn a_flow_opened_while_frozen_is_plotted_only_from_the_reset() {
    let mut user = User::watching(Snapshot { focus: None, ..job::troubled() });
    user.types("r 2jjj⏎").receives(later()).sees("No requests have been sampled");
}

#[test]
fn a_pending_incidents_page_turns_into_its_verdict() {
    let pending = vec![job::incident(0, 3, Kind::Gap, 60.5)];
    let mut user = User::watching(Snapshot { pending, pending_total: 1, ..job::troubled() });
    user.sees("1 pending").types("4⏎").sees("gap?");
    user.receives(later()).sees("loss before tap").does_not_see("pending");
}

#[test]
fn flows_known_only_by_their_responses_keep_their_own_rows() {
    let incident = |(id, own_qpn): (u64, u32)| {
        let known = job::incident(id, 3, Kind::Loss, id as f64);
        Arc::new(Incident { qpn: None, peer_qpn: Some(Qpn::new(own_qpn)), ..known })
    };
    let incidents = (1..).zip([7, 7, 7, 9, 9]).map(incident).collect();
    let mut user = User::watching(Snapshot { incidents, ..job::troubled() });
    user.types("4⏎").sees("QP 0x7 (7)").sees_rows(3);
    user.types("⎋j⏎").sees("QP 0x9 (9)").sees_rows(2);
}

#[test]
fn the_map_opens_the_flows_of_a_cell_and_groups_by_label() {
    let mut user = User::watching(job::troubled());
    user.types("6").sees("gpu-3 → gpu-4: ").types("↓→").sees("gpu-4 → gpu-5: ");
    assert_eq!(user.types("⏎").sees_rows(1).selected()[0], "gpu-4");
    user.types("⎋bmm").sees("Violations by leaf").sees("leaf-1 → leaf-2: ");
}

#[test]
fn tab_passes_switchml_only_when_there_is_none() {
    User::watching(job::troubled()).types("7⇥8").sees("─ Diagnoses").does_not_see("SwitchML");
    User::watching(job::switchml()).types("7⇥").sees("DISCARDED");
}

#[test]
fn playback_keys_work_only_on_a_replay() {
    let mut replay = job::troubled();
    assert_eq!(User::watching(replay.clone()).types("p+-n").requests, []);
    replay.source.playback =
        Some(Playback { paused: true, speed: Some(0.25), progress: Some(0.5), ended: false });
    let commands = [
        PlaybackCommand::TogglePause,
        PlaybackCommand::Faster,
        PlaybackCommand::Slower,
        PlaybackCommand::NextIncident,
    ];
    let mut user = User::watching(replay);
    assert_eq!(user.sees("PAUSED  1/4× 50%").types("p+-n").requests, commands.map(Request::Playback));
}

#[test]
fn how_a_job_stopped_is_told_whole_at_80_columns() {
    let mut dead = job::troubled();
    dead.health.headline = "gpu-3 is stalled, and ".repeat(7) + "traffic has stopped.";
    dead.health.findings[0].text =
        "Traffic stopped at 02:10:58.343: gpu-4 went quiet first; retransmitting with no response: gpu-3 alone."
            .to_owned();
    User::watching(dead).sees("traffic has stopped.").sees("gpu-3 alone.");
}

#[test]
fn a_notice_goes_by_itself_and_is_kept_on_the_tap_view() {
    let mut user = User::watching(job::troubled());
    user.app.notify("the hook failed".to_owned());
    user.draw().sees("the hook failed");
    assert!(user.app.tick(Instant::now() + Duration::from_secs(60)));
    user.draw().does_not_see("the hook failed").types("7").sees("the hook failed");
}

#[test]
fn saving_twice_leaves_two_whole_reports_with_no_colours() {
    let mut user = User::watching(job::troubled());
    user.types("r");
    for _ in 0..2 {
        user.types("w");
        while !user.app.tick(Instant::now()) {
            std::thread::yield_now();
        }
        user.draw().sees("saved rocemon-");
    }
    let files: Vec<_> = user.folder.path().read_dir().unwrap().map(|file| file.unwrap().path()).collect();
    assert_eq!(files.len(), 6);
    for text in files.iter().map(|path| std::fs::read_to_string(path).unwrap()) {
        assert!(text.contains("gpu-3 loses packets") && !text.contains('\x1b'), "{text}");
        assert!(text.replace(',', "").contains("157000000"), "a reset must not reach the report: {text}");
    }
}

#[test]
fn a_report_that_cannot_be_saved_is_said_so() {
    let mut user = User::watching(job::troubled());
    std::fs::remove_dir(user.folder.path()).unwrap();
    user.types("w");
    while !user.app.tick(Instant::now()) {
        std::thread::yield_now();
    }
    user.draw().sees("cannot save the report in");
}
