use std::io::Write;
use std::time::Duration;

use anyhow::Result;
use pcap_file::DataLink;
use pcap_file::pcapng::blocks::enhanced_packet::{EnhancedPacketBlock, EnhancedPacketOption};
use pcap_file::pcapng::blocks::interface_description::InterfaceDescriptionOption::{IfName, IfTsResol};
use pcap_file::pcapng::blocks::interface_description::{InterfaceDescriptionBlock, InterfaceTsResolution};
use pcap_file::pcapng::blocks::opt_common::CommonOption;

use crate::model::Timestamp;

/// Writes the Ethernet frames of one interface, with nanosecond times.
pub struct PcapngWriter<W: Write>(pcap_file::pcapng::PcapNgWriter<W>);

impl<W: Write> PcapngWriter<W> {
    pub fn new(out: W, interface: Option<&str>) -> Result<Self> {
        let mut writer = pcap_file::pcapng::PcapNgWriter::new(out)?;
        let mut options = vec![IfTsResol(InterfaceTsResolution::NANO)];
        options.extend(interface.map(|name| IfName(name.into())));
        writer.write_pcapng_block(InterfaceDescriptionBlock {
            linktype: DataLink::ETHERNET,
            snaplen: 0,
            options,
        })?;
        Ok(Self(writer))
    }

    /// `wire_len` is the frame's length before it was truncated, or 0 if it was not.
    pub fn write(
        &mut self,
        time: Timestamp,
        frame: &[u8],
        wire_len: u32,
        comment: Option<&str>,
    ) -> Result<()> {
        let comment = comment.map(|text| EnhancedPacketOption::Common(CommonOption::Comment(text.into())));
        self.0.write_pcapng_block(EnhancedPacketBlock {
            interface_id: 0,
            timestamp: Duration::from_nanos(time.0),
            original_len: wire_len.max(frame.len() as u32),
            data: frame.into(),
            options: comment.into_iter().collect(),
        })?;
        Ok(())
    }
}
