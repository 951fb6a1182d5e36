//! The screen on made-up snapshots, driven by keys.

mod endpoint;
mod job;
mod keys;
mod storage;
mod views;

use std::sync::Arc;

use ratatui::buffer::Buffer;
use ratatui::crossterm::event::KeyCode;
use ratatui::layout::Rect;

use super::app::App;
use super::theme::Look;
use crate::model::{Request, Snapshot};

const SMALL: (u16, u16) = (80, 24);
const WIDE: (u16, u16) = (170, 42);

struct User {
    app: App,
    buffer: Buffer,
    requests: Vec<Request>,
    folder: tempfile::TempDir,
}

impl User {
    fn watching(snapshot: Snapshot) -> Self {
        Self::new(snapshot, SMALL, Look::default())
    }

    fn new(snapshot: Snapshot, (width, height): (u16, u16), look: Look) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let (app, buffer) =
            (App::new(look, folder.path().into()), Buffer::empty(Rect::new(0, 0, width, height)));
        let mut user = Self { app, buffer, requests: Vec::new(), folder };
        user.receives(snapshot);
        user
    }

    fn receives(&mut self, snapshot: Snapshot) -> &mut Self {
        self.app.receive(Arc::new(snapshot));
        self.draw()
    }

    /// `⏎` is Enter, `⎋` Esc and `⇥` Tab; arrows are themselves.
    fn types(&mut self, keys: &str) -> &mut Self {
        for key in keys.chars() {
            let code = match key {
                '⏎' => KeyCode::Enter,
                '⎋' => KeyCode::Esc,
                '⇥' => KeyCode::Tab,
                '↑' => KeyCode::Up,
                '↓' => KeyCode::Down,
                '←' => KeyCode::Left,
                '→' => KeyCode::Right,
                other => KeyCode::Char(other),
            };
            self.requests.extend(self.app.press(code.into()));
            self.draw();
        }
        self
    }

    fn draw(&mut self) -> &mut Self {
        self.buffer.reset();
        self.app.draw(&mut self.buffer);
        self
    }

    fn screen(&self) -> String {
        let rows = self.buffer.content.chunks(self.buffer.area.width.max(1).into());
        rows.map(|row| row.iter().map(|cell| cell.symbol()).collect::<String>().trim_end().to_owned() + "\n")
            .collect()
    }

    /// The words of the row under the cursor.
    #[track_caller]
    fn selected(&self) -> Vec<String> {
        let screen = self.screen();
        let row = screen.lines().find_map(|line| line.strip_prefix('›'));
        row.unwrap_or_else(|| panic!("no cursor in\n{screen}"))
            .split_whitespace()
            .map(str::to_owned)
            .collect()
    }

    #[track_caller]
    fn sees(&mut self, text: &str) -> &mut Self {
        assert!(self.screen().contains(text), "no {text:?} in\n{}", self.screen());
        self
    }

    /// A table says on its rule how many rows it has.
    #[track_caller]
    fn sees_rows(&mut self, rows: usize) -> &mut Self {
        self.sees(&format!("─ {rows} ─"))
    }

    #[track_caller]
    fn does_not_see(&mut self, text: &str) -> &mut Self {
        assert!(!self.screen().contains(text), "{text:?} in\n{}", self.screen());
        self
    }
}
