//! One line of `check`'s output.

use serde::Serialize;

/// Mildest first. An error or an unmet `--expect-*` is FAIL, and a missed threshold is WARN.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Verdict {
    /// Could not be measured.
    #[default]
    Skip,
    Pass,
    Warn,
    Fail,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Item {
    pub check: &'static str,
    pub verdict: Verdict,
    /// The port, or the program and port, that was judged.
    pub subject: Option<String>,
    pub text: String,
    /// In Gb/s for bandwidth and microseconds for latency.
    pub measured: Option<f64>,
    pub threshold: Option<f64>,
    /// Evidence, or the fix.
    pub details: Vec<String>,
}

impl Verdict {
    pub fn on(self, check: &'static str, text: impl Into<String>) -> Item {
        Item { check, verdict: self, text: text.into(), ..Item::default() }
    }

    pub fn unless(self, passes: bool) -> Self {
        if passes { Self::Pass } else { self }
    }
}

impl Item {
    pub fn about(self, subject: impl ToString) -> Self {
        Self { subject: Some(subject.to_string()), ..self }
    }

    pub fn with(mut self, details: impl IntoIterator<Item = String>) -> Self {
        self.details.extend(details);
        self
    }

    /// In the text, `how` is put after the measured rate, and `basis` after the threshold.
    pub fn bandwidth(gbps: f64, how: &str, min: f64, basis: &str) -> Self {
        let side = if gbps >= min { "at least" } else { "below" };
        let text = format!("{} {how}, {side} {}{basis}", gigabits(gbps), gigabits(min));
        Self {
            measured: Some(gbps),
            threshold: Some(min),
            ..Verdict::Warn.unless(gbps >= min).on("bandwidth", text)
        }
    }

    pub fn latency(micros: f64, how: &str, max: f64) -> Self {
        let side = if micros <= max { "within" } else { "above" };
        let text = format!("{micros:.2} us {how}, {side} {max} us");
        Self {
            measured: Some(micros),
            threshold: Some(max),
            ..Verdict::Warn.unless(micros <= max).on("latency", text)
        }
    }
}

pub fn gigabits(gbps: f64) -> String {
    crate::text::bit_rate(gbps * 1e9 / 8.0)
}
