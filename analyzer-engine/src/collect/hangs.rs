//! Has the jobs analysed, and raises an incident for each that hangs.

use rocemon_common::flow::Role;

use super::Engine;
use crate::collect::incidents::Subject;
use crate::collect::recorder::Recording;
use crate::collect::statistics::Charged;
use crate::collect::table::FlowTable;
use crate::collect::verdict::{Detail, Moment, Verdict, rules};
use crate::model::{Incident, Psn};

impl Engine {
    /// Reads the slots, drains the ring, and then decides.
    pub(super) fn analyse_jobs(&mut self, table: &mut dyn FlowTable) {
        let slots = self.jobs.read_slots(&self.clock, &self.flows, table);
        self.take_records(table);
        self.jobs.note_cnps(self.statistics.workers(), self.clock.now());
        for hang in self.jobs.analyse(slots, &self.clock, &self.flows, table) {
            let mut verdict =
                Verdict::new(&rules::ABSENT_RANK, Role::Request, Moment::at(hang.began), Psn::new(0));
            verdict.detail = Detail::Hang(hang.facts);
            verdict.lasted_until(hang.until);
            let (key, origin) = &hang.flow;
            let seen = self.taps.describe(origin);
            let incident =
                Incident { src: key.src, dst: key.dst, vni: key.vni(), seen, ..Incident::default() };
            let subject =
                Subject::new(incident, Charged { flow: None, workers: hang.workers }, &self.statistics);
            if let Some(id) = hang.id {
                verdict.id = id;
                self.amend(subject, &verdict);
            } else {
                self.judge.seal(&mut verdict);
                self.jobs.note_id(&hang, verdict.id);
                self.publish(subject, &verdict, Recording::None);
            }
        }
    }
}
