//! Keeps TOML from filling the memory. Its parser takes up to 350 times a text's size, so text is measured first.

use anyhow::{Result, ensure};
use toml_parser::Source;
use toml_parser::lexer::TokenKind;

use super::count;

/// A token takes about 100 bytes once it is parsed, and one that may open a table or a list this many times more.
const TABLE_WEIGHT: usize = 12;

/// Refuses `text`, which starts on `first_line` of its file, if it has more than `max_tokens`.
pub fn check(text: &str, first_line: usize, max_tokens: usize) -> Result<()> {
    let mut tokens = 0;
    for token in Source::new(text).lex() {
        tokens += match token.kind() {
            TokenKind::Dot | TokenKind::LeftCurlyBracket | TokenKind::LeftSquareBracket => TABLE_WEIGHT,
            _ => 1,
        };
        ensure!(
            tokens <= max_tokens,
            "line {}: more than the limit of {} TOML tokens since line {first_line}; make this part shorter",
            first_line - 1 + super::saved::line_at(text, token.span().start()),
            count(max_tokens as u64)
        );
    }
    Ok(())
}
