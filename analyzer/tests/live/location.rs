//! Two taps on one collector.

use rocemon_testkit::traffic::send;
use rocemon_testkit::wire::two_cpus;
use serde_json::json;

use crate::devices::{lab, mirror};
use crate::{Route, connection, incident_kinds};

#[test]
#[ignore = "needs root"]
fn two_interfaces_place_a_loss_between_them() {
    // On one CPU, the frames reach the probe in the order in which they are sent.
    rustix::thread::sched_setaffinity(None, &two_cpus()[0]).unwrap();
    for route in [Route::XDP, Route::TC] {
        let (first, second) = (lab(), mirror(1));
        let (monitor, mut connection) = (route.start("-i mirror0,mirror1"), connection(100));
        let (mut frames, mut packets) = (0, 0);
        for _ in 0..3 {
            for (number, packet) in
                [connection.exchange(20), connection.loss_after_tap()].concat().into_iter().enumerate()
            {
                let is_lost = number == 21;
                frames += send(&first, [packet.clone()]) + send(&second, Some(packet).filter(|_| !is_lost));
                packets += 1;
            }
        }
        monitor.wait_until(r#"rocemon_segment_lost_packets_total{from="mirror0",to="mirror1"}"#, 3);
        let report = monitor.report(frames);
        assert_eq!(
            (incident_kinds(&report), &report["totals"]["packets"]),
            (vec!["loss"; 3], &json!(packets))
        );
        assert_eq!(report["diagnoses"][0]["between"], json!(["mirror0", "mirror1"]));
    }
}
