//! The screen.

use anyhow::Result;

use crate::model::Feed;

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub ascii: bool,
}

/// Takes over the terminal until the user quits or the feed closes.
pub fn run(_feed: &mut dyn Feed, _options: Options) -> Result<()> {
    Ok(())
}
