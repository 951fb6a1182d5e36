use crate::model::Timestamp;

/// Exact: `1,234,567`.
pub fn count(number: u64) -> String {
    indicatif::HumanCount(number).to_string()
}

/// `1 packet`, `1,200 packets`, `2 losses`.
pub fn plural(number: u64, noun: &str) -> String {
    let ending = match number {
        1 => "",
        _ if noun.ends_with('s') => "es",
        _ => "s",
    };
    format!("{} {noun}{ending}", count(number))
}

/// At most five characters: `0.5`, `950`, `12.4k`, `3.20M`.
pub fn compact(value: f64) -> String {
    if value > 0.0 && value < 9.95 && value.fract() != 0.0 {
        return format!("{value:.1}");
    }
    let (digits, prefix) = scaled(value);
    digits + prefix
}

/// In powers of ten: `950 B`, `359 kB`.
pub fn bytes(number: u64) -> String {
    let (digits, prefix) = scaled(number as f64);
    format!("{digits} {prefix}B")
}

/// Takes bytes a second and gives bits, as links are rated: `12.4 Gb/s`.
pub fn bit_rate(bytes_per_s: f64) -> String {
    let (digits, prefix) = scaled(bytes_per_s * 8.0);
    format!("{digits} {prefix}b/s")
}

/// A latency given in microseconds.
pub fn micros(microseconds: f32) -> String {
    duration(f64::from(microseconds) / 1e6)
}

/// `HH:MM:SS`.
pub fn clock(time: Timestamp) -> String {
    time.time_of_day()[..8].to_owned()
}

/// `2026-03-01 14:05:00`, in UTC.
pub fn date_and_time(time: Timestamp) -> String {
    jiff::Timestamp::from(time).strftime("%F %T").to_string()
}

/// A length of time without decimals, for a figure that keeps growing on screen.
pub fn whole_seconds(whole: u64) -> String {
    match whole {
        ..120 => format!("{whole} s"),
        120..7200 => format!("{} min", whole / 60),
        _ => format!("{} h", whole / 3600),
    }
}

/// A share from 0 to 1. Only exactly 0 is shown as `0%`, and only exactly 1 as `100%`.
pub fn percent(share: f64) -> String {
    match share * 100.0 {
        100.0.. => "100%".to_owned(),
        99.99.. => ">99.99%".to_owned(),
        value @ 99.0.. => format!("{value:.2}%"),
        value @ 1.0.. => format!("{value:.1}%"),
        value @ 0.01.. => format!("{value:.2}%"),
        value if value > 0.0 => "<0.01%".to_owned(),
        _ => "0%".to_owned(),
    }
}

/// A share of packets, to two digits however small: `0.31%`, `4.0 ppm`.
pub fn loss_rate(share: f64) -> String {
    match share * 1e6 {
        ppm if ppm <= 0.0 || ppm >= 99.5 => percent(share.max(0.0001) * f64::from(share > 0.0)),
        ..0.1 => "<0.1 ppm".to_owned(),
        ppm @ ..9.95 => format!("{ppm:.1} ppm"),
        ppm => format!("{ppm:.0} ppm"),
    }
}

/// Three significant digits and their SI prefix; whole numbers below a thousand.
fn scaled(value: f64) -> (String, &'static str) {
    let mut value = if value.is_finite() { value.max(0.0) } else { 0.0 };
    let mut prefix = "";
    for larger in ["k", "M", "G", "T", "P", "E"] {
        if value < 999.5 {
            break;
        }
        (value, prefix) = (value / 1000.0, larger);
    }
    let decimals =
        if prefix.is_empty() { 0 } else { usize::from(value < 99.95) + usize::from(value < 9.995) };
    (format!("{value:.decimals$}"), prefix)
}

/// A duration to three significant digits: `850 us`, `12.4 ms`, `3.20 s`.
pub fn duration(seconds: f64) -> String {
    let (value, unit) = match seconds {
        ..=0.0 => return "0 s".to_owned(),
        ..0.000_999_5 => (seconds * 1e6, "us"),
        ..0.9995 => (seconds * 1e3, "ms"),
        ..600.0 => (seconds, "s"),
        ..36_000.0 => (seconds / 60.0, "min"),
        _ => (seconds / 3600.0, "h"),
    };
    let decimals = usize::from(value < 99.95) + usize::from(value < 9.995);
    format!("{value:.decimals$} {unit}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_are_grouped_in_threes() {
        assert_eq!([0, 999, 1000, 1_234_567].map(count), ["0", "999", "1,000", "1,234,567"]);
        assert_eq!(
            [plural(1, "flow"), plural(0, "flow"), plural(2, "loss")],
            ["1 flow", "0 flows", "2 losses"]
        );
    }

    #[test]
    fn rounding_carries_into_the_next_prefix() {
        let values = [0.0, 0.5, 3.0, 999.4, 999.6, 99_960.0, f64::NAN];
        assert_eq!(values.map(compact), ["0", "0.5", "3", "999", "1.00k", "100k", "0"]);
        assert_eq!([bytes(359_504), bytes(u64::MAX), bit_rate(50e9)], ["360 kB", "18.4 EB", "400 Gb/s"]);
    }

    #[test]
    fn a_small_loss_rate_keeps_its_digits() {
        let rates = ["0%", "<0.1 ppm", "4.0 ppm", "31 ppm", "0.01%", "0.31%"];
        assert_eq!([0.0, 1e-9, 4e-6, 3.1e-5, 9.96e-5, 0.0031].map(loss_rate), rates);
    }

    #[test]
    fn nearly_all_is_not_all() {
        let shares = [0.0, 1e-9, 0.005, 0.5, 0.9996, 0.999_999, 1.0];
        assert_eq!(shares.map(percent), ["0%", "<0.01%", "0.50%", "50.0%", "99.96%", ">99.99%", "100%"]);
    }
}
