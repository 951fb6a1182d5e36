//! The forms that values take, in flags and in the settings file alike.

use std::net::IpAddr;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use ipnet::IpNet;
use strum::VariantArray;

/// Anything longer is a mistake, and would overflow a clock.
const MAX_DURATION: Duration = Duration::from_secs(10 * 366 * 24 * 3600);

/// `500ms`, `1.5s`, `2h 30m`, or a bare number of seconds.
pub fn duration(text: &str) -> Result<Duration, String> {
    let parsed = match text.trim().parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text.trim()).ok(),
    };
    parsed
        .filter(|&duration| duration <= MAX_DURATION)
        .ok_or_else(|| "expected a length of time such as 500ms, 10s or 2h, up to ten years".to_owned())
}

pub fn positive_duration(text: &str) -> Result<Duration, String> {
    Some(duration(text)?).filter(|duration| !duration.is_zero()).ok_or_else(|| "it cannot be zero".to_owned())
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
}
