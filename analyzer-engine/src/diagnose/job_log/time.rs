//! Times in logs, most of which name no zone, and some no year.

use std::fmt;
use std::ops::RangeInclusive;

use jiff::civil::DateTime;
use jiff::tz::Offset;
use serde::{Serialize, Serializer};

use super::Place;
use crate::model::Timestamp;

/// Whole seconds, since PyTorch takes its fractions from another clock.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LogTime {
    Utc(DateTime),
    Local(DateTime),
    /// Local too. The year is [`LogTime::ANY_YEAR`].
    Yearless(DateTime),
}

/// How long after a fault its error may be logged: seven retries take 550 s with an ACK timeout of 24. The clocks
/// of a host and a collector may also differ a little.
pub const LOGGING_DELAY_S: RangeInclusive<i64> = -5..=600;

/// Errors further apart than this belong to different failures. It is three times the longest that retries take.
pub(super) const MAX_CASCADE_S: i64 = 1800;

impl LogTime {
    /// A leap year, so that every date exists.
    pub const ANY_YEAR: i16 = 2000;

    fn clock(self) -> DateTime {
        let (Self::Utc(clock) | Self::Local(clock) | Self::Yearless(clock)) = self;
        clock
    }

    pub fn has_zone(self) -> bool {
        matches!(self, Self::Utc(_))
    }

    /// `None` if only one of them has a zone.
    pub fn seconds_since(self, earlier: Self) -> Option<i64> {
        self.clock_seconds_since(earlier).filter(|_| self.has_zone() == earlier.has_zone())
    }

    /// As the two clocks read, whatever their zones.
    pub(super) fn clock_seconds_since(self, earlier: Self) -> Option<i64> {
        match earlier {
            Self::Yearless(_) => earlier.seconds_after(self.clock()).map(|seconds| -seconds),
            _ => self.seconds_after(earlier.clock()),
        }
    }

    /// A missing year is the one that brings the two closest.
    fn seconds_after(self, other: DateTime) -> Option<i64> {
        let since = |clock: DateTime| clock.duration_since(other).as_secs();
        let Self::Yearless(clock) = self else { return Some(since(self.clock())) };
        let years = other.year() - 1..=other.year() + 1;
        years.filter_map(|year| clock.with().year(year).build().ok()).map(since).min_by_key(|it| it.abs())
    }

    /// If its clock is that far ahead of UTC. A time that names its zone is taken as it is.
    pub(super) fn seconds_since_in(self, zone: Offset, earlier: Timestamp) -> Option<i64> {
        self.seconds_after(if self.has_zone() { Offset::UTC } else { zone }.to_datetime(earlier.into()))
    }

    /// The zone in which this time comes soonest after `fault`, if there is one in which it could report that fault.
    pub fn align_with(self, fault: Timestamp) -> Option<Alignment> {
        // Zones are whole and half hours, but for Nepal, Eucla and the Chatham Islands.
        let minutes = (-12 * 60..=14 * 60).step_by(30).chain([345, 525, 765, 825]);
        let ahead = self.seconds_after(Offset::UTC.to_datetime(fault.into()))?;
        let zones = minutes.filter(|&minutes| minutes == 0 || !self.has_zone());
        zones
            .map(|zone_minutes| Alignment { zone_minutes, delay_s: ahead - i64::from(zone_minutes) * 60 })
            .find(|alignment| LOGGING_DELAY_S.contains(&alignment.delay_s))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Alignment {
    /// How far the log's clock is ahead of UTC.
    pub zone_minutes: i32,
    /// From the fault to the log's line.
    pub delay_s: i64,
}

impl Place {
    pub(super) fn seconds_since(&self, earlier: &Self) -> Option<i64> {
        Some(self.time?.seconds_since(earlier.time?)? + self.zone_shift_s - earlier.zone_shift_s)
    }

    /// By time, or else by line. `None` for lines of two files whose times do not settle it.
    pub(super) fn is_before(&self, other: &Self) -> Option<bool> {
        let by_time = other.seconds_since(self).filter(|&seconds| seconds != 0).map(|seconds| seconds > 0);
        by_time.or((self.file == other.file).then_some(self.line < other.line))
    }
}

impl fmt::Display for LogTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let format = match self {
            Self::Utc(_) => "%F %T UTC",
            Self::Local(_) => "%F %T",
            Self::Yearless(_) => "%b %-d %T",
        };
        self.clock().strftime(format).fmt(f)
    }
}

impl Serialize for LogTime {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn clock(text: &str) -> DateTime {
        text.parse().unwrap()
    }

    #[test]
    fn a_time_fits_a_fault_in_the_zone_that_leaves_room_for_the_retries() {
        let fault = "2025-12-31T23:59:50Z".parse().unwrap();
        let fit = |time: LogTime| time.align_with(fault).map(|it| (it.zone_minutes, it.delay_s));
        assert_eq!(fit(LogTime::Local(clock("2026-01-01T08:00:21"))), Some((480, 31)));
        assert_eq!(fit(LogTime::Yearless(clock("2000-01-01T05:30:21"))), Some((330, 31)));
        assert_eq!(fit(LogTime::Local(clock("2025-12-31T16:04:50"))), Some((-480, 300)));
        assert_eq!(fit(LogTime::Utc(clock("2026-01-01T00:00:21"))), Some((0, 31)));
        for unrelated in ["2026-01-01T00:20:00", "2026-01-02T00:00:21"] {
            assert_eq!(fit(LogTime::Local(clock(unrelated))), None);
        }
        assert_eq!(fit(LogTime::Utc(clock("2026-01-01T08:00:21"))), None);
    }

    #[test]
    fn times_compare_across_a_new_year_but_not_across_an_unknown_zone() {
        let (old, new) = (clock("2025-12-31T23:59:59"), LogTime::Yearless(clock("2000-01-01T00:00:01")));
        assert_eq!(new.seconds_since(LogTime::Local(old)), Some(2));
        assert_eq!(LogTime::Local(old).seconds_since(new), Some(-2));
        assert_eq!(new.seconds_since(LogTime::Utc(old)), None);
    }
}
