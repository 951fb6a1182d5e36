//! Cuts frames after their headers, and writes them.

use std::io::Write;

use anyhow::Result;
use foldhash::HashMap;
use pcap_file::DataLink;
use rocemon_common::wire::{Headers, Link};

use crate::model::Timestamp;
use crate::source::file::Frame;
use crate::synth::{InterfaceId, PcapngWriter};

const BTH_LEN: usize = 12;
const ICRC_LEN: usize = 4;
const MAD_HEADER_LEN: usize = 24;

pub struct Copier<'a> {
    /// The output and the file's comment, kept until the first frame so that nothing is written if there is none.
    unopened: Option<(&'a mut dyn Write, String)>,
    writer: Option<PcapngWriter<&'a mut dyn Write>>,
    /// By the input's interface and the link type.
    interfaces: HashMap<(u32, u32), InterfaceId>,
    with_payload: bool,
    pub written: u64,
}

pub struct Cut {
    interface: u32,
    link: DataLink,
    time: Timestamp,
    data: Vec<u8>,
    wire_len: usize,
    comment: Option<String>,
}

impl<'a> Copier<'a> {
    /// `about` is the comment of the file.
    pub fn new(out: &'a mut dyn Write, about: String, with_payload: bool) -> Self {
        Self {
            unopened: Some((out, about)),
            writer: None,
            interfaces: HashMap::default(),
            with_payload,
            written: 0,
        }
    }

    /// `packet` is `None` for a pause frame, which holds no data.
    pub fn cut(
        &self,
        frame: &Frame<'_>,
        link: Link,
        packet: Option<&Headers>,
        time: Timestamp,
        comment: Option<String>,
    ) -> Cut {
        let (link, mut data) = match link {
            Link::Ethernet => (DataLink::ETHERNET, Vec::new()),
            Link::Ip => (DataLink::RAW, Vec::new()),
            Link::InfiniBand => (DataLink::INFINIBAND, Vec::new()),
            // The reader has taken the link's header off, so a Linux cooked one with no address stands in.
            Link::EtherType(ether_type) => {
                (DataLink::LINUX_SLL, [&[0, 0, 0xff, 0xff][..], &[0; 10], &ether_type.to_be_bytes()].concat())
            }
        };
        let end = packet.map_or(0, |it| usize::from(it.network_at) + it.length as usize);
        let wire_len = data.len() + frame.data.len().max(end);
        let kept = packet.filter(|_| !self.with_payload).map_or(usize::MAX, |it| headers_len(frame.data, it));
        data.extend(&frame.data[..kept.min(frame.data.len())]);
        Cut { interface: frame.interface, link, time, data, wire_len, comment }
    }

    pub fn write(&mut self, frame: Cut, interface_names: &[String]) -> Result<()> {
        if let Some((out, about)) = self.unopened.take() {
            self.writer = Some(PcapngWriter::new(out, &about)?);
        }
        let Some(writer) = &mut self.writer else { return Ok(()) };
        let key = (frame.interface, frame.link.into());
        let interface = match self.interfaces.get(&key) {
            Some(&known) => known,
            None => {
                let name = interface_names.get(frame.interface as usize).map(String::as_str);
                *self.interfaces.entry(key).or_insert(writer.add_interface(frame.link, name)?)
            }
        };
        self.written += 1;
        writer.write(interface, frame.time, &frame.data, frame.wire_len as u32, frame.comment.as_deref())
    }
}

/// How much of a frame holds none of the application's data.
fn headers_len(frame: &[u8], packet: &Headers) -> usize {
    let payload_at = usize::from(packet.transport_at) + BTH_LEN + usize::from(packet.info.extension_len());
    if packet.payload == 0 {
        // With its ICRC it is whole, and Wireshark has nothing to complain of.
        payload_at + ICRC_LEN
    } else if packet.is_management() {
        payload_at + datagram_len(frame.get(payload_at..).unwrap_or_default())
    } else {
        payload_at
    }
}

/// The fields of a CM message that come before its private data (InfiniBand specification, volume 1, 12.6).
fn datagram_len(datagram: &[u8]) -> usize {
    const CM_CLASS: u8 = 7;
    let Some(header) = datagram.first_chunk::<MAD_HEADER_LEN>().filter(|it| it[1] == CM_CLASS) else {
        return 0;
    };
    MAD_HEADER_LEN
        + match u16::from_be_bytes([header[16], header[17]]) {
            0x10 => 140,       // REQ
            0x13 => 36,        // REP
            0x12 | 0x15 => 12, // REJ, DREQ
            0x11 => 10,        // MRA
            0x14 | 0x16 => 8,  // RTU, DREP
            0x17 => 16,        // SIDR_REQ
            0x18 => 24,        // SIDR_REP
            _ => 0,
        }
}
