use std::io::{self, BufRead, Read};
use std::mem;

use flate2::bufread::GzDecoder;

/// The crate's own reader of several members takes the zeros that tapes and `dd conv=sync` add for damage.
pub struct Gzip<'a>(GzDecoder<Box<dyn BufRead + 'a>>);

impl<'a> Gzip<'a> {
    pub fn new(source: impl BufRead + 'a) -> Self {
        Self(GzDecoder::new(Box::new(source)))
    }
}

impl Read for Gzip<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let length = self.0.read(buffer)?;
            if length > 0 || buffer.is_empty() || !skip_zeros(self.0.get_mut())? {
                return Ok(length);
            }
            // On to the next member. The decoder starts afresh only when it is handed a source.
            let source = mem::replace(self.0.get_mut(), Box::new(io::empty()));
            self.0.reset(source);
        }
    }
}

/// Whether anything else follows.
fn skip_zeros(source: &mut impl BufRead) -> io::Result<bool> {
    loop {
        let bytes = source.fill_buf()?;
        match bytes.iter().take_while(|&&byte| byte == 0).count() {
            0 => return Ok(!bytes.is_empty()),
            zeros => source.consume(zeros),
        }
    }
}
