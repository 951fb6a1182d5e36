//! The settings file. Its keys are the long flags, so one definition serves both and they cannot drift apart.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::error::ContextKind;
use clap::{Arg, ArgAction, Command, ValueHint};
use toml::de::{DeTable, DeValue};

use crate::names::WorkerRules;
use crate::text::{saved, toml_size};

const MAX_TOKENS: usize = 100_000;

/// One key of the file, as the flags it stands for.
#[derive(Debug, PartialEq)]
pub struct Setting {
    pub key: String,
    pub flags: Vec<OsString>,
}

/// Reads and checks a file whose keys may be any of `known`.
pub fn load(path: &Path, known: &[Arg]) -> Result<Vec<Setting>> {
    let folder = path.parent().unwrap_or(Path::new(""));
    parse(&saved::read(path)?, folder, known).map_err(|error| anyhow!("{}, {error:#}", path.display()))
}

/// Relative paths start from `folder`. Errors name the line and never quote it: it may hold a secret.
pub fn parse(text: &str, folder: &Path, known: &[Arg]) -> Result<Vec<Setting>> {
    toml_size::check(text, 1, MAX_TOKENS)?;
    let line = |offset| format!("line {}", saved::line_at(text, offset));
    let table = DeTable::parse(text).map_err(|error| {
        anyhow!("{}: {}", line(error.span().map_or(0, |span| span.start)), error.message())
    })?;
    let mut entries: Vec<_> = table.get_ref().iter().collect();
    entries.sort_by_key(|(key, _)| key.span().start);

    let mut settings: Vec<Setting> = Vec::new();
    for (key, value) in entries {
        let place = || line(key.span().start);
        let setting = setting(key.get_ref(), value.get_ref(), folder, known).with_context(place)?;
        let is_new = settings.iter().all(|earlier| earlier.key != setting.key);
        ensure!(is_new, "{}: `{}` is set twice", place(), setting.key);
        settings.push(setting);
    }
    Ok(settings)
}

fn setting(key: &str, value: &DeValue<'_>, folder: &Path, known: &[Arg]) -> Result<Setting> {
    ensure!(!value.is_table(), "[{key}] is a section, and this file has none; put every key at the top");
    let name = key.replace('_', "-");
    let is_named = |flag: &&Arg| {
        flag.get_long() == Some(&name) || flag.get_all_aliases().is_some_and(|all| all.contains(&&*name))
    };
    let flag = known.iter().find(is_named).ok_or_else(|| unknown(key, known))?;
    let key = flag.get_long().unwrap_or_default().to_owned();

    let items = match (flag.get_action(), value) {
        (ArgAction::SetTrue, DeValue::Boolean(on)) => {
            let flags = on.then(|| format!("--{key}").into()).into_iter().collect();
            return Ok(Setting { key, flags });
        }
        (ArgAction::SetTrue, _) => bail!("`{key}` is true or false, with no quotes"),
        (ArgAction::Append, DeValue::Array(items)) => items.iter().map(|item| item.get_ref()).collect(),
        (_, single) => vec![single],
    };
    let flags = items.into_iter().map(|item| {
        let text = as_text(item).with_context(|| format!("`{key}` cannot be this {}", item.type_str()))?;
        let mut argument = OsString::from(format!("--{key}="));
        argument.push(rebased(flag, &text, folder));
        check(flag, &argument).with_context(|| format!("`{key}`"))?;
        Ok(argument)
    });
    Ok(Setting { flags: flags.collect::<Result<_>>()?, key })
}

fn unknown(key: &str, known: &[Arg]) -> anyhow::Error {
    let likeness = |name: &str| strsim::jaro_winkler(name, &key.to_lowercase().replace('_', "-"));
    let nearest = known.iter().filter_map(Arg::get_long).max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    anyhow!("unknown key `{key}`; the nearest is `{}`", nearest.unwrap_or_default())
}

fn as_text(value: &DeValue<'_>) -> Option<String> {
    match value {
        DeValue::String(text) => Some(text.to_string()),
        DeValue::Integer(number) => {
            Some(i128::from_str_radix(number.as_str(), number.radix()).ok()?.to_string())
        }
        DeValue::Float(number) => Some(number.as_str().to_owned()),
        DeValue::Datetime(time) => Some(time.to_string()),
        DeValue::Boolean(_) | DeValue::Array(_) | DeValue::Table(_) => None,
    }
}

/// `value`, with the path in it, if there is one, made to start from `folder`.
fn rebased(flag: &Arg, value: &str, folder: &Path) -> OsString {
    // As on the command line, a tap's `NAME=FILE` is a plain path if there is such a file.
    let is_named_tap = flag.get_long() == Some("tap") && !folder.join(value).exists();
    let path_at = value.find('=').filter(|_| is_named_tap).map_or(0, |at| at + 1);
    let (name, path) = value.split_at(path_at);
    let mut rebased = OsString::from(name);
    if names_a_file(flag, path) {
        rebased.push(folder.join(path));
    } else {
        rebased.push(path);
    }
    rebased
}

fn names_a_file(flag: &Arg, value: &str) -> bool {
    let is_url = flag.get_long() == Some("store") && value.contains("://");
    let is_keyword =
        value == "-" || flag.get_long() == Some("workers") && WorkerRules::file_of(value).is_none();
    matches!(flag.get_value_hint(), ValueHint::FilePath | ValueHint::DirPath | ValueHint::AnyPath)
        && !is_keyword
        && !is_url
}

/// Puts one value through its flag's own parser.
fn check(flag: &Arg, argument: &OsString) -> Result<()> {
    let alone = Command::new("setting").no_binary_name(true).arg(flag.clone());
    let Err(error) = alone.try_get_matches_from([argument]) else { return Ok(()) };
    let value = error.get(ContextKind::InvalidValue).map(ToString::to_string).unwrap_or_default();
    match (std::error::Error::source(&error), error.get(ContextKind::ValidValue)) {
        (Some(cause), _) => bail!("{value:?} will not do: {cause}"),
        (None, Some(valid)) if !valid.to_string().is_empty() => bail!("{value:?} is not one of {valid}"),
        _ => bail!("it needs a value"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flags_of(text: &str) -> Result<Vec<OsString>, String> {
        let settings = parse(text, Path::new("/etc/rocemon"), &crate::cli::settings());
        Ok(settings.map_err(|error| format!("{error:#}"))?.into_iter().flat_map(|each| each.flags).collect())
    }

    #[test]
    fn keys_become_flags() {
        let text = "interfaces = ['a', 'b']\nwait = true\nconsume = false\nmax_flows = 200_000\nqpn = 0x3e\n\
                    workers = 'names.toml'\nevents = '-'\non-alert = '--x \"$y\"'";
        let expected = [
            "--interface=a",
            "--interface=b",
            "--wait",
            "--max-flows=200000",
            "--qpn=62",
            "--workers=/etc/rocemon/names.toml",
            "--events=-",
            "--on-alert=--x \"$y\"",
        ];
        assert_eq!(flags_of(text).unwrap(), expected);
        assert_eq!(flags_of("workers = 'switchml'").unwrap(), ["--workers=switchml"]);
    }

    #[test]
    fn the_folder_goes_before_a_taps_files_and_not_its_name() {
        let expected = ["--tap=leaf=/etc/rocemon/a.pcap", "--tap=/etc/rocemon/b.pcap", "--tap=spine=/c.pcap"];
        assert_eq!(flags_of("tap = ['leaf=a.pcap', 'b.pcap', 'spine=/c.pcap']").unwrap(), expected);
    }

    #[test]
    fn each_mistake_is_named_with_its_line() {
        let mistakes = [
            ("wait = true\n\non-alret = 'x'", "line 3: unknown key `on-alret`; the nearest is `on-alert`"),
            ("\n[alerts]\non-alert = 'x'", "line 2: [alerts] is a section"),
            ("wait = 'yes'", "line 1: `wait` is true or false"),
            ("\nalert-on = ['loss', 'los']", "line 2: `alert-on`: \"los\" is not one of loss, reorder"),
            ("gap-wait = 'soon'", "line 1: `gap-wait`: \"soon\" will not do: expected a length of time"),
            ("port = [1, 2]", "line 1: `port` cannot be this array"),
            ("gap-wait = 1\ngap_wait = 2", "line 2: `gap-wait` is set twice"),
            ("events = ", "line 1: "),
        ];
        for (text, expected) in mistakes {
            let error = flags_of(text).unwrap_err();
            assert!(error.starts_with(expected), "{error}");
        }
    }

    #[test]
    fn a_syntax_error_does_not_repeat_the_secret() {
        let error = flags_of("webhook = https://hooks.example/SECRET").unwrap_err();
        assert!(error.starts_with("line 1") && !error.contains("SECRET"), "{error}");
    }
}
