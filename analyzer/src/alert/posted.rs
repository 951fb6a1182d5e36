//! The open diagnoses that the webhook has been told of.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rocemon_engine::track::{Page, PageEvent};

use crate::model::{Diagnosis, DiagnosisId};

/// Many reminders may fail before Alertmanager ends an alert by itself.
const REMINDER_INTERVAL: Duration = Duration::from_secs(30);

/// It holds no more than the engine keeps open.
#[derive(Default)]
pub struct Posted {
    /// Each as it was last posted.
    open: BTreeMap<DiagnosisId, Arc<Diagnosis>>,
    reminded: Option<Instant>,
}

impl Posted {
    /// `None` if the page is not to be posted, and otherwise its diagnosis as it was last posted, if it was. One that
    /// was posted is followed to its end, whether or not it `is_wanted` any more.
    pub fn admit(&mut self, page: &Page, is_wanted: bool, now: Instant) -> Option<Option<Arc<Diagnosis>>> {
        if self.open.is_empty() {
            self.reminded = Some(now);
        }
        let last = self.open.remove(&page.diagnosis.id);
        let is_posted = is_wanted || last.is_some();
        if is_posted && page.event != PageEvent::Resolved {
            self.open.insert(page.diagnosis.id.clone(), page.diagnosis.clone());
        }
        is_posted.then_some(last)
    }

    /// Takes on those that were paged before a restart or a reload, and forgets those that the engine has forgotten.
    pub fn keep_to(&mut self, open: &[Arc<Diagnosis>], is_wanted: impl Fn(&Diagnosis) -> bool) {
        self.open.retain(|id, _| open.iter().any(|it| it.id == *id));
        for diagnosis in open.iter().filter(|it| is_wanted(it)) {
            if self.open.insert(diagnosis.id.clone(), diagnosis.clone()).is_none() {
                self.reminded = None;
            }
        }
    }

    /// Empty unless it is time to send them again.
    pub fn due(&mut self, now: Instant) -> Vec<Arc<Diagnosis>> {
        if self.reminded.is_some_and(|last| now - last < REMINDER_INTERVAL) {
            return Vec::new();
        }
        self.reminded = Some(now);
        self.open.values().cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Timestamp;

    fn page(event: PageEvent, id: &str) -> Page {
        let diagnosis = Diagnosis { id: DiagnosisId(id.into()), ..Diagnosis::default() };
        Page { event, time: Timestamp(0), diagnosis: diagnosis.into() }
    }

    #[test]
    fn what_was_posted_gets_its_end_and_nothing_else_does() {
        use PageEvent::{Opened, Resolved, Updated};
        let (mut posted, now) = (Posted::default(), Instant::now());
        let mut admit =
            |event, id, is_wanted| posted.admit(&page(event, id), is_wanted, now).map(|it| it.is_some());
        assert_eq!([admit(Opened, "a", true), admit(Opened, "b", false)], [Some(false), None]);
        assert_eq!([admit(Updated, "a", false), admit(Resolved, "a", false)], [Some(true); 2]);
        assert_eq!([admit(Resolved, "a", false), admit(Resolved, "b", false)], [None; 2]);
    }

    #[test]
    fn an_open_one_is_due_every_30_s_and_a_restored_one_at_once() {
        let (mut posted, start) = (Posted::default(), Instant::now());
        let at = |seconds| start + Duration::from_secs(seconds);
        let [new, restored] = ["new", "restored"].map(|id| page(PageEvent::Opened, id));
        posted.admit(&new, true, start);
        assert_eq!([0, 29, 30, 31, 60].map(|seconds| posted.due(at(seconds)).len()), [0, 0, 1, 0, 1]);
        posted.keep_to(&[new.diagnosis, restored.diagnosis.clone()], |_| true);
        assert_eq!(posted.due(at(61)).len(), 2);
        posted.keep_to(std::slice::from_ref(&restored.diagnosis), |_| false);
        assert_eq!(posted.due(at(91)), [restored.diagnosis]);
    }
}
