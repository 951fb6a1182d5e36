//! What the user is looking at, and what each key does to it.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ratatui::buffer::Buffer;
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use strum::VariantArray;

use super::baseline::Baseline;
use super::chrome::Chrome;
use super::filter::Filter;
use super::keys::Action;
use super::save::Saver;
use super::theme::Look;
use super::views::{self, Link, Scene, Tab, View};
use crate::model::{FlowDetail, FlowId, Request, Snapshot};

const NOTICE_TIME: Duration = Duration::from_secs(6);
const MAX_NOTICES: usize = 50;
const MAX_FILTER_LEN: usize = 200;

/// A view opened with Enter.
struct Page {
    link: Link,
    view: Box<dyn View>,
    filter: String,
}

pub struct App {
    look: Look,
    latest: Arc<Snapshot>,
    /// What `latest` was when the screen froze.
    frozen: Option<Arc<Snapshot>>,
    baseline: Baseline,
    /// The frozen or the latest snapshot; after a reset, [`Baseline::summary`] of it.
    shown: Arc<Snapshot>,
    /// Kept apart because a flow's page may be opened while the screen is frozen.
    detail: Option<FlowDetail>,
    tabs: Vec<Box<dyn View>>,
    tab: Tab,
    /// One filter serves all tabs, so that a worker can be followed through them.
    tab_filter: String,
    pages: Vec<Page>,
    /// Where Enter leads, as last drawn.
    link: Option<Link>,
    is_typing: bool,
    /// Oldest first.
    notices: VecDeque<String>,
    notice_until: Option<Instant>,
    saver: Saver,
    has_quit: bool,
}

impl App {
    /// Reports are saved in `folder`.
    pub fn new(look: Look, folder: PathBuf) -> Self {
        Self {
            look,
            latest: Arc::default(),
            frozen: None,
            baseline: Baseline::default(),
            shown: Arc::default(),
            detail: None,
            tabs: Tab::VARIANTS.iter().copied().map(Tab::view).collect(),
            tab: Tab::Overview,
            tab_filter: String::new(),
            pages: Vec::new(),
            link: None,
            is_typing: false,
            notices: VecDeque::new(),
            notice_until: None,
            saver: Saver::new(folder),
            has_quit: false,
        }
    }

    pub fn has_quit(&self) -> bool {
        self.has_quit
    }

    pub fn receive(&mut self, snapshot: Arc<Snapshot>) {
        // Until the tap sees RoCE, only the devices have something to show.
        if self.latest.devices.is_empty() && !snapshot.devices.is_empty() && snapshot.totals.packets == 0 {
            self.tab = Tab::Devices;
        }
        self.latest = snapshot;
        let flow_of = |detail: &Option<FlowDetail>| detail.as_ref().map(|detail| detail.flow.id);
        if self.frozen.is_none() {
            self.refresh();
        } else if flow_of(&self.latest.focus) != flow_of(&self.detail) {
            self.detail.clone_from(&self.latest.focus);
        }
    }

    pub fn notify(&mut self, text: String) {
        if self.notices.len() == MAX_NOTICES {
            self.notices.pop_front();
        }
        self.notices.push_back(text);
        self.notice_until = Some(Instant::now() + NOTICE_TIME);
    }

    /// Expires the notice and reports a finished save. Returns whether the screen must be redrawn.
    pub fn tick(&mut self, now: Instant) -> bool {
        if let Some(outcome) = self.saver.outcome() {
            self.notify(outcome);
            return true;
        }
        self.notice_until.take_if(|until| *until <= now).is_some()
    }

    /// Call [`App::draw`] between two keys, because a table knows its rows only once it has been drawn.
    pub fn press(&mut self, key: KeyEvent) -> Option<Request> {
        self.notice_until = None;
        if self.is_typing && self.edit_filter(key) {
            return None;
        }
        let focus = self.focus();
        let request = self.act(Action::of(key)?, key.code);
        request.or((self.focus() != focus).then(|| Request::Focus(self.focus())))
    }

    pub fn draw(&mut self, buffer: &mut Buffer) {
        let trail = self.pages.iter().map(|page| page.link.title()).collect();
        let is_waiting = self.pages.is_empty()
            && !matches!(self.tab, Tab::Tap | Tab::Diagnoses)
            && views::waiting::applies(&self.shown);
        let (view, filter) = match self.pages.last_mut() {
            Some(page) => (&mut page.view, &page.filter),
            None => (&mut self.tabs[self.tab as usize], &self.tab_filter),
        };
        let snapshot = &*self.shown;
        let scene = Scene {
            snapshot,
            whole: self.frozen.as_ref().unwrap_or(&self.latest),
            baseline: &self.baseline,
            detail: self.detail.as_ref(),
            filter: Filter::new(filter, &snapshot.workers),
            notices: &self.notices,
        };
        let chrome = Chrome {
            snapshot,
            tab: self.tab,
            trail,
            filter,
            is_typing: self.is_typing,
            is_frozen: self.frozen.is_some(),
            reset_at: self.baseline.time(),
            notice: self.notice_until.and(self.notices.back()).map(String::as_str),
            actions: if is_waiting { &[] } else { view.actions() },
        };

        self.link = None;
        chrome.draw(buffer, |area, buffer| {
            if is_waiting {
                views::waiting::draw(snapshot, area, buffer);
            } else {
                self.link = view.draw(&scene, area, buffer);
            }
        });
        self.look.apply(buffer);
    }

    fn act(&mut self, action: Action, key: KeyCode) -> Option<Request> {
        match action {
            Action::Quit => self.has_quit = true,
            Action::Help if self.pages.last().is_some_and(|page| page.link == Link::Help) => self.go_back(),
            Action::Help => self.open(Link::Help),
            Action::Open => {
                self.view().act(action);
                if let Some(link) = self.link.take() {
                    self.open(link);
                }
            }
            Action::Back => self.go_back(),
            Action::NextTab | Action::PreviousTab | Action::GoToTab => self.change_tab(action, key),
            Action::Filter => self.is_typing = self.view().actions().contains(&action),
            Action::Freeze => self.freeze(self.frozen.is_none()),
            Action::Reset => {
                self.baseline = Baseline::new(&self.latest);
                self.freeze(false);
            }
            Action::Save => self.saver.start(self.frozen.as_ref().unwrap_or(&self.latest).clone()),
            Action::Playback(command) => {
                self.latest.source.playback?;
                self.freeze(false);
                return Some(Request::Playback(command));
            }
            _ => self.view().act(action),
        }
        None
    }

    /// Returns whether the filter consumed the key. Up and Down still move among the matching rows.
    fn edit_filter(&mut self, key: KeyEvent) -> bool {
        let control = key.modifiers.contains(KeyModifiers::CONTROL);
        let filter = self.filter();
        match key.code {
            KeyCode::Char('u') if control => filter.clear(),
            KeyCode::Char('h') if control => drop(filter.pop()),
            KeyCode::Backspace => drop(filter.pop()),
            KeyCode::Char(_) if !control && filter.len() >= MAX_FILTER_LEN => {}
            KeyCode::Char(typed) if !control => filter.push(typed),
            KeyCode::Enter => self.is_typing = false,
            KeyCode::Esc => {
                filter.clear();
                self.is_typing = false;
            }
            KeyCode::Up | KeyCode::Down => return false,
            _ => {
                self.is_typing = false;
                return false;
            }
        }
        true
    }

    fn open(&mut self, link: Link) {
        // A flow and its incidents link to each other, so return to a page that is already open.
        match self.pages.iter().position(|page| page.link == link) {
            Some(index) => self.pages.truncate(index + 1),
            None => self.pages.push(Page { view: link.view(), link, filter: String::new() }),
        }
    }

    fn go_back(&mut self) {
        if std::mem::take(self.filter()).is_empty() {
            self.pages.pop();
        }
    }

    fn change_tab(&mut self, action: Action, key: KeyCode) {
        let tabs = Tab::offered(&self.shown);
        let current = tabs.iter().position(|&tab| tab == self.tab).unwrap_or(1);
        let index = match (action, key.as_char().and_then(|digit| digit.to_digit(10))) {
            (_, Some(number)) => number as usize,
            (Action::NextTab, _) => (current + 1) % tabs.len(),
            _ => (current + tabs.len() - 1) % tabs.len(),
        };
        if let Some(&tab) = tabs.get(index) {
            self.tab = tab;
            self.pages.clear();
        }
    }

    fn freeze(&mut self, frozen: bool) {
        self.frozen = frozen.then(|| self.latest.clone());
        if !frozen {
            self.refresh();
        }
    }

    fn refresh(&mut self) {
        self.shown = self.baseline.summary(&self.latest).map_or_else(|| self.latest.clone(), Arc::new);
        self.detail.clone_from(&self.latest.focus);
    }

    fn view(&mut self) -> &mut dyn View {
        match self.pages.last_mut() {
            Some(page) => page.view.as_mut(),
            None => self.tabs[self.tab as usize].as_mut(),
        }
    }

    fn filter(&mut self) -> &mut String {
        self.pages.last_mut().map_or(&mut self.tab_filter, |page| &mut page.filter)
    }

    fn focus(&self) -> Option<FlowId> {
        self.pages.iter().rev().find_map(|page| match page.link {
            Link::Flow(id, _) => Some(id),
            _ => None,
        })
    }
}
