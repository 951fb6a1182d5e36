//! What surrounds every view: the source, the verdict and the tabs above; the monitor's losses and the keys below.

use ratatui::buffer::Buffer;
use ratatui::layout::{Constraint, Layout, Rect};
use ratatui::text::{Line, Span};
use ratatui::widgets::{Clear, Widget};

use super::keys::Action;
use super::theme::{self, ACCENT, CRITICAL, FAINT, PLAIN, SLOW, STRONG, WARNING};
use super::views::Tab;
use super::widgets::{self, put, put_ends, span, wrap};
use crate::model::{Device, Playback, PlaybackCommand, Snapshot, Timestamp};
use crate::text::{self, clock, counted, known, listed_up_to, prefixed, tallied, when};
use crate::wording::{monitor, tap};

/// From this width on, the verdict gets one line rather than two.
const ONE_LINE_VERDICT: u16 = 150;
const PLAYBACK_HINTS: [PlaybackCommand; 4] = [
    PlaybackCommand::TogglePause,
    PlaybackCommand::NextIncident,
    PlaybackCommand::Faster,
    PlaybackCommand::Slower,
];

pub struct Chrome<'a> {
    pub snapshot: &'a Snapshot,
    pub tab: Tab,
    /// The titles of the pages opened from the tab.
    pub trail: Vec<String>,
    pub filter: &'a str,
    pub is_typing: bool,
    pub is_frozen: bool,
    pub reset_at: Option<Timestamp>,
    pub notice: Option<&'a str>,
    /// The view's actions that get a hint on the bottom line.
    pub actions: &'a [Action],
}

impl Chrome<'_> {
    pub fn draw(&self, buffer: &mut Buffer, draw_view: impl FnOnce(Rect, &mut Buffer)) {
        let area = buffer.area;
        // Each line is shown only if the terminal has at least that many rows.
        let from = |height| u16::from(area.height >= height);
        let [title, verdict, tabs, body, status, hints] = Layout::vertical([
            Constraint::Length(from(12)),
            Constraint::Length(self.verdict_height(area)),
            Constraint::Length(from(8)),
            Constraint::Fill(1),
            Constraint::Length(from(10)),
            Constraint::Length(from(6)),
        ])
        .areas(area);
        self.draw_title(title, buffer);
        self.draw_verdict(verdict, buffer);
        self.draw_tabs(tabs, buffer);
        draw_view(body, buffer);
        self.draw_notice(body, buffer);
        put(self.status(), status, buffer);
        self.draw_hints(hints, buffer);
    }

    fn draw_title(&self, area: Rect, buffer: &mut Buffer) {
        let snapshot = self.snapshot;
        let mut right = Line::default();
        if self.is_frozen {
            right.extend([span(" FROZEN ", theme::badge(ACCENT)), span(" ", PLAIN)]);
        }
        right.extend(snapshot.source.playback.into_iter().flat_map(playback));
        match (self.reset_at, snapshot.started) {
            (Some(time), _) => right.push_span(span(format!("reset {} · ", clock(time)), ACCENT)),
            (None, Some(started)) => {
                let elapsed = snapshot.time.since(started).as_secs_f64();
                let elapsed =
                    if elapsed < 1.0 { text::duration(elapsed) } else { text::whole_seconds(elapsed as u64) };
                right.push_span(span(format!("{elapsed} · "), FAINT));
            }
            (None, None) => {}
        }
        if snapshot.started.is_some() {
            right.push_span(span(format!("{} UTC", clock(snapshot.time)), FAINT));
        }
        let mut left = Line::from(span("rocemon ", ACCENT.patch(STRONG)));
        left.extend(source(snapshot));
        put_ends(left, right, area, buffer);
    }

    fn badge(&self) -> Span<'static> {
        let (word, style) = theme::status(self.snapshot.health.status);
        span(format!(" {word} "), theme::badge(style))
    }

    /// A verdict of ordinary length gets a fixed height, so that nothing moves as it changes. A long one gets
    /// a line more.
    fn verdict_height(&self, screen: Rect) -> u16 {
        if screen.height < 20 {
            return 1;
        }
        let usual = if screen.width < ONE_LINE_VERDICT { 2 } else { 1 };
        let width = screen.width.saturating_sub(self.badge().width() as u16 + 1);
        let needed = wrap(&self.snapshot.health.headline, width).len();
        if needed > usize::from(usual) { usual + 1 } else { usual }
    }

    fn draw_verdict(&self, area: Rect, buffer: &mut Buffer) {
        let [badge, rest] =
            Layout::horizontal([Constraint::Length(self.badge().width() as u16 + 1), Constraint::Fill(1)])
                .areas(area);
        put(self.badge(), badge, buffer);
        widgets::put_wrapped(&self.snapshot.health.headline, STRONG, rest, buffer);
    }

    fn draw_tabs(&self, area: Rect, buffer: &mut Buffer) {
        let current = theme::badge(ACCENT);
        if let Some((page, path)) = self.trail.split_last() {
            let page = span(format!(" {page} "), current);
            let titles = std::iter::once(self.tab.title()).chain(path.iter().map(String::as_str));
            let path = format!(" {} › ", titles.collect::<Vec<_>>().join(" › "));
            let room = usize::from(area.width).saturating_sub(page.width());
            return put(vec![span(text::shorten(&path, room), FAINT), page], area, buffer);
        }
        let line = |label: &dyn Fn(Tab) -> String| {
            let tabs =
                Tab::offered(self.snapshot).into_iter().zip(0..).flat_map(|(tab, number)| match number {
                    number if tab == self.tab => vec![span(format!(" {number} {} ", tab.title()), current)],
                    number => vec![span(format!(" {number}"), ACCENT), span(label(tab), PLAIN)],
                });
            tabs.collect::<Line>()
        };
        let roomy = line(&|tab| format!(" {} ", tab.title()));
        let close = line(&|tab| format!(" {}", tab.title()));
        let tight = line(&|tab| format!(" {}", tab.short_title()));
        let fitting = [roomy, close, tight].into_iter().find(|line| line.width() <= usize::from(area.width));
        put(fitting.unwrap_or_else(|| line(&|_| String::new())), area, buffer);
    }

    /// Drawn over the bottom of the view, so that nothing moves when it comes or goes.
    fn draw_notice(&self, body: Rect, buffer: &mut Buffer) {
        let Some(notice) = self.notice else { return };
        let height = (wrap(notice, body.width.saturating_sub(2)).len() as u16).min(3).min(body.height);
        let area = Rect { y: body.bottom() - height, height, ..body };
        Clear.render(area, buffer);
        buffer.set_style(area, theme::badge(FAINT));
        widgets::put_wrapped(notice, PLAIN, widgets::inset(area), buffer);
    }

    /// What the user must know before trusting the rest, worst first.
    fn status(&self) -> Line<'static> {
        let Snapshot { capture, pending_total, .. } = self.snapshot;
        let (losses, has_tap) = (monitor::losses(self.snapshot), !self.snapshot.is_of_devices_only());
        let quality = match capture.sampled_one_in {
            Some(one_in) => (format!("tap samples 1 in {one_in}: no verdicts"), WARNING),
            None if capture.filter.is_some() => (prefixed("tap ", &tap::thin(capture)), FAINT),
            None if capture.completeness < Some(0.99) => {
                (prefixed("tap ", &tap::completeness(capture)), WARNING)
            }
            None => (prefixed("tap ", &tap::completeness(capture)), FAINT),
        };
        let parts = [
            (prefixed("monitor: ", &losses), CRITICAL),
            (monitor::alert_failures(&self.snapshot.monitor.alerts), CRITICAL),
            (tallied(*pending_total, "pending"), WARNING),
            quality,
            (counted(capture.one_way.len() as u64, "host pair", "seen one way"), SLOW),
            (when(has_tap && losses.is_empty(), &format!("monitor {}", monitor::NO_LOSSES)), FAINT),
            (when(!has_tap, "counters and QPs only: no packet is seen"), FAINT),
        ];
        let parts = parts.into_iter().filter(|(text, _)| !text.is_empty());
        widgets::joined(parts.map(|(text, style)| span(text, style)))
    }

    fn draw_hints(&self, area: Rect, buffer: &mut Buffer) {
        let mut left = Line::default();
        if self.is_typing {
            left.extend([span("/", ACCENT), span(self.filter, STRONG), span(" ", theme::badge(PLAIN))]);
            let advice = "  name, label=value, address, subnet, QPN or verdict";
            let advice = if self.filter.is_empty() { advice } else { "  Enter keeps, Esc clears" };
            left.push_span(span(advice, FAINT));
            return put(left, area, buffer);
        }
        if !self.filter.is_empty() {
            left.extend([span(format!(" /{} ", self.filter), theme::badge(SLOW)), span(" ", PLAIN)]);
        }
        let right: Line = [Action::Help, Action::Quit].into_iter().flat_map(hint).collect();
        let can_go_back = !self.trail.is_empty() || !self.filter.is_empty();
        let is_playing = self.snapshot.source.playback.is_some_and(|playback| !playback.ended);
        let actions = (can_go_back.then_some(Action::Back).into_iter())
            .chain(self.is_frozen.then_some(Action::Freeze))
            .chain(PLAYBACK_HINTS.into_iter().filter(|_| is_playing).map(Action::Playback))
            .chain(self.actions.iter().copied())
            .chain((!self.is_frozen).then_some(Action::Freeze))
            .chain([Action::Reset, Action::Save]);
        for hint in actions.map(hint) {
            if left.width() + hint.width() + right.width() < usize::from(area.width) {
                left.extend(hint);
            }
        }
        put_ends(left, right, area, buffer);
    }
}

fn hint(action: Action) -> Line<'static> {
    let spans = action.binding().into_iter().flat_map(|binding| {
        let key = binding.key_names().next().unwrap_or_default();
        [span(key, ACCENT.patch(STRONG)), span(format!(" {}  ", binding.hint), PLAIN)]
    });
    spans.collect()
}

fn source(Snapshot { source, devices, .. }: &Snapshot) -> Line<'static> {
    let ports = listed_up_to(2, devices.iter().map(Device::port_name));
    let ports = (!ports.is_empty()).then(|| span(format!("{ports} (counters and QPs)"), PLAIN));
    let interfaces = (source.interfaces.iter())
        .map(|interface| span(monitor::interface(interface), if interface.up { PLAIN } else { CRITICAL }));
    let files = source.files.first().map(|first| {
        let name = if first == "-" { "standard input" } else { first.rsplit('/').next().unwrap_or(first) };
        let more = when(source.files.len() > 1, &format!(" +{}", source.files.len() - 1));
        span(format!("{name}{more} ({} engine)", source.engine), PLAIN)
    });
    widgets::joined(interfaces.chain(files).chain(ports))
}

fn playback(playback: Playback) -> Vec<Span<'static>> {
    let state = match playback {
        Playback { ended: true, .. } => return vec![span(" END ", theme::badge(FAINT)), span(" ", PLAIN)],
        Playback { paused: true, .. } => span(" PAUSED ", theme::badge(WARNING)),
        _ => span("▶", ACCENT),
    };
    let speed = known(playback.speed, |speed| match speed {
        ..1.0 => format!(" 1/{:.0}×", 1.0 / speed),
        _ => format!(" {speed:.0}×"),
    });
    let progress = known(playback.progress, |share| format!(" {:.0}%", (share * 100.0).floor()));
    vec![state, span(format!("{speed}{progress} "), ACCENT)]
}
