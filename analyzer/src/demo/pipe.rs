//! The job as a capture on a pipe, for the userspace engine.

use std::io::{self, BufWriter, PipeReader};
use std::time::Duration;

use anyhow::Result;
use pcap_file::DataLink;
use pcap_file::pcapng::PcapNgWriter;
use pcap_file::pcapng::blocks::enhanced_packet::EnhancedPacketBlock;
use pcap_file::pcapng::blocks::interface_description::InterfaceDescriptionOption::{IfName, IfTsResol};
use pcap_file::pcapng::blocks::interface_description::{InterfaceDescriptionBlock, InterfaceTsResolution};

use super::player::Player;

/// Pcapng, because it names its interface; flows would otherwise be said to be seen on the pipe.
pub fn play(interface: &str) -> Result<(PipeReader, Player)> {
    let (reader, writer) = io::pipe()?;
    let mut capture = PcapNgWriter::new(BufWriter::new(writer))?;
    capture.write_pcapng_block(InterfaceDescriptionBlock {
        linktype: DataLink::ETHERNET,
        snaplen: 0,
        options: vec![IfName(interface.into()), IfTsResol(InterfaceTsResolution::NANO)],
    })?;
    let player = Player::start(move |time, frame| {
        let packet = EnhancedPacketBlock {
            interface_id: 0,
            timestamp: Duration::from_nanos(time.0),
            original_len: frame.len() as u32,
            data: frame.into(),
            options: Vec::new(),
        };
        capture.write_pcapng_block(packet).map(drop).map_err(io::Error::other)
    })?;
    Ok((reader, player))
}
