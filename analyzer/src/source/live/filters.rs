//! Classic tc filters, for kernels before 6.6. Unlike a tcx link, a filter outlives a killed process, so each
//! has a lease from which the next rocemon can tell whether its owner is still running.

use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

use anyhow::{Context, Result, ensure};
use aya::programs::tc::{NlOptions, SchedClassifierLink, TcAttachOptions, qdisc_add_clsact};
use aya::programs::{SchedClassifier, TcAttachType};
use netlink_packet_core::Emitable;
use netlink_packet_route::RouteNetlinkMessage::{
    DelQueueDiscipline, DelTrafficFilter, GetQueueDiscipline, GetTrafficFilter,
};
use netlink_packet_route::tc::{TcAttribute, TcHandle, TcHeader, TcMessage};
use rand::{Rng, SeedableRng, rngs::SmallRng};

use super::device::Device;
use crate::netlink::{self, Attributes, Payload, ROUTE};
use crate::source::datapath::Entry;

const TCA_BPF_NAME: u16 = 7;
const FILTER_PARENTS: [u16; 2] = [TcHandle::MIN_INGRESS, TcHandle::MIN_EGRESS];
/// The priority that `tc` gives the first filter of a device.
const FIRST_PRIORITY: u16 = 49_152;

/// A filter as the kernel lists it.
struct Listed {
    header: TcHeader,
    is_probe: bool,
}

/// Binds an abstract socket address named after a filter's handle. It belongs to one network namespace, as the
/// filter does, but the kernel frees it when its process ends.
fn take_lease(handle: u32) -> io::Result<UnixDatagram> {
    UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(format!("rocemon/tc-filter/{handle:08x}"))?)
}

/// The probe as a filter on one device. Dropping it removes the filter.
pub struct Filter {
    link: Option<SchedClassifierLink>,
    index: u32,
    handle: u32,
    made_qdisc: bool,
    _lease: UnixDatagram,
}

impl Filter {
    pub fn add(program: &mut SchedClassifier, device: &Device, direction: TcAttachType) -> Result<Self> {
        let handle = SmallRng::from_os_rng().random_range(0x1_0000..u32::MAX);
        let lease = take_lease(handle)?;
        let made_qdisc = qdisc_add_clsact(&device.name).is_ok();
        let (_, qdisc) = filter_qdiscs()?
            .into_iter()
            .find(|(index, _)| *index == device.index)
            .context("the kernel has neither tcx nor the clsact qdisc (module sch_ingress)")?;
        // An `ingress` qdisc would accept an egress filter, but run it on incoming frames.
        ensure!(
            qdisc == "clsact" || direction == TcAttachType::Ingress,
            "its `ingress` qdisc has no egress hook; `clsact` in its place has both"
        );

        // Go before the other filters, since any of them may end the chain. Priority 1 can be shared with other
        // BPF filters. The upper half of `info` is a filter's priority.
        let others: Vec<u16> = list(device.index)?.iter().map(|it| (it.header.info >> 16) as u16).collect();
        let first = others.iter().min().map_or(FIRST_PRIORITY, |lowest| lowest.saturating_sub(1).max(1));
        let next_free = (first..u16::MAX).find(|priority| !others.contains(priority)).unwrap_or(first);
        let mut attach = |priority| {
            let options = NlOptions { priority, handle: handle.into(), classid: None };
            program.attach_with_options(&device.name, direction, TcAttachOptions::Netlink(options))
        };
        let id = attach(first).or_else(|_| attach(next_free))?;
        let link = Some(program.take_link(id)?);
        Ok(Self { link, index: device.index, handle, made_qdisc, _lease: lease })
    }

    /// A program that replaces the qdisc also removes its filters.
    pub fn was_removed(&self) -> bool {
        list(self.index).is_ok_and(|filters| filters.iter().all(|it| it.header.handle != self.handle.into()))
    }
}

impl Drop for Filter {
    fn drop(&mut self) {
        self.link = None;
        if self.made_qdisc && list(self.index).is_ok_and(|filters| filters.is_empty()) {
            let mut qdisc = message(self.index, TcHandle::CLSACT);
            qdisc.attributes.push(TcAttribute::Kind("clsact".to_owned()));
            // An empty qdisc that stays behind does no harm.
            let _ = netlink::request(ROUTE, DelQueueDiscipline(qdisc), 0);
        }
    }
}

/// Removes the filters that killed rocemons left on any device, and returns how many there were.
pub fn remove_abandoned() -> io::Result<usize> {
    let mut removed = 0;
    for (index, _) in filter_qdiscs()? {
        for filter in list(index)? {
            if filter.is_probe && take_lease(filter.header.handle.into()).is_ok() {
                let filter = TcMessage::from_parts(filter.header, Vec::new());
                removed += usize::from(netlink::request(ROUTE, DelTrafficFilter(filter), 0).is_ok());
            }
        }
    }
    Ok(removed)
}

/// Each device that has a `clsact` or an `ingress` qdisc, and which.
fn filter_qdiscs() -> io::Result<Vec<(u32, String)>> {
    let replies = netlink::dump(ROUTE, GetQueueDiscipline(TcMessage::default()))?;
    let qdiscs = replies.iter().filter_map(parse).filter(|(header, _)| header.parent == TcHandle::CLSACT);
    Ok(qdiscs
        .filter_map(|(header, attributes)| Some((header.index as u32, attributes.text(libc::TCA_KIND)?)))
        .collect())
}

/// The filters of both directions.
fn list(index: u32) -> io::Result<Vec<Listed>> {
    let mut filters = Vec::new();
    for minor in FILTER_PARENTS {
        let replies =
            netlink::dump(ROUTE, GetTrafficFilter(message(index, TcHandle { minor, ..TcHandle::CLSACT })))?;
        for (header, attributes) in replies.iter().filter_map(parse) {
            let name = attributes.nested(libc::TCA_OPTIONS).text(TCA_BPF_NAME).unwrap_or_default();
            let is_bpf = attributes.text(libc::TCA_KIND).is_some_and(|kind| kind == "bpf");
            filters.push(Listed { header, is_probe: is_bpf && name.starts_with(Entry::Tc.name()) });
        }
    }
    Ok(filters)
}

fn message(index: u32, parent: TcHandle) -> TcMessage {
    TcMessage::from_parts(TcHeader { index: index as i32, parent, ..TcHeader::default() }, Vec::new())
}

fn parse(payload: &Payload) -> Option<(TcHeader, Attributes<'_>)> {
    let header = TcHeader::parse(payload).ok()?;
    let attributes = Attributes::after(header.buffer_len(), payload);
    Some((header, attributes))
}
