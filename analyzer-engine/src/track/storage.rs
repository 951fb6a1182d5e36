//! Whether a slow or hung storage target has recovered. Only commands that it completes can show that.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::diagnose::Basis;
use crate::evidence::{Evidence, Window};
use crate::model::{Address, CommandKind, Timestamp};

/// What a slow target must get back under. Its own past would in time take the slowness for usual.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Limit {
    kind: CommandKind,
    target_time: Duration,
}

impl Limit {
    pub fn of(basis: &Basis) -> Option<Self> {
        let Basis::SlowTarget(slow) = basis else { return None };
        Some(Self { kind: slow.kind, target_time: slow.limit })
    }

    /// The latest sample of these targets, while their median is over the limit.
    pub fn last_exceeded(self, hosts: &[Address], window: &Window) -> Option<Timestamp> {
        let history = window.storage();
        let presents = history.of_hosts(hosts).filter_map(|it| it.present(self.kind, history.until));
        presents.filter(|it| it.performance.target_time >= self.target_time).map(|it| it.timings.last).max()
    }
}

/// Whether these targets have just completed commands: of the kind that was slow, if one was.
pub fn has_completed(hosts: &[Address], limit: Option<Limit>, since: Timestamp, fresh: &Evidence) -> bool {
    let mut served = fresh.storage.iter().filter(|(service, _)| hosts.contains(&service.target));
    served.any(|(_, it)| match limit {
        Some(limit) => it.timings.contains_key(&limit.kind),
        None => it.last_completion > since,
    })
}
