//! What the three commands share in printing their answers.

use std::io;

use anstream::adapter::strip_str;
use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use anyhow::Result;
use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use crate::cli::output::{AnswerFormat, diagnose, to_stdout};
use crate::model::SCHEMA;
use crate::text::safe;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const GOOD: Style = AnsiColor::Green.on_default().bold();
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default().bold();
pub const BAD: Style = AnsiColor::Red.on_default().bold();
pub const NEUTRAL: Style = AnsiColor::Cyan.on_default();

pub type Cell = (Style, String);

pub fn plain(text: impl ToString) -> Cell {
    (PLAIN, text.to_string())
}

/// Styled text. Whatever goes in is made safe for a terminal.
#[derive(Default)]
pub struct Page(String);

impl Page {
    pub fn line(&mut self, style: Style, text: &str) {
        self.0 += &format!("{style}{}{style:#}\n", safe(text));
    }

    /// Aligns the columns. On a terminal, the last one is wrapped to fit.
    pub fn table(&mut self, indent: usize, rows: &[Vec<Cell>]) {
        let width_of = |column: usize| {
            rows.iter()
                .filter_map(|row| row.get(column))
                .map(|(_, text)| safe(text).width())
                .max()
                .unwrap_or(0)
        };
        let widths: Vec<_> = (0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(width_of).collect();
        let screen = rustix::termios::tcgetwinsize(io::stdout()).ok().map(|size| usize::from(size.ws_col));
        for row in rows {
            let Some(((last_style, last), first)) = row.split_last() else { continue };
            let mut margin = indent;
            self.0 += &" ".repeat(indent);
            for ((style, text), width) in first.iter().zip(&widths).filter(|(_, width)| **width > 0) {
                let text = safe(text);
                self.0 += &format!("{style}{text}{style:#}{}", " ".repeat(width + 2 - text.width()));
                margin += width + 2;
            }
            let room = screen.map(|screen| screen.saturating_sub(margin)).filter(|room| *room >= 30);
            let lines =
                wrap(&safe(last), room.unwrap_or(usize::MAX)).join(&format!("\n{}", " ".repeat(margin)));
            self.0 += &format!("{last_style}{lines}{last_style:#}\n");
        }
    }
}

fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split(' ') {
        match lines.last_mut() {
            Some(line) if line.width() + word.width() < width => *line += &format!(" {word}"),
            _ => lines.push(word.to_owned()),
        }
    }
    lines
}

/// Prints `answer` on stdout, and `warnings` on stderr.
pub fn print<T: Serialize>(
    answer: &T,
    warnings: &[String],
    format: AnswerFormat,
    draw: fn(&T, &mut Page),
) -> Result<()> {
    #[derive(Serialize)]
    struct Versioned<'a, T> {
        schema: u32,
        #[serde(flatten)]
        answer: &'a T,
    }

    warnings.iter().for_each(|warning| diagnose(&format!("warning: {warning}")));
    to_stdout(|out| match format {
        AnswerFormat::Text => {
            let mut page = Page::default();
            draw(answer, &mut page);
            match AutoStream::choice(&io::stdout()) {
                ColorChoice::Never => write!(out, "{}", strip_str(&page.0)),
                _ => write!(out, "{}", page.0),
            }
        }
        AnswerFormat::Json => {
            serde_json::to_writer_pretty(&mut *out, &Versioned { schema: SCHEMA, answer })?;
            writeln!(out)
        }
    })
}
