//! Reading what the three commands print.

use std::process::Command;

use rocemon_testkit::process::{Ended, rocemon};
use serde_json::Value;

pub struct Output {
    pub status: i32,
    pub json: Value,
    pub stderr: String,
}

/// `rocemon WORDS --format json`
pub fn command(words: &str) -> Command {
    let mut command = rocemon();
    command.args(words.split_whitespace()).args(["--format", "json"]);
    command
}

impl Output {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Ended { status: output.status, stdout, stderr }.into()
    }

    /// The entries of a top-level list whose `key` is `value`.
    pub fn all(&self, list: &str, key: &str, value: &str) -> Vec<&Value> {
        let entries = self.json[list].as_array().unwrap_or_else(|| panic!("no {list}: {}", self.stderr));
        entries.iter().filter(|entry| entry[key] == value).collect()
    }

    pub fn one(&self, list: &str, key: &str, value: &str) -> &Value {
        let [entry] = self.all(list, key, value)[..] else { panic!("not one {value} in {:#}", self.json) };
        entry
    }

    pub fn finding(&self, check: &str) -> &Value {
        self.one("findings", "check", check)
    }

    pub fn item(&self, check: &str) -> &Value {
        self.one("checks", "check", check)
    }

    /// Those of one check, joined by spaces.
    pub fn verdicts(&self, check: &str) -> String {
        let items = self.all("checks", "check", check);
        items.iter().map(|item| item["verdict"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    }
}

impl From<Ended> for Output {
    fn from(ended: Ended) -> Self {
        let json =
            if ended.stdout.is_empty() { Value::Null } else { serde_json::from_str(&ended.stdout).unwrap() };
        Self { status: ended.status.code().unwrap(), json, stderr: ended.stderr }
    }
}

#[track_caller]
pub fn assert_says(text: &Value, part: &str) {
    assert!(text.as_str().is_some_and(|text| text.contains(part)), "{text} lacks {part:?}");
}
