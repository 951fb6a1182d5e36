use std::process::ExitCode;

use anyhow::Result;

use super::Common;
use super::print::print;
use crate::cli::TROUBLE;
use crate::cli::output::diagnose;
use crate::host::azure::{Assignment, Azure, Driver, Status};
use crate::host::counters::Counters;
use crate::host::net::{Interface, Visibility};
use crate::host::rdma::{Device, DeviceKind, Port};
use crate::host::{Host, Sniffer};
use crate::text::page::{BAD, Cell, GOOD, NEUTRAL, PLAIN, Page, STRONG, WARNING, cell, plain};
use crate::text::{count, joined, listed};

pub fn run(common: &Common) -> Result<ExitCode> {
    let host = Host::read(&common.tree()?);
    print(&host, &host.warnings, common.format, draw)?;
    let damage = host.azure.as_ref().map_or(&[][..], |azure| &azure.errors);
    damage.iter().for_each(|error| diagnose(&format!("error: {error}")));
    Ok(if damage.is_empty() { ExitCode::SUCCESS } else { TROUBLE.into() })
}

fn draw(host: &Host, page: &mut Page) {
    if host.devices.is_empty() {
        page.line(PLAIN, "No RDMA devices. A collector needs none; an endpoint needs its driver loaded.");
        page.blank_line();
    }
    for device in &host.devices {
        draw_device(device, page);
        page.blank_line();
    }
    draw_interfaces(&host.interfaces, page);
    if let Some(azure) = &host.azure {
        page.blank_line();
        draw_azure(azure, page);
    }
}

fn or_unknown(value: Option<impl ToString>) -> Cell {
    value.map_or(plain("?"), plain)
}

fn draw_device(device: &Device, page: &mut Page) {
    let kind = match device.kind {
        DeviceKind::Hardware => "hardware",
        DeviceKind::SoftRoce => "Soft-RoCE",
        DeviceKind::Iwarp => "iWARP",
    };
    let firmware = device.firmware.as_ref().map(|version| format!("firmware {version}"));
    let facts = [Some(kind.to_owned()), device.driver.clone(), device.model.clone(), firmware];
    page.grid(0, &[vec![cell(STRONG, &device.name), plain(listed(facts.into_iter().flatten()))]]);
    device.ports.iter().for_each(|port| draw_port(port, page));
}

fn draw_port(port: &Port, page: &mut Page) {
    let state = (if port.is_active() { GOOD } else { BAD }, or_unknown(port.state.as_ref()).1);
    let mut row = vec![plain(format!("port {}", port.id.port)), state];
    row.extend([&port.physical_state, &port.rate, &port.link_layer].map(|value| or_unknown(value.as_ref())));
    page.grid(2, &[row]);

    let gids = port.gids.iter().map(|gid| {
        let mut row = vec![plain(format!("GID {}", gid.index)), plain(gid.address)];
        if !port.is_infiniband() {
            row.extend([or_unknown(gid.kind.as_ref()), or_unknown(gid.interface.as_ref())]);
        }
        row
    });
    page.grid(4, &gids.collect::<Vec<_>>());

    let counters = |label: &str, style, counters: &Counters| {
        let values = counters.iter().map(|(name, value)| format!("{name}={}", count(*value)));
        (!counters.is_empty()).then(|| vec![cell(style, label), plain(joined(" ", values))])
    };
    let rows = [
        counters("errors", WARNING, &port.error_counters),
        counters("congestion", NEUTRAL, &port.congestion_counters),
    ];
    page.grid(4, &rows.into_iter().flatten().collect::<Vec<_>>());
}

fn draw_interfaces(interfaces: &[Interface], page: &mut Page) {
    let headings = ["INTERFACE", "STATE", "MTU", "SEES ROCE", "WHY"].map(|title| cell(STRONG, title));
    let mut rows = vec![headings.to_vec()];
    for Interface { name, up, mtu, sees_roce, explanation, .. } in interfaces {
        let sees_roce = match sees_roce {
            Visibility::Yes => cell(GOOD, "yes"),
            Visibility::Bypassed => cell(WARNING, "no"),
            Visibility::IpOnly => cell(WARNING, "IP only"),
            Visibility::IfMirrored => plain("if mirrored"),
            Visibility::No => plain("no"),
        };
        let state = or_unknown(up.map(|up| if up { "up" } else { "down" }));
        rows.push(vec![plain(name), state, or_unknown(*mtu), sees_roce, plain(explanation)]);
    }
    page.grid(0, &rows);

    let ipoib = interfaces.iter().filter_map(|Interface { name, short_address, address, .. }| {
        Some(vec![plain(name), plain(short_address.as_ref()?), or_unknown(address.as_ref())])
    });
    let ipoib: Vec<_> = ipoib.collect();
    if !ipoib.is_empty() {
        page.blank_line();
        page.line(STRONG, "IPoIB addresses, short and whole");
        page.grid(2, &ipoib);
    }

    for visibility in [Visibility::Bypassed, Visibility::IpOnly] {
        if let Some(interface) = interfaces.iter().find(|interface| interface.sees_roce == visibility) {
            page.blank_line();
            page.line(STRONG, &format!("To see the RDMA traffic that bypasses {}", interface.name));
            interface
                .workarounds(Sniffer::Unchecked)
                .lines()
                .for_each(|way| page.line(PLAIN, &format!("  {way}")));
        }
    }
}

fn draw_azure(azure: &Azure, page: &mut Page) {
    let driver = match (azure.driver, &azure.nd_driver_version) {
        (_, Some(version)) => format!("Network Direct driver {version}"),
        (Some(Driver::SrIov), _) => "SR-IOV".to_owned(),
        _ => "driver kind unknown".to_owned(),
    };
    page.grid(0, &[vec![cell(STRONG, "Azure"), plain(driver)]]);
    if azure.addresses.is_empty() {
        let why = if azure.errors.is_empty() { "is assigned" } else { "could be read" };
        page.line(PLAIN, &format!("  no RDMA address {why}"));
    }
    let mut rows = Vec::new();
    for Assignment { assigned, status, explanation, fix, .. } in &azure.addresses {
        let status = match status {
            Status::Ok => cell(GOOD, "ok"),
            Status::Missing | Status::NoInterface => cell(BAD, "MISSING"),
            Status::Different => cell(BAD, "DIFFERENT"),
            Status::Unknown => cell(NEUTRAL, "unknown"),
        };
        rows.push(vec![plain(&assigned.mac), plain(assigned.address), status, plain(explanation)]);
        rows.extend(fix.iter().map(|fix| vec![plain(""), plain(""), cell(STRONG, "fix:"), plain(fix)]));
    }
    page.grid(2, &rows);
}
