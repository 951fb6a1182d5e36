//! What to go and fix: the list of diagnoses, the page of one, and the lines with which the overview leads.

use std::cmp::Reverse;
use std::sync::Arc;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::{Link, Scene, View, incidents};
use crate::model::{Diagnosis, Incident, Snapshot};
use crate::text::{self, heading, known, percent, when, whole_seconds};
use crate::tui::keys::Action;
use crate::tui::theme::{self, ACCENT, FAINT, PLAIN, STRONG, WARNING};
use crate::tui::widgets::{Column, Document, Rows, Scroll, Table, span, take_bottom};
use crate::wording::diagnosis as wording;

const LABEL_WIDTH: u16 = 10;
const NONE: &str = "None. A diagnosis is one fault from start to end, however many incidents it causes.";

/// The most useful lines come first, since the rest may not fit. The headline has the first summary.
pub fn in_brief(Snapshot { diagnoses, health, .. }: &Snapshot, width: u16) -> Document {
    let mut page = Document::new(width, LABEL_WIDTH);
    let is_headline = |it: &Diagnosis| health.headline.starts_with(&it.summary);
    let mut current = diagnoses.iter().filter(|it| it.is_open() || is_headline(it));
    let Some(first) = current.next() else { return page };
    page.styled_fact("Diagnosis", &when(!is_headline(first), &first.summary), style(first));
    page.styled_fact("Next step", &first.next_step, ACCENT);
    current.take(2).for_each(|other| page.styled_fact("Also", &other.summary, style(other)));
    page.fact("Evidence", &first.evidence.join(" "));
    page
}

fn style(diagnosis: &Diagnosis) -> Style {
    if diagnosis.is_open() { theme::severity(diagnosis.severity) } else { FAINT }
}

/// The open ones, worst first, and then the resolved ones, the latest first.
fn all(snapshot: &Snapshot) -> Vec<&Diagnosis> {
    let earlier = snapshot.earlier_diagnoses.iter().map(Arc::as_ref);
    let mut all = Vec::from_iter(snapshot.diagnoses.iter().chain(earlier));
    all.sort_by_key(|it| (it.state, Reverse(it.resolved)));
    all
}

pub fn draw(table: &mut Table, scene: &Scene, mut area: Rect, buffer: &mut Buffer) -> Option<Link> {
    let mut rows = all(scene.snapshot);
    rows.retain(|it| {
        scene.filter.keeps(|word| {
            let own = [it.id.to_string(), it.state.to_string(), it.severity.to_string(), it.kind.to_string()];
            it.workers.iter().any(|name| word.names_worker(name))
                || it.workers.is_empty() && word.is_in(&wording::suspects(it))
                || own.iter().any(|text| word.is_in(text))
        })
    });
    let third = usize::from(area.height / 3);
    let summary_area = take_bottom(&mut area, third.min(7));
    let content =
        Rows { title: "Diagnoses", rows, columns: columns(scene.snapshot), empty: scene.empty_text(NONE) };
    let selected = table.draw(content, |it| &it.id, area, buffer)?;
    let mut summary = Document::new(area.width, LABEL_WIDTH);
    summary.heading("What is wrong");
    summary.prose(&selected.summary, PLAIN);
    summary.styled_fact("Next step", &selected.next_step, ACCENT);
    summary.draw(summary_area, buffer);
    Some(Link::Diagnosis(Arc::new(selected.clone())))
}

fn columns<'a>(snapshot: &Snapshot) -> Vec<Column<'a, Diagnosis>> {
    let now = snapshot.time;
    let age = move |it: &Diagnosis| now.since(it.began.unwrap_or(now)).as_secs_f64();
    let length = |it: &Diagnosis| {
        it.began.zip(it.ended).map_or(0.0, |(began, ended)| ended.since(began).as_secs_f64())
    };
    let word = |text: String, it: &Diagnosis| span(text, style(it));
    vec![
        Column::words(
            heading::STATE,
            move |it: &Diagnosis| word(it.state.to_string(), it),
            |it| it.state as u128,
        ),
        Column::words(
            "SEVERITY",
            move |it: &Diagnosis| word(it.severity.to_string(), it),
            |it| !(it.severity as u128),
        )
        .rank(1),
        Column::words("KIND", move |it: &Diagnosis| word(it.kind.to_string(), it), |it| it.kind as u128),
        Column::words("SUSPECT", wording::suspects, |it| {
            it.addresses.first().map_or(0, |it| u128::from_be_bytes(it.octets()))
        }),
        Column::number("AGE", 5, age, |seconds| whole_seconds(seconds as u64)).rank(1),
        Column::duration("LASTED", length).rank(4),
        Column::duration(heading::TIME_LOST, |it: &Diagnosis| it.time_lost_s).rank(2),
        Column::number("COST", 5, |it: &Diagnosis| it.cost_share.unwrap_or(0.0), percent).rank(2),
        Column::count("BEFORE", |it: &Diagnosis| it.times_before).styled(WARNING).rank(2),
        Column::count("INCIDENTS", |it: &Diagnosis| it.incidents).rank(5),
        Column::name("ID", |it: &Diagnosis| &it.id.0).rank(5),
        Column::name("WHAT IS WRONG", |it: &Diagnosis| &it.summary).prose(40).rank(6),
    ]
}

/// One diagnosis with its evidence, and the incidents that it explains.
pub struct DiagnosisPage {
    diagnosis: Arc<Diagnosis>,
    table: Table,
    /// With no incidents to choose from, the keys move the text.
    scroll: Scroll,
}

impl DiagnosisPage {
    pub fn new(diagnosis: Arc<Diagnosis>) -> Self {
        Self { diagnosis, table: Table::default(), scroll: Scroll::default() }
    }
}

impl View for DiagnosisPage {
    fn draw(&mut self, scene: &Scene, mut area: Rect, buffer: &mut Buffer) -> Option<Link> {
        if let Some(latest) = scene.snapshot.diagnoses.iter().find(|it| it.id == self.diagnosis.id) {
            self.diagnosis = Arc::new(latest.clone());
        }
        let page = describe(&self.diagnosis, area.width);
        let is_explained =
            |it: &&Incident| it.diagnosis.as_ref().is_some_and(|it| *it.id() == self.diagnosis.id);
        let explained = Vec::from_iter(scene.snapshot.incidents.iter().map(Arc::as_ref).filter(is_explained));
        if explained.is_empty() {
            self.scroll.draw(page, area, buffer);
            return None;
        }
        let room = usize::from(area.height).saturating_sub(Table::HEADER_ROWS + 2);
        page.draw_on_top(&mut area, room, buffer);
        let entries = text::fold_repeats(incidents::matching(scene, explained.into_iter()));
        let content = incidents::rows("Its incidents, by flow", &entries, scene);
        self.table.draw(content, |entry| text::fold_key(entry.worst), area, buffer).map(incidents::link)
    }

    fn act(&mut self, action: Action) {
        self.table.act(action);
        self.scroll.act(action);
    }
}

fn describe(it: &Diagnosis, width: u16) -> Document {
    let mut page = Document::new(width, LABEL_WIDTH);
    page.prose(&wording::life(it), style(it));
    page.prose(&it.summary, STRONG);
    page.fact("Evidence", &it.evidence.join(" "));
    page.styled_fact("Next step", &it.next_step, ACCENT);
    page.fact("Cost", &wording::cost(it));
    page.styled_fact("Before", &wording::recurrence(it), WARNING);
    page.fact("Began", &known(it.began, text::date_and_time));
    page
}
