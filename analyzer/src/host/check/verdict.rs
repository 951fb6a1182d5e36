//! One line of `check`'s answer.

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

#[derive(Clone, Debug, Serialize)]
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
        let text = text.into();
        Item {
            check,
            verdict: self,
            subject: None,
            text,
            measured: None,
            threshold: None,
            details: Vec::new(),
        }
    }

    pub fn unless(self, all_is_well: bool) -> Self {
        if all_is_well { Self::Pass } else { self }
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

    /// `how` follows the figure, and `basis` the threshold.
    pub fn bandwidth(gbps: f64, how: &str, least: f64, basis: &str) -> Self {
        let side = if gbps >= least { "at least" } else { "below" };
        let text = format!("{} {how}, {side} {}{basis}", gigabits(gbps), gigabits(least));
        Self {
            measured: Some(gbps),
            threshold: Some(least),
            ..Verdict::Warn.unless(gbps >= least).on("bandwidth", text)
        }
    }

    pub fn latency(micros: f64, how: &str, most: f64) -> Self {
        let side = if micros <= most { "within" } else { "above" };
        let text = format!("{micros:.2} us {how}, {side} {most} us");
        Self {
            measured: Some(micros),
            threshold: Some(most),
            ..Verdict::Warn.unless(micros <= most).on("latency", text)
        }
    }
}

pub fn gigabits(gbps: f64) -> String {
    crate::text::bit_rate(gbps * 1e9 / 8.0)
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Thresholds {
    pub min_gbps: Option<f64>,
    pub max_latency_us: f64,
    pub dscp: Option<u8>,
    pub mtu: Option<u32>,
    pub ports: Option<usize>,
    pub rate_gbps: Option<f64>,
}
