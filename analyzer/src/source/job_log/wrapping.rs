//! Puts together a line that a terminal or a mail program has wrapped.
//!
//! Nothing marks the breaks, and the width is unknown. So lines are candidates if each was full, and they are joined
//! only as far as the whole then tells more than its beginning did.

use std::cmp::Reverse;
use std::ops::RangeInclusive;

use super::clean;
use super::record::{Parser, begins_record};
use super::shapes::Meaning;

/// From a narrow pane to a wide screen.
const WIDTHS: RangeInclusive<usize> = 40..=400;
/// PyTorch's lines need some 330 bytes, and libfabric's 400.
pub const MAX_PIECES: usize = 12;

fn width(line: &[u8]) -> usize {
    line.iter().filter(|&&byte| byte & 0xc0 != 0x80).count()
}

/// Whether `next` may be the rest of `line`: its first word would not have fitted there.
pub fn may_continue(line: &[u8], next: &[u8]) -> bool {
    let Some(word) = clean::unquoted(next).split(u8::is_ascii_whitespace).find(|word| !word.is_empty())
    else {
        return false;
    };
    let needed = width(line) + 1 + width(word);
    (1..=*WIDTHS.end()).contains(&width(line))
        && needed > width(next).max(*WIDTHS.start())
        && !begins_record(clean::unquoted(next))
}

#[derive(Clone, Copy, PartialEq)]
enum Break {
    /// At the last column, as by a terminal. A line that is shorter has lost the space at its end.
    Anywhere,
    /// At a space or after a hyphen, as by a mail program.
    BetweenWords,
}

fn join(pieces: &[Vec<u8>], kind: Break) -> Vec<u8> {
    let full = pieces.iter().map(|piece| width(piece)).max().unwrap_or(0);
    let is_quoted = pieces.iter().all(|piece| piece.starts_with(b">"));
    let mut line = Vec::new();
    for piece in pieces {
        // A break just before the end of NCCL's `<port>` looks like a quotation.
        let is_in_port = line.iter().rfind(|byte| !u8::is_ascii_digit(byte)) == Some(&b'<');
        line.extend(if is_in_port && !is_quoted { piece } else { clean::unquoted(piece) });
        let is_inside_word = match kind {
            Break::Anywhere => width(piece) == full,
            Break::BetweenWords => matches!(piece[..], [.., before, b'-'] if before.is_ascii_alphanumeric()),
        };
        line.extend((!is_inside_word).then_some(b' '));
    }
    clean::plain(&line)
}

struct Reading {
    facts: usize,
    /// Of its first record. A row further up is more specific.
    row: Option<usize>,
    meaning: Option<Meaning>,
    has_header: bool,
}

impl Reading {
    fn of(line: &[u8], parser: &mut Parser) -> Self {
        let records = parser.records(line, false);
        Self {
            facts: records.iter().map(|record| record.facts()).sum(),
            row: records.first().map(|record| record.row),
            meaning: records.first().map(|record| record.shape.meaning),
            has_header: records.first().is_some_and(|record| record.writer.pid.is_some()),
        }
    }

    /// Whether `next` is a message of its own, which has taken this one's place in `joined`.
    fn is_displaced(&self, joined: &Self, next: &Self) -> bool {
        let is_one_failure = self.has_header && self.meaning == joined.meaning;
        self.meaning.is_some_and(Meaning::is_specific)
            && joined.row != self.row
            && joined.row == next.row
            && !is_one_failure
    }

    fn worth(&self) -> (usize, Option<Reverse<usize>>) {
        (self.facts, self.row.map(Reverse))
    }
}

/// The plain line that begins with the first of `pieces`, and how many of them it takes.
pub fn first_line(pieces: &[Vec<u8>]) -> (Vec<u8>, usize) {
    if pieces.len() == 1 {
        return (join(pieces, Break::Anywhere), 1);
    }
    // A name that a break has cut must not be remembered, so these trials have a parser of their own.
    let parser = &mut Parser::default();
    let mut read = |count: usize, kind| Reading::of(&join(&pieces[..count], kind), parser);
    let alone = Vec::from_iter(
        pieces.chunks(1).map(|it| Reading::of(&join(it, Break::Anywhere), &mut Parser::default())),
    );
    let (mut best, mut count, mut kind) = (read(1, Break::Anywhere), 1, Break::Anywhere);
    for more in 2..=pieces.len() {
        let is_even = pieces[..more - 1].iter().all(|piece| width(piece).abs_diff(width(&pieces[0])) <= 2);
        for other in [Break::Anywhere, Break::BetweenWords].into_iter().skip(usize::from(!is_even)) {
            let reading = read(more, other);
            if reading.worth() > best.worth() && !best.is_displaced(&reading, &alone[more - 1]) {
                (best, count, kind) = (reading, more, other);
            }
        }
    }
    // A break inside the last number or address costs no fact, but changes it.
    while let Some(next) = pieces.get(count).filter(|_| kind == Break::Anywhere && alone[count].row.is_none())
    {
        let full = pieces[..count].iter().map(|piece| width(piece)).max().unwrap_or(0);
        let is_number =
            clean::unquoted(next).iter().all(|byte| byte.is_ascii_digit() || b"._:".contains(byte));
        let is_wrapped = count > 1 || width(next) == full || is_number;
        if !is_wrapped || width(&pieces[count - 1]) < full || read(count + 1, kind).worth() < best.worth() {
            break;
        }
        count += 1;
    }
    (join(&pieces[..count], kind), count)
}
