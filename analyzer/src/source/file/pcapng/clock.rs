use crate::source::file::chunk::Record;

/// How an interface counts time.
pub struct Clock {
    ticks_per_s: u128,
    /// Set if a tick is a whole number of nanoseconds, which saves a division for each packet.
    nanos_per_tick: Option<u64>,
    offset_nanos: i64,
}

impl Clock {
    const SECOND: u128 = 1_000_000_000;

    /// A tick is 10 to the minus `resolution` seconds, or with its top bit set, 2 to the minus the other bits.
    pub fn new(resolution: u8, offset_s: i64) -> Self {
        let base: u128 = if resolution & 0x80 == 0 { 10 } else { 2 };
        let ticks_per_s = base.saturating_pow(u32::from(resolution & 0x7f));
        let is_whole = Self::SECOND.is_multiple_of(ticks_per_s);
        Self {
            ticks_per_s,
            nanos_per_tick: is_whole.then(|| (Self::SECOND / ticks_per_s) as u64),
            offset_nanos: offset_s.saturating_mul(Self::SECOND as i64),
        }
    }

    /// A time outside the years 1970 to 2554 counts as missing.
    #[inline(always)]
    pub fn nanos(&self, ticks: u64) -> u64 {
        let nanos = match self.nanos_per_tick {
            Some(factor) => ticks.checked_mul(factor),
            None => u64::try_from(u128::from(ticks) * Self::SECOND / self.ticks_per_s).ok(),
        };
        nanos.and_then(|nanos| nanos.checked_add_signed(self.offset_nanos)).unwrap_or(Record::NO_TIME)
    }
}
