//! Joins the command line and the settings file, at the start and again on SIGHUP.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use clap::parser::ValueSource;
use clap::{Arg, CommandFactory, FromArgMatches, Parser};

use super::command::Cli;
use super::flags::QUESTION;
use crate::config;

/// The program's arguments, with the command always in second place.
#[derive(Clone)]
pub struct Invocation(Vec<OsString>);

impl Invocation {
    pub fn new(arguments: impl IntoIterator<Item = OsString>) -> Self {
        let mut arguments: Vec<_> = arguments.into_iter().collect();
        arguments.resize(arguments.len().max(1), "rocemon".into());
        let is_flag_of_live = |first: &OsString| {
            first.as_encoded_bytes().starts_with(b"-")
                && !["-h", "--help", "-V", "--version"].iter().any(|own| first == own)
        };
        let is_verbose = |flag: &str| {
            flag == "--verbose"
                || flag.strip_prefix("-v").is_some_and(|rest| rest.bytes().all(|it| it == b'v'))
        };
        let command =
            1 + arguments[1..].iter().take_while(|flag| flag.to_str().is_some_and(is_verbose)).count();
        if arguments.get(command).is_none_or(is_flag_of_live) {
            arguments.insert(1, "live".into());
        } else {
            arguments[1..=command].rotate_right(1);
        }
        Self(arguments)
    }

    pub fn is_replay(&self) -> bool {
        self.0[1] == "replay"
    }

    /// A usage error, and a request for help, come back as a [`clap::Error`].
    pub fn parse(&self) -> Result<Cli> {
        let mut cli = Cli::command();
        let matches = cli.try_get_matches_from_mut(&self.0)?;
        let with_file = matches.subcommand().and_then(|(name, given)| {
            Some((cli.find_subcommand(name)?, given, given.try_get_one::<PathBuf>("config").ok()??))
        });
        let Some((command, given, path)) = with_file else {
            return Ok(Cli::from_arg_matches(&matches)?);
        };

        let is_given = |id: &str| given.value_source(id) == Some(ValueSource::CommandLine);
        // One file serves every command, so each takes the keys that it has a use for.
        let is_wanted = |setting: &config::Setting| {
            let flag = command.get_arguments().find(|flag| flag.get_long() == Some(&setting.key));
            let flag = flag.filter(|flag| flag.get_help_heading() != Some(QUESTION));
            flag.is_some_and(|flag| {
                let is_contradicted = setting.key == "no-socket" && is_given("socket")
                    || setting.key == "no-store" && is_given("store");
                // The `live` that the file was written for may be using these.
                let is_taken =
                    self.is_replay() && ["metrics", "socket", "store", "collector"].contains(&&*setting.key);
                // The report of a span must not page again what the running `fleet` has paged.
                let is_report = command.get_name() == "fleet" && (is_given("from") || is_given("until"));
                let is_of_a_service = ["metrics", "socket"].contains(&&*setting.key)
                    || flag.get_help_heading() == Some("Alerts");
                !(is_given(flag.get_id().as_str())
                    || is_contradicted
                    || is_taken
                    || is_report && is_of_a_service)
            })
        };
        let from_file = config::load(path, &settings())?.into_iter().filter(is_wanted);
        let mut arguments = self.0.clone();
        arguments.splice(2..2, from_file.flat_map(|setting| setting.flags));
        Ok(Cli::try_parse_from(arguments)?)
    }
}

/// The flags that a settings file can hold.
pub fn settings() -> Vec<Arg> {
    let cli = Cli::command();
    let commands = ["live", "replay"].into_iter().filter_map(|name| cli.find_subcommand(name));
    let flags = commands.flat_map(clap::Command::get_arguments);
    flags.filter(|flag| flag.get_long().is_some_and(|name| name != "config")).cloned().collect()
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::cli::flags::Common;
    use crate::model::Kind;
    use crate::source::AnalysisOptions;

    fn common(arguments: &[&str]) -> Common {
        let arguments = ["rocemon"].iter().chain(arguments).map(OsString::from);
        Invocation::new(arguments).parse().unwrap().command.into_common().unwrap()
    }

    #[test]
    fn the_definition_is_sound_and_its_defaults_are_the_engines() {
        Cli::command().debug_assert();
        let options = common(&[]).analysis_options().unwrap();
        assert_eq!(format!("{options:?}"), format!("{:?}", AnalysisOptions::default()));
    }

    #[test]
    fn flags_win_and_each_command_takes_its_own_keys() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let text =
            "interface = 'eth1'\nicrc = true\nport = 5000\ngap-wait = '2s'\nalert-on = ['loss', 'stall']";
        std::fs::write(&file, text).unwrap();
        for command in [&["live"][..], &["replay", "a.pcap"], &["demo"], &[]] {
            let flags = ["--config", file.path().to_str().unwrap(), "--port", "4791", "--alert-on", "rnr"];
            let common = common(&[command, &flags].concat());
            assert_eq!((common.analysis.port, common.analysis.gap_wait), (4791, Duration::from_secs(2)));
            assert_eq!(common.alerts.alert_on, [Kind::Rnr]);
        }
    }

    #[test]
    fn a_socket_that_a_flag_names_is_made_whatever_the_file_says() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "no-socket = true").unwrap();
        let makes_none = |flags: &[&str]| {
            common(&[&["--config", file.path().to_str().unwrap()], flags].concat()).servers.no_socket
        };
        assert_eq!((makes_none(&[]), makes_none(&["--socket", "here"])), (true, false));
    }

    #[test]
    fn replay_leaves_the_addresses_in_a_settings_file_to_live() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, "metrics = 9791\nsocket = 'here'").unwrap();
        for (command, takes_them) in [(&["live"][..], true), (&["replay", "-"], false)] {
            let servers = common(&[command, &["--config", file.path().to_str().unwrap()]].concat()).servers;
            assert_eq!([servers.metrics.is_some(), servers.socket.is_some()], [takes_them; 2]);
        }
    }

    #[test]
    fn verbose_may_come_before_or_after_the_command() {
        for (line, count) in
            [("-v", 1), ("-vv -i eth1", 2), ("-v --verbose replay a", 2), ("devices -vvv", 3)]
        {
            let arguments = ["rocemon"].into_iter().chain(line.split(' ')).map(OsString::from);
            assert_eq!(Invocation::new(arguments).parse().unwrap().verbose, count, "{line}");
        }
    }
}
