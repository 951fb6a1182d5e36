//! The manual page and the completion scripts, made from the same definition as `--help`.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;
use clap_mangen::Man;

use super::command::Cli;
use super::output;

/// One page, with a section for each command.
pub fn man_page() -> Result<ExitCode> {
    let cli = Cli::command().disable_help_subcommand(true);
    output::to_stdout(|out| {
        let page = Man::new(cli.clone());
        page.render_title(out)?;
        page.render_name_section(out)?;
        page.render_synopsis_section(out)?;
        page.render_description_section(out)?;
        verbatim(&cli, out)?;
        page.render_options_section(out)?;
        cli.get_subcommands().try_for_each(|command| section(command, out))
    })?;
    Ok(ExitCode::SUCCESS)
}

fn section(command: &clap::Command, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, ".SH \"ROCEMON {}\"", command.get_name().to_uppercase())?;
    let page =
        Man::new(command.clone().bin_name(format!("rocemon {}", command.get_name())).disable_help_flag(true));
    let mut parts = Vec::new();
    page.render_description_section(&mut parts)?;
    page.render_options_section(&mut parts)?;
    // What would be the sections of a page of its own are subsections here.
    for line in String::from_utf8_lossy(&parts).lines().filter(|&line| line != ".SH DESCRIPTION") {
        match line.strip_prefix(".SH") {
            Some(heading) => writeln!(out, ".SS{heading}")?,
            None => writeln!(out, "{line}")?,
        }
    }
    verbatim(command, out)
}

/// The examples, with their lines and spacing kept.
fn verbatim(command: &clap::Command, out: &mut dyn Write) -> io::Result<()> {
    let Some(text) = command.get_after_help() else { return Ok(()) };
    writeln!(out, ".PP\n.nf")?;
    for line in text.to_string().lines() {
        writeln!(out, "\\&{}", line.replace('\\', "\\e").replace('-', "\\-").replace('\'', "\\(aq"))?;
    }
    writeln!(out, ".fi")
}

pub fn completions(shell: clap_complete::Shell) -> Result<ExitCode> {
    // The generator panics on a closed pipe, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "rocemon", &mut script);
    output::to_stdout(|out| out.write_all(&script))?;
    Ok(ExitCode::SUCCESS)
}
