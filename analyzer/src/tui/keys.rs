//! The table of key bindings, used for dispatch, the hints and the help page.

use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use self::Key::{Char, Ctrl, Digit, Named};
use crate::model::PlaybackCommand;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Up,
    Down,
    Left,
    Right,
    PageUp,
    PageDown,
    Top,
    Bottom,
    Open,
    Back,
    NextTab,
    PreviousTab,
    GoToTab,
    Filter,
    Sort,
    Reverse,
    Group,
    Measure,
    Freeze,
    Reset,
    Save,
    Playback(PlaybackCommand),
    Help,
    Quit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Key {
    Char(char),
    Ctrl(char),
    Digit,
    Named(KeyCode, &'static str),
}

pub struct Binding {
    pub action: Action,
    keys: &'static [Key],
    /// A word for the bottom line.
    pub hint: &'static str,
    pub help: &'static str,
}

const fn bind(action: Action, keys: &'static [Key], hint: &'static str, help: &'static str) -> Binding {
    Binding { action, keys, hint, help }
}

#[rustfmt::skip]
pub const BINDINGS: &[Binding] = &[
    bind(Action::Up, &[Named(KeyCode::Up, "↑"), Char('k')], "up", "up"),
    bind(Action::Down, &[Named(KeyCode::Down, "↓"), Char('j')], "down", "down"),
    bind(Action::Left, &[Named(KeyCode::Left, "←"), Char('h')], "left", "left: sort, map, job"),
    bind(Action::Right, &[Named(KeyCode::Right, "→"), Char('l')], "right", "right: sort, map, job"),
    bind(Action::PageUp, &[Named(KeyCode::PageUp, "PgUp"), Ctrl('u'), Ctrl('b')], "page", "a page up"),
    bind(Action::PageDown, &[Named(KeyCode::PageDown, "PgDn"), Ctrl('d'), Ctrl('f')], "page", "a page down"),
    bind(Action::Top, &[Named(KeyCode::Home, "Home"), Char('g')], "top", "follow the first row"),
    bind(Action::Bottom, &[Named(KeyCode::End, "End"), Char('G')], "end", "to the end"),
    bind(Action::Open, &[Named(KeyCode::Enter, "Enter")], "open", "open the selected row"),
    bind(Action::Back, &[Named(KeyCode::Esc, "Esc")], "back", "clear filter, go back"),
    bind(Action::NextTab, &[Named(KeyCode::Tab, "Tab")], "view", "next view"),
    bind(Action::PreviousTab, &[Named(KeyCode::BackTab, "Shift-Tab")], "view", "previous view"),
    bind(Action::GoToTab, &[Digit], "view", "a view by its number"),
    bind(Action::Filter, &[Char('/')], "filter", "filter the rows"),
    bind(Action::Sort, &[Char('s')], "sort", "sort by the next column"),
    bind(Action::Reverse, &[Char('S')], "reverse", "reverse the order"),
    bind(Action::Group, &[Char('b')], "group", "group by the next label"),
    bind(Action::Measure, &[Char('m')], "measure", "what the map measures"),
    bind(Action::Freeze, &[Char(' ')], "freeze", "freeze; measuring goes on"),
    bind(Action::Reset, &[Char('r')], "reset", "count from zero again"),
    bind(Action::Save, &[Char('w')], "save", "save the report to files"),
    bind(Action::Playback(PlaybackCommand::TogglePause), &[Char('p')], "pause", "replay: pause or play"),
    bind(Action::Playback(PlaybackCommand::Faster), &[Char('+'), Char('=')], "faster", "replay: faster"),
    bind(Action::Playback(PlaybackCommand::Slower), &[Char('-')], "slower", "replay: slower"),
    bind(Action::Playback(PlaybackCommand::NextIncident), &[Char('n')], "next incident", "replay: next incident"),
    bind(Action::Help, &[Char('?'), Named(KeyCode::F(1), "F1")], "keys", "this list"),
    bind(Action::Quit, &[Char('q'), Ctrl('c')], "quit", "quit"),
];

impl Action {
    pub fn of(event: KeyEvent) -> Option<Self> {
        let binding = BINDINGS.iter().find(|binding| binding.keys.iter().any(|key| key.is(event)));
        binding.map(|binding| binding.action)
    }

    pub fn binding(self) -> Option<&'static Binding> {
        BINDINGS.iter().find(|binding| binding.action == self)
    }
}

impl Binding {
    pub fn key_names(&self) -> impl Iterator<Item = String> {
        self.keys.iter().map(|key| match key {
            Char(' ') => "Space".to_owned(),
            Char(character) => character.to_string(),
            Ctrl(character) => format!("^{}", character.to_ascii_uppercase()),
            Digit => "0-9".to_owned(),
            Named(_, name) => (*name).to_owned(),
        })
    }
}

impl Key {
    fn is(self, event: KeyEvent) -> bool {
        let control = event.modifiers.contains(KeyModifiers::CONTROL);
        match self {
            Char(character) => !control && event.code == KeyCode::Char(character),
            Ctrl(character) => control && event.code == KeyCode::Char(character),
            Digit => !control && matches!(event.code, KeyCode::Char('0'..='9')),
            Named(code, _) => event.code == code,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_key_is_bound_twice() {
        let keys: Vec<Key> = BINDINGS.iter().flat_map(|binding| binding.keys).copied().collect();
        for (index, key) in keys.iter().enumerate() {
            assert!(!keys[..index].contains(key), "{key:?}");
        }
    }
}
