//! Samples in Prometheus's text format.

use std::fmt;

use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet};
use prometheus_client::metrics::MetricType;

use crate::model::Histogram;

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

/// To Prometheus, a label with an empty value is an absent one.
pub type Labels = Vec<(String, String)>;

/// `labels!("kind" => kind, ...)`, from anything that displays. Control characters are spelled out.
macro_rules! labels {
    ($($name:literal => $value:expr),*) => {
        vec![$(($name.to_owned(), crate::text::safe(&$value.to_string()).into_owned())),*]
    };
}
pub(super) use labels;

/// One sample. Counts stay integers, since a float would round byte counts within weeks.
#[derive(Clone, Copy)]
pub enum Value {
    Count(u64),
    Real(f64),
}

impl From<u64> for Value {
    fn from(count: u64) -> Self {
        Self::Count(count)
    }
}

impl From<bool> for Value {
    fn from(flag: bool) -> Self {
        Self::Count(flag.into())
    }
}

impl From<f64> for Value {
    fn from(real: f64) -> Self {
        Self::Real(real)
    }
}

/// Names are given without the `rocemon_` before them and a counter's `_total` after.
pub struct Page<'a>(pub DescriptorEncoder<'a>);

impl Page<'_> {
    pub fn counter(&mut self, name: &str, help: &str, value: impl Into<Value>) -> fmt::Result {
        self.counters(name, help, [(Labels::new(), value)])
    }

    pub fn gauge(&mut self, name: &str, help: &str, value: impl Into<Value>) -> fmt::Result {
        self.gauges(name, help, [(Labels::new(), value)])
    }

    pub fn counters<V: Into<Value>>(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (Labels, V)>,
    ) -> fmt::Result {
        self.family(name, help, MetricType::Counter, samples, |out, value| match value {
            Value::Count(count) => out.encode_counter::<NoLabelSet, _, u64>(&count, None),
            Value::Real(real) => out.encode_counter::<NoLabelSet, _, u64>(&real, None),
        })
    }

    pub fn gauges<V: Into<Value>>(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (Labels, V)>,
    ) -> fmt::Result {
        self.family(name, help, MetricType::Gauge, samples, |out, value| match value {
            Value::Count(count) => out.encode_gauge(&count),
            Value::Real(real) => out.encode_gauge(&real),
        })
    }

    pub fn histogram(&mut self, name: &str, help: &str, histogram: &Histogram) -> fmt::Result {
        encode_histogram(&mut self.0.encode_descriptor(name, help, None, MetricType::Histogram)?, histogram)
    }

    pub fn histograms<'h>(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (Labels, &'h Histogram)>,
    ) -> fmt::Result {
        let mut out = self.0.encode_descriptor(name, help, None, MetricType::Histogram)?;
        samples
            .into_iter()
            .try_for_each(|(labels, it)| encode_histogram(&mut out.encode_family(&labels)?, it))
    }

    fn family<V: Into<Value>>(
        &mut self,
        name: &str,
        help: &str,
        kind: MetricType,
        samples: impl IntoIterator<Item = (Labels, V)>,
        write: fn(&mut MetricEncoder, Value) -> fmt::Result,
    ) -> fmt::Result {
        let mut out = self.0.encode_descriptor(name, help, None, kind)?;
        samples.into_iter().try_for_each(|(labels, value)| match labels.is_empty() {
            true => write(&mut out, value.into()),
            false => write(&mut out.encode_family(&labels)?, value.into()),
        })
    }
}

fn encode_histogram(out: &mut MetricEncoder, histogram: &Histogram) -> fmt::Result {
    let mut buckets: Vec<(f64, u64)> = histogram.buckets.iter().map(|it| (it.up_to_s, it.count)).collect();
    // The last bucket also holds whatever lies above its bound.
    if let Some((bound, _)) = buckets.last_mut() {
        *bound = f64::INFINITY;
    }
    let count = buckets.iter().map(|(_, count)| count).sum();
    out.encode_histogram::<NoLabelSet>(histogram.sum_s, count, &buckets, None)
}
