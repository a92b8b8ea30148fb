//! `agentsan generate`: the files that shells, `man`, editors and AppArmor read.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Command, ValueEnum};
use clap_complete::Shell;
use clap_mangen::Man;

use crate::exit::{self, Failure};

#[derive(Clone, Copy, ValueEnum)]
pub enum File {
    /// Completions for Bash
    Bash,
    /// Completions for Zsh
    Zsh,
    /// Completions for fish
    Fish,
    /// Completions for PowerShell
    Powershell,
    /// The man page
    Man,
    /// The JSON Schema of agentsan.toml
    Schema,
    /// An AppArmor profile that lets this program, where it is now, build its sandbox
    Apparmor,
}

pub fn run(file: File, command: Command) -> Result<ExitCode, Failure> {
    let mut bytes = Vec::new();
    let mut command = without_hidden(&command);
    let mut complete = |shell| clap_complete::generate(shell, &mut command, "agentsan", &mut bytes);
    match file {
        File::Bash => complete(Shell::Bash),
        File::Zsh => complete(Shell::Zsh),
        File::Fish => complete(Shell::Fish),
        File::Powershell => complete(Shell::PowerShell),
        File::Man => man_page(command, &mut bytes).map_err(Failure::unable)?,
        File::Schema => bytes.extend(include_bytes!("../packaging/agentsan.schema.json")),
        File::Apparmor => bytes.extend(apparmor_profile().map_err(Failure::unable)?.bytes()),
    }
    exit::print(&*String::from_utf8_lossy(&bytes))?;
    Ok(ExitCode::SUCCESS)
}

fn apparmor_profile() -> io::Result<String> {
    let program = std::env::current_exe()?;
    // AppArmor reads a path as a pattern, and root will load this one.
    let is_plain = |c: char| c.is_alphanumeric() || " /._-+@~:".contains(c);
    let path = program.to_str().filter(|path| path.chars().all(is_plain)).ok_or_else(|| {
        io::Error::other(format!("AppArmor would misread {program:?}; move it to a plainer path"))
    })?;
    Ok(include_str!("../packaging/apparmor.profile").replace("PROGRAM", path))
}

/// clap_complete would offer the commands that only agentsan itself starts.
fn without_hidden(command: &Command) -> Command {
    Command::new("agentsan")
        .version(env!("CARGO_PKG_VERSION"))
        .about(command.get_about().cloned().unwrap_or_default())
        .disable_help_subcommand(true)
        .subcommand_required(true)
        .args(command.get_arguments())
        .subcommands(command.get_subcommands().filter(|command| !command.is_hide_set()))
}

/// One page with a section for each command, so that one file installs it all.
fn man_page(mut command: Command, page: &mut Vec<u8>) -> io::Result<()> {
    command.build();
    let man = Man::new(command.clone());
    man.render_title(page)?;
    man.render_name_section(page)?;
    man.render_synopsis_section(page)?;
    man.render_options_section(page)?;
    for command in command.get_subcommands() {
        let (man, mut section) = (Man::new(command.clone()), Vec::new());
        man.render_synopsis_section(&mut section)?;
        man.render_description_section(&mut section)?;
        man.render_options_section(&mut section)?;
        writeln!(page, ".SH \"AGENTSAN {}\"", command.get_name().to_uppercase())?;
        for line in String::from_utf8_lossy(&section).lines() {
            match line {
                ".SH DESCRIPTION" => writeln!(page, ".PP")?,
                _ if line.starts_with(".SH ") => {}
                _ => writeln!(page, "{line}")?,
            }
        }
    }
    page.write_all(include_bytes!("../packaging/man-ending.roff"))
}
