//! MAC addresses as hosts and switches print them.

use crate::model::Mac;

/// `02:00:00:00:0a:01`, `02-00-00-00-0A-01`, `0200.0000.0a01` or `0200-0000-0a01`.
pub fn parse(text: &str) -> Option<Mac> {
    let is_grouped = |(separator, digits): (char, usize)| {
        text.split(separator).count() * digits == 12
            && text.split(separator).all(|group| group.len() == digits)
    };
    let is_mac = [(':', 2), ('-', 2), ('.', 4), ('-', 4)].into_iter().any(is_grouped);
    is_mac.then(|| from_digits(&text.replace([':', '-', '.'], "")))?
}

/// Twelve hex digits, which are a MAC only where a heading says so.
pub fn from_digits(text: &str) -> Option<Mac> {
    let is_hex = text.len() == 12 && text.bytes().all(|digit| digit.is_ascii_hexdigit());
    let [_, _, octets @ ..] = u64::from_str_radix(text, 16).ok().filter(|_| is_hex)?.to_be_bytes();
    Some(Mac(octets))
}
