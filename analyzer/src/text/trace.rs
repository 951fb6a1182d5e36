use crate::model::{Mark, Psn, TracePoint};

/// Seconds and PSNs since the first point, with PSN wraparound undone.
pub fn plot_points(trace: &[TracePoint]) -> Vec<(f64, f64)> {
    let mut offset = 0;
    let steps = trace.iter().zip(trace.iter().take(1).chain(trace)).map(|(point, previous)| {
        let step = i64::from(point.psn.ahead_of(previous.psn));
        // A fast flow can pass half of the PSN space between two samples, and go-back-N never goes back that far.
        let has_wrapped = point.mark == Mark::Progress && step < -i64::from(Psn::MASK / 16);
        offset += if has_wrapped { point.psn.since(previous.psn).into() } else { step };
        (point.time.since(trace[0].time).as_secs_f64(), offset as f64)
    });
    steps.collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Timestamp;

    #[test]
    fn the_curve_climbs_through_a_wrap_and_dips_at_a_retransmission() {
        let trace = [
            (0xff_fffe, Mark::Progress),
            (8, Mark::Progress),
            (3, Mark::Retransmission),
            (10_000_003, Mark::Progress),
        ]
        .map(|(psn, mark)| TracePoint { time: Timestamp(0), psn: Psn::new(psn), mark });
        let heights: Vec<f64> = plot_points(&trace).iter().map(|point| point.1).collect();
        assert_eq!(heights, [0.0, 10.0, 5.0, 10_000_005.0]);
    }
}
