use crate::model::Snapshot;
use crate::text::{bit_rate, compact, listed, plural, safe, tallied};
use crate::wording::{monitor, tap};

/// The line that `live` prints every second when it has no terminal.
pub fn status_line(snapshot: &Snapshot) -> String {
    let Snapshot { rates, totals, .. } = snapshot;
    let counts = listed([
        plural(totals.packets, "packet"),
        plural(snapshot.monitor.flows_tracked, "flow"),
        plural(totals.violations, "violation"),
        tallied(snapshot.pending_total, "pending"),
        tap::missed(&snapshot.capture),
        monitor::losses(snapshot),
    ]);
    format!(
        "{} {:>9} {:>5} packets/s {:>5} messages/s  {counts} | {}",
        snapshot.time.time_of_day(),
        bit_rate(rates.bytes_per_s.into()),
        compact(rates.packets_per_s.into()),
        compact(rates.messages_per_s.into()),
        safe(&snapshot.health.headline),
    )
}
