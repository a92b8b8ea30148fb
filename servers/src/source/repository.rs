//! A package in a git repository, as pip and npm spell one.

use std::path::{Component, Path};

use agentsan_evidence::text::clipped;
use serde::Serialize;
use url::Url;

use super::names::{Ecosystem, only};

pub const SCHEMES: [&str; 5] = ["https", "http", "ssh", "git", "file"];

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Repository {
    /// As git takes it.
    pub url: String,
    /// A branch, a tag or a commit. Empty for the default branch.
    pub revision: String,
    /// Where in it the package is.
    pub folder: String,
}

impl Repository {
    /// `None` unless `text` is `git+URL`, with `@REVISION` or `#REVISION`, and `#subdirectory=DIR`.
    pub fn named(text: &str) -> Option<Result<Self, String>> {
        let text = match text.strip_prefix("github:") {
            Some(path) => format!("https://github.com/{path}"),
            None => {
                text.strip_prefix("git+").or(text.starts_with("git://").then_some(text))?.into()
            }
        };
        let shown = clipped(&without_login(&text), 100);
        Some(Self::at(&text).map_err(|cause| format!("`{shown}` is no git repository: {cause}")))
    }

    fn at(text: &str) -> Result<Self, String> {
        let mut url = Url::parse(text).map_err(|cause| cause.to_string())?;
        if !SCHEMES.contains(&url.scheme()) {
            return Err(format!("its scheme is none of {}", SCHEMES.join(", ")));
        }
        let whole = url.path().to_owned();
        let (path, mut revision) = whole.rsplit_once('@').unwrap_or((&whole, ""));
        let (fragment, mut folder) = (url.fragment().unwrap_or_default().to_owned(), "");
        for part in fragment.split('&').filter(|it| !it.is_empty()) {
            match part.split_once('=') {
                Some(("subdirectory", value)) => folder = value,
                Some(_) => {}
                None => revision = part,
            }
        }
        if revision.starts_with('-') || !only(revision, "-_./+") {
            return Err("name a branch, a tag or a commit".into());
        }
        let stays = |part| matches!(part, Component::Normal(_) | Component::CurDir);
        if !Path::new(folder).components().all(stays) {
            return Err("its subdirectory leads out of it".into());
        }
        url.set_fragment(None);
        url.set_path(path);
        Ok(Self { url: url.into(), revision: revision.into(), folder: folder.into() })
    }

    pub fn is_at_commit(&self) -> bool {
        self.revision.len() >= 40 && self.revision.chars().all(|it| it.is_ascii_hexdigit())
    }

    /// The same for every commit, and with no login.
    pub fn label(&self) -> String {
        let url = without_login(&self.url);
        Self { url, revision: String::new(), ..self.clone() }.spelled(Ecosystem::Pypi)
    }

    pub fn name(&self) -> &str {
        self.url.trim_end_matches('/').trim_end_matches(".git").rsplit('/').next().unwrap_or("git")
    }

    pub(super) fn spelled(&self, ecosystem: Ecosystem) -> String {
        let after =
            |sign: &str, it: &str| if it.is_empty() { it.into() } else { [sign, it].concat() };
        let is_npm = ecosystem == Ecosystem::Npm && self.folder.is_empty();
        let revision = after(if is_npm { "#" } else { "@" }, &self.revision);
        format!("git+{}{revision}{}", self.url, after("#subdirectory=", &self.folder))
    }
}

fn without_login(text: &str) -> String {
    let Ok(mut url) = Url::parse(text) else { return text.into() };
    // Only a URL with no host refuses, and that has no login.
    let _ = (url.set_password(None), url.set_username(""));
    url.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_spellings_of_a_revision_are_read_and_a_label_has_no_login() {
        for text in
            ["git+https://me:pw@git.example/a/b.git@v1", "git+https://git.example/a/b.git#v1"]
        {
            let repository = Repository::named(text).unwrap().unwrap();
            assert_eq!((&*repository.revision, repository.name()), ("v1", "b"));
            assert_eq!(repository.label(), "git+https://git.example/a/b.git");
        }
    }

    #[test]
    fn nothing_passes_for_a_repository_that_git_would_read_as_a_flag_or_a_program() {
        for text in [
            "git+ext::sh",
            "git+--upload-pack=x",
            "git+https://git.example/a@--output=x",
            "git+https://git.example/a#subdirectory=../..",
        ] {
            assert!(Repository::named(text).unwrap().is_err(), "{text}");
        }
    }
}
