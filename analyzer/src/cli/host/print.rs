//! How the three commands print their results.

use anyhow::Result;
use serde::Serialize;

use crate::cli::output::{AnswerFormat, coloured, diagnose, to_stdout};
use crate::model::SCHEMA;
use crate::text::page::Page;

/// Prints `result` on stdout, and `warnings` on stderr.
pub fn print<T: Serialize>(
    result: &T,
    warnings: &[String],
    format: AnswerFormat,
    draw: fn(&T, &mut Page),
) -> Result<()> {
    #[derive(Serialize)]
    struct Versioned<'a, T> {
        schema: u32,
        #[serde(flatten)]
        result: &'a T,
    }

    warnings.iter().for_each(|warning| diagnose(&format!("warning: {warning}")));
    match format {
        AnswerFormat::Text => {
            let mut page = Page::default();
            draw(result, &mut page);
            coloured(&page.into_text())
        }
        AnswerFormat::Json => to_stdout(|out| {
            serde_json::to_writer_pretty(&mut *out, &Versioned { schema: SCHEMA, result })?;
            writeln!(out)
        }),
    }
}
