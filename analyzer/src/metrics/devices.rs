//! The series of endpoint mode.

use std::fmt::Result;

use rocemon_engine::collect::devices::Meaning;

use super::page::{Labels, Page, labels};
use crate::model::{Device, PortTraffic};

pub fn write(page: &mut Page, devices: &[Device]) -> Result {
    let each =
        |read: fn(&Device) -> Option<u64>| devices.iter().filter_map(move |it| Some((port(it), read(it)?)));
    page.gauges("device_up", "1 while the RDMA port is active.", each(|it| Some(it.is_active().into())))?;
    let both_ways = |read: fn(PortTraffic) -> Option<u64>| {
        let ways = devices.iter().flat_map(|it| [(it, "sent", it.sent), (it, "received", it.received)]);
        ways.filter_map(move |(it, way, traffic)| {
            Some(([port(it), labels!("direction" => way)].concat(), read(traffic)?))
        })
    };
    page.counters("device_packets", "Packets that the RDMA port counted.", both_ways(|it| it.packets))?;
    page.counters("device_bytes", "Bytes that the RDMA port counted.", both_ways(|it| it.bytes))?;
    let events = devices.iter().flat_map(|it| {
        let known = it.counters.iter().filter(|(name, _)| Meaning::of(name).is_some());
        known.map(|(name, &rise)| ([port(it), labels!("counter" => name)].concat(), rise))
    });
    page.counters("device_events", "What its error, congestion and pause counters rose by.", events)?;
    page.gauges("device_queue_pairs", "QPs that the kernel lists for it.", each(|it| it.queue_pairs))?;
    let in_error = each(|it| it.queue_pairs.and(Some(it.queue_pairs_in_error)));
    page.gauges("device_queue_pairs_in_error", "Those of them in the error state.", in_error)
}

fn port(device: &Device) -> Labels {
    labels!("device" => device.name, "port" => device.port)
}
