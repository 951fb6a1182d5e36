//! One port, read once a second.

use super::*;
use crate::model::{Kind, Progress, QpState, Qpn, Status};

#[derive(Default)]
struct Host {
    devices: Devices,
    values: BTreeMap<&'static str, u64>,
    unreadable: Vec<Name>,
    state: Option<&'static str>,
    seconds: u64,
    is_told_by_tap: bool,
    /// Each as it last stood.
    incidents: Vec<Incident>,
}

impl Host {
    /// The counters start at 100, and have been read once.
    fn with(counters: &[&'static str]) -> Self {
        let values = counters.iter().chain(&["rcvd_pkts"]).map(|&name| (name, 100)).collect();
        let mut host = Self { values, state: Some("ACTIVE"), ..Self::default() };
        host.rises(&[]);
        host
    }

    fn take(&mut self, reading: Reading) -> &mut Self {
        let mut last_id = self.incidents.len() as u64;
        let next_id = || {
            last_id += 1;
            last_id
        };
        for (verdict, is_new) in
            self.devices.take(reading, Timestamp(self.seconds * 1_000_000_000), self.is_told_by_tap, next_id)
        {
            self.incidents.extend(is_new.then(Incident::default));
            self.incidents[verdict.id as usize - 1] = self.devices.incident(&verdict);
        }
        self
    }

    /// A second later.
    fn rises(&mut self, rises: &[(&'static str, u64)]) -> &mut Self {
        rises.iter().for_each(|&(name, rise)| *self.values.get_mut(name).unwrap() += rise);
        self.seconds += 1;
        self.take(Reading::Port(PortReading {
            name: PortName { device: "nic".into(), port: 1 },
            state: self.state.map(Name::from),
            addresses: vec!["10.0.0.2".parse().unwrap()],
            counters: self.values.iter().map(|(&name, &value)| (name.into(), value)).collect(),
            unreadable: self.unreadable.clone(),
            ..PortReading::default()
        }))
    }

    fn repeats(&mut self, seconds: u32, rises: &[(&'static str, u64)]) -> &mut Self {
        (0..seconds).fold(self, |host, _| host.rises(rises))
    }

    fn reads(&mut self, name: &'static str, value: u64) -> &mut Self {
        self.values.insert(name, value);
        self.rises(&[])
    }

    fn is(&mut self, state: Option<&'static str>) -> &mut Self {
        self.state = state;
        self.rises(&[])
    }

    /// A second later.
    fn lists(&mut self, listed: &[QueuePair]) -> &mut Self {
        self.rises(&[]).take(Reading::QueuePairs { device: "nic".into(), listed: Ok(listed.to_vec()) })
    }

    fn verdicts(&self) -> Vec<String> {
        self.incidents.iter().map(|it| format!("{} {}", it.severity, it.rule)).collect()
    }

    fn row(&self) -> Device {
        self.devices.rows().remove(0)
    }

    fn status(&self) -> Status {
        self.devices.headline(&self.devices.findings(&self.devices.rows()), false, &Clock::default()).0
    }
}

fn qp(qpn: u32, pid: u32, state: QpState) -> QueuePair {
    let owner = Arc::new(Process { pid: Some(pid), command: Some("train".into()), ..Process::default() });
    QueuePair {
        device: "nic".into(),
        port: Some(1),
        qpn: Qpn::new(qpn),
        state,
        owner,
        ..QueuePair::default()
    }
}

const NONE: [&str; 0] = [];

#[test]
fn each_counter_has_its_verdict() {
    let cases = [
        ("link_downed", "critical counter-link-downed"),
        ("req_transport_retries_exceeded", "critical counter-retry-exceeded"),
        ("retry_rnr_exceeded_err", "critical counter-rnr-retry-exceeded"),
        ("remote_access_err", "critical counter-fatal-nak-received"),
        ("resp_remote_access_errors", "critical counter-fatal-nak-sent"),
        ("rx_icrc_encapsulated", "warning counter-bad-icrc"),
        ("packet_seq_err", "warning counter-sequence-nak"),
        ("oos_drop_count", "warning counter-out-of-sequence"),
        ("ip4InDiscards", "warning counter-discard"),
        ("local_ack_timeout_err", "warning counter-ack-timeout"),
        ("tcpRetransSegs", "warning counter-retransmission"),
        ("dup_req", "warning counter-duplicate"),
        ("symbol_error", "warning counter-link-error"),
        ("req_rx_cqe_err", "warning counter-completion-error"),
        ("tcpInProtoErrors", "warning counter-other-error"),
        ("rnr_nak_retry_err", "info counter-rnr-received"),
        ("out_of_buffer", "info counter-rnr-sent"),
        ("rx_crc_errors_phy", "warning counter-bad-crc"),
        ("ens1/rx_discards_phy", "warning counter-discard"),
        ("req_tx_retry_excd_err", "critical counter-retry-exceeded"),
        ("req_rx_rmt_acc_err", "critical counter-fatal-nak-received"),
        ("resp_tx_rmt_acc_err", "critical counter-fatal-nak-sent"),
        ("req_rx_pkt_seq_err", "warning counter-sequence-nak"),
        ("resp_rx_outouf_seq", "warning counter-out-of-sequence"),
        ("tx_rdma_ack_timeout", "warning counter-ack-timeout"),
        ("req_rx_rnr_retry_err", "info counter-rnr-received"),
        ("resp_rx_outof_buf", "info counter-rnr-sent"),
        ("requester_retries_exceeded", "critical counter-retry-exceeded"),
        ("requester_rnr_nak_retries_exceeded", "critical counter-rnr-retry-exceeded"),
        ("requester_oos_nak", "warning counter-sequence-nak"),
        ("responder_oos", "warning counter-out-of-sequence"),
        ("requester_timeout", "warning counter-ack-timeout"),
        ("total_fatal_error", "warning counter-other-error"),
        ("responder_rnr_nak", "info counter-rnr-sent"),
        ("unresponsive_remote_events", "warning counter-ack-timeout"),
    ];
    for (counter, verdict) in cases {
        assert_eq!(Host::with(&[counter]).rises(&[(counter, 1)]).verdicts(), [verdict]);
    }
    for counter in ["np_cnp_sent", "rx_prio3_pause", "port_xmit_wait", "resp_cqe_flush_error", "ack_deferred"]
    {
        assert_eq!(Host::with(&[counter]).rises(&[(counter, 1000)]).verdicts(), NONE);
    }
}

#[test]
fn the_manual_has_a_row_for_every_rule() {
    let manual = include_str!("../../../../docs/endpoints.md");
    for rule in rules::all() {
        assert!(manual.contains(&format!("| `{}` | `{}`", rule.name, rule.kind)), "{}", rule.name);
    }
}

#[test]
fn this_host_is_the_receiver_of_what_came_out_of_sequence() {
    let ends = |counter| {
        let Incident { src, dst, .. } = Host::with(&[counter]).rises(&[(counter, 1)]).incidents[0];
        format!("{src} {dst}")
    };
    assert_eq!(["packet_seq_err", "out_of_sequence"].map(ends), ["10.0.0.2 ::", ":: 10.0.0.2"]);
}

#[test]
fn what_follows_from_an_rnr_nak_or_a_flush_is_no_fault() {
    let mut receiver = Host::with(&["send_rnr_err", "out_of_seq_request"]);
    receiver.rises(&[("send_rnr_err", 4), ("out_of_seq_request", 3)]).rises(&[("out_of_seq_request", 1)]);
    assert_eq!(receiver.verdicts(), ["info counter-rnr-sent"]);
    let closing = [("resp_cqe_error", 512), ("resp_cqe_flush_error", 512)];
    assert_eq!(Host::with(&closing.map(|(name, _)| name)).rises(&closing).verdicts(), NONE);
}

#[test]
fn a_counter_that_goes_on_rising_is_one_incident_until_it_is_sustained() {
    let mut host = Host::with(&["packet_seq_err"]);
    host.repeats(3, &[("packet_seq_err", 5)]);
    assert_eq!(host.verdicts(), ["warning counter-sequence-nak"]);
    assert_eq!(host.incidents[0].device.as_ref().unwrap().counters["packet_seq_err"], 15);
    host.repeats(70, &[("packet_seq_err", 5)]).repeats(10, &[]).rises(&[("packet_seq_err", 1)]);
    let severities = Vec::from_iter(host.incidents.iter().map(|it| it.severity.to_string()));
    assert_eq!(severities, ["warning", "critical", "critical", "warning"]);
    let counted = host.incidents.iter().map(|it| it.device.as_ref().unwrap().counters["packet_seq_err"]);
    assert_eq!([counted.sum(), host.row().counters["packet_seq_err"]], [366; 2]);
}

#[test]
fn retransmitting_is_a_stall_only_while_nothing_is_received() {
    let mut host = Host::with(&["completer_retry_err"]);
    host.repeats(5, &[("completer_retry_err", 1), ("rcvd_pkts", 1)]);
    assert_eq!(host.verdicts(), ["warning counter-retransmission"]);
    host.repeats(5, &[("completer_retry_err", 1)]);
    assert_eq!(host.verdicts()[1..], ["critical port-gets-no-response"]);
}

#[test]
fn resets_saturation_and_a_device_that_vanishes_raise_nothing() {
    let mut host = Host::with(&["packet_seq_err"]);
    host.reads("packet_seq_err", 0).reads("packet_seq_err", u32::MAX.into());
    assert_eq!((host.status(), host.row().saturated), (Status::Unsure, vec!["packet_seq_err".into()]));
    host.reads("packet_seq_err", u64::MAX).reads("packet_seq_err", 7).reads("rcvd_pkts", 3);
    assert_eq!(host.row().received.packets_per_s, None);
    assert_eq!(host.is(None).status(), Status::Unsure);
    host.values.insert("packet_seq_err", 9000);
    host.is(Some("DOWN")).is(Some("ACTIVE")).rises(&[("rcvd_pkts", 10)]);
    assert_eq!((host.verdicts().len(), host.row().counters["packet_seq_err"]), (0, 0));
    assert_eq!(host.status(), Status::Healthy);
}

#[test]
fn healthy_takes_traffic_and_error_counters() {
    let mut host = Host::with(&["packet_seq_err"]);
    assert_eq!(host.rises(&[]).status(), Status::NoTraffic);
    assert_eq!(host.rises(&[("rcvd_pkts", 1)]).status(), Status::Healthy);
    assert_eq!(host.repeats(3, &[]).status(), Status::NoTraffic);
    let mut clock = Clock::default();
    clock.finish();
    assert_eq!(host.devices.headline(&[], false, &clock).0, Status::Stopped);
    assert_eq!(Host::with(&[]).rises(&[("rcvd_pkts", 1)]).status(), Status::Unsure);
}

#[test]
fn each_time_a_port_goes_down_is_one_incident() {
    let mut host = Host::with(&["link_downed"]);
    host.is(Some("DOWN")).rises(&[("link_downed", 1)]).repeats(100, &[]).is(Some("INIT")).is(Some("ACTIVE"));
    assert_eq!(host.verdicts(), ["critical port-left-active"]);
    assert_eq!(host.is(Some("DOWN")).verdicts().len(), 2);
}

#[test]
fn qps_that_stay_in_the_error_state_are_one_incident_of_their_process() {
    let mut host = Host::with(&[]);
    let broken_before = qp(9, 1, QpState::Err);
    host.lists(&[broken_before.clone(), qp(17, 2, QpState::Rts), qp(18, 2, QpState::Rts)]);
    for _ in 0..5 {
        host.lists(&[broken_before.clone(), qp(17, 2, QpState::Err), qp(18, 2, QpState::Err)]);
    }
    assert_eq!(host.verdicts(), ["warning qp-stays-in-error"]);
    let Incident { kind, worker, peer_qpn, .. } = &host.incidents[0];
    assert_eq!((*kind, &**worker, *peer_qpn), (Kind::QpError, "train[2]", Some(Qpn::new(17))));
    assert_eq!(host.row().queue_pairs_in_error, 3);
}

#[test]
fn closing_a_qp_in_good_order_is_no_error() {
    let mut host = Host::with(&[]);
    let disconnected = QueuePair { disconnected: true, ..qp(18, 2, QpState::Err) };
    host.lists(&[qp(17, 2, QpState::Rts), qp(18, 2, QpState::Rts)])
        .lists(&[qp(17, 2, QpState::Err), disconnected]);
    for _ in 0..5 {
        host.lists(&[qp(18, 2, QpState::Err)]);
    }
    assert_eq!((host.verdicts().len(), host.row().queue_pairs_in_error), (0, 0));
}

#[test]
fn a_qp_whose_port_counted_a_failure_is_reported_at_once() {
    let mut host = Host::with(&["max_retry_exceeded"]);
    host.lists(&[qp(17, 2, QpState::Rts)]).rises(&[("max_retry_exceeded", 1)]).lists(&[qp(
        17,
        2,
        QpState::Err,
    )]);
    assert_eq!(host.verdicts(), ["critical counter-retry-exceeded", "critical qp-failed"]);
}

#[test]
fn psns_that_stay_the_same_count_only_where_some_have_moved() {
    let at = |qpn, psn| QueuePair { send_psn: Some(crate::model::Psn::new(psn)), ..qp(qpn, 2, QpState::Rts) };
    let progress = |host: &mut Host| Vec::from_iter(host.devices.queue_pairs().map(|qp| qp.progress));
    let mut host = Host::with(&[]);
    assert_eq!(
        progress(host.lists(&[at(17, 5), at(18, 5)]).lists(&[at(17, 5), at(18, 5)])),
        [Progress::Unknown; 2]
    );
    assert_eq!(progress(host.lists(&[at(17, 2), at(18, 5)])), [Progress::Moving, Progress::Still]);
}

const ERRORS: &str = "req_cqe_error";
const FLUSHES: &str = "req_cqe_flush_error";

#[test]
fn mlx5s_completion_errors_count_less_its_flushes() {
    let mut host = Host::with(&[ERRORS, FLUSHES]);
    // A burst of flushes, of which each counter in turn is read too early to show all.
    host.rises(&[(ERRORS, 500), (FLUSHES, 200)]).rises(&[(FLUSHES, 400)]).rises(&[]).rises(&[(ERRORS, 100)]);
    assert_eq!(host.repeats(3, &[]).verdicts(), NONE);
    host.rises(&[(ERRORS, 128), (FLUSHES, 127)]).repeats(3, &[]);
    assert_eq!(host.verdicts(), ["warning counter-completion-error"]);
    let counted = &host.incidents[0].device.as_ref().unwrap().counters;
    assert_eq!([counted[ERRORS], counted[FLUSHES]], [128, 127]);
}

#[test]
fn a_completion_error_whose_cause_is_counted_is_no_second_incident() {
    const CAUSE: &str = "req_transport_retries_exceeded";
    let (cause, effect) = ([(CAUSE, 1)], [(ERRORS, 64), (FLUSHES, 63)]);
    let both = [&cause[..], &effect].concat();
    for [first, second] in [[&both[..], &[]], [&cause, &effect], [&effect, &cause]] {
        let mut host = Host::with(&[CAUSE, ERRORS, FLUSHES]);
        assert_eq!(
            host.rises(first).rises(second).repeats(3, &[]).verdicts(),
            ["critical counter-retry-exceeded"]
        );
    }
}

#[test]
fn a_qp_in_the_error_state_has_failed_only_if_more_than_flushes_were_counted() {
    let verdicts = |errors| {
        let mut host = Host::with(&[ERRORS, FLUSHES]);
        host.lists(&[qp(17, 2, QpState::Rts)]).rises(&[(ERRORS, errors), (FLUSHES, 63)]);
        (0..4).fold(&mut host, |host, _| host.lists(&[qp(17, 2, QpState::Err)])).verdicts()
    };
    assert_eq!(verdicts(63), ["info qp-only-flushed"]);
    assert_eq!(verdicts(64), ["warning counter-completion-error", "critical qp-failed"]);
}

#[test]
fn early_retransmissions_are_no_fault_while_anything_is_received() {
    for counter in ["roce_adp_retrans", "roce_adp_retrans_to", "retrans_pkts", "retrans_timeout_events"] {
        let mut host = Host::with(&[counter]);
        host.repeats(20, &[(counter, 500), ("rcvd_pkts", 1)]);
        assert_eq!((host.verdicts().len(), host.status()), (0, Status::Healthy), "{counter}");
        assert_eq!(host.repeats(3, &[(counter, 1)]).verdicts(), ["critical port-gets-no-response"]);
    }
}

#[test]
fn pauses_are_judged_by_their_share_of_the_time() {
    let cases = [
        ("tx_prio3_pause_duration", 220_000, ["warning counter-pausing"]),
        ("rx_prio3_pause_duration", 220_000, ["warning counter-paused"]),
        ("tx_prio3_pause_duration", 990_000, ["critical counter-pause-storm-sent"]),
        ("rx_prio3_pause_duration", 990_000, ["critical counter-pause-storm-received"]),
    ];
    for (counter, microseconds, verdicts) in cases {
        let mut host = Host::with(&[counter]);
        host.repeats(10, &[(counter, 20_000)]).rises(&[(counter, microseconds)]).rises(&[]);
        assert_eq!(host.verdicts(), NONE);
        assert_eq!(host.repeats(10, &[(counter, microseconds)]).verdicts(), verdicts);
    }
}

#[test]
fn a_counter_that_stops_reading_casts_doubt_and_one_that_never_did_does_not() {
    let mut host = Host::with(&["packet_seq_err", "out_of_sequence"]);
    host.unreadable.push("symbol_error".into());
    assert_eq!(host.rises(&[("rcvd_pkts", 1)]).status(), Status::Healthy);
    host.values.remove("packet_seq_err");
    host.unreadable.push("packet_seq_err".into());
    assert_eq!(host.rises(&[("rcvd_pkts", 1)]).status(), Status::Unsure);
}

#[test]
fn counters_and_addresses_past_their_limits_are_a_finding() {
    let counters = (0..515).map(|number| (format!("error_{number}").into(), 0)).collect();
    let reading =
        PortReading { state: Some("ACTIVE".into()), counters, omitted_addresses: 2, ..Default::default() };
    let mut host = Host::default();
    let devices = &host.take(Reading::Port(reading)).devices;
    let omitted =
        crate::model::DeviceFinding::Omitted { port: PortName::default(), counters: 3, addresses: 2 };
    assert_eq!(devices.findings(&devices.rows()), [omitted]);
}

#[test]
fn what_a_tap_has_reported_is_not_reported_again_unless_the_counters_know_more() {
    let beside_a_tap =
        |counter| Host { is_told_by_tap: true, ..Host::with(&[counter]) }.rises(&[(counter, 1)]).verdicts();
    assert_eq!(
        Host::with(&["packet_seq_err"]).rises(&[("packet_seq_err", 1)]).verdicts(),
        ["warning counter-sequence-nak"]
    );
    assert_eq!(beside_a_tap("packet_seq_err"), [""; 0]);
    assert_eq!(beside_a_tap("rx_icrc_encapsulated"), ["warning counter-bad-icrc"]);
}
