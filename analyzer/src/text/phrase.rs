//! Phrases made of optional parts. A part with nothing to say is an empty string, and joining leaves it out.

use super::{count, plural};

/// Empty unless `condition` holds.
pub fn when(condition: bool, text: &str) -> String {
    if condition { text.to_owned() } else { String::new() }
}

/// Empty for `None`.
pub fn known<T>(value: Option<T>, show: impl FnOnce(T) -> String) -> String {
    value.map(show).unwrap_or_default()
}

/// Empty for `None`, and otherwise the value as it displays.
pub fn or_empty(value: Option<impl ToString>) -> String {
    known(value, |value| value.to_string())
}

/// `3 packets truncated`; empty for zero.
pub fn counted(number: u64, noun: &str, rest: &str) -> String {
    when(number > 0, format!("{} {rest}", plural(number, noun)).trim_end())
}

/// `3 pending`, for a word that has no plural; empty for zero.
pub fn tallied(number: u64, word: &str) -> String {
    when(number > 0, format!("{} {word}", count(number)).trim_end())
}

/// `lead` and then `text`; empty if `text` is.
pub fn prefixed(lead: &str, text: &str) -> String {
    when(!text.is_empty(), &format!("{lead}{text}"))
}

pub fn joined(separator: &str, parts: impl IntoIterator<Item = impl ToString>) -> String {
    let parts = parts.into_iter().map(|part| part.to_string());
    Vec::from_iter(parts.filter(|part| !part.is_empty())).join(separator)
}

/// Joined with commas.
pub fn listed(parts: impl IntoIterator<Item = impl ToString>) -> String {
    joined(", ", parts)
}

/// The first `limit` items of a list, and how many more there are.
pub fn listed_up_to(limit: usize, items: impl IntoIterator<Item = impl ToString>) -> String {
    let mut items = items.into_iter();
    listed(items.by_ref().take(limit)) + &prefixed(" and ", &tallied(items.count() as u64, "more"))
}
