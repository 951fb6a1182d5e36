use std::io::{self, BufRead, Read};

use lzma_rust2::{Action, Status, XzStream};

use super::MAX_WINDOW_LOG;

/// lzma-rust2's `XzReader` waits for 64 KiB at a time, so it would lose the end of a truncated file and lag
/// on a pipe.
pub struct Xz<R> {
    source: R,
    stream: XzStream,
}

impl<R: BufRead> Xz<R> {
    pub fn new(source: R) -> Self {
        const TABLES_KIB: u32 = 1024;
        Self { source, stream: XzStream::new_mem_limit(true, (1 << (MAX_WINDOW_LOG - 10)) + TABLES_KIB) }
    }
}

impl<R: BufRead> Read for Xz<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // First drain what is already decoded: asking the source may block.
        let mut produced = self.stream.process(&[], buffer, Action::Run)?.bytes_produced;
        while produced == 0 {
            let input = self.source.fill_buf()?;
            if input.is_empty() {
                return match self.stream.process(&[], buffer, Action::Finish) {
                    Ok(last) if last.bytes_produced > 0 || last.status == Status::StreamEnd => {
                        Ok(last.bytes_produced)
                    }
                    _ => Err(io::ErrorKind::UnexpectedEof.into()),
                };
            }
            let step = self.stream.process(input, buffer, Action::Run)?;
            self.source.consume(step.bytes_consumed);
            produced = step.bytes_produced;
            if produced == 0 && step.bytes_consumed == 0 {
                return Err(io::Error::new(io::ErrorKind::InvalidData, "the stream does not advance"));
            }
        }
        Ok(produced)
    }
}
