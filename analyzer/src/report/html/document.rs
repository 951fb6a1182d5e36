//! What every HTML file has around its content.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::model::Severity;
use crate::text::shorten;

/// The Content Security Policy: even markup that escaped quoting could run nothing and load nothing.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";
/// Bounds the file's size however long the names are. No sentence of rocemon's own comes near it.
const MAX_TEXT_WIDTH: usize = 2000;

/// `class` is `good`, `warning` or `bad`.
pub fn document(class: &str, headline: &str, source: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                // Without an icon of its own, a browser asks the server for one.
                link rel="icon" href="data:,";
                title { "rocemon: " (text(headline)) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body {
                header class=(class) { h1 { (text(headline)) } p.faint { (text(source)) } }
                main { (body) }
                footer.faint { "Made by rocemon " (env!("CARGO_PKG_VERSION")) ". Times are UTC." }
            }
        }
    };
    page.into_string() + "\n"
}

pub fn class_of(severity: Severity) -> &'static str {
    match severity {
        Severity::Critical => "bad",
        Severity::Warning => "warning",
        Severity::Info => "info",
    }
}

/// Empty if `content` is.
pub fn section(title: &str, content: Markup) -> Markup {
    html! { @if !content.0.is_empty() { section { h2 { (title) } (content) } } }
}

/// Text that may hold names. Control characters are spelled out, as on a terminal; `html!` escapes the rest.
pub fn text(text: &str) -> String {
    shorten(text, MAX_TEXT_WIDTH).into_owned()
}
