use std::borrow::Cow;

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Spells out whatever could move the cursor, start an escape sequence or reverse the line.
pub fn safe(text: &str) -> Cow<'_, str> {
    if !text.contains(acts_on_terminal) {
        return text.into();
    }
    let mut spelled = String::with_capacity(text.len() + 8);
    for character in text.chars() {
        if acts_on_terminal(character) {
            spelled.extend(character.escape_default());
        } else {
            spelled.push(character);
        }
    }
    spelled.into()
}

fn acts_on_terminal(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Safe text of at most `width` columns. The middle goes, as addresses and host names differ at their ends.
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
    fn shortening_keeps_both_ends_and_counts_columns() {
        assert_eq!(shorten("2001:db8::aaaa:17", 11), "2001..aa:17");
        assert_eq!(shorten("节点节点节点一", 8), "节..一");
        assert_eq!([0, 1, 3].map(|width| shorten("abc", width)), ["", ".", "abc"]);
    }
}
