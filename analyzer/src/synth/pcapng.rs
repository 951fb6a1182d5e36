use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use pcap_file::DataLink;
use pcap_file::pcapng::blocks::enhanced_packet::{EnhancedPacketBlock, EnhancedPacketOption};
use pcap_file::pcapng::blocks::interface_description::InterfaceDescriptionOption::{IfName, IfTsResol};
use pcap_file::pcapng::blocks::interface_description::{InterfaceDescriptionBlock, InterfaceTsResolution};
use pcap_file::pcapng::blocks::opt_common::CommonOption;
use pcap_file::pcapng::blocks::section_header::{SectionHeaderBlock, SectionHeaderOption};

use crate::model::Timestamp;

/// For the comment of a file without payloads. The only way around it would be to make up a payload and its ICRC.
pub const HEADERS_ONLY: &str = "rocemon kept only the headers of these packets. Wireshark shows an InfiniBand \
    packet whose payload was not captured as \"Invalid Packet Length from LRH! [Malformed Packet]\", as it does \
    after tcpdump -s. That comes from this file, and says nothing about the NIC or the network.";

/// An option's length has 16 bits.
const MAX_TEXT_LEN: usize = 60_000;

/// Writes frames with nanosecond times.
pub struct PcapngWriter<W: Write>(pcap_file::pcapng::PcapNgWriter<W>);

#[derive(Clone, Copy)]
pub struct InterfaceId(u32);

impl<W: Write> PcapngWriter<W> {
    /// `comment` is about the whole file.
    pub fn new(out: W, comment: &str) -> Result<Self> {
        let options = vec![
            SectionHeaderOption::UserApplication(concat!("rocemon ", env!("CARGO_PKG_VERSION")).into()),
            SectionHeaderOption::Common(CommonOption::Comment(fit(comment).into())),
        ];
        let section = SectionHeaderBlock { options, ..SectionHeaderBlock::default() };
        Ok(Self(pcap_file::pcapng::PcapNgWriter::with_section_header(out, section)?))
    }

    pub fn add_interface(&mut self, linktype: DataLink, name: Option<&str>) -> Result<InterfaceId> {
        let id = InterfaceId(self.0.interfaces().len() as u32);
        let mut options = vec![IfTsResol(InterfaceTsResolution::NANO)];
        options.extend(name.map(|name| IfName(fit(name).into())));
        self.0.write_pcapng_block(InterfaceDescriptionBlock { linktype, snaplen: 0, options })?;
        Ok(id)
    }

    /// `wire_len` is the frame's length before it was truncated, or 0 if it was not.
    pub fn write(
        &mut self,
        interface: InterfaceId,
        time: Timestamp,
        frame: &[u8],
        wire_len: u32,
        comment: Option<&str>,
    ) -> Result<()> {
        let comment =
            comment.map(|text| EnhancedPacketOption::Common(CommonOption::Comment(fit(text).into())));
        self.0.write_pcapng_block(EnhancedPacketBlock {
            interface_id: interface.0,
            timestamp: Duration::from_nanos(time.0),
            original_len: wire_len.max(frame.len() as u32),
            data: frame.into(),
            options: comment.into_iter().collect(),
        })?;
        Ok(())
    }
}

fn fit(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_TEXT_LEN)]
}
