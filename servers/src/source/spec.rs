//! Reads where a package comes from.

use std::fmt;
use std::path::{Path, PathBuf};

use agentsan_evidence::text::clipped;
use serde::Serialize;
use serde_json::Value;

use super::archive::{self, is_archive};
use super::names::{Ecosystem, is_name, is_npm_name, only, python_name};
use super::repository::Repository;
use crate::text_file;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Source {
    pub ecosystem: Ecosystem,
    pub name: String,
    /// As in `name[these]`, with the brackets.
    pub extras: String,
    pub origin: Origin,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Origin {
    /// A version, a range or a tag, as that registry spells it. Empty for the latest.
    Registry(String),
    Git(Repository),
    Archive(PathBuf),
    Folder(PathBuf),
}

impl Source {
    /// `None` unless `text` starts with `npm:`, `pypi:` or `git+`.
    pub fn prefixed(text: &str) -> Option<Result<Self, String>> {
        if let Some(source) = Self::in_git(Ecosystem::Pypi, text) {
            return Some(source);
        }
        let (prefix, rest) = text.split_once(':')?;
        let mut known = [Ecosystem::Npm, Ecosystem::Pypi].into_iter();
        let ecosystem = known.find(|it| prefix.eq_ignore_ascii_case(&it.to_string()))?;
        Some(Self::in_registry(ecosystem, rest))
    }

    /// Also reads `NAME[EXTRAS] @ git+URL`. Until it is fetched, its name is the repository's.
    pub(super) fn in_git(ecosystem: Ecosystem, text: &str) -> Option<Result<Self, String>> {
        let named = text.split_once('@').filter(|(name, _)| !name.contains(':'));
        let (name, url) = named.map_or(("", text), |(name, url)| (name, url.trim()));
        let extras = python_parts(name.trim()).map(|it| it.1).unwrap_or_default();
        let source = |it: Repository| Self {
            ecosystem,
            name: it.name().to_owned(),
            extras,
            origin: Origin::Git(it),
        };
        Some(Repository::named(url)?.map(source))
    }

    /// The project in `folder`, which is a checkout of this source.
    pub fn checked_out(&self, folder: &Path) -> Result<Self, String> {
        let found = project_in(folder, Some(self.ecosystem))?;
        let (ecosystem, name) = found.ok_or_else(|| {
            let label = self.label();
            format!(
                "{label} holds no Node or Python project. Name its folder with `#subdirectory=DIR`"
            )
        })?;
        Ok(Self {
            ecosystem,
            name,
            extras: self.extras.clone(),
            origin: Origin::Folder(folder.into()),
        })
    }

    /// Takes only a name and a version, so that no installer can read it as a flag, a URL or a path.
    pub fn in_registry(ecosystem: Ecosystem, text: &str) -> Result<Self, String> {
        let parts = match ecosystem {
            Ecosystem::Npm => npm_parts(text.trim()),
            Ecosystem::Pypi => python_parts(text.trim()),
        };
        let (name, extras, wanted) = parts.ok_or_else(|| {
            let form = if ecosystem == Ecosystem::Npm { "NAME@VERSION" } else { "NAME==VERSION" };
            format!(
                "`{}` is not NAME or {form}. For code in git, write git+URL",
                clipped(text, 100)
            )
        })?;
        Ok(Self { ecosystem, name, extras, origin: Origin::Registry(wanted) })
    }

    /// `None` for a folder that holds no Node or Python project.
    pub fn at(path: &Path) -> Result<Option<Self>, String> {
        let unusable = |cause: &dyn fmt::Display| format!("can't use {}: {cause}", path.display());
        let real = path.canonicalize().map_err(|cause| unusable(&cause))?;
        let (known, origin) = match real.is_dir() {
            true => (project_in(&real, None).map_err(|it| unusable(&it))?, Origin::Folder(real)),
            false => {
                let known = archive::identify(&real).map_err(|cause| unusable(&cause))?;
                (Some(known), Origin::Archive(real))
            }
        };
        Ok(known.map(|(ecosystem, name)| Self { ecosystem, name, extras: String::new(), origin }))
    }

    /// What stands for it in a report and in a config.
    pub fn label(&self) -> String {
        if let Origin::Git(repository) = &self.origin { repository.label() } else { self.package() }
    }

    /// `npm:NAME` or `pypi:NAME`.
    pub fn package(&self) -> String {
        format!("{}:{}", self.ecosystem, self.name)
    }

    /// The one release that this names, if it is from a registry and leaves no choice.
    pub fn exact_version(&self) -> Option<&str> {
        let Origin::Registry(wanted) = &self.origin else { return None };
        let version = match self.ecosystem {
            Ecosystem::Npm => Some(wanted.as_str()).filter(|it| {
                let release = it.split(['-', '+']).next().unwrap_or_default();
                release.split('.').filter(|part| part.parse::<u64>().is_ok()).count() == 3
            }),
            Ecosystem::Pypi => wanted.strip_prefix("=="),
        };
        version.filter(|it| !it.contains([' ', ',', '*', '|', '=']))
    }

    pub fn with_version(&self, version: &str) -> Result<Self, String> {
        let sign = if self.ecosystem == Ecosystem::Npm { "@" } else { "==" };
        Self::in_registry(self.ecosystem, &format!("{}{}{sign}{version}", self.name, self.extras))
    }
}

/// As npm and pip take it.
impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.origin, self.ecosystem) {
            (Origin::Archive(path) | Origin::Folder(path), _) => write!(f, "{}", path.display()),
            (Origin::Git(it), ecosystem) if self.extras.is_empty() => f.pad(&it.spelled(ecosystem)),
            (Origin::Git(it), ecosystem) => {
                write!(f, "{}{} @ {}", self.name, self.extras, it.spelled(ecosystem))
            }
            (Origin::Registry(wanted), Ecosystem::Npm) if !wanted.is_empty() => {
                write!(f, "{}@{wanted}", self.name)
            }
            (Origin::Registry(wanted), _) => write!(f, "{}{}{wanted}", self.name, self.extras),
        }
    }
}

fn npm_parts(text: &str) -> Option<(String, String, String)> {
    let split = text.rsplit_once('@').filter(|(name, _)| !name.is_empty());
    let (name, wanted) = split.unwrap_or((text, ""));
    let is_range = only(wanted, ".^~<>=*|+- ") && !wanted.starts_with('.');
    (is_npm_name(name) && is_range && !is_archive(Path::new(text)))
        .then(|| (name.to_owned(), String::new(), wanted.to_owned()))
}

fn python_parts(text: &str) -> Option<(String, String, String)> {
    let (name, rest) = text.split_at(text.find(|c| "[<>=!~@( ".contains(c)).unwrap_or(text.len()));
    let rest = rest.replace([' ', '(', ')'], "");
    let (extras, wanted) = rest.split_at(rest.find(']').map_or(0, |end| end + 1));
    let wanted = match wanted.strip_prefix('@') {
        Some("latest") => String::new(),
        Some(version) => format!("=={version}"),
        None => wanted.to_owned(),
    };
    let is_range = wanted.is_empty()
        || wanted.starts_with(['<', '>', '=', '!', '~']) && only(&wanted, ".*+!<>=~,-");
    (is_name(name) && only(extras, "[],-_.") && is_range && !is_archive(Path::new(text)))
        .then(|| (python_name(name), extras.to_owned(), wanted))
}

/// A `package.json`, or a `pyproject.toml` as the same kind of value. `None` if there is no file.
pub fn manifest(path: &Path) -> Result<Option<Value>, String> {
    if !path.is_file() {
        return Ok(None);
    }
    let invalid = |cause: &dyn fmt::Display| format!("{}: {cause}", path.display());
    let text = text_file::read(path).map_err(|cause| invalid(&cause))?;
    let text = &*text;
    match path.extension().is_some_and(|ending| ending == "toml") {
        true => toml_edit::de::from_str(text).map_err(|cause| invalid(&cause)),
        false => serde_json::from_str(text).map_err(|cause| invalid(&cause)),
    }
    .map(Some)
}

fn project_in(
    folder: &Path,
    wanted: Option<Ecosystem>,
) -> Result<Option<(Ecosystem, String)>, String> {
    let own_name = folder.file_name().unwrap_or_default().to_string_lossy();
    let (node, python) =
        (manifest(&folder.join("package.json"))?, manifest(&folder.join("pyproject.toml"))?);
    let is_python = python.is_some()
        || ["setup.py", "requirements.txt"].iter().any(|name| folder.join(name).is_file());
    // A Python project may have a package.json for its tools alone.
    let is_node = |node: &Value| match wanted {
        Some(Ecosystem::Npm) => true,
        Some(Ecosystem::Pypi) if python.is_some() => false,
        _ => !is_python || node.get("bin").is_some(),
    };
    if let Some(node) = node.filter(is_node) {
        return Ok(Some((Ecosystem::Npm, node["name"].as_str().unwrap_or(&own_name).to_owned())));
    }
    let python = python.unwrap_or_default();
    let name = python["project"]["name"].as_str().or(python["tool"]["poetry"]["name"].as_str());
    Ok(is_python.then(|| (Ecosystem::Pypi, python_name(name.unwrap_or(&own_name)))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_package_is_named_with_or_without_a_version() {
        for (text, spelled, exact) in [
            ("npm:@a/b", "@a/b", None),
            ("npm:@a/b@1.2.3-rc.1", "@a/b@1.2.3-rc.1", Some("1.2.3-rc.1")),
            ("npm:b@1.2.x", "b@1.2.x", None),
            ("npm:b@^1.2.3", "b@^1.2.3", None),
            ("NPM:b@next", "b@next", None),
            ("pypi:My_Server", "my-server", None),
            ("pypi:s[cli] == 1.0", "s[cli]==1.0", Some("1.0")),
            ("pypi:s@1.0", "s==1.0", Some("1.0")),
            ("pypi:s@latest", "s", None),
            ("pypi:s==1.*", "s==1.*", None),
        ] {
            let source = Source::prefixed(text).unwrap().unwrap();
            assert_eq!((source.to_string().as_str(), source.exact_version()), (spelled, exact));
        }
    }

    #[test]
    fn nothing_but_a_registry_s_package_passes_for_one() {
        for text in [
            "npm:",
            "npm:--global",
            "npm:user/repository",
            "npm:a@github:user/repository",
            "npm:a@..",
            "npm:a@b.tgz",
            "npm:@a/../b",
            "pypi:-e",
            "pypi:a @ https://example.com/a.tar.gz",
            "pypi:git+https://example.com/a",
            "pypi:a b",
        ] {
            assert!(Source::prefixed(text).unwrap().is_err(), "{text}");
        }
    }
}
