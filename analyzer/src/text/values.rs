//! The forms that values take, in flags and in the file alike.

use std::net::IpAddr;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use ipnet::IpNet;
use strum::VariantArray;

use crate::model::Timestamp;

/// Anything longer is a slip, and would overflow a clock.
const LONGEST: Duration = Duration::from_secs(10 * 366 * 24 * 3600);

/// `500ms`, `1.5s`, `2h 30m`, or a bare number of seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    let parsed = match text.trim().parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text.trim()).ok(),
    };
    parsed
        .filter(|&duration| duration <= LONGEST)
        .ok_or_else(|| "expected a length of time such as 500ms, 10s or 2h, up to ten years".to_owned())
}

pub fn positive_duration(text: &str) -> Result<Duration, String> {
    Some(duration(text)?).filter(|duration| !duration.is_zero()).ok_or_else(|| "it cannot be zero".to_owned())
}

/// RFC 3339, with a space for the `T` if you like. UTC unless it names an offset.
pub fn timestamp(text: &str) -> Option<Timestamp> {
    let text = text.trim().trim_end_matches("UTC").trim_end();
    let zone = text.rfind(['+', '-']).filter(|&at| at > "2000-01-01".len());
    let Some((local, zone)) = zone.map(|at| text.split_at(at)) else { return local_time(text) };
    let digits = zone[1..].replace(':', "");
    let hours_minutes: u64 = digits.parse().ok().filter(|_| digits.len() == 4)?;
    let offset = Duration::from_secs(hours_minutes / 100 * 3600 + hours_minutes % 100 * 60);
    let local = local_time(local.trim_end())?;
    Some(if zone.starts_with('+') { local.minus(offset) } else { local.plus(offset) })
}

fn local_time(text: &str) -> Option<Timestamp> {
    let text = text.trim_end_matches('Z');
    ["", ":00", " 00:00:00"].iter().find_map(|rest| format!("{text}{rest}Z").parse().ok())
}

pub const TIME_FORMS: &str = "expected a length of time such as 30m, or a time such as 2026-03-01T14:05:00Z";

/// One of the model's enums, by its name.
pub fn one_of<T>() -> impl TypedValueParser<Value = T>
where
    T: VariantArray + Into<&'static str> + Copy + Send + Sync,
{
    let named = |name: String| T::VARIANTS.iter().copied().find(|&it| name.eq_ignore_ascii_case(it.into()));
    PossibleValuesParser::new(T::VARIANTS.iter().map(|&it| it.into()))
        .try_map(move |name| named(name).ok_or("no such value"))
}

/// An address, or a subnet.
pub fn subnet(text: &str) -> Result<IpNet, &'static str> {
    let text = text.trim();
    let parsed = text.parse::<IpNet>().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from));
    parsed.map(|net| net.trunc()).ok_or("expected an address or a subnet, such as 10.0.0.2 or 10.0.0.0/24")
}

/// `64MB`, `1 GiB`, or a bare number of bytes.
pub fn size(text: &str) -> Result<u64, &'static str> {
    let size = text.trim().parse::<bytesize::ByteSize>().ok().map(|size| size.as_u64());
    size.filter(|&bytes| bytes > 0).ok_or("expected a size such as 500kB or 2GB")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_take_units_or_seconds() {
        for text in ["1.5", "1500ms", "1.5s", "1s 500ms"] {
            assert_eq!(duration(text), Ok(Duration::from_millis(1500)), "{text}");
        }
        for text in ["", "-1", "nan", "inf", "soon", "1e19", "100years"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn one_moment_has_many_spellings() {
        let moment = "2026-03-01T14:05:00Z".parse().ok();
        let spellings = [
            "2026-03-01 14:05",
            "2026-03-01T14:05Z",
            "2026-03-01 14:05:00.000 UTC",
            "2026-03-01T15:35:00+01:30",
            "2026-03-01 06:05:00 -0800",
        ];
        for text in spellings {
            assert_eq!(timestamp(text), moment, "{text}");
        }
        for text in ["14:05", "01/03/2026", "2026-03-01T14:05:00+1", "2026-13-01", "30m"] {
            assert_eq!(timestamp(text), None, "{text}");
        }
    }
}
