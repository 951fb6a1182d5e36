//! Undoes what terminals, log collectors, mail programs and chat programs do to a line.

use super::pattern::Pattern;

/// Markdown's, Slack's, Jira's and HTML's, and the address that a mail program adds after the text.
static LINK: Pattern = Pattern::new(
    r"(?x) \[ (?<a>[^\[\]]+) \] \( (?:https?|mailto): [^\ )]* \)
    | < (?:https?|mailto): [^\ |>]* \| (?<b>[^>]+) >
    | \[ (?<c>[^\[\]|]+) \| (?:https?|mailto): [^\ \]]* \]
    | <a\ href=[^>]*> (?<d>[^<]*) </a>
    | \ ? < (?:https?|mailto): [^\ |>]* >",
);
static ESCAPED: Pattern = Pattern::new(r"\\([\[\]<>_*])");

/// Docker and log collectors wrap each line in a JSON object.
pub fn unwrap_json(line: &[u8]) -> Option<String> {
    let object: serde_json::Map<_, _> =
        serde_json::from_slice(line.starts_with(b"{").then_some(line)?).ok()?;
    let field = |names: &[&str]| names.iter().find_map(|name| object.get(*name)?.as_str());
    let time = field(&["time", "timestamp", "@timestamp"]).unwrap_or_default();
    Some(format!("{time} {}", field(&["log", "message", "msg", "textPayload", "MESSAGE"])?))
}

/// The line as a terminal shows it.
pub fn visible(line: &[u8]) -> Vec<u8> {
    let unwrapped = unwrap_json(line);
    let line = unwrapped.as_ref().map_or(line, String::as_bytes);
    if !line.iter().any(u8::is_ascii_control) {
        return line.to_vec();
    }
    // A run of zeros stands for lost text, and backspaces erase a progress bar, so what follows either is a new word.
    let runs = line.chunk_by(|a, b| a == b && matches!(a, 0 | 8));
    let spaced = Vec::from_iter(runs.map(|run| if run.len() > 1 { b' ' } else { run[0] }));
    anstream::adapter::strip_bytes(&spaced).into_vec()
}

/// Without the marks with which a mail program quotes it.
pub fn unquoted(mut line: &[u8]) -> &[u8] {
    while line.starts_with(b"> ") || line.starts_with(b">>") {
        line = line[1..].strip_prefix(b" ").unwrap_or(&line[1..]);
    }
    line
}

/// With links reduced to their text, and white space to single spaces.
pub fn plain(line: &[u8]) -> Vec<u8> {
    let line = LINK.regex().replace_all(line, b"$a$b$c$d");
    let line = ESCAPED.regex().replace_all(&line, b"$1");
    let mut text = String::from_utf8_lossy(&line).into_owned();
    if text.contains('&') {
        text = text.replace("&lt;", "<").replace("&gt;", ">");
    }
    Vec::from_iter(text.split_whitespace()).join(" ").into_bytes()
}
