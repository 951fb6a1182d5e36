use std::io::{self, BufRead, Read};
use std::mem;

use flate2::bufread::GzDecoder;

/// flate2's `MultiGzDecoder` would report the zeros that tapes and `dd conv=sync` add after a member as damage.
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
            // Go on to the next member. The decoder can only be reset by giving it a source.
            let source = mem::replace(self.0.get_mut(), Box::new(io::empty()));
            self.0.reset(source);
        }
    }
}

/// Returns whether anything follows the zeros.
fn skip_zeros(source: &mut impl BufRead) -> io::Result<bool> {
    loop {
        let bytes = source.fill_buf()?;
        match bytes.iter().take_while(|&&byte| byte == 0).count() {
            0 => return Ok(!bytes.is_empty()),
            zeros => source.consume(zeros),
        }
    }
}
