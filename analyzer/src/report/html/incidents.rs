//! The worst incidents, each with its evidence.

use std::sync::Arc;

use maud::{Markup, html};

use super::document::{class_of, text};
use super::{blocks, psn_plot};
use crate::model::Snapshot;
use crate::report::text::incidents::{shown_rows, write_omissions};
use crate::text::page::Page;
use crate::text::{End, Repeats, fold_repeats, known, wireshark_filter};
use crate::wording::repeats::{of_worst, tap, title, totals, whereabouts};

const MAX_ROWS: usize = 20;
/// Later rows show their evidence when they are clicked.
const OPEN_ROWS: usize = 3;

pub fn render(snapshot: &Snapshot) -> Markup {
    let rows = shown_rows(fold_repeats(snapshot.incidents.iter().map(Arc::as_ref)), MAX_ROWS);
    let (mut summary, mut omissions) = (Page::default(), Page::default());
    summary.paragraph(0, &totals(snapshot));
    write_omissions(&rows, snapshot, &mut omissions);
    html! {
        (blocks(&summary))
        @for (number, it) in rows.iter().enumerate() { (row(it, number < OPEN_ROWS, snapshot)) }
        (blocks(&omissions))
    }
}

fn row(row: &Repeats<'_>, is_open: bool, snapshot: &Snapshot) -> Markup {
    let worst = row.worst;
    let [sender, receiver] = End::of_incident(worst);
    let place = if row.is_of_tap() { tap(worst) } else { format!("{sender} → {receiver}") };
    let mut facts = Page::default();
    facts.labelled("Where", whereabouts(row, snapshot));
    facts.labelled("Application", worst.sentences.application_error.clone());
    facts.labelled("Usual causes", worst.sentences.usual_causes.clone());
    let plot = snapshot.incident_traces.iter().find(|it| it.incident == worst.id);
    html! {
        details class=(class_of(worst.severity)) open[is_open] {
            summary { b.status { (text(&title(row))) } " " span.ends { (text(&place)) } }
            p { (text(&of_worst(row))) }
            @if let Some(plot) = plot { (psn_plot::render(worst, &plot.trace)) }
            div.scroll { table.rows.evidence {
                @for evidence in &worst.sentences.evidence {
                    tr {
                        td { (evidence.time.time_of_day()) }
                        td { (known(evidence.frame, |frame| format!("frame {frame}"))) }
                        td { (text(&evidence.text)) }
                    }
                }
            } }
            (blocks(&facts))
            @if worst.device.is_none() { dl { dt { "Wireshark" } dd { code { (wireshark_filter(worst)) } } } }
        }
    }
}
