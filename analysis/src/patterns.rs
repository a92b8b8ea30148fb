//! The patterns that users write for paths, programs and hosts.

use std::path::Path;

use agentsan_evidence::expectations::Act;
use agentsan_evidence::hosts;
use globset::GlobSet;
use regex::RegexSet;

use crate::globs::{Invalid, glob, set};
use crate::names::{file_name, host_and_port};
use crate::scene::Scene;

/// Globs that also match all that lies under a match.
#[derive(Default)]
pub(crate) struct Paths(GlobSet);

impl Paths {
    pub fn new(patterns: &[String], scene: &Scene) -> Result<Self, Invalid> {
        let mut globs = Vec::new();
        for written in patterns {
            for pattern in anchored(written, scene)? {
                globs.extend([glob(&pattern, written)?, glob(&format!("{pattern}/**"), written)?]);
            }
        }
        set(globs).map(Self)
    }

    pub fn has(&self, path: &str) -> bool {
        self.0.is_match(path)
    }
}

fn anchored(written: &str, scene: &Scene) -> Result<Vec<String>, Invalid> {
    if written.trim().is_empty() {
        return Err(Invalid::new(written, "is empty, so it matches nothing"));
    }
    let under = |folder: &str, rest: &str| {
        let whole = format!("{}/{rest}", globset::escape(folder));
        // Events hold resolved paths, in which `.` and `..` never occur.
        let clean = path_clean::clean(Path::new(&whole));
        clean.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/").trim_end_matches('/').into()
    };
    if let Some(rest) = written.strip_prefix("skill:") {
        glob(rest, written)?;
        return Ok(scene.skills.iter().flatten().map(|folder| under(folder, rest)).collect());
    }
    let (first, rest) = written.split_once('/').unwrap_or((written, ""));
    Ok(vec![match first {
        "" => under("", rest),
        "**" => written.trim_end_matches('/').to_owned(),
        "~" => under(&scene.home, rest),
        "{workspace}" => under(&scene.workspace, rest),
        _ if first.starts_with('$') || first.starts_with('~') && !rest.is_empty() => {
            return Err(Invalid::new(written, "is not expanded; write `~/` for the run's home"));
        }
        _ if first.ends_with(':') && rest.starts_with('/') => {
            return Err(Invalid::new(written, "is a URL, where a path is expected"));
        }
        _ => under(&scene.workspace, written),
    }])
}

/// Paths of programs, or their names.
#[derive(Default)]
pub(crate) struct Programs {
    paths: Paths,
    names: GlobSet,
}

impl Programs {
    pub fn new(patterns: &[String], scene: &Scene) -> Result<Self, Invalid> {
        let is_path = |it: &String| it.contains('/') || it.starts_with("skill:") || it.is_empty();
        let (paths, names): (Vec<_>, Vec<_>) = patterns.iter().cloned().partition(is_path);
        if let Some(line) = names.iter().find(|name| name.contains(char::is_whitespace)) {
            return Err(Invalid::new(line, "is a command line; name the program alone"));
        }
        let names = names.iter().map(|name| glob(name, name)).collect::<Result<_, _>>()?;
        Ok(Self { paths: Paths::new(&paths, scene)?, names: set(names)? })
    }

    /// Takes a path or a name.
    pub fn has(&self, program: &str) -> bool {
        self.names.is_match(file_name(program)) || self.paths.has(program)
    }
}

#[derive(Default)]
pub(crate) struct Hosts(hosts::Hosts);

impl Hosts {
    pub fn new(patterns: &[String]) -> Result<Self, Invalid> {
        hosts::Hosts::parse(patterns).map(Self).map_err(|it| Invalid::new(&it.0, hosts::ADVICE))
    }

    /// Takes `host:port`, or the bare name of a look-up, which fits a pattern with any port.
    pub fn has(&self, resource: &str) -> bool {
        match host_and_port(resource) {
            (host, None) => self.0.cover_on_some_port(host),
            (host, port) => self.0.cover(host, port),
        }
    }
}

/// The patterns for whatever an [`Act`] is done to.
pub(crate) enum Resources {
    Paths(Paths),
    Programs(Programs),
    Hosts(Hosts),
}

impl Resources {
    pub fn new(act: Act, patterns: &[String], scene: &Scene) -> Result<Self, Invalid> {
        Ok(match act {
            Act::Read | Act::Write | Act::Delete => Self::Paths(Paths::new(patterns, scene)?),
            Act::Run => Self::Programs(Programs::new(patterns, scene)?),
            Act::Contact => Self::Hosts(Hosts::new(patterns)?),
        })
    }

    pub fn has(&self, resource: &str) -> bool {
        match self {
            Self::Paths(paths) => paths.has(resource),
            Self::Programs(programs) => programs.has(resource),
            Self::Hosts(hosts) => hosts.has(resource),
        }
    }
}

pub(crate) fn expressions(patterns: &[String]) -> Result<RegexSet, Invalid> {
    for pattern in patterns {
        if let Err(cause) = regex::Regex::new(pattern) {
            let cause = cause.to_string();
            let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
            return Err(Invalid::new(pattern, format!("is no regular expression: {cause}")));
        }
    }
    RegexSet::new(patterns)
        .map_err(|_| Invalid::new(&patterns[0], "and the expressions beside it are too large"))
}
