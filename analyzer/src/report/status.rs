use crate::model::Snapshot;
use crate::text::{bit_rate, compact, count, plural, safe};

/// The line a second that `live` prints when it has no terminal.
pub fn status_line(snapshot: &Snapshot) -> String {
    let Snapshot { rates, totals, monitor, .. } = snapshot;
    let mut line = format!(
        "{} {:>9} {:>5} packets/s {:>5} messages/s  {}, {}, {}",
        snapshot.time.time_of_day(),
        bit_rate(rates.bytes_per_s.into()),
        compact(rates.packets_per_s.into()),
        compact(rates.messages_per_s.into()),
        plural(totals.packets, "packet"),
        plural(monitor.flows_tracked, "flow"),
        plural(totals.violations, "violation"),
    );
    let exceptional = [
        (snapshot.pending_total, "pending"),
        (snapshot.capture.missed_psns, "missed by the mirror"),
        (monitor.device_drops, "dropped by the device"),
        (monitor.untracked_packets + monitor.contended_packets, "not analysed"),
        (monitor.signals_dropped, "signals lost"),
    ];
    for (number, what) in exceptional.into_iter().filter(|&(number, _)| number > 0) {
        line += &format!(", {} {what}", count(number));
    }
    format!("{line} | {}", safe(&snapshot.health.headline))
}
