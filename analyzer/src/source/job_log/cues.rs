//! Nearly all of a log is of no interest, so it is searched as a whole for the cues of the shapes.

use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

use super::shapes::{Meaning, SHAPES};

/// Where a line was wrapped, perhaps inside a quotation.
const BREAK: &str = r"(?:\r?\n[> ]*)?";
const SPACE: &str = r"(?:[\s>]|\xc2\xa0)+";
/// A colour's escape code or another control byte may split a cue.
const CONTROL: &str = r"[\x00-\x08\x0e-\x1f\x7f]|\\u001b";

pub static CUE: LazyLock<Regex> = LazyLock::new(|| compile(&any_cue()));
pub static CUE_OR_CONTROL: LazyLock<Regex> = LazyLock::new(|| compile(&format!("{}|{CONTROL}", any_cue())));

fn any_cue() -> String {
    let shapes = SHAPES.iter().filter(|shape| shape.meaning != Meaning::Nothing);
    let mut cues = Vec::from_iter(shapes.flat_map(|shape| shape.cues).map(|cue| cue.trim()));
    cues.sort_unstable();
    cues.dedup();
    let word = |word: &str| Vec::from_iter(word.bytes().map(|byte| format!(r"\x{byte:02x}"))).join(BREAK);
    Vec::from_iter(cues.into_iter().map(|cue| Vec::from_iter(cue.split(' ').map(word)).join(SPACE))).join("|")
}

fn compile(source: &str) -> Regex {
    // With the default, the states of so many cues do not fit, and the search falls back on a far slower engine.
    const CACHE_LEN: usize = 16 << 20;
    let mut builder = RegexBuilder::new(source);
    builder.unicode(false).case_insensitive(true).dfa_size_limit(CACHE_LEN);
    builder.build().expect("every byte of a cue is escaped")
}
