//! The series of a fleet's collectors.

use std::fmt::Result;

use super::page::{Page, labels};
use crate::model::Collector;

pub fn write(page: &mut Page, collectors: &[Collector]) -> Result {
    let named = || collectors.iter().map(|it| (labels!("collector" => &*it.name), it));
    let silent = named().map(|(labels, it)| (labels, u64::from(it.silent)));
    page.gauges("collector_silent", "1 while no evidence comes from the collector.", silent)?;
    let clocks = named().filter_map(|(labels, it)| Some((labels, it.clock_ahead_s?)));
    page.gauges("collector_clock_ahead_seconds", "How far its clock is ahead of the others'.", clocks)
}
