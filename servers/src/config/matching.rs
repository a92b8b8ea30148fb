//! Finds the tables that are about a live server. Its name is the user's to choose, so a table may
//! also go by what the server is: its package, its command or its URL.

use std::cell::LazyCell;
use std::path::Path;

use agentsan_evidence::hosts::is_local;
use url::Url;

use super::settings::{Config, Server};
use crate::package;

/// A live server, as the proxy's command line gives it.
#[derive(Clone, Copy)]
pub struct Live<'a> {
    pub name: &'a str,
    /// Empty for a remote server.
    pub command: &'a [String],
    /// Where the command starts.
    pub folder: &'a Path,
    pub url: Option<&'a Url>,
}

/// How surely a table is about a server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fit {
    /// Enough for what the table forbids, and not for what it permits.
    Possible,
    Certain,
}

/// What a table says that its server is.
enum Mark {
    Package(String),
    Url(Url),
    Command(Vec<String>),
}

impl Config {
    /// Each named table that may be about `live`.
    pub(super) fn tables_for(&self, live: Live) -> Vec<(&Server, Fit)> {
        // This looks at the disk, and most files have no table that needs it.
        let packages = LazyCell::new(|| match live.command {
            [] => Vec::new(),
            command => {
                [package::name, package::lasting_name].map(|it| it(command, live.folder)).into()
            }
        });
        let words = || live.command.iter().flat_map(|word| word.split([' ', '\'', '"', '=']));
        let fit_of = |mark: &Mark| match mark {
            Mark::Command(command) => (command == live.command).then_some(Fit::Certain),
            Mark::Package(name) if packages.iter().any(|it| plain(it) == plain(name)) => {
                Some(Fit::Certain)
            }
            // Behind a launcher that we don't know, such as `env` or `cmd /c`.
            Mark::Package(name) => words().any(|it| spells(it, name)).then_some(Fit::Possible),
            Mark::Url(wanted) => match live.url {
                Some(url) => url_fit(wanted, url),
                // A local bridge to the remote server.
                None => words()
                    .find_map(|word| url_fit(wanted, &Url::parse(word).ok()?))
                    .map(|_| Fit::Possible),
            },
        };
        let fitting = self.servers.iter().filter_map(|(name, table)| {
            let marks = marks_of(name, table);
            let by_name = if marks.is_empty() { Fit::Certain } else { Fit::Possible };
            let by_name = (name == live.name).then_some(by_name);
            Some((table, marks.iter().filter_map(fit_of).chain(by_name).max()?))
        });
        fitting.collect()
    }

    /// Why this file, the system's, does not let `live` run.
    pub fn objection_to(&self, live: Live, is_confined: bool) -> Option<String> {
        let file = Self::system_path();
        let file = file.display();
        if let Some(listed) = &self.require.servers {
            let servers = listed.iter().map(|name| (name.clone(), Server::default())).collect();
            let list = Self { servers, ..Self::default() };
            if list.tables_for(live).iter().all(|(_, fit)| *fit != Fit::Certain) {
                return Some(format!("it is not among the servers that {file} permits"));
            }
        }
        (self.require.confinement && !is_confined && live.url.is_none())
            .then(|| format!("{file} requires confinement; run `agentsan wrap`"))
    }

    /// The tables that can be about a server of any name.
    pub fn tables_for_any_name(&self) -> impl Iterator<Item = (&String, &Server)> {
        self.servers.iter().filter(|(name, table)| !marks_of(name, table).is_empty())
    }
}

fn marks_of(name: &str, table: &Server) -> Vec<Mark> {
    let urls = [Some(name), table.url.as_deref()].into_iter().flatten();
    let urls = urls.filter_map(|it| Url::parse(it).ok().filter(Url::has_host));
    let mut marks = Vec::from_iter(urls.map(Mark::Url));
    if marks.is_empty() && name.contains(':') {
        marks.push(Mark::Package(name.to_owned()));
    }
    if !table.command.is_empty() {
        let package = package::lasting_name(&table.command, &table.folder);
        // A bare program, such as `docker`, starts many servers.
        if package.strip_prefix("file:").is_none_or(|file| Path::new(file).is_absolute()) {
            marks.push(Mark::Package(package));
        }
        marks.push(Mark::Command(table.command.clone()));
    }
    marks
}

/// `KIND:NAME` without its version, and in one spelling.
fn plain(package: &str) -> String {
    let (kind, name) = package.split_once(':').unwrap_or_default();
    if kind == "file" {
        return package.to_owned();
    }
    let ends = |it: char| "@=<>~![".contains(it) || kind == "oci" && it == ':';
    // A scope starts with `@`, and a registry's host may have a port.
    let start = name.rfind('/').unwrap_or(0);
    let name = name[start..].find(ends).map_or(name, |end| &name[..start + end]).to_lowercase();
    format!("{kind}:{}", if kind == "pypi" { name.replace(['_', '.'], "-") } else { name })
}

fn spells(word: &str, package: &str) -> bool {
    let (kind, _) = package.split_once(':').unwrap_or_default();
    let word = word.strip_prefix(&format!("{kind}:")).unwrap_or(word);
    plain(&format!("{kind}:{word}")) == plain(package)
}

/// `wanted` covers the paths below its own. A query or a password doesn't make another server.
fn url_fit(wanted: &Url, url: &Url) -> Option<Fit> {
    let host = |url: &Url| match url.host_str().unwrap_or_default().trim_end_matches('.') {
        host if is_local(host) => "localhost".to_owned(),
        host => host.to_owned(),
    };
    if host(wanted) != host(url) || wanted.port() != url.port() {
        return None;
    }
    let is_below = |path: &str, wanted: &str| Path::new(path).starts_with(wanted);
    if is_below(url.path(), wanted.path()) && wanted.scheme() == url.scheme() {
        return Some(Fit::Certain);
    }
    // The host may read these as the same path.
    let is_respelled = url.path().contains('%')
        || is_below(&url.path().to_lowercase(), &wanted.path().to_lowercase());
    is_respelled.then_some(Fit::Possible)
}
