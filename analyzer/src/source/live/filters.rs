//! Classic tc filters, for kernels before 6.6. Unlike a tcx link, a filter outlives a killed process, so each
//! has a lease by which the next rocemon tells whether its owner still runs.

use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use anyhow::{Context, Result, ensure};
use aya::programs::tc::{NlOptions, SchedClassifierLink, TcAttachOptions, qdisc_add_clsact};
use aya::programs::{SchedClassifier, TcAttachType};
use rand::{Rng, SeedableRng, rngs::SmallRng};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::device::Device;
use super::netlink::{self, Message};
use crate::source::engine::Entry;

const TCA_BPF_NAME: u16 = 7;
/// The parent of a device's `clsact` or `ingress` qdisc, and the parents of its filters.
const QDISC_PARENT: u32 = 0xffff_fff1;
const FILTER_PARENTS: [u32; 2] = [0xffff_fff2, 0xffff_fff3];
/// What `tc` gives a first filter.
const FIRST_PRIORITY: u16 = 49_152;

/// `struct tcmsg`
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct TcHeader {
    family: u32,
    index: u32,
    handle: u32,
    parent: u32,
    /// Of a filter: its priority, then its protocol.
    info: u32,
}

/// A filter as the kernel lists it.
struct Listed {
    header: TcHeader,
    is_probe: bool,
}

/// An abstract socket address named after a filter's handle. Like the filter it belongs to one network
/// namespace, and unlike it, it ends with its process.
struct Lease {
    _socket: UnixDatagram,
}

impl Lease {
    fn take(handle: u32) -> io::Result<Self> {
        let address = SocketAddr::from_abstract_name(format!("rocemon/tc-filter/{handle:08x}"))?;
        Ok(Self { _socket: UnixDatagram::bind_addr(&address)? })
    }
}

/// The probe as a filter on one device. Dropping it removes it.
pub struct Filter {
    link: Option<SchedClassifierLink>,
    index: u32,
    handle: u32,
    made_qdisc: bool,
    _lease: Lease,
}

impl Filter {
    pub fn add(program: &mut SchedClassifier, device: &Device, direction: TcAttachType) -> Result<Self> {
        let handle = SmallRng::from_os_rng().random_range(0x1_0000..u32::MAX);
        let lease = Lease::take(handle)?;
        let made_qdisc = qdisc_add_clsact(&device.name).is_ok();
        let (_, qdisc) = filter_qdiscs()?
            .into_iter()
            .find(|(index, _)| *index == device.index)
            .context("the kernel has neither tcx nor the clsact qdisc (module sch_ingress)")?;
        // That qdisc would take an egress filter too, and run it on incoming frames.
        ensure!(
            qdisc == "clsact" || direction == TcAttachType::Ingress,
            "its `ingress` qdisc has no egress hook; `clsact` in its place has both"
        );

        // Before the others, which may end the chain. Priority 1 is shared if it holds BPF filters.
        let others: Vec<u16> = list(device.index)?.iter().map(|it| (it.header.info >> 16) as u16).collect();
        let first = others.iter().min().map_or(FIRST_PRIORITY, |lowest| lowest.saturating_sub(1).max(1));
        let next_free = (first..u16::MAX).find(|priority| !others.contains(priority)).unwrap_or(first);
        let mut attach = |priority| {
            let options = NlOptions { priority, handle: handle.into(), classid: None };
            program.attach_with_options(&device.name, direction, TcAttachOptions::Netlink(options))
        };
        let id = attach(first).or_else(|_| attach(next_free))?;
        Ok(Self {
            link: Some(program.take_link(id)?),
            index: device.index,
            handle,
            made_qdisc,
            _lease: lease,
        })
    }

    /// Whoever replaces the qdisc removes its filters.
    pub fn was_removed(&self) -> bool {
        list(self.index).is_ok_and(|filters| filters.iter().all(|it| it.header.handle != self.handle))
    }
}

impl Drop for Filter {
    fn drop(&mut self) {
        self.link = None;
        if self.made_qdisc && list(self.index).is_ok_and(|filters| filters.is_empty()) {
            let qdisc = TcHeader { index: self.index, parent: QDISC_PARENT, ..TcHeader::default() };
            // An empty qdisc that stays behind does no harm.
            let _ =
                netlink::request(&Message::new(libc::RTM_DELQDISC, &qdisc).with(libc::TCA_KIND, b"clsact\0"));
        }
    }
}

/// Removes the filters that killed rocemons left on any device, and says how many there were.
pub fn remove_abandoned() -> io::Result<usize> {
    let mut removed = 0;
    for (index, _) in filter_qdiscs()? {
        for filter in list(index)? {
            if filter.is_probe && Lease::take(filter.header.handle).is_ok() {
                removed += usize::from(
                    netlink::request(&Message::new(libc::RTM_DELTFILTER, &filter.header)).is_ok(),
                );
            }
        }
    }
    Ok(removed)
}

/// Each device that has a `clsact` or an `ingress` qdisc, and which.
fn filter_qdiscs() -> io::Result<Vec<(u32, String)>> {
    let parse = |message: &Message| {
        let (header, attributes) = message.parts::<TcHeader>().filter(|(it, _)| it.parent == QDISC_PARENT)?;
        Some((header.index, attributes.text(libc::TCA_KIND)?))
    };
    Ok(netlink::dump(&Message::new(libc::RTM_GETQDISC, &TcHeader::default()))?
        .iter()
        .filter_map(parse)
        .collect())
}

/// The filters of both directions.
fn list(index: u32) -> io::Result<Vec<Listed>> {
    let parse = |message: &Message| {
        let (header, attributes) = message.parts::<TcHeader>()?;
        let name = attributes.nested(libc::TCA_OPTIONS).text(TCA_BPF_NAME).unwrap_or_default();
        let is_bpf = attributes.text(libc::TCA_KIND)? == "bpf";
        Some(Listed { header, is_probe: is_bpf && name.starts_with(Entry::Tc.name()) })
    };
    let mut filters = Vec::new();
    for parent in FILTER_PARENTS {
        let query = Message::new(libc::RTM_GETTFILTER, &TcHeader { index, parent, ..TcHeader::default() });
        filters.extend(netlink::dump(&query)?.iter().filter_map(parse));
    }
    Ok(filters)
}
