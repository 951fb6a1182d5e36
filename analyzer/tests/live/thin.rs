//! Each thin mirror, through the real probe.

use rocemon_testkit::thin::{FILTERS, lossy_downlink, passes};
use rocemon_testkit::traffic::send;
use rocemon_testkit::wire::two_cpus;
use rustix::thread::sched_setaffinity;
use serde_json::json;

use crate::Route;
use crate::devices::lab;

#[test]
#[ignore = "needs root"]
fn each_filter_is_recognised_and_names_the_culprit() {
    let (wire, packets) = (lab(), lossy_downlink(100));
    for filter in FILTERS {
        let monitor = Route::TC.start("-i mirror0");
        // A NIC's receive queue stays on one CPU.
        sched_setaffinity(None, &two_cpus()[0]).unwrap();
        let report = monitor.report(send(&wire, packets.iter().filter(|it| passes(filter, it)).cloned()));
        assert_eq!(
            json!([
                report["capture"]["filter"],
                report["totals"]["incidents"],
                report["diagnoses"][0]["workers"]
            ]),
            json!([filter.name(), 80, ["10.0.0.9"]])
        );
    }
}
