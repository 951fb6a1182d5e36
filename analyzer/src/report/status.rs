use crate::model::{Device, PortTraffic, Snapshot};
use crate::text::{bit_rate, compact, known, listed, listed_up_to, plural, safe, tallied};
use crate::wording::{device, monitor, tap};

/// The line that `live` prints every second when it has no terminal.
pub fn status_line(snapshot: &Snapshot) -> String {
    if snapshot.is_of_devices_only() {
        return of_devices(snapshot);
    }
    let Snapshot { rates, totals, .. } = snapshot;
    let counts = listed([
        plural(totals.packets, "packet"),
        plural(snapshot.monitor.flows_tracked, "flow"),
        plural(totals.violations, "violation"),
        tallied(snapshot.pending_total, "pending"),
        tap::thin(&snapshot.capture),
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

fn of_devices(Snapshot { devices, time, health, .. }: &Snapshot) -> String {
    let rate = |of: fn(&Device) -> PortTraffic| {
        let all = || devices.iter().filter(|it| it.state.is_some()).map(of);
        let bytes_per_s = all().map(|it| it.bytes_per_s).sum();
        device::rate(PortTraffic {
            bytes_per_s,
            packets_per_s: all().map(|it| it.packets_per_s).sum(),
            ..Default::default()
        })
    };
    let queue_pairs = known(devices.iter().map(|it| it.queue_pairs).sum(), |all| plural(all, "QP"));
    let rising = device::risen(devices).into_iter().filter(|row| row.per_s > 0.0);
    let rising = rising.map(|row| format!("{} {} {}", row.port, row.name, device::per_second(row.per_s)));
    let counts = listed([queue_pairs, listed_up_to(3, rising)]);
    let (sent, received) = (rate(|it| it.sent), rate(|it| it.received));
    safe(&format!(
        "{} {sent:>9} sent {received:>9} received  {counts} | {}",
        time.time_of_day(),
        health.headline
    ))
    .into_owned()
}
