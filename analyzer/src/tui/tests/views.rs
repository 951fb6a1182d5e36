//! How every view looks. After a change on purpose: `INSTA_UPDATE=always cargo test --lib tui`, and read the diff.

use std::sync::{Arc, LazyLock};

use ratatui::layout::Rect;
use ratatui::style::{Color, Modifier};
use rocemon_testkit::analysis::analyse;
use rocemon_testkit::fabric::{self, Route};
use rocemon_testkit::screen::cluster;
use rocemon_testkit::sflow;
use rocemon_testkit::training::{Collective, MS, Training};

use super::{SMALL, User, WIDE, endpoint, job};
use crate::model::{Diagnosis, DiagnosisId, Kind, Snapshot, Timestamp};
use crate::tui::theme::Look;

type Case = (&'static str, fn() -> Snapshot, &'static str);

/// Each view's name, its snapshot, and the keys that lead to it.
const VIEWS: [Case; 31] = [
    ("overview", job::troubled, ""),
    ("overview_by_leaf", job::troubled, "b"),
    ("overview_overwhelmed", overwhelmed, ""),
    ("overview_diagnosed", diagnosed, ""),
    ("diagnoses", recurring, "0"),
    ("diagnosis", recurring, "0⏎"),
    ("group", job::troubled, "b⏎"),
    ("worker", job::troubled, "⏎"),
    ("flow", job::troubled, "⏎⏎"),
    ("incident", job::troubled, "⏎⏎⏎"),
    ("flows", job::troubled, "2"),
    ("connections", job::troubled, "3"),
    ("incidents", job::troubled, "4"),
    ("incidents_overwhelmed", overwhelmed, "4"),
    ("repeats", job::troubled, "4j⏎"),
    ("congestion", job::troubled, "5"),
    ("congested_flows", job::troubled, "5⏎"),
    ("congestion_diagnosed", diagnosed, "5"),
    ("tap_diagnosed", diagnosed, "7"),
    ("map", job::troubled, "6"),
    ("map_of_many", || cluster(200, 600), "6"),
    ("tap", overwhelmed, "7"),
    ("switchml", job::switchml, "8jjj"),
    ("switchml_range", job::switchml, "8/512-1600⏎"),
    ("devices", endpoint::troubled, ""),
    ("queue_pairs", endpoint::troubled, "⇥"),
    ("device_incident", endpoint::troubled, "3⏎"),
    ("job", || training(None), "8"),
    ("job_hung", || training(Some(40)), "8"),
    ("help", job::troubled, "?"),
    ("waiting", job::waiting, ""),
];

/// From step 25 on, one rank of a ring is late. Another may hang.
fn training(hangs_at: Option<u64>) -> Snapshot {
    let compute = move |step, rank| match rank {
        1 if Some(step) == hangs_at => None,
        3 if step >= 25 && hangs_at.is_none() => Some(740),
        4 if step == 12 => Some(520),
        _ => Some(430),
    };
    let ring = Training { steps: 48, collective: Collective::Ring(4), ..Training::ring(0) };
    let mut frames = ring.computing(compute).frames();
    frames.extend(hangs_at.map(|_| (30_000 * MS, vec![0; 60])));
    analyse(frames)
}

fn overwhelmed() -> Snapshot {
    let mut job = job::troubled();
    job.monitor.signals_dropped = 1200;
    job.monitor.alerts.hook_failures = 2;
    job.incidents_omitted = 990_000;
    job.kinds.entry(Kind::Loss).or_default().warning += 990_000;
    (job.pending, job.pending_total) = (vec![job::incident(0, 5, Kind::Gap, 59.0)], 1);
    job
}

/// The engine's own report of a lossy downlink, a congested receiver, a mirror that drops, and a switch's PFC counters.
fn diagnosed() -> Snapshot {
    let lossy = |route: Route| Route { losses: 2 * u32::from(route.to == 3), ..route };
    let routes = Vec::from_iter(fabric::all_to_all(6).into_iter().map(lossy));
    let mirrored = fabric::packets(&routes, 10).filter_map(|(index, mut packet)| {
        let (to, psn, is_request) = (routes[index].to, packet.psn.get(), packet.payload_len > 0);
        packet.tos |= u8::from(to == 1 && is_request && psn.is_multiple_of(2));
        (to != 0 || !is_request || psn % 16 != 3).then(|| packet.frame())
    });
    let pauses = [0, 40].map(|count| sflow::frame(&sflow::datagram(1, &[sflow::pfc(9, count, 80 * count)])));
    analyse((0..).step_by(1000).zip(mirrored.chain(pauses)))
}

/// A link that was lossy, recovered, and is lossy again.
fn recurring() -> Snapshot {
    static REPORT: LazyLock<Snapshot> =
        LazyLock::new(|| analyse(fabric::lossy_spells(&[5..15, 100..110], 110)));
    REPORT.clone()
}

#[test]
fn a_fleet_lists_its_collectors_with_the_silent_one_first_and_has_no_flows() {
    let collector =
        |name: &str, silent| crate::model::Collector { name: name.into(), silent, ..Default::default() };
    let fleet = Snapshot {
        collectors: Some(vec![collector("leaf-1", false), collector("leaf-2", true)]),
        ..recurring()
    };
    let tab = crate::tui::views::Tab::offered(&fleet).len() - 1;
    let mut user = User::new(fleet, WIDE, Look::default());
    let row = user.types(&tab.to_string()).does_not_see("Flows").sees_rows(2).selected();
    assert!(row[0] == "leaf-2" && row.contains(&"silent".to_owned()), "{row:?}");
}

#[test]
fn open_diagnoses_come_first_and_each_leads_to_its_own_incidents() {
    let mut report = recurring();
    let [open, resolved] = [0, 1].map(|at| report.diagnoses[at].clone());
    let earlier =
        Diagnosis { id: DiagnosisId("yesterday".into()), resolved: Some(Timestamp(1)), ..resolved.clone() };
    report.earlier_diagnoses.push(earlier.into());
    let mut user = User::new(report.clone(), WIDE, Look::default());
    assert_eq!(user.types("0").sees_rows(3).selected()[..4], ["open", "warning", "lossy-link", "10.1.0.2"]);
    assert!(user.types("G").selected().contains(&"yesterday".to_owned()));
    user.types("⏎").does_not_see("Its incidents").types("⎋/resolved⏎").sees_rows(2).types("⎋g⏎");
    user.sees(&open.id.0).sees("named 1 time before").sees("Evidence").sees_rows(5);
    // Each of five senders lost a packet in each of this spell's ten seconds.
    assert!(user.selected().contains(&"10".to_owned()), "{}", user.screen());

    (report.diagnoses[0].state, report.diagnoses[0].resolved) = (resolved.state, Some(report.time));
    user.receives(report).sees("resolved at").types("⏎⏎").sees("Wireshark filter");
}

#[test]
fn what_the_mirror_missed_is_one_row_after_every_fault() {
    let mut job = job::troubled();
    let missed = |flow: u64| job::incident(100 + flow, flow as _, Kind::CaptureLoss, 50.0);
    job.incidents.extend((0..6).map(missed).map(Arc::new));
    let mut user = User::watching(job);
    assert_eq!(user.types("4G").sees_rows(3).selected()[1..6], ["info", "mirror", "missed", "7", "mirror0"]);
    user.types("⏎").sees_rows(7);
}

#[test]
fn the_job_view_has_each_ranks_share_of_the_waiting() {
    let compute = |_, rank| Some(if rank == 3 { 740 } else { 430 });
    let report = analyse(Training { steps: 30, ..Training::ring(0) }.computing(compute).frames());
    let (name, share) = report.jobs[0].shares_of_waiting().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap();
    assert!((0.3..0.5).contains(&share), "310 ms in 740 is not {share}");
    let row = User::watching(report.clone()).types(&format!("8/{name}⏎")).selected();
    assert_eq!(row[..2], ["10.0.0.6", &crate::text::percent(share)]);
}

#[test]
fn every_view_at_80_by_24_and_wide() {
    for (name, snapshot, keys) in VIEWS {
        let screens =
            [SMALL, WIDE].map(|size| User::new(snapshot(), size, Look::default()).types(keys).screen());
        insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
            insta::assert_snapshot!(name, screens.join("\n"));
        });
    }
}

#[test]
fn every_view_survives_any_size_and_any_move() {
    let widths = [0, 1, 2, 3, 5, 9, 11, 19, 24, 40, 79, 110, 500];
    let heights = [0, 1, 2, 3, 4, 6, 7, 9, 12, 19, 20, 130];
    for (_, snapshot, keys) in VIEWS {
        let mut user = User::watching(snapshot());
        user.types(keys).app.notify("a notice that is long enough to wrap on a narrow screen".to_owned());
        for (width, moves) in widths.into_iter().zip(["G", "l", "k", "h", "S"].into_iter().cycle()) {
            for height in heights {
                user.buffer.resize(Rect::new(0, 0, width, height));
                user.draw();
            }
            user.types(moves);
        }
        user.buffer.resize(Rect::new(0, 0, SMALL.0, SMALL.1));
        user.draw().sees("q quit");
    }
}

#[test]
fn ascii_mode_has_a_stand_in_for_every_symbol() {
    for (name, snapshot, keys) in VIEWS {
        let [unicode, ascii] = [false, true].map(|ascii| {
            User::new(snapshot(), WIDE, Look { ascii, ..Look::default() }).types(keys).types("s").screen()
        });
        assert!(ascii.is_ascii(), "{name}:\n{ascii}");
        assert_eq!(ascii.matches('?').count(), unicode.matches('?').count(), "{name}:\n{ascii}");
    }
}

#[test]
fn without_colour_the_selection_still_stands_out() {
    let user = User::new(job::troubled(), SMALL, Look { colourless: true, ..Look::default() });
    assert!(user.buffer.content.iter().all(|cell| (cell.fg, cell.bg) == (Color::Reset, Color::Reset)));
    let cursor = user.buffer.content.iter().find(|cell| cell.symbol() == "›").unwrap();
    assert!(cursor.modifier.contains(Modifier::REVERSED));
}

#[test]
fn names_from_a_file_cannot_act_on_the_terminal() {
    for (name, snapshot, keys) in VIEWS {
        let json = serde_json::to_string(&snapshot()).unwrap();
        let odd = ["gpu-", "leaf-", "mirror0"]
            .iter()
            .fold(json, |json, name| json.replace(name, r"\u001b[2J\u202e\n节点"));
        let screen =
            User::new(serde_json::from_str(&odd).unwrap(), SMALL, Look::default()).types(keys).screen();
        assert!(!screen.contains(['\x1b', '\u{202e}']), "{name}:\n{screen}");
        assert_eq!(screen.lines().count(), usize::from(SMALL.1), "{name}");
    }
}
