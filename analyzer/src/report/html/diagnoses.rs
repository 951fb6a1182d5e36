//! What to go and fix, and what points to it.

use maud::{Markup, html};

use super::document::{class_of, text};
use crate::model::Snapshot;
use crate::text::{date_and_time, known, plural};

const MAX_DIAGNOSES: usize = 8;
const MAX_EARLIER: usize = 20;
const MAX_EVIDENCE: usize = 8;

pub fn render(Snapshot { diagnoses, .. }: &Snapshot) -> Markup {
    html! {
        @for it in diagnoses.iter().take(MAX_DIAGNOSES) {
            article class=(class_of(it.severity)) {
                p { b.status { (it.kind) " (" (it.severity) ")" } " " (text(&it.summary)) }
                ul { @for evidence in it.evidence.iter().take(MAX_EVIDENCE) { li { (text(evidence)) } } }
                @if !it.next_step.is_empty() { p { b { "Next: " } (text(&it.next_step)) } }
            }
        }
        @if diagnoses.len() > MAX_DIAGNOSES {
            p { "... and " (plural((diagnoses.len() - MAX_DIAGNOSES) as u64, "lesser one")) " (--format json)" }
        }
    }
}

/// Those from the store, the latest first.
pub fn earlier(Snapshot { earlier_diagnoses: earlier, .. }: &Snapshot) -> Markup {
    html! {
        @for it in earlier.iter().take(MAX_EARLIER) {
            p { b { (known(it.opened, date_and_time)) " " (it.kind) " (" (it.severity) ")" } " " (text(&it.summary)) }
        }
        @if earlier.len() > MAX_EARLIER { p { "... and more (rocemon history)" } }
    }
}
