//! Thin mirrors: each filter is recognised, names the same culprit, and owns up to the rest.

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rocemon::synth::{Packet, op};
use rocemon_engine::model::MirrorFilter::{self, Acks, Naks, NoMiddle};
use rocemon_engine::model::{Kind, Snapshot, Status};
use rocemon_testkit::analysis::{analyse, analyse_with};
use rocemon_testkit::thin::{FILTERS, Transfers, lossy_downlink, passes};

use crate::replay::{Timed, assert_engines_agree, capture, report};

/// The packets follow each other by `gap_ns`, whether or not the mirror shows them.
fn mirrored(packets: &[Packet], gap_ns: u64, mut shows: impl FnMut(u64, &Packet) -> bool) -> Vec<Timed> {
    let shown = (0..).zip(packets).filter(|&(number, packet)| shows(number, packet));
    shown.map(|(number, packet)| (number * gap_ns, packet.cut(128))).collect()
}

fn through(filter: MirrorFilter, packets: &[Packet]) -> Vec<Timed> {
    mirrored(packets, 10_000, |_, packet| passes(filter, packet))
}

fn repeated(messages: u32, packets: u32, message: fn(&mut Transfers) -> Vec<Packet>) -> Vec<Packet> {
    let mut connection = Transfers::new(1, 2, packets);
    (0..messages).flat_map(|_| message(&mut connection)).collect()
}

fn count(report: &Snapshot, kind: Kind) -> u64 {
    report.kinds.get(&kind).map_or(0, |total| total.count())
}

#[test]
fn each_filter_names_the_culprit_of_the_whole_mirror() {
    let packets = lossy_downlink(100);
    let whole = analyse(mirrored(&packets, 10_000, |_, _| true));
    assert!(whole.capture.filter.is_none() && whole.workers.iter().all(|it| it.inferred.is_none()));
    for filter in FILTERS {
        let thin = analyse(through(filter, &packets));
        assert_eq!(thin.capture.filter, Some(filter));
        assert_eq!((count(&thin, Kind::Loss), thin.totals.incidents), (80, 80), "{filter:?}");
        let [diagnosis] = &thin.diagnoses[..] else { panic!("{filter:?}: {:?}", thin.diagnoses) };
        assert_eq!(diagnosis.workers, ["10.0.0.9".into()], "{filter:?}");
        let ratio = diagnosis.loss_rate.map(|rate| rate / whole.diagnoses[0].loss_rate.unwrap());
        assert!(ratio.map_or(filter == Naks, |it| filter != Naks && (0.8..1.25).contains(&it)), "{ratio:?}");
    }
}

#[test]
fn what_passed_unseen_is_inferred_and_stays_in_the_kernel() {
    for (filter, message, sender) in [
        (NoMiddle, Transfers::write as fn(&mut Transfers) -> _, "10.0.0.1"),
        (NoMiddle, Transfers::read, "10.0.0.2"),
        (Acks, Transfers::write, "10.0.0.1"),
    ] {
        let frames = through(filter, &repeated(20_000, 32, message));
        let [fast, slow] = [true, false].map(|it| analyse_with(it, frames.clone()));
        assert!(serde_json::to_value(&fast).unwrap() == serde_json::to_value(slow).unwrap());
        assert_eq!((fast.totals.packets, fast.totals.incidents), (frames.len() as u64, 0));
        assert!(fast.monitor.signals * 100 < fast.totals.packets, "{} signals", fast.monitor.signals);
        let sent =
            fast.workers.iter().find(|it| &*it.name == sender).unwrap().inferred.as_ref().unwrap().sent;
        assert!((639_968..=640_000).contains(&sent.packets), "{filter:?}: {sent:?}");
        assert_eq!(sent.bytes.map(|bytes| bytes / sent.packets), (filter == NoMiddle).then_some(1068));
        assert_eq!(fast.health.status, if filter == NoMiddle { Status::Healthy } else { Status::Unsure });
    }
}

#[test]
fn a_lossy_or_a_sampled_mirror_is_no_filter() {
    let mut random = SmallRng::seed_from_u64(1);
    for (packets, kept) in [(2, 0.7), (3, 0.9), (3, 0.6), (32, 0.95), (32, 0.1), (3, 0.05)] {
        let frames =
            mirrored(&repeated(2000, packets, Transfers::write), 10_000, |_, _| random.random_bool(kept));
        let report = analyse(frames);
        assert_eq!(report.capture.filter, None, "{packets} packets, of which {kept} are kept");
        assert!(
            report.workers.iter().all(|it| it.inferred.is_none()) && report.capture.completeness < Some(1.0)
        );
    }
}

#[test]
fn a_filtered_mirrors_own_loss_is_told_from_the_networks() {
    let mut connection = Transfers::new(1, 2, 32);
    let mut packets = Vec::new();
    for message in 0..200 {
        packets.extend(match message {
            50 => connection.write().split_off(1),
            80 => connection.write().into_iter().filter(|it| it.opcode != op::WRITE_LAST).collect(),
            110 => connection.write_losing(0),
            140 => connection.write_losing(9),
            _ => connection.write(),
        });
    }
    let report = analyse(through(NoMiddle, &packets));
    let mut rules = Vec::from_iter(report.incidents.iter().map(|it| it.rule.to_string()));
    rules.sort();
    assert_eq!(rules, ["gap-acknowledged", "gap-acknowledged", "gap-then-nak", "loss-out-of-view"]);
    assert_eq!((report.capture.filter, report.capture.missed_psns), (Some(NoMiddle), 2));
}

#[test]
fn a_change_of_the_acl_is_followed_and_raises_nothing() {
    // Each ACL holds for over three seconds, and changes inside a message.
    let packets = repeated(1000, 32, Transfers::write);
    let kinds = [None, Some(NoMiddle), Some(Acks)];
    for (before, after) in kinds.into_iter().flat_map(|before| kinds.map(|after| (before, after))) {
        let shows = |number, packet: &_| {
            if number < 16_510 { before } else { after }.is_none_or(|it| passes(it, packet))
        };
        let report = analyse(mirrored(&packets, 200_000, shows));
        assert_eq!(report.capture.filter, after, "{before:?} to {after:?}");
        // The message in which the Middle packets come back has a true gap.
        let allowed = u64::from(before == Some(NoMiddle) && after.is_none());
        assert!(report.totals.incidents <= allowed, "{before:?} to {after:?}: {:?}", report.kinds);
    }
}

#[test]
fn silence_on_a_mirror_of_naks_is_no_stop_and_uc_without_middles_is_not_vouched_for() {
    let cnp = |number: u16| Packet {
        ip_id: number,
        ..Packet::new([10, 0, 0, 2].into(), [10, 0, 0, 1].into(), op::CNP, 7, 0)
    };
    let mut frames = through(Naks, &Vec::from_iter((0..40).map(cnp)));
    frames.push((20_000_000_000, vec![0; 60]));
    let report = analyse(frames);
    assert_eq!((report.capture.filter, report.health.status), (Some(Naks), Status::Unsure));

    let requests = repeated(100, 32, Transfers::write).into_iter().filter(|it| it.opcode != op::ACK);
    let unreliable = Vec::from_iter(requests.map(|it| Packet { opcode: it.opcode | op::UC, ..it }));
    let report = analyse(through(NoMiddle, &unreliable));
    assert_eq!((report.totals.incidents, report.health.status), (0, Status::Unsure));
}

#[test]
fn the_two_outputs_of_an_optical_tap_are_no_filter() {
    let packets = repeated(200, 8, Transfers::write);
    let [requests, acks] =
        [false, true].map(|it| capture(mirrored(&packets, 10_000, |_, packet| passes(Acks, packet) == it)));
    let report = report(&requests, &[AsRef::<std::path::Path>::as_ref(&acks).to_str().unwrap()]);
    assert!(report["capture"]["filter"].is_null() && report["health"]["status"] == "healthy");
}

#[test]
#[ignore = "needs root"]
fn the_probe_and_replay_agree() {
    let packets = [lossy_downlink(1500), repeated(3000, 32, Transfers::read)].concat();
    FILTERS.into_iter().for_each(|filter| assert_engines_agree(capture(through(filter, &packets)), &[], ""));
}
