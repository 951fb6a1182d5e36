//! The screen. It reads a [`Feed`] and nothing else.
//!
//! Every frame is drawn afresh from one snapshot. A view keeps only what the user chose: a row, an order.

mod app;
mod baseline;
mod chrome;
mod filter;
mod keys;
mod save;
mod terminal;
#[cfg(test)]
mod tests;
mod theme;
mod views;
mod widgets;

use std::time::{Duration, Instant};

use anyhow::Result;

pub use self::app::App;
use self::terminal::{Input, Screen};
pub use self::theme::Look;
use crate::model::{Feed, Update};

/// How often the feed is polled. A key press is handled at once.
const FEED_INTERVAL: Duration = Duration::from_millis(25);

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub ascii: bool,
}

/// Takes over the terminal until the user quits, the terminal goes away or the feed closes.
pub fn run(feed: &mut dyn Feed, options: Options) -> Result<()> {
    let mut app = App::new(Look::from_environment(options.ascii), ".".into());
    let mut screen = Screen::open()?;
    let mut changed = true;
    while !app.has_quit() {
        while let Some(update) = feed.poll() {
            match update {
                Update::Snapshot(snapshot) => app.receive(snapshot),
                Update::Notice(text) => app.notify(text),
                Update::Closed => return Ok(()),
            }
            changed = true;
        }
        changed |= app.tick(Instant::now());
        if std::mem::take(&mut changed) {
            screen.draw(|buffer| app.draw(buffer))?;
        }
        match screen.input(FEED_INTERVAL) {
            Some(Input::Key(key)) => {
                if let Some(request) = app.press(key) {
                    feed.request(request);
                }
                changed = true;
            }
            Some(Input::Resized) => changed = true,
            Some(Input::Gone) => break,
            None => {}
        }
    }
    Ok(())
}
