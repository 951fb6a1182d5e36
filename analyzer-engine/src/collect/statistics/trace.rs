//! Points for a flow's plot of PSN against time.

use std::collections::VecDeque;

use rocemon_common::flow::{Event, Role, Signal, Slot};

use crate::model::{FlowId, Mark, Timestamp, TracePoint};

/// The latest signals of all flows together, so that a plot has a past when it is first opened.
const SHARED_POINTS: usize = 16_384;
const PLOTTED_POINTS: usize = 400;

#[derive(Default)]
pub struct Traces {
    shared: VecDeque<(FlowId, TracePoint)>,
    focus: Option<(FlowId, Vec<TracePoint>)>,
}

impl Traces {
    /// `flow` is the one whose plot the signal belongs on: for a NAK, the requester.
    pub fn note(&mut self, flow: FlowId, signal: &Signal) {
        let time = Timestamp(signal.time);
        let mut add = |time, psn, mark| self.add(flow, TracePoint { time, psn, mark });
        // Samples are far apart, so the packet before a gap or a retransmission shows how far the flow had come.
        if matches!(signal.event, Event::Gap | Event::OldPsn) {
            let next = if signal.closed.packets > 0 { signal.closed.end } else { signal.expected };
            add(Timestamp(signal.time.saturating_sub(signal.silence)), next.minus(1), Mark::Progress);
        }
        match signal.event {
            Event::Sample => add(time, signal.psn, Mark::Progress),
            Event::None if signal.closed.packets > 0 => add(time, signal.psn, Mark::Progress),
            Event::Gap => add(time, signal.expected, Mark::Gap),
            Event::OldPsn => add(time, signal.psn, Mark::Retransmission),
            Event::Nak => add(time, signal.psn, Mark::Nak),
            _ => {}
        }
    }

    fn add(&mut self, flow: FlowId, point: TracePoint) {
        if self.shared.len() == SHARED_POINTS {
            self.shared.pop_front();
        }
        self.shared.push_back((flow, point));
        if let Some((_, points)) = self.focus.as_mut().filter(|(focus, _)| *focus == flow) {
            points.push(point);
            thin(points);
        }
    }

    pub fn recent(&self, flow: FlowId) -> impl Iterator<Item = TracePoint> {
        self.shared.iter().filter(move |(id, _)| *id == flow).map(|&(_, point)| point)
    }

    /// Follows this flow from now on.
    pub fn plot(&mut self, flow: FlowId, slot: &Slot) -> Vec<TracePoint> {
        let followed = self.focus.take().filter(|(focus, _)| *focus == flow);
        let mut points = followed.map_or_else(|| self.recent(flow).collect(), |(_, points)| points);
        let latest = match slot.flow.next_request() {
            Some(next) => Some((Role::Request, next.minus(1))),
            None => slot.flow.acked().map(|acked| (Role::Response, acked)),
        };
        if let Some((role, psn)) = latest {
            let time = Timestamp(slot.flow.last_seen[role as usize]);
            if points.last().is_none_or(|last| last.time < time) {
                points.push(TracePoint { time, psn, mark: Mark::Progress });
            }
        }
        thin(&mut points);
        self.focus = Some((flow, points.clone()));
        points
    }
}

/// Drops every other point of progress, and then the oldest of any kind.
fn thin(points: &mut Vec<TracePoint>) {
    if points.len() > PLOTTED_POINTS {
        let mut keep = false;
        points.retain(|point| {
            keep ^= point.mark == Mark::Progress;
            keep || point.mark != Mark::Progress
        });
        points.drain(..points.len().saturating_sub(PLOTTED_POINTS * 3 / 4));
    }
}
