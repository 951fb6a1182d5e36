use std::sync::mpsc::SyncSender;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};

use crate::model::AlertCounters;

/// Counts deliveries and failures, and tells the user about the failures without flooding them.
pub struct Tally {
    counters: Mutex<AlertCounters>,
    last_told: Mutex<[Option<Instant>; 6]>,
    notices: SyncSender<String>,
}

#[derive(Clone, Copy)]
pub enum Failure {
    Hook,
    HookTimeout,
    Webhook,
    Dropped,
    Events,
    Recording,
}

/// How long the same kind of failure is only counted after it has been told.
const QUIET: Duration = Duration::from_secs(10);

impl Tally {
    pub fn new(notices: SyncSender<String>) -> Self {
        Self { counters: Mutex::default(), last_told: Mutex::default(), notices }
    }

    pub fn counters(&self) -> MutexGuard<'_, AlertCounters> {
        self.counters.lock()
    }

    pub fn tell(&self, notice: String) {
        let _ = self.notices.try_send(notice);
    }

    pub fn fail(&self, failure: Failure, times: usize, why: impl FnOnce() -> String) {
        let mut counters = self.counters();
        let counter = match failure {
            Failure::Hook => &mut counters.hook_failures,
            Failure::HookTimeout => &mut counters.hook_timeouts,
            Failure::Webhook => &mut counters.webhook_failures,
            Failure::Dropped => &mut counters.dropped,
            Failure::Events => &mut counters.event_write_failures,
            Failure::Recording => &mut counters.recording_failures,
        };
        *counter += times as u64;
        let last_told = &mut self.last_told.lock()[failure as usize];
        if last_told.is_none_or(|told| told.elapsed() >= QUIET) {
            *last_told = Some(Instant::now());
            self.tell(if *counter > 1 { format!("{} ({counter} so far)", why()) } else { why() });
        }
    }
}

/// All that went wrong in a run, in a line.
pub fn failures(counters: &AlertCounters) -> Option<String> {
    let all = [
        (counters.hook_failures, "hook", "failed"),
        (counters.hook_timeouts, "hook", "timed out"),
        (counters.webhook_failures, "webhook post", "failed"),
        (counters.dropped, "alert", "not delivered"),
        (counters.event_write_failures, "event", "not written"),
        (counters.recording_failures, "recording", "not written"),
    ];
    let occurred = all.into_iter().filter(|&(count, ..)| count > 0);
    let parts: Vec<_> =
        occurred.map(|(count, noun, fate)| format!("{} {fate}", crate::text::plural(count, noun))).collect();
    (!parts.is_empty()).then(|| parts.join(", "))
}
