use std::borrow::Cow;

use textwrap::{Options, WordSplitter};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Escapes every character that could move the cursor, start an escape sequence or reverse the line.
pub fn safe(text: &str) -> Cow<'_, str> {
    if !text.contains(acts_on_terminal) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for character in text.chars() {
        if acts_on_terminal(character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped.into()
}

fn acts_on_terminal(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Safe text of at most `width` columns. The middle is left out, since addresses and host names differ at
/// their ends.
pub fn shorten(text: &str, width: usize) -> Cow<'_, str> {
    let text = safe(text);
    if text.width() <= width {
        return text;
    }
    let dots = &".."[..width.min(2)];
    let room = width - dots.len();
    let head = bytes_that_fit(text.chars(), room / 2);
    let tail = bytes_that_fit(text.chars().rev(), room - room / 2);
    format!("{}{dots}{}", &text[..head], &text[text.len() - tail..]).into()
}

/// Safe lines of at most `width` columns, and none for no text. A longer word stays whole unless `break_words`.
pub fn wrap(text: &str, width: usize, break_words: bool) -> Vec<String> {
    // Flags and host names must not be split at their hyphens.
    let options = Options::new(width).break_words(break_words).word_splitter(WordSplitter::NoHyphenation);
    let text = safe(text);
    textwrap::wrap(&text, options).into_iter().filter(|line| !line.is_empty()).map(Cow::into_owned).collect()
}

fn bytes_that_fit(characters: impl Iterator<Item = char>, mut width: usize) -> usize {
    characters
        .map_while(|character| {
            width = width.checked_sub(character.width().unwrap_or(0))?;
            Some(character.len_utf8())
        })
        .sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_are_spelled_out() {
        assert_eq!(safe("a\x1b[2J\n\u{9b}\u{202e}é"), r"a\u{1b}[2J\n\u{9b}\u{202e}é");
    }

    #[test]
    fn wrapping_counts_columns_and_breaks_long_words_only_when_asked() {
        assert_eq!(wrap("one two --max-flows", 14, true), ["one two", "--max-flows"]);
        assert_eq!(wrap("a 节点节点节点 b", 5, true), ["a", "节点", "节点", "节点", "b"]);
        assert_eq!(wrap("a 节点节点节点 b", 5, false), ["a", "节点节点节点", "b"]);
        assert!(wrap("", 5, true).is_empty());
    }

    #[test]
    fn shortening_keeps_both_ends_and_counts_columns() {
        assert_eq!(shorten("2001:db8::aaaa:17", 11), "2001..aa:17");
        assert_eq!(shorten("节点节点节点一", 8), "节..一");
        assert_eq!([0, 1, 3].map(|width| shorten("abc", width)), ["", ".", "abc"]);
    }
}
