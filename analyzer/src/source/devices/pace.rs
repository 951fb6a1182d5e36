//! How long to wait between readings. mlx5 asks its firmware about each QP, so a listing can take seconds.

use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

const MIN_WAIT: Duration = Duration::from_secs(1);
const MAX_WAIT: Duration = Duration::from_secs(120);
/// Each of the two readers takes no more than 0.8% of a core.
const WAIT_PER_CPU_TIME: u32 = 125;
/// Nor does it keep the firmware busy for more than a tenth of the time.
const WAIT_PER_WALL_TIME: u32 = 10;

#[derive(Default)]
pub struct Pace {
    /// The wait that the previous reading called for.
    earlier: Duration,
}

impl Pace {
    /// Does `work`, and returns how long to wait afterwards.
    pub fn time(&mut self, work: impl FnOnce()) -> Duration {
        let cpu_time = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
        let (cpu_before, started) = (cpu_time(), Instant::now());
        work();
        self.after(cpu_time().saturating_sub(cpu_before), started.elapsed())
    }

    /// One slow reading is no reason to back off: it may be the first, or the process was stopped.
    fn after(&mut self, cpu_time: Duration, wall_time: Duration) -> Duration {
        let wanted = (cpu_time * WAIT_PER_CPU_TIME).max(wall_time * WAIT_PER_WALL_TIME);
        wanted.min(std::mem::replace(&mut self.earlier, wanted)).clamp(MIN_WAIT, MAX_WAIT)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_backs_off_while_readings_are_slow() {
        let mut pace = Pace::default();
        let readings = [(1, 1), (40, 40), (1, 1), (40, 40), (40, 40), (1, 700), (1, 700), (1, 1)];
        let waits =
            readings.map(|(cpu, wall)| pace.after(Duration::from_millis(cpu), Duration::from_millis(wall)));
        assert_eq!(waits.map(|wait| wait.as_secs()), [1, 1, 1, 1, 5, 5, 7, 1]);
    }
}
