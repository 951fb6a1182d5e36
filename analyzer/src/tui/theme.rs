//! Colours by role, and the fallbacks for a terminal without colour or Unicode.
//!
//! Text keeps the terminal's own colours. The accents are of middling brightness, to read on dark and light.

use ratatui::buffer::Buffer;
use ratatui::style::{Color, Modifier, Style};

use crate::model::{Severity, Status, WorkerState};

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = Style::new().add_modifier(Modifier::BOLD);
pub const FAINT: Style = fg(244);
pub const ACCENT: Style = fg(32);
pub const GOOD: Style = fg(29);
pub const WARNING: Style = fg(166);
pub const CRITICAL: Style = fg(197).add_modifier(Modifier::BOLD);
pub const SLOW: Style = fg(134);
pub const SELECTED: Style = fg(231).bg(Color::Indexed(25));

/// From least to most. Each sets both its colours, so it looks the same on any background.
pub const HEAT: [Style; 4] = [fg_on_bg(231, 60), fg_on_bg(231, 31), fg_on_bg(16, 72), fg_on_bg(16, 220)];
pub const FAULT_HEAT: [Style; 4] =
    [fg_on_bg(231, 88), fg_on_bg(231, 124), fg_on_bg(231, 160), fg_on_bg(231, 196)];

const fn fg(colour: u8) -> Style {
    Style::new().fg(Color::Indexed(colour))
}

const fn fg_on_bg(text: u8, background: u8) -> Style {
    fg(text).bg(Color::Indexed(background))
}

pub fn badge(style: Style) -> Style {
    style.add_modifier(Modifier::REVERSED | Modifier::BOLD)
}

pub fn severity(severity: Severity) -> Style {
    match severity {
        Severity::Info => FAINT,
        Severity::Warning => WARNING,
        Severity::Critical => CRITICAL,
    }
}

pub fn status(status: Status) -> (&'static str, Style) {
    match status {
        Status::NoTraffic => ("NO TRAFFIC", FAINT),
        Status::Healthy => ("HEALTHY", GOOD),
        Status::Unsure => ("UNSURE", SLOW),
        Status::Stopped => ("STOPPED", CRITICAL),
        Status::Degraded => ("DEGRADED", WARNING),
        Status::Critical => ("CRITICAL", CRITICAL),
    }
}

pub fn worker_state(state: WorkerState) -> Style {
    match state {
        WorkerState::Ok => GOOD,
        WorkerState::Quiet => FAINT,
        WorkerState::Straggler => SLOW,
        WorkerState::Degraded => WARNING,
        WorkerState::Failing | WorkerState::Retrying => CRITICAL,
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Look {
    pub ascii: bool,
    pub colourless: bool,
}

impl Look {
    /// With no locale set at all, as in most containers, the terminal is taken to speak UTF-8.
    pub fn from_environment(ascii: bool) -> Self {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        let locale = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().find_map(variable);
        let lacks_unicode = locale.is_some_and(|name| !name.to_string_lossy().to_lowercase().contains("utf"));
        Self { ascii: ascii || lacks_unicode, colourless: variable("NO_COLOR").is_some() }
    }

    /// Applied to the finished frame, so that no view can forget it.
    pub fn apply(self, buffer: &mut Buffer) {
        for cell in &mut buffer.content {
            if self.ascii && !cell.symbol().is_ascii() {
                cell.set_char(cell.symbol().chars().next().map_or(' ', ascii_for));
            }
            if self.colourless {
                if Some(cell.bg) == SELECTED.bg {
                    cell.modifier |= Modifier::REVERSED;
                }
                cell.set_fg(Color::Reset).set_bg(Color::Reset);
            }
        }
    }
}

fn ascii_for(symbol: char) -> char {
    match symbol {
        '─' => '-',
        '│' => '|',
        '└' => '+',
        '→' | '›' | '▶' => '>',
        '←' => '<',
        '↑' | '▲' => '^',
        '↓' | '▼' => 'v',
        '×' => 'x',
        '…' => '~',
        '·' | '░' => '.',
        '▁' | '▂' => '_',
        '▒' => ':',
        '▃' | '▄' | '▅' | '▓' => '=',
        '▆' | '▇' | '█' | '■' => '#',
        '●' | '\u{2801}'..='\u{28ff}' => '*',
        '\u{2800}' => ' ',
        _ => '?',
    }
}
