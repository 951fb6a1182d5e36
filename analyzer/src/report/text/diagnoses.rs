//! What to go and fix, what points to it, and the next step.

use super::MAX_LISTED;
use crate::model::Snapshot;
use crate::text::counted;
use crate::text::page::Page;
use crate::wording::diagnosis;

pub fn write(Snapshot { diagnoses, earlier_diagnoses, health, .. }: &Snapshot, page: &mut Page) {
    for (rank, it) in diagnoses.iter().take(MAX_LISTED).enumerate() {
        if !health.headline.starts_with(&it.summary) {
            page.labelled(if rank == 0 { "Diagnosis" } else { "Also" }, [it.summary.clone()]);
        }
        page.labelled("Evidence", [it.evidence.join(" ")]);
        page.labelled("Next step", [it.next_step.clone()]);
        page.labelled("State", [diagnosis::life(it), diagnosis::recurrence(it)]);
        page.blank_line();
    }
    page.labelled(
        "Also",
        [counted(diagnoses.len().saturating_sub(MAX_LISTED) as u64, "lesser cause", "in --format json")],
    );
    let further = counted(
        earlier_diagnoses.len().saturating_sub(MAX_LISTED) as u64,
        "more fault",
        "in `rocemon history`",
    );
    page.labelled(
        "Earlier",
        earlier_diagnoses.iter().take(MAX_LISTED).map(|it| it.summary.clone()).chain([further]),
    );
}
