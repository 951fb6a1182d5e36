use super::User;
use crate::model::{Histogram, Latency, StorageProtocol, StorageTarget};
use crate::tui::views::Tab;

#[test]
fn storage_has_a_view_once_there_is_some() {
    let mut snapshot = super::job::troubled();
    assert!(!Tab::offered(&snapshot).contains(&Tab::Storage));
    let latency = Some(Latency { samples: 50, median_us: 300e3, p99_us: 340e3 });
    let target_time = Histogram { summary: latency, ..Histogram::default() };
    let nvme = StorageTarget {
        worker: "disks".into(),
        commands: 572,
        latency,
        target_time,
        ..StorageTarget::default()
    };
    let nfs = StorageTarget {
        worker: "files".into(),
        protocol: StorageProtocol::Nfs,
        unanswered: 9,
        ..StorageTarget::default()
    };
    snapshot.storage = vec![nvme, nfs];
    let place = Tab::offered(&snapshot).iter().position(|&tab| tab == Tab::Storage).unwrap();
    let first = Tab::offered(&snapshot).iter().position(|&tab| tab == Tab::Overview).unwrap();
    let mut user = User::watching(snapshot);
    user.types("1").types(&"⇥".repeat(place - first)).sees("IN TARGET").sees("300 ms");
    assert_eq!(user.selected()[..3], ["disks", "NVMe", "572"]);
    assert_eq!(user.types("/nfs⏎").selected().last().unwrap(), "9");
}
