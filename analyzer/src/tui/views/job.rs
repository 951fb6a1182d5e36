//! A job: how much of the waiting is each rank's, how late it was at each of the latest steps,
//! and step time over the run.

use std::iter::repeat_n;

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::{Sparkline, Widget};
use unicode_width::UnicodeWidthStr;

use super::{Link, Scene, View};
use crate::model::{Job, Pattern, Step};
use crate::text::{self, duration, heading, known, percent, plural, when};
use crate::tui::keys::Action;
use crate::tui::theme::{ACCENT, CRITICAL, FAINT, PLAIN, SELECTED, SLOW};
use crate::tui::widgets::history::LEVELS_PER_ROW;
use crate::tui::widgets::{
    Document, inset, put, put_ends, put_wrapped, section, span, take_bottom, take_top,
};
use crate::wording::job as wording;

/// Each mark, with the least lateness that it stands for, as a share of a step.
const MARKS: [(f32, &str, Style); 5] =
    [(0.0, "·", FAINT), (0.04, "░", ACCENT), (0.08, "▒", SLOW), (0.16, "▓", SLOW), (0.32, "█", SLOW)];
const ABSENT: &str = "×";
const MAX_NAME_WIDTH: usize = 24;
const LATENESS_WIDTH: usize = 8;
const SHARE_WIDTH: usize = 10;
const MAX_CELL_WIDTH: usize = 4;
const MAX_CHART_HEIGHT: usize = 12;

#[derive(Default)]
pub struct JobView {
    /// The index of the job on screen, modulo the number of jobs.
    job: isize,
    cursor: usize,
    first_visible: usize,
    page: usize,
}

impl View for JobView {
    fn draw(&mut self, scene: &Scene, mut area: Rect, buffer: &mut Buffer) -> Option<Link> {
        let jobs = &scene.whole.jobs;
        let Some(index) = self.job.checked_rem_euclid(jobs.len() as isize) else {
            put_wrapped(wording::NO_JOB, FAINT, inset(section("Job", "", area, buffer)), buffer);
            return None;
        };
        let (job, third) = (&jobs[index as usize], usize::from(area.height / 3));
        let mut summary = Document::new(area.width, 6);
        let which =
            when(jobs.len() > 1, &format!(" (job {} of {}; ← → for the others)", index + 1, jobs.len()));
        summary.fact("Job", &format!("{}, {}{which}", wording::name(job), wording::steps(job)));
        summary.fact("A step", &wording::split(job));
        summary.draw_on_top(&mut area, third, buffer);

        let spare = usize::from(area.height).saturating_sub(3 + job.lateness_s.len());
        let chart = take_top(&mut take_bottom(&mut area, spare.max(third.min(4))), MAX_CHART_HEIGHT);
        draw_step_times(job, label_width(job), chart, buffer);
        self.draw_ranks(job, scene, area, buffer)
    }

    fn act(&mut self, action: Action) {
        self.cursor = match action {
            Action::Up => self.cursor.saturating_sub(1),
            Action::Down => self.cursor.saturating_add(1),
            Action::PageUp => self.cursor.saturating_sub(self.page),
            Action::PageDown => self.cursor.saturating_add(self.page),
            Action::Bottom => usize::MAX,
            Action::Top | Action::Left | Action::Right => 0,
            _ => self.cursor,
        };
        self.job += isize::from(action == Action::Right) - isize::from(action == Action::Left);
    }

    fn actions(&self) -> &'static [Action] {
        &[Action::Open, Action::Filter]
    }
}

impl JobView {
    fn draw_ranks(&mut self, job: &Job, scene: &Scene, area: Rect, buffer: &mut Buffer) -> Option<Link> {
        let mut ranks: Vec<_> = (0..job.lateness_s.len().min(job.workers.len())).collect();
        ranks.retain(|&rank| scene.filter.keeps(|word| word.names_worker(&job.workers[rank])));
        self.page = usize::from(area.height.saturating_sub(3)).max(1);
        let order = if ranks.len() > self.page {
            let weight = |rank: usize| {
                (
                    job.waiting_for.contains(&job.workers[rank]),
                    share(job, rank).map(|it| (it * 1e3) as u64),
                    job.lateness_s[rank].map(|it| (it * 1e3) as u64),
                )
            };
            ranks.sort_by_cached_key(|&rank| std::cmp::Reverse(weight(rank)));
            format!("{}, latest first", plural(ranks.len() as u64, "rank"))
        } else {
            when(job.pattern == Pattern::Ring, "in the order that data flows")
        };
        let mut area = section("Late at each step", &order, area, buffer);
        if ranks.is_empty() {
            put_wrapped(scene.empty_text(wording::TAKING_TURNS), FAINT, inset(area), buffer);
            return None;
        }
        put(legend(job), take_bottom(&mut area, 1), buffer);

        let (name_width, label_width) = (name_width(job), label_width(job));
        let is_hung = !job.waiting_for.is_empty();
        let room = usize::from(area.width).saturating_sub(label_width + 1);
        let cell_width =
            (room / (job.recent_steps.len() + usize::from(is_hung)).max(1)).clamp(1, MAX_CELL_WIDTH);
        let shown = (room / cell_width).saturating_sub(is_hung.into());
        let steps = &job.recent_steps[job.recent_steps.len().saturating_sub(shown)..];
        let time = |step: Option<&Step>| known(step, |step| text::clock(step.ended));
        let titles = format!(
            " {:name_width$} {:>SHARE_WIDTH$} {:>LATENESS_WIDTH$}  {}",
            heading::WORKER,
            heading::WAITED_FOR,
            "LATE",
            time(steps.first())
        );
        let mut header = take_top(&mut area, 1);
        header.width = header.width.min((label_width + (steps.len() * cell_width).max(18)) as u16);
        put_ends(span(titles, FAINT).into(), span(time(steps.last()), FAINT).into(), header, buffer);

        self.cursor = self.cursor.min(ranks.len() - 1);
        self.first_visible =
            self.first_visible.min(self.cursor).max((self.cursor + 1).saturating_sub(self.page));
        for ((at, &rank), row) in ranks.iter().enumerate().skip(self.first_visible).zip(area.rows()) {
            let is_absent = job.waiting_for.contains(&job.workers[rank]);
            let mut line = label(job, rank, name_width, at == self.cursor, is_absent);
            line.extend(steps.iter().map(|step| {
                let late = step.lateness_s.get(rank).copied().flatten();
                let (symbol, style) = late.map_or((" ", PLAIN), |late| mark(late, step.step_time_s, job));
                span(symbol.repeat(cell_width), style)
            }));
            line.push(span(when(is_absent, &ABSENT.repeat(cell_width)), CRITICAL));
            put(line, row, buffer);
        }
        Some(Link::Worker(job.workers[ranks[self.cursor]].clone()))
    }
}

/// The width of the cursor, a rank's name and its figures. The chart is indented as far, so that its steps line up.
fn label_width(job: &Job) -> usize {
    1 + name_width(job) + 1 + SHARE_WIDTH + 1 + LATENESS_WIDTH + 2
}

fn name_width(job: &Job) -> usize {
    job.workers.iter().map(|name| text::safe(name).width()).max().unwrap_or(0).clamp(6, MAX_NAME_WIDTH)
}

fn share(job: &Job, rank: usize) -> Option<f64> {
    job.waited_for.get(rank).copied().flatten()
}

fn mark(late_s: f32, step_time_s: Option<f32>, job: &Job) -> (&'static str, Style) {
    let share = late_s / step_time_s.or(job.step_time_s.map(|it| it as f32)).unwrap_or(f32::MAX);
    mark_of_share(share)
}

fn mark_of_share(share: f32) -> (&'static str, Style) {
    let (_, symbol, style) = MARKS.into_iter().rfind(|&(from, ..)| share >= from).unwrap_or(MARKS[0]);
    (symbol, style)
}

fn label(job: &Job, rank: usize, width: usize, is_selected: bool, is_absent: bool) -> Vec<Span<'static>> {
    let name = text::shorten(&job.workers[rank], width);
    let padded = format!(
        "{}{name}{}",
        if is_selected { "›" } else { " " },
        " ".repeat(width.saturating_sub(name.width()))
    );
    let (late, style) = match job.lateness_s[rank] {
        _ if is_absent => ("hung".to_owned(), CRITICAL),
        Some(late) if late >= 1e-3 => (duration(late), mark(late as f32, None, job).1),
        Some(_) => ("·".to_owned(), FAINT),
        None => (String::new(), PLAIN),
    };
    let (waited_for, share_style) = match share(job, rank) {
        Some(share) if share >= 1e-3 => (percent(share), mark_of_share(share as f32).1),
        Some(_) => ("·".to_owned(), FAINT),
        None => (String::new(), PLAIN),
    };
    vec![
        span(padded, if is_selected { SELECTED } else { PLAIN }),
        span(format!(" {waited_for:>SHARE_WIDTH$}"), share_style),
        span(format!(" {late:>LATENESS_WIDTH$}  "), style),
    ]
}

fn legend(job: &Job) -> Line<'static> {
    let marks = MARKS[1..].iter().flat_map(|&(from, symbol, style)| {
        [span(symbol, style), span(format!(" {:.0}%  ", 100.0 * from), FAINT)]
    });
    let absent = [span(ABSENT, CRITICAL), span(" has not joined", FAINT)]
        .into_iter()
        .filter(|_| !job.waiting_for.is_empty());
    [span(" of a step or more: ", FAINT)].into_iter().chain(marks).chain(absent).collect()
}

/// Each bar is the median of its steps, and the scale stops at twice the usual, so that a checkpoint flattens nothing.
fn draw_step_times(job: &Job, indent: usize, area: Rect, buffer: &mut Buffer) {
    let columns = usize::from(area.width).saturating_sub(indent + 1).max(1);
    let at = |share: f32, times: &[f32]| {
        let mut times = times.to_vec();
        times.sort_by(f32::total_cmp);
        times.get((times.len().saturating_sub(1) as f32 * share) as usize).copied().unwrap_or(0.0)
    };
    let times = &job.step_times_s;
    // The first step has no time.
    let steps = times.chunks((times.len() + 1).div_ceil(columns)).map(|steps| at(0.5, steps));
    let bars: Vec<_> = [0.0].into_iter().chain(steps).collect();
    let (least, most) = (at(0.0, times), at(1.0, times));
    let range =
        format!("{} to {} since {}", duration(least.into()), duration(most.into()), text::clock(job.began));
    let area = section("Step time", &when(!times.is_empty(), &range), area, buffer);
    let [axis, area] =
        Layout::horizontal([Constraint::Length(indent as u16), Constraint::Fill(1)]).areas(area);
    let (top, levels) = (at(1.0, &bars).min(2.0 * at(0.9, &bars)), u64::from(area.height) * LEVELS_PER_ROW);
    put(span(format!("{:>1$}", duration(top.into()), indent - 2), FAINT), axis, buffer);
    let bar_width =
        (columns / (bars.len() + usize::from(!job.waiting_for.is_empty()))).clamp(1, MAX_CELL_WIDTH);
    let heights =
        bars.iter().flat_map(|bar| repeat_n(((bar / top).min(1.0) * levels as f32).ceil() as u64, bar_width));
    Sparkline::default().data(heights).max(levels).style(ACCENT).render(area, buffer);
}
