//! A session over live interfaces.

use std::time::Duration;

use anyhow::Result;

use super::engine::{Probe, ProbeMode};
use super::live::Attachments;
use super::{Advance, AnalysisOptions, LiveOptions, Session};
use crate::analysis::{Analysis, TICK};
use crate::model::{EngineKind, Scope, Snapshot, Source, Timestamp};
use crate::names::WorkerRules;

/// How often the probe's coarse clock is set and its ring drained.
const BEAT: Duration = Duration::from_millis(5);

/// Returns once no packet can be missed on the interfaces that are present.
pub fn open_live(options: &AnalysisOptions, live: &LiveOptions) -> Result<Box<dyn Session>> {
    let mut probe = Probe::load(
        options,
        ProbeMode { consume: live.consume, verifier_log: live.verifier_log, ..ProbeMode::default() },
    )?;
    let clock = Box::new(probe.start_clock());
    probe.set_time(clock());
    let attachments = Attachments::attach(&mut probe.object, live)?;
    let mut analysis = Analysis::new(options.settings(2 * BEAT));
    analysis.start(clock());
    probe.set_time(clock());
    let mut watch = Watch { attachments, probe, analysis, clock };
    watch.name_interfaces();
    Ok(Box::new(watch))
}

struct Watch {
    attachments: Attachments,
    probe: Probe,
    analysis: Analysis,
    clock: Box<dyn Fn() -> Timestamp>,
}

impl Watch {
    fn beat(&self) -> Timestamp {
        let now = (self.clock)();
        self.probe.set_time(now);
        now
    }

    fn name_interfaces(&mut self) {
        self.attachments.names().iter().for_each(|(index, name)| self.analysis.name_interface(*index, name));
    }

    fn count_device_drops(&mut self) {
        self.analysis.surroundings.device_drops =
            self.attachments.interfaces().iter().map(|it| it.device_drops).sum();
    }
}

impl Session for Watch {
    fn advance(&mut self) -> Result<Advance> {
        let due = self.beat().plus(TICK - BEAT / 2);
        let mut notices = Vec::new();
        loop {
            std::thread::sleep(BEAT);
            // An outage must be known before the holes it has made are taken.
            let changes = self.attachments.refresh(&mut self.probe.object);
            let now = self.beat();
            notices.extend(changes.notices);
            if changes.blind {
                self.name_interfaces();
                self.analysis.go_blind(now);
            }
            if now >= due {
                self.count_device_drops();
                self.analysis.tick(now, None, &mut self.probe);
                self.beat();
                return Ok(Advance { settled: self.analysis.take_settled(), notices, ..Advance::default() });
            }
            self.analysis.take_setups(now, &mut self.probe);
        }
    }

    fn finish(&mut self) -> Result<Advance> {
        self.attachments.release();
        self.count_device_drops();
        // A CPU may still be inside the probe.
        std::thread::sleep(BEAT);
        self.analysis.finish(self.beat(), &mut self.probe);
        Ok(Advance { settled: self.analysis.take_settled(), ..Advance::default() })
    }

    fn snapshot(&mut self, scope: Scope) -> Snapshot {
        let source = Source {
            engine: EngineKind::Kernel,
            interfaces: self.attachments.interfaces(),
            ..Source::default()
        };
        Snapshot { source, ..self.analysis.snapshot(scope, &self.probe) }
    }

    fn set_workers(&mut self, rules: WorkerRules) {
        self.analysis.set_workers(rules, &self.probe);
    }
}
