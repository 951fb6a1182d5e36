//! Cuts a large TOML file between its workers, so that only a few are in the parser's memory at a time.

use std::borrow::Cow;

use anyhow::Result;
use toml_parser::Source;
use toml_parser::lexer::TokenKind;

/// A piece ends at the first worker past this length.
const PIECE_LEN: usize = 64 << 10;

/// Of workers or of switches.
pub fn is_list(key: &str) -> bool {
    matches!(key.trim_matches(['"', '\'']), "worker" | "workers" | "switch" | "switches")
}

/// Passes `take` each piece as a document of its own, with the line of the file that it starts on.
pub fn for_each(text: &str, mut take: impl FnMut(&str, usize) -> Result<()>) -> Result<()> {
    let (mut start, mut line, mut opening) = (0, 1, String::new());
    // `list_key` is set for a cut inside `key = [...]`, which one piece must close and the next open again.
    let mut cut = |end: usize, list_key: Option<&str>| {
        if end - start < PIECE_LEN && end < text.len() {
            return Ok(());
        }
        let (body, closing) = (&text[start..end], list_key.map_or("", |_| "]"));
        let is_whole = opening.is_empty() && closing.is_empty();
        take(&if is_whole { Cow::from(body) } else { [&opening, body, closing].concat().into() }, line)?;
        (start, line) = (end, line + body.matches('\n').count());
        opening = list_key.map(|key| format!("{key}=[")).unwrap_or_default();
        anyhow::Ok(())
    };

    let (mut depth, mut is_line_start, mut has_header, mut key) = (0_usize, true, false, "");
    for token in Source::new(text).lex() {
        let (kind, span) = (token.kind(), token.span().start()..token.span().end());
        let starts_entry = is_line_start && depth == 0;
        match kind {
            TokenKind::Whitespace => continue,
            TokenKind::LeftSquareBracket if starts_entry => {
                (depth, has_header) = (1, true);
                if text[span.end..].starts_with('[') {
                    cut(span.start, None)?;
                }
            }
            TokenKind::LeftSquareBracket | TokenKind::LeftCurlyBracket => depth += 1,
            TokenKind::RightSquareBracket | TokenKind::RightCurlyBracket => depth = depth.saturating_sub(1),
            TokenKind::Comma if depth == 1 && !has_header && span.end < text.len() && is_list(key) => {
                cut(span.end, Some(key))?;
            }
            _ if starts_entry => key = &text[span],
            _ => {}
        }
        is_line_start = kind == TokenKind::Newline;
    }
    cut(text.len(), None)
}
