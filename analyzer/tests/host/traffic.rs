//! A healthy job's packets, for the tests to spoil as a tap would.

use std::fs::File;

use rocemon::synth::{Packet, op};
use rocemon_testkit::capture::PcapWriter;
use rocemon_testkit::host;
use tempfile::NamedTempFile;

/// WRITEs of four 1024-byte packets from host 1 to host 2, each with its ACK.
pub fn writes(messages: u32) -> Vec<Packet> {
    let message = |first: u32| {
        let opcodes = [op::WRITE_FIRST, op::WRITE_MIDDLE, op::WRITE_MIDDLE, op::WRITE_LAST];
        let data = opcodes.into_iter().zip(first..).map(|(opcode, psn)| Packet {
            payload_len: 1024,
            length: 4096,
            ack_request: opcode == op::WRITE_LAST,
            ..Packet::new(host(1), host(2), opcode, 20, psn)
        });
        data.chain([Packet { msn: first / 4 + 1, ..Packet::new(host(2), host(1), op::ACK, 10, first + 3) }])
    };
    let packets = (0..messages).flat_map(|number| message(number * 4));
    packets.zip(1..).map(|(packet, ip_id)| Packet { ip_id, ..packet }).collect()
}

pub fn frames<'a>(packets: impl IntoIterator<Item = &'a Packet>) -> Vec<Vec<u8>> {
    packets.into_iter().map(Packet::frame).collect()
}

/// One frame a microsecond.
pub fn capture(frames: &[Vec<u8>]) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    let mut writer = PcapWriter::new(File::create(&file).unwrap()).unwrap();
    for (frame, micros) in frames.iter().zip(1_000_000_u64..) {
        writer.write(micros * 1000, frame).unwrap();
    }
    file
}
