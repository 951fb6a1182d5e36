//! Follows the steps of the wall clock. A live engine runs on a clock that never steps, so that no step can look like
//! a silence or a timeout. It is told how far that clock is ahead, and corrects the times that it reports.

use std::time::Duration;

use jiff::SignedDuration;
use rocemon_engine::{Engine, Observation};

use crate::model::Timestamp;

/// NTP slews both clocks alike, so they part only by a step. The probe's coarse clock is off by about this much.
const MIN_STEP: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct WallClock {
    ahead_by: SignedDuration,
}

impl WallClock {
    /// `steady` is the engine's clock.
    pub fn follow(&mut self, engine: &mut Engine, steady: impl Fn() -> Timestamp) {
        let (before, wall, after) = (steady(), crate::clock::now(), steady());
        if let Some(ahead_by) = self.step([before, after], wall) {
            engine.collector.observe(after, Observation::ClockStep { from: before, ahead_by });
        }
    }

    /// `wall` was read between the two times of the steady clock, which are far apart if the thread was held up.
    fn step(&mut self, [before, after]: [Timestamp; 2], wall: Timestamp) -> Option<SignedDuration> {
        let ahead_by = jiff::Timestamp::from(before).duration_since(wall.into());
        let is_step =
            after.since(before) < MIN_STEP / 10 && (ahead_by - self.ahead_by).unsigned_abs() >= MIN_STEP;
        is_step.then(|| {
            self.ahead_by = ahead_by;
            ahead_by
        })
    }
}

#[cfg(test)]
mod tests {
    use rocemon_engine::collect::devices::{PortReading, Reading};

    use super::*;
    use crate::model::Scope;
    use crate::source::AnalysisOptions;
    use crate::source::datapath::Userspace;

    #[test]
    fn a_step_is_told_once_and_a_thread_that_was_held_up_is_none() {
        let mut clock = WallClock::default();
        let readings = [
            (100, 100, 100),
            (200, 700, 690),
            (800, 800, 801),
            (900, 900, 5900),
            (950, 950, 5950),
            (990, 990, 0),
        ];
        let time = |millis: u64| Timestamp(millis * 1_000_000);
        let steps = readings.map(|(before, after, wall)| clock.step([before, after].map(time), time(wall)));
        assert_eq!(
            steps.map(|step| step.map(|it| it.as_millis())),
            [None, None, None, Some(-5000), None, Some(990)]
        );
    }

    #[test]
    fn after_a_step_either_way_reported_times_are_the_wall_clocks() {
        const HOUR: Duration = Duration::from_secs(3600);
        for steady in [crate::clock::now().plus(HOUR), crate::clock::now().minus(HOUR)] {
            let options = AnalysisOptions { max_flows: 16, ..AnalysisOptions::default() };
            let (mut engine, mut table) = (options.engine(MIN_STEP), Userspace::new(&options).unwrap());
            let reading = |errors| {
                let counters = vec![("packet_seq_err".into(), errors)];
                Reading::Port(PortReading {
                    state: Some("ACTIVE".into()),
                    counters,
                    ..PortReading::default()
                })
            };
            engine.collector.start(steady.minus(Duration::from_secs(2)));
            engine.collector.take_reading(steady.minus(Duration::from_secs(2)), reading(0));

            let earliest = crate::clock::now();
            WallClock::default().follow(&mut engine, || steady);
            let meanwhile = earliest..=crate::clock::now();
            engine.tick(steady, None, &mut table);
            assert_eq!(engine.event_count(), 0);
            engine.collector.take_reading(steady, reading(1));
            let (event, report) =
                (engine.news().events.remove(0), engine.snapshot(Scope::FULL, None, &table));
            let times = [
                report.time,
                report.history[0].time,
                event.incident.time,
                event.incident.sentences.evidence[0].time,
            ];
            assert!(times.iter().all(|time| meanwhile.contains(time)), "{times:?} in {meanwhile:?}");
            assert_eq!(report.started, Some(report.time.minus(Duration::from_secs(2))));
            assert_eq!((report.capture.clock_steps, report.incidents[0].time), (1, event.incident.time));
        }
    }
}
