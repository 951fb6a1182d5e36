use std::process::ExitCode;

use anyhow::Result;

use super::Common;
use super::page::{self, BAD, BOLD, Cell, DOUBTFUL, GOOD, NEUTRAL, PLAIN, Page, plain};
use crate::cli::TROUBLE;
use crate::cli::output::diagnose;
use crate::host::Host;
use crate::host::azure::{Azure, Driver, Status};
use crate::host::counters::Counters;
use crate::host::net::{Interface, Visibility};
use crate::host::rdma::{Device, DeviceKind, Port};
use crate::text::count;

pub fn run(common: &Common) -> Result<ExitCode> {
    let host = Host::read(&common.tree()?);
    page::print(&host, &host.warnings, common.format, draw)?;
    let damage = host.azure.as_ref().map_or(&[][..], |azure| &azure.errors);
    damage.iter().for_each(|error| diagnose(&format!("error: {error}")));
    Ok(if damage.is_empty() { ExitCode::SUCCESS } else { TROUBLE.into() })
}

fn draw(host: &Host, page: &mut Page) {
    if host.devices.is_empty() {
        page.line(PLAIN, "No RDMA devices. A collector needs none; an endpoint needs its driver loaded.");
        page.line(PLAIN, "");
    }
    for device in &host.devices {
        draw_device(device, page);
        page.line(PLAIN, "");
    }
    draw_interfaces(&host.interfaces, page);
    if let Some(azure) = &host.azure {
        page.line(PLAIN, "");
        draw_azure(azure, page);
    }
}

fn known(value: Option<impl ToString>) -> Cell {
    value.map_or(plain("?"), plain)
}

fn draw_device(device: &Device, page: &mut Page) {
    let kind = match device.kind {
        DeviceKind::Hardware => "hardware",
        DeviceKind::SoftRoce => "Soft-RoCE",
        DeviceKind::Iwarp => "iWARP",
    };
    let firmware = device.firmware.as_ref().map(|version| format!("firmware {version}"));
    let facts: Vec<_> = [Some(kind.to_owned()), device.driver.clone(), device.model.clone(), firmware]
        .into_iter()
        .flatten()
        .collect();
    page.table(0, &[vec![(BOLD, device.name.clone()), plain(facts.join(", "))]]);
    device.ports.iter().for_each(|port| draw_port(port, page));
}

fn draw_port(port: &Port, page: &mut Page) {
    let state = (if port.is_active() { GOOD } else { BAD }, known(port.state.as_ref()).1);
    let mut row = vec![plain(format!("port {}", port.id.port)), state];
    row.extend([&port.physical_state, &port.rate, &port.link_layer].map(|value| known(value.as_ref())));
    page.table(2, &[row]);

    let gids = port.gids.iter().map(|gid| {
        let mut row = vec![plain(format!("GID {}", gid.index)), plain(gid.address)];
        if !port.is_infiniband() {
            row.extend([known(gid.kind.as_ref()), known(gid.interface.as_ref())]);
        }
        row
    });
    page.table(4, &gids.collect::<Vec<_>>());

    let counters = |label: &str, style, counters: &Counters| {
        let values: Vec<_> =
            counters.iter().map(|(name, value)| format!("{name}={}", count(*value))).collect();
        (!values.is_empty()).then(|| vec![(style, label.to_owned()), plain(values.join(" "))])
    };
    let rows = [
        counters("errors", DOUBTFUL, &port.error_counters),
        counters("congestion", NEUTRAL, &port.congestion_counters),
    ];
    page.table(4, &rows.into_iter().flatten().collect::<Vec<_>>());
}

fn draw_interfaces(interfaces: &[Interface], page: &mut Page) {
    let mut rows = vec![
        ["INTERFACE", "STATE", "MTU", "SEES ROCE", "WHY"].map(|title| (BOLD, title.to_owned())).to_vec(),
    ];
    for interface in interfaces {
        let (style, answer) = match interface.sees_roce {
            Visibility::Yes => (GOOD, "yes"),
            Visibility::Bypassed => (DOUBTFUL, "no"),
            Visibility::IpOnly => (DOUBTFUL, "IP only"),
            Visibility::IfMirrored => (PLAIN, "if mirrored"),
            Visibility::No => (PLAIN, "no"),
        };
        let state = known(interface.up.map(|up| if up { "up" } else { "down" }));
        let answer = (style, answer.to_owned());
        rows.push(vec![
            plain(&interface.name),
            state,
            known(interface.mtu),
            answer,
            plain(&interface.explanation),
        ]);
    }
    page.table(0, &rows);

    let ipoib = interfaces.iter().filter_map(|interface| {
        Some(vec![
            plain(&interface.name),
            plain(interface.short_address.as_ref()?),
            known(interface.address.as_ref()),
        ])
    });
    let ipoib: Vec<_> = ipoib.collect();
    if !ipoib.is_empty() {
        page.line(PLAIN, "");
        page.line(BOLD, "IPoIB addresses, short and whole");
        page.table(2, &ipoib);
    }

    for visibility in [Visibility::Bypassed, Visibility::IpOnly] {
        if let Some(interface) = interfaces.iter().find(|interface| interface.sees_roce == visibility) {
            page.line(PLAIN, "");
            page.line(BOLD, &format!("To see the RDMA traffic that bypasses {}", interface.name));
            interface.ways_around().lines().for_each(|way| page.line(PLAIN, &format!("  {way}")));
        }
    }
}

fn draw_azure(azure: &Azure, page: &mut Page) {
    let driver = match (azure.driver, &azure.nd_driver_version) {
        (_, Some(version)) => format!("Network Direct driver {version}"),
        (Some(Driver::SrIov), _) => "SR-IOV".to_owned(),
        _ => "driver kind unknown".to_owned(),
    };
    page.table(0, &[vec![(BOLD, "Azure".to_owned()), plain(driver)]]);
    if azure.addresses.is_empty() {
        page.line(
            PLAIN,
            if azure.errors.is_empty() {
                "  no RDMA address is assigned"
            } else {
                "  no RDMA address could be read"
            },
        );
    }
    let mut rows = Vec::new();
    for assignment in &azure.addresses {
        let (style, status) = match assignment.status {
            Status::Ok => (GOOD, "ok"),
            Status::Missing | Status::NoInterface => (BAD, "MISSING"),
            Status::Different => (BAD, "DIFFERENT"),
            Status::Unknown => (NEUTRAL, "unknown"),
        };
        let (mac, address) = (plain(&assignment.assigned.mac), plain(assignment.assigned.address));
        rows.push(vec![mac, address, (style, status.to_owned()), plain(&assignment.explanation)]);
        rows.extend(
            assignment
                .fix
                .iter()
                .map(|fix| vec![plain(""), plain(""), (BOLD, "fix:".to_owned()), plain(fix)]),
        );
    }
    page.table(2, &rows);
}
