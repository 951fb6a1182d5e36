/// A frame as the parser reads it: a slice in replay, and a copy of its headers in the probe.
pub trait Bytes {
    fn get<const N: usize>(&self, at: usize) -> Option<&[u8; N]>;

    /// Returns `value`. The probe passes it through memory, so that the verifier forgets where it came from and
    /// checks the next layer once, not once for every way to get there.
    #[inline(always)]
    fn hide_from_verifier(&self, value: u32) -> u32 {
        value
    }
}

impl Bytes for [u8] {
    #[inline(always)]
    fn get<const N: usize>(&self, at: usize) -> Option<&[u8; N]> {
        self.get(at..)?.first_chunk()
    }
}

/// Fixed fields of a header. Offsets are constants, so the bounds checks vanish at compile time.
pub trait Fields {
    fn field<const M: usize>(&self, at: usize) -> [u8; M];

    #[inline(always)]
    fn u16(&self, at: usize) -> u16 {
        u16::from_be_bytes(self.field(at))
    }

    #[inline(always)]
    fn u32(&self, at: usize) -> u32 {
        u32::from_be_bytes(self.field(at))
    }
}

impl<const N: usize> Fields for [u8; N] {
    #[inline(always)]
    fn field<const M: usize>(&self, at: usize) -> [u8; M] {
        self[at..].first_chunk().copied().unwrap_or([0; M])
    }
}
