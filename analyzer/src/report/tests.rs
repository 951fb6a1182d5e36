use crate::model::Sentences;
use std::sync::Arc;

use super::*;
use crate::model::*;

fn rendered(snapshot: &Snapshot, format: Format, table: Table) -> String {
    let mut bytes = Vec::new();
    write(snapshot, format, table, &mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

fn plain_text(snapshot: &Snapshot) -> String {
    anstream::adapter::strip_str(&rendered(snapshot, Format::Text, Table::Workers)).to_string()
}

/// One worker, flow and incident, with `text` wherever a user or a capture can put some.
fn holding(text: &str) -> Snapshot {
    let seen = Arc::new(Seen { interface: Some(text.into()), ..Seen::default() });
    let labels = [(text.to_owned(), text.to_owned())].into();
    let incident = Incident {
        worker: text.into(),
        seen: seen.clone(),
        sentences: Sentences { summary: text.into(), ..Sentences::default() }.into(),
        ..Incident::default()
    };
    Snapshot {
        source: Source { files: vec![text.into(); 2], notes: vec![text.into()], ..Source::default() },
        health: Health { headline: text.into(), ..Health::default() },
        workers: vec![Worker { name: text.into(), labels, ..Worker::default() }],
        flows: vec![Flow { worker: text.into(), seen, ..Flow::default() }],
        kinds: [(Kind::Gap, KindTotal { warning: 1, ..KindTotal::default() })].into(),
        incidents: vec![incident.into()],
        ..Snapshot::default()
    }
}

#[test]
fn names_cannot_act_on_a_terminal() {
    let snapshot = holding("a\x1b]0;title\x07\rb");
    let outputs =
        [Table::Workers, Table::Flows, Table::Incidents].map(|table| rendered(&snapshot, Format::Csv, table));
    for output in
        outputs.into_iter().chain([rendered(&snapshot, Format::Text, Table::Workers), status_line(&snapshot)])
    {
        assert!(!output.contains("\x1b]") && !output.contains(['\x07', '\r']), "{output:?}");
        assert!(output.contains(r"a\u{1b}]0;title"), "{output}");
    }
}

#[test]
fn names_cannot_become_formulas() {
    for name in ["=1+1", "+1", "-1", "@SUM(A1)", " =HYPERLINK(\"a\",\"b\")"] {
        for table in [Table::Workers, Table::Flows, Table::Incidents] {
            let output = rendered(&holding(name), Format::Csv, table);
            let row = ::csv::Reader::from_reader(output.as_bytes()).records().next().unwrap().unwrap();
            assert!(row.iter().any(|cell| cell == format!("'{name}")) && row.iter().all(|cell| cell != name));
        }
    }
}

#[test]
fn a_closed_pipe_stays_recognisable() {
    let snapshot = holding(&"long ".repeat(30_000));
    for format in [Format::Text, Format::Json, Format::Csv, Format::Html] {
        assert_eq!(
            write(&snapshot, format, Table::Flows, &mut Closed).unwrap_err().kind(),
            io::ErrorKind::BrokenPipe
        );
    }
}

struct Closed;

impl Write for Closed {
    fn write(&mut self, _: &[u8]) -> io::Result<usize> {
        Err(io::ErrorKind::BrokenPipe.into())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn a_storm_stays_short_and_says_what_it_leaves_out() {
    let incident = |number: u32| {
        let (qpn, time_lost_s) = (Some(Qpn::new(number % 100)), f64::from(number % 100));
        Arc::new(Incident { qpn, time_lost_s, ..Incident::default() })
    };
    let snapshot = Snapshot {
        totals: Totals { flows: 5000, ..Totals::default() },
        kinds: [(Kind::Gap, KindTotal { warning: 1_000_000, ..KindTotal::default() })].into(),
        incidents: (0..10_000).map(incident).collect(),
        incidents_omitted: 990_000,
        workers: vec![Worker::default(); 1000],
        flows: vec![Flow::default(); 4000],
        ..Snapshot::default()
    };
    let text = plain_text(&snapshot);
    assert!(text.lines().count() < 80, "{text}");
    let in_order = [
        "1,000,000 gap",
        "100 x gap",
        "QP 0x63 (99)",
        "QP 0x62 (98)",
        "9,200 more incidents",
        "990,000 further",
    ];
    assert!(in_order.map(|part| text.find(part).unwrap()).is_sorted(), "{text}");
    assert!(text.contains("984 more workers") && text.contains("4,992 more flows"), "{text}");
    assert!(csv_omissions(&snapshot, Table::Flows).unwrap().contains("1,000 flows"));
    assert!(csv_omissions(&snapshot, Table::Incidents).unwrap().contains("990,000 incidents"));
}

#[test]
fn each_loss_of_the_monitor_is_reported() {
    let losses = [
        Monitor { device_drops: 7, ..Monitor::default() },
        Monitor { untracked_packets: 7, ..Monitor::default() },
        Monitor { contended_packets: 7, ..Monitor::default() },
        Monitor { signals_dropped: 7, ..Monitor::default() },
    ];
    assert!(plain_text(&Snapshot::default()).contains("missed nothing"));
    for monitor in losses {
        let snapshot = Snapshot { monitor, ..Snapshot::default() };
        assert!(plain_text(&snapshot).contains("Monitor     7 ") && status_line(&snapshot).contains(", 7 "));
    }
}

#[test]
fn workers_show_their_marks_and_cnps_only_when_there_are_any() {
    for switchml in [None, Some(SwitchMlWorker::default())] {
        let worker = |name: &str, ce_packets, cnps| Worker {
            name: name.into(),
            ce_packets,
            cnps,
            switchml,
            ..Worker::default()
        };
        let table = |workers| plain_text(&Snapshot { workers, ..Snapshot::default() });
        let text = table(vec![worker("marked", 52_000, 19), worker("calm", 0, 0)]);
        for (start, end) in [("WORKER", ["CE", "CNPS"]), ("marked", ["52,000", "19"]), ("calm", ["-", "-"])] {
            let row = text.lines().find(|line| line.starts_with(start)).unwrap();
            assert!(Vec::from_iter(row.split_whitespace()).ends_with(&end), "{text}");
        }
        let text = table(vec![worker("calm", 0, 0)]);
        assert!(!text.contains(" CE") && !text.contains("CNPS"), "{text}");
    }
}
