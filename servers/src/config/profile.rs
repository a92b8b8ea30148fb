//! A confined server's profile, as a file.

use std::path::{Component, Path, PathBuf};

use agentsan_evidence::confinement::{ANY, Profile, SOCKET};
use agentsan_evidence::hosts::Pattern;
use serde::Deserialize;
use serde_spanned::Spanned;

use super::document::{Error, read_with, versioned};
use super::mistake::{Mistake, require};

pub const VERSION: i64 = 1;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    #[serde(rename = "version")]
    _version: i64,
    package: Option<String>,
    roots: Roots,
    read: Vec<Spanned<String>>,
    write: Vec<Spanned<String>>,
    programs: Vec<Spanned<String>>,
    hosts: Vec<Spanned<String>>,
}

#[derive(Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Roots {
    Read,
    #[default]
    Write,
}

pub fn read(path: &Path) -> Result<Profile, Error> {
    read_with(path, |text, _| parse(text))
}

pub fn of_text(text: &str) -> Result<Profile, String> {
    parse(text).map_err(|mistake| mistake.problem)
}

/// For a line of a profile: quoted, and from `~` if it is in the home.
pub fn quoted(entry: &str) -> String {
    let home = etcetera::home_dir().ok().and_then(|it| it.canonicalize().ok());
    let within = home.and_then(|home| Path::new(entry).strip_prefix(home).ok());
    let entry = within.map_or(entry.to_owned(), |it| format!("~/{}", it.display()));
    // JSON's escapes are TOML's too, and keep it on one line.
    serde_json::Value::from(entry).to_string().replace('\u{7f}', "\\u007f")
}

fn parse(text: &str) -> Result<Profile, Mistake> {
    let written: Written = toml_edit::de::from_document(versioned(text, VERSION)?)
        .map_err(|cause| Mistake::within(cause.span(), cause.message()))?;
    Ok(Profile {
        package: written.package,
        writes_roots: written.roots == Roots::Write,
        read: written.read.iter().map(place).collect::<Result<_, _>>()?,
        write: written.write.iter().map(place).collect::<Result<_, _>>()?,
        programs: written.programs.iter().map(program).collect::<Result<_, _>>()?,
        hosts: written.hosts.iter().map(host).collect::<Result<_, _>>()?,
    })
}

fn place(entry: &Spanned<String>) -> Result<PathBuf, Mistake> {
    let path = Path::new(entry.as_ref());
    let in_home = path.strip_prefix("~").ok().zip(etcetera::home_dir().ok());
    let path = in_home.map_or(path.to_owned(), |(within, home)| home.join(within));
    let is_plain = path.has_root() && !path.components().any(|it| it == Component::ParentDir);
    require(is_plain, entry, "a path starts with `/` or `~/`, and has no `..`")?;
    require(!entry.as_ref().contains('*'), entry, "a path has no `*`: name the folder")?;
    Ok(path)
}

fn program(entry: &Spanned<String>) -> Result<String, Mistake> {
    let name = entry.as_ref();
    let is_name = !name.trim().is_empty() && !name.contains(['/', '*']);
    let problem = "a program is a name such as \"git\", an absolute path, or \"*\" for any";
    require(is_name || name == ANY || name.starts_with('/'), entry, problem)?;
    Ok(name.clone())
}

fn host(entry: &Spanned<String>) -> Result<String, Mistake> {
    let host = entry.as_ref();
    let is_host = Pattern::parse(host).is_ok();
    let is_socket = host.strip_prefix(SOCKET).is_some_and(|it| it.starts_with('/'));
    let problem = "a host is like \"example.com\", \"*.example.com:443\" or \"unix:/run/a.sock\", \
                   or \"*\" for any public one";
    require(is_host || is_socket, entry, problem)?;
    Ok(host.clone())
}
