use std::fmt;
use std::str::FromStr;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Nanoseconds since 1970, UTC: capture time in replay, wall time live. In JSON, RFC 3339.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, JsonSchema)]
#[schemars(with = "String", extend("format" = "date-time"), description = "RFC 3339, UTC.")]
pub struct Timestamp(pub u64);

impl Timestamp {
    /// Zero if `earlier` is not.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }

    pub fn plus(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(nanos(duration)))
    }

    pub fn minus(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(nanos(duration)))
    }

    /// The last multiple of `period` since 1970.
    pub fn floor(self, period: Duration) -> Self {
        Self(self.0 - self.0 % nanos(period))
    }

    /// `HH:MM:SS.mmm`, UTC.
    pub fn time_of_day(self) -> String {
        jiff::Timestamp::from(self).strftime("%T%.3f").to_string()
    }
}

pub fn nanos(duration: Duration) -> u64 {
    duration.as_nanos().try_into().unwrap_or(u64::MAX)
}

impl From<SystemTime> for Timestamp {
    fn from(time: SystemTime) -> Self {
        Self(time.duration_since(UNIX_EPOCH).map_or(0, nanos))
    }
}

impl From<jiff::Timestamp> for Timestamp {
    fn from(time: jiff::Timestamp) -> Self {
        Self(time.as_nanosecond().clamp(0, u64::MAX.into()) as u64)
    }
}

impl From<Timestamp> for jiff::Timestamp {
    fn from(time: Timestamp) -> Self {
        Self::UNIX_EPOCH + Duration::from_nanos(time.0)
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.9}", jiff::Timestamp::from(*self))
    }
}

impl FromStr for Timestamp {
    type Err = jiff::Error;

    /// RFC 3339, or less: a date will do, and it is UTC unless it names an offset.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.parse::<jiff::Timestamp>().or_else(|_| completed(text).parse()).map(Self::from)
    }
}

/// Rewrites a time as people and other programs spell it, such as `2026-03-01 06:05 -0800`, for jiff to read.
fn completed(text: &str) -> String {
    const DATE_LEN: usize = "2026-03-01".len();
    let text = text.trim().trim_end_matches("UTC");
    let offset = text.rfind(['+', '-']).filter(|&at| at > DATE_LEN);
    let (local, offset) = offset.map_or((text, "Z"), |at| text.split_at(at));
    let (local, offset) = (local.trim_end().trim_end_matches(['Z', '.']), offset.trim_end());
    match local.split_once('.') {
        Some((seconds, fraction)) if fraction.bytes().all(|digit| digit.is_ascii_digit()) => {
            format!("{seconds}.{fraction:.9}{offset}")
        }
        _ if local.len() == DATE_LEN => format!("{local}T00:00{offset}"),
        _ => format!("{local}{offset}"),
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_moment_has_many_spellings() {
        let spellings = [
            "2026-03-01",
            "2026-03-01Z",
            " 2026-03-01 UTC ",
            "2026-03-01 00:00",
            "2026-03-01T00:00Z",
            "2026-03-01T00:00:00",
            "2026-03-01T00:00:00.",
            "2026-03-01 00:00:00.000 UTC",
            "2026-03-01T00:00:00.0000000009Z",
            "2026-03-01 +0000",
            "2026-03-01T05:30+05:30",
            "2026-03-01T05:30:00.000+05:30",
            "2026-03-01 05:30:00.000 +05:30 UTC",
            "2026-02-28 16:00:00 -0800",
            "2026-02-28T16:00:00.0-08:00",
        ];
        for text in spellings {
            assert_eq!(text.parse().ok(), Some(Timestamp(1_772_323_200_000_000_000)), "{text}");
        }
    }

    #[test]
    fn what_is_not_one_moment_is_refused() {
        let zones =
            ["2026-03-01T14:05:00+1", "2026-03-01 14:05:00.123456789 IST", "2026-03-01T14:05[Asia/Kolkata]"];
        for text in
            ["14:05", "01/03/2026", "2026-13-01", "30m", "20260301", "1772323200"].into_iter().chain(zones)
        {
            assert!(text.parse::<Timestamp>().is_err(), "{text}");
        }
    }
}
