//! The text of `rocemon history`.

use crate::history::{History, Offender, PastDiagnosis, PastJob};
use crate::text::column::Column;
use crate::text::page::{PLAIN, Page, STRONG};
use crate::text::{count, counted, date_and_time, duration, known, listed_up_to, when, whole_seconds};
use crate::why::Host;

const MAX_DIAGNOSES: usize = 50;
const MAX_ROWS: usize = 10;

pub fn page(history: &History, host: Option<&Host>, has_span: bool) -> Page {
    let (mut page, History { diagnoses, offenders, jobs, store, .. }) = (Page::default(), history);
    let all = diagnoses.len() as u64 + history.diagnoses_omitted;
    let open = diagnoses.iter().filter(|it| it.diagnosis.is_open()).count() as u64;
    let asked = known(host, |host| format!(" of {host}")) + &when(has_span, " in that time");
    let headline = match all {
        0 => format!("No diagnosis{asked} is stored."),
        1 => format!("1 diagnosis{asked}{}.", when(open > 0, ", not resolved")),
        _ => format!(
            "{} diagnoses{asked}{}.",
            count(all),
            when(open > 0, &format!(", {} not resolved", count(open)))
        ),
    };
    page.line(STRONG, &headline);

    let shown = &diagnoses[diagnoses.len().saturating_sub(MAX_DIAGNOSES)..];
    let has_several_collectors = shown.iter().any(|it| it.collector != shown[0].collector);
    page.paragraph(0, &counted(all - shown.len() as u64, "earlier one", "left out (--format json)"));
    for PastDiagnosis { diagnosis: it, collector, open_s } in shown {
        let (opened, length) = (known(it.opened, date_and_time), whole_seconds(*open_s as u64));
        let state = if it.is_open() { "open for" } else { "resolved after" };
        let from = when(has_several_collectors, &format!(", from {collector}"));
        page.blank_line();
        page.line(
            STRONG,
            &format!("{opened}  {} ({}), {state} {length}  {}{from}", it.kind, it.severity, it.id),
        );
        page.paragraph(2, &it.summary);
    }

    let columns = [
        Column::text("OFFENDER", |it: &Offender| it.worker.to_string()),
        Column::figure("TIMES", |it: &Offender| count(it.times)),
        Column::figure("OPEN FOR", |it: &Offender| whole_seconds(it.open_s as u64)),
    ];
    page.table(&columns, &Vec::from_iter(offenders.iter().take(MAX_ROWS)));
    page.more(MAX_ROWS, offenders.len() as u64, "offender", "--format json");

    let typical =
        |job: &PastJob| rocemon_engine::diagnose::median(job.step_times.iter().map(|it| it.step_time_s));
    let columns = [
        Column::text("JOB", |it: &PastJob| listed_up_to(1, &it.workers)),
        Column::text("BEGAN", |it: &PastJob| date_and_time(it.began)),
        Column::figure("RAN FOR", |it: &PastJob| whole_seconds(it.ended.since(it.began).as_secs())),
        Column::figure("STEPS", |it: &PastJob| count(it.steps)),
        Column::figure("STEP", |it: &PastJob| known(typical(it), duration)),
        Column::figure("AT WORST", |it: &PastJob| duration(it.slowest_step_time_s)),
    ];
    page.table(&columns, &Vec::from_iter(&jobs[jobs.len().saturating_sub(MAX_ROWS)..]));
    page.more(MAX_ROWS, jobs.len() as u64, "job", "--format json");

    page.blank_line();
    page.paragraph(0, &counted(history.rows_skipped, "row", "of the store made no sense."));
    page.line(PLAIN, &format!("From {store}. Times are UTC."));
    page
}
