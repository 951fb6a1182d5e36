//! Writes a snapshot in Prometheus's text format. Nothing is kept between pages, so no series outlives its row.

use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use super::series;
use crate::model::{Histogram, Snapshot};

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

pub fn render(snapshot: Arc<Snapshot>, flow_series: usize) -> Result<String, fmt::Error> {
    let mut registry = Registry::with_prefix("rocemon");
    registry.register_collector(Box::new(Source { snapshot, flow_series }));
    let mut text = String::new();
    prometheus_text::encode(&mut text, &registry)?;
    Ok(text)
}

#[derive(Debug)]
struct Source {
    snapshot: Arc<Snapshot>,
    flow_series: usize,
}

impl Collector for Source {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        series::write(&mut Page(encoder), &self.snapshot, self.flow_series)
    }
}

pub type Labels = Vec<(String, String)>;

/// `labels!("kind" => kind, ...)`, from anything that displays.
macro_rules! labels {
    ($($name:literal => $value:expr),*) => {
        vec![$(($name.to_owned(), $value.to_string())),*]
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
pub struct Page<'a>(DescriptorEncoder<'a>);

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
        let mut buckets: Vec<(f64, u64)> =
            histogram.buckets.iter().map(|it| (it.up_to_s, it.count)).collect();
        // The last bucket also holds whatever lies above its bound.
        if let Some((bound, _)) = buckets.last_mut() {
            *bound = f64::INFINITY;
        }
        let count = buckets.iter().map(|(_, count)| count).sum();
        let mut out = self.0.encode_descriptor(name, help, None, MetricType::Histogram)?;
        out.encode_histogram::<NoLabelSet>(histogram.sum_s, count, &buckets, None)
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Bucket, Flow, FlowId, Kind, KindTotal, Worker};

    fn lines(snapshot: Snapshot, flow_series: usize, name: &str) -> Vec<String> {
        let text = render(Arc::new(snapshot), flow_series).unwrap();
        text.lines().filter(|line| line.starts_with(name)).map(str::to_owned).collect()
    }

    #[test]
    fn every_kind_is_there_from_the_start_so_that_its_first_incident_is_an_increase() {
        let kinds = [(Kind::Loss, KindTotal { warning: 3, ..KindTotal::default() })].into();
        let found = lines(Snapshot { kinds, ..Snapshot::default() }, 0, "rocemon_incidents_total");
        assert_eq!(found.len(), 30);
        assert!(found.contains(&r#"rocemon_incidents_total{kind="loss",severity="warning"} 3"#.into()));
        assert!(found.contains(&r#"rocemon_incidents_total{kind="stall",severity="critical"} 0"#.into()));
    }

    #[test]
    fn large_counts_stay_exact() {
        let mut snapshot = Snapshot::default();
        snapshot.totals.bytes = (1 << 60) + 1;
        assert_eq!(lines(snapshot, 0, "rocemon_bytes_total"), ["rocemon_bytes_total 1152921504606846977"]);
    }

    #[test]
    fn names_and_labels_from_a_workers_file_stay_text() {
        let labels = [("leaf-1", "a\\b"), ("leaf.1", "same key"), ("worker", "7")];
        let labels = labels.map(|(key, value)| (key.to_owned(), value.to_owned())).into();
        let workers = vec![Worker { name: "a\"} 1\nup".into(), labels, ..Worker::default() }];
        assert_eq!(
            lines(Snapshot { workers, ..Snapshot::default() }, 0, "rocemon_worker_info"),
            [r#"rocemon_worker_info{worker="a\"} 1\nup",label_leaf_1="a\\b",label_worker="7"} 1"#]
        );
    }

    #[test]
    fn flows_get_series_only_on_request_and_troubled_ones_first() {
        let mut flows: Vec<Flow> = (0..5).map(|id| Flow { id: FlowId(id), ..Flow::default() }).collect();
        flows[4].trouble.get_or_insert_default().violations = 1;
        let snapshot = Snapshot { flows, flows_omitted: 10, ..Snapshot::default() };
        assert!(lines(snapshot.clone(), 0, "rocemon_flow_packets_total").is_empty());
        let found = lines(snapshot.clone(), 2, "rocemon_flow_packets_total");
        assert!(found.len() == 2 && found[0].contains(r#"flow="4""#) && found[1].contains(r#"flow="0""#));
        assert_eq!(lines(snapshot, 2, "rocemon_flows_without_series"), ["rocemon_flows_without_series 13"]);
    }

    #[test]
    fn the_last_latency_bucket_has_no_bound() {
        let mut snapshot = Snapshot::default();
        snapshot.latency.buckets = vec![Bucket { up_to_s: 0.5, count: 2 }, Bucket { up_to_s: 1.0, count: 3 }];
        assert_eq!(
            lines(snapshot, 0, "rocemon_ack_latency_seconds_bucket"),
            [
                r#"rocemon_ack_latency_seconds_bucket{le="0.5"} 2"#,
                r#"rocemon_ack_latency_seconds_bucket{le="+Inf"} 5"#
            ]
        );
    }
}
