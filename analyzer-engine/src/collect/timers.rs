//! How fast the two ends of a connection react, by its set-up and its RTT.

use std::time::Duration;

/// With nothing known: just below the shortest ACK timeout in common use, 67 ms.
const USUAL_PROMPT: Duration = Duration::from_millis(50);

/// Small, since every flow has one. 0 is unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Timers {
    ack_timeout_us: u32,
    /// The least that was measured, since a sample may include a recovery.
    rtt_us: u32,
}

impl Timers {
    /// Its set-up says that it never times out.
    pub const WITHOUT_TIMEOUT: Self = Self { ack_timeout_us: u32::MAX, rtt_us: 0 };

    pub fn with_ack_timeout(seconds: Option<f64>) -> Self {
        Self { ack_timeout_us: ((seconds.unwrap_or(0.0) * 1e6) as u32).min(u32::MAX - 1), rtt_us: 0 }
    }

    pub fn has_no_timeout(self) -> bool {
        self.ack_timeout_us == u32::MAX
    }

    pub fn note_rtt(&mut self, rtt: Duration) {
        let rtt_us = rtt.as_micros().clamp(1, u32::MAX.into()) as u32;
        self.rtt_us = if self.rtt_us == 0 { rtt_us } else { self.rtt_us.min(rtt_us) };
    }

    /// A retransmission sooner than this after the sender's last packet was asked for, and a later one is a timer's.
    /// Asking takes a round trip, and no timer fires before its timeout.
    pub fn prompt(self) -> Duration {
        let [timeout, rtt] = [self.ack_timeout_us, self.rtt_us].map(|it| Duration::from_micros(it.into()));
        let by_rtt = USUAL_PROMPT.max(2 * rtt);
        if timeout.is_zero() { by_rtt } else { by_rtt.min(timeout) }
    }

    /// How long a verdict waits for its retransmission, so that most are complete when the hook runs.
    pub fn retransmission_wait(self) -> Duration {
        self.prompt().max(USUAL_PROMPT) * 4 / 5
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn prompt_ms(ack_timeout_s: Option<f64>, rtts_ms: &[u64]) -> u128 {
        let mut timers = Timers::with_ack_timeout(ack_timeout_s);
        rtts_ms.iter().for_each(|&rtt| timers.note_rtt(Duration::from_millis(rtt)));
        timers.prompt().as_millis()
    }

    #[test]
    fn a_long_path_may_answer_later_and_a_short_timer_fires_sooner() {
        assert_eq!(prompt_ms(None, &[]), 50);
        assert_eq!(prompt_ms(None, &[900, 80]), 160);
        assert_eq!(prompt_ms(Some(0.004), &[1]), 4);
        assert_eq!(prompt_ms(Some(4.3), &[1]), 50);
    }
}
