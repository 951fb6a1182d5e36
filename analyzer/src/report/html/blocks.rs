//! Parts of a text report as HTML.

use anstyle::Style;
use maud::{Markup, html};

use super::document::text;
use crate::text::page::{BAD, Block, GOOD, Heading, PLAIN, Page, WARNING};

pub fn blocks(page: &Page) -> Markup {
    html! { @for it in page.blocks() { (block(it)) } }
}

fn block(block: &Block) -> Markup {
    let alignment = |heading: &Heading| heading.is_right_aligned.then_some("number");
    html! {
        @match block {
            Block::BlankLine => {}
            Block::Line(style, line) => p class=[class(*style)] { (text(line.trim_start())) },
            Block::Paragraph(indent, paragraph) => p.indented[*indent > 2] { (text(paragraph)) },
            Block::Labelled(label, paragraphs) => dl {
                dt { (text(label)) }
                @for paragraph in paragraphs { dd { (text(paragraph)) } }
            },
            Block::Table(headings, rows) => div.scroll { table.rows {
                thead { tr { @for heading in headings { th class=[alignment(heading)] { (heading.text) } } } }
                @for row in rows {
                    tr { @for (cell, heading) in row.iter().zip(headings) { td class=[alignment(heading)] { (text(cell)) } } }
                }
            } },
            Block::Grid(_, rows) => div.scroll { table.rows.wrapped {
                @for row in rows { tr { @for (style, cell) in row { td class=[class(*style)] { (text(cell)) } } } }
            } },
        }
    }
}

fn class(style: Style) -> Option<&'static str> {
    let known = [(GOOD, "good"), (WARNING, "warning"), (BAD, "bad")].into_iter().find(|it| it.0 == style);
    (style != PLAIN).then(|| known.map_or("strong", |it| it.1))
}
