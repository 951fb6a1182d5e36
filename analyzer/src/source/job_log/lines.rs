//! Finds the lines that have a cue, each with the rest of it if it was wrapped.

use memchr::{memchr_iter, memchr2, memrchr2};

use super::cues::{CUE, CUE_OR_CONTROL};
use super::{clean, wrapping};

pub struct Line {
    pub text: Vec<u8>,
    /// How many newlines come before it.
    pub newlines: u64,
    /// It follows a carriage return, as a progress bar does.
    pub is_redrawn: bool,
}

/// `text` is whole lines. A progress bar's `\r` ends a line too.
pub fn for_each_with_cue(text: &[u8], mut take: impl FnMut(Line)) {
    let (mut done, mut counted, mut newlines) = (0, 0, 0);
    while let Some(cue) = CUE_OR_CONTROL.find_at(text, done) {
        let own = start_of_line(text, cue.start());
        let (starts, pieces) = pieces_around(text, own, done);
        // The cue's own line is read, and what it needs of those after it. Most coloured lines have no cue.
        let mut next = if CUE.is_match(&pieces.join(&b'\n')) { 0 } else { pieces.len() };
        while next < pieces.len() && starts[next] <= own {
            let (line, count) = wrapping::first_line(&pieces[next..]);
            newlines += memchr_iter(b'\n', &text[counted..starts[next]]).count() as u64;
            counted = starts[next];
            take(Line { text: line, newlines, is_redrawn: text[..counted].ends_with(b"\r") });
            next += count;
        }
        done = end_of_line(text, starts[next - 1]);
    }
}

/// Where to cut `text`, which is whole lines and not the end of its file, so as not to cut a wrapped line.
pub fn end_of_unwrapped(text: &[u8]) -> usize {
    let lines = text.strip_suffix(b"\n").unwrap_or(text);
    let last = start_of_line(text, lines.strip_suffix(b"\r").unwrap_or(lines).len());
    let start = pieces_around(text, last, 0).0[0];
    // The carriage return stays with the bar that follows it.
    let start = start - usize::from(text[..start].ends_with(b"\r"));
    if start > text.len() / 2 { start } else { text.len() }
}

fn start_of_line(text: &[u8], at: usize) -> usize {
    memrchr2(b'\n', b'\r', &text[..at]).map_or(0, |before| before + 1)
}

fn end_of_line(text: &[u8], at: usize) -> usize {
    memchr2(b'\n', b'\r', &text[at..]).map_or(text.len(), |length| at + length)
}

/// The line at `own` and its neighbours from `floor` on that may be one line with it: where each starts, and its text.
fn pieces_around(text: &[u8], own: usize, floor: usize) -> (Vec<usize>, Vec<Vec<u8>>) {
    let visible = |start| clean::visible(&text[start..end_of_line(text, start)]);
    let (mut starts, mut pieces) = (vec![own], vec![visible(own)]);
    while pieces.len() < wrapping::MAX_PIECES
        && let Some(before) = text[..starts[0]].strip_suffix(b"\n").filter(|before| before.len() > floor)
    {
        let start = start_of_line(text, before.strip_suffix(b"\r").unwrap_or(before).len());
        let Some(piece) = (start >= floor).then(|| visible(start)) else { break };
        if !wrapping::may_continue(&piece, &pieces[0]) {
            break;
        }
        starts.insert(0, start);
        pieces.insert(0, piece);
    }
    let mut last = own;
    for _ in 1..wrapping::MAX_PIECES {
        let rest = &text[end_of_line(text, last)..];
        let Some(after) = rest.strip_prefix(b"\n").or_else(|| rest.strip_prefix(b"\r\n")) else { break };
        last = text.len() - after.len();
        let piece = visible(last);
        if !wrapping::may_continue(&pieces[pieces.len() - 1], &piece) {
            break;
        }
        starts.push(last);
        pieces.push(piece);
    }
    (starts, pieces)
}
