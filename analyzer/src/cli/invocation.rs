//! Joins the command line and the settings file, at the start and again on SIGHUP.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::Result;
use clap::parser::ValueSource;
use clap::{Arg, CommandFactory, FromArgMatches, Parser};

use super::command::{Cli, Command};
use crate::config;

/// The program's arguments, with the command always in second place.
pub struct Invocation(Vec<OsString>);

impl Invocation {
    pub fn new(arguments: impl IntoIterator<Item = OsString>) -> Self {
        let mut arguments: Vec<_> = arguments.into_iter().collect();
        arguments.resize(arguments.len().max(1), "rocemon".into());
        let is_flag_of_live = |first: &OsString| {
            first.as_encoded_bytes().starts_with(b"-")
                && !["-h", "--help", "-V", "--version"].iter().any(|own| first == own)
        };
        if arguments.get(1).is_none_or(is_flag_of_live) {
            arguments.insert(1, "live".into());
        }
        Self(arguments)
    }

    /// A usage error, and a request for help, come back as a [`clap::Error`].
    pub fn parse(&self) -> Result<Command> {
        let mut cli = Cli::command();
        let matches = cli.try_get_matches_from_mut(&self.0)?;
        let with_file = matches.subcommand().and_then(|(name, given)| {
            Some((cli.find_subcommand(name)?, given, given.try_get_one::<PathBuf>("config").ok()??))
        });
        let Some((command, given, path)) = with_file else {
            return Ok(Cli::from_arg_matches(&matches)?.command);
        };

        let is_given = |id: &str| given.value_source(id) == Some(ValueSource::CommandLine);
        // One file serves every command, so each takes the keys that it has a use for.
        let is_wanted = |setting: &config::Setting| {
            let flag = command.get_arguments().find(|flag| flag.get_long() == Some(&setting.key));
            // What `why` asks about has the names of the filters, but is no setting.
            let flag = flag.filter(|flag| flag.get_help_heading() != Some(super::why::QUESTION));
            flag.is_some_and(|flag| {
                let is_contradicted = setting.key == "no-socket" && is_given("socket");
                !is_given(flag.get_id().as_str()) && !is_contradicted
            })
        };
        let from_file = config::load(path, &settings())?.into_iter().filter(is_wanted);
        let mut arguments = self.0.clone();
        arguments.splice(2..2, from_file.flat_map(|setting| setting.flags));
        Ok(Cli::try_parse_from(arguments)?.command)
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
        Invocation::new(arguments).parse().unwrap().into_common().unwrap()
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
            let arguments = [&["rocemon", "--config", file.path().to_str().unwrap()], flags].concat();
            match Invocation::new(arguments.into_iter().map(OsString::from)).parse().unwrap() {
                Command::Live(live) => live.service.no_socket,
                _ => panic!("not live"),
            }
        };
        assert_eq!((makes_none(&[]), makes_none(&["--socket", "here"])), (true, false));
    }
}
