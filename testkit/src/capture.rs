//! Capture files of made-up frames.

use std::borrow::Cow;
use std::io::{self, BufWriter, Write};

use tempfile::NamedTempFile;

/// Nanoseconds since the capture began, and the frame.
pub type Timed = (u64, Vec<u8>);

pub const EPOCH_NS: u64 = 1_800_000_000_000_000_000;

pub fn capture(frames: impl IntoIterator<Item = Timed>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    let mut writer = PcapWriter::new(BufWriter::new(file.as_file())).unwrap();
    frames.into_iter().for_each(|(time, frame)| writer.write(EPOCH_NS + time, &frame).unwrap());
    writer.into_inner().into_inner().unwrap();
    file
}

/// One frame a microsecond.
pub fn paced(frames: impl IntoIterator<Item = Vec<u8>>) -> NamedTempFile {
    capture((0..).step_by(1000).zip(frames))
}

/// Writes a classic pcap file of Ethernet frames, with nanosecond times.
pub struct PcapWriter<W: Write>(pcap_file::pcap::PcapWriter<W>);

impl<W: Write> PcapWriter<W> {
    pub fn new(out: W) -> io::Result<Self> {
        let header = pcap_file::pcap::PcapHeader {
            snaplen: 262_144,
            ts_resolution: pcap_file::pcap::PcapTsResolution::NanoSecond,
            endianness: pcap_file::Endianness::Little,
            ..Default::default()
        };
        pcap_file::pcap::PcapWriter::with_header(out, header).map(Self).map_err(io::Error::other)
    }

    pub fn write(&mut self, nanos: u64, frame: &[u8]) -> io::Result<()> {
        let record = pcap_file::pcap::RawPcapPacket {
            ts_sec: (nanos / 1_000_000_000) as u32,
            ts_frac: (nanos % 1_000_000_000) as u32,
            incl_len: frame.len() as u32,
            orig_len: frame.len() as u32,
            data: Cow::Borrowed(frame),
        };
        self.0.write_raw_packet(&record).map(drop).map_err(io::Error::other)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.0.flush().map_err(io::Error::other)
    }

    pub fn into_inner(self) -> W {
        self.0.into_inner()
    }
}
