//! A package and how to start it, which is what an `npx` or `uvx` command says.

use std::path::Path;

use serde::Serialize;

use super::archive::is_archive;
use super::flags::{self, Arity};
use super::names::Ecosystem;
use super::selection::Selection;
use super::spec::{Origin, Source};

const RUNNERS: [(&[&str], Ecosystem); 10] = [
    (&["npx"], Ecosystem::Npm),
    (&["bunx"], Ecosystem::Npm),
    (&["pnpx"], Ecosystem::Npm),
    (&["npm", "exec"], Ecosystem::Npm),
    (&["bun", "x"], Ecosystem::Npm),
    (&["pnpm", "dlx"], Ecosystem::Npm),
    (&["yarn", "dlx"], Ecosystem::Npm),
    (&["uvx"], Ecosystem::Pypi),
    (&["uv", "tool", "run"], Ecosystem::Pypi),
    (&["pipx", "run"], Ecosystem::Pypi),
];

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Request {
    pub source: Source,
    /// More packages to install with it.
    pub beside: Vec<Source>,
    pub selection: Selection,
    pub words: Words,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Words {
    /// For the package's usual program.
    Arguments(Vec<String>),
    /// A program of the installation, and its arguments.
    Command(Vec<String>),
    /// A command if the package has such a program, and otherwise arguments.
    Either(Vec<String>),
}

impl Words {
    pub fn all(&self) -> &[String] {
        let (Self::Arguments(words) | Self::Command(words) | Self::Either(words)) = self;
        words
    }

    pub fn all_mut(&mut self) -> &mut Vec<String> {
        let (Self::Arguments(words) | Self::Command(words) | Self::Either(words)) = self;
        words
    }
}

impl Request {
    pub fn new(source: Source) -> Self {
        Self {
            source,
            beside: Vec::new(),
            selection: Selection::default(),
            words: Words::Arguments(Vec::new()),
        }
    }

    /// `None` for a command that is no package runner's. It starts in `folder`.
    pub fn from_command(
        command: &[impl AsRef<str>],
        folder: &Path,
    ) -> Option<Result<Self, String>> {
        let mut words: Vec<&str> = command.iter().map(AsRef::as_ref).collect();
        let program = words.first_mut()?;
        *program = Path::new(*program).file_stem()?.to_str()?;
        let (runner, ecosystem) = RUNNERS.iter().find(|(runner, _)| words.starts_with(runner))?;
        Some(Self::from_flags(*ecosystem, &words[runner.len()..], folder))
    }

    fn from_flags(ecosystem: Ecosystem, words: &[&str], folder: &Path) -> Result<Self, String> {
        let (mut named, mut beside, mut selection) = (Vec::new(), Vec::new(), Selection::default());
        let mut words = words.iter().copied().peekable();
        while let Some(word) = words.next_if(|word| word.starts_with('-')) {
            let (flag, joined) = word.split_once('=').map_or((word, None), |it| (it.0, Some(it.1)));
            let is_before_word = words.peek().is_some_and(|next| !next.starts_with('-'));
            let mut value = || joined.or_else(|| words.next()).unwrap_or_default();
            match (flag, ecosystem) {
                ("--", _) => break,
                ("--package" | "-p", Ecosystem::Npm) | ("--from" | "--spec", Ecosystem::Pypi) => {
                    named.push(value());
                }
                ("--with" | "-w", Ecosystem::Pypi) => beside.extend(requirements_in(value())),
                _ if selection.take(ecosystem, flag, &mut value)? => {}
                _ => match flags::arity(ecosystem, flag) {
                    Arity::ChoosesPackages => {
                        return Err(format!(
                            "a scan can't follow `{flag}`. Install the package yourself, and scan its command"
                        ));
                    }
                    Arity::Value => _ = value(),
                    // npm reads these two words as the value of a switch.
                    Arity::Switch => {
                        words.next_if(|next| joined.is_none() && ["true", "false"].contains(next));
                    }
                    Arity::Unknown if joined.is_none() && is_before_word => {
                        return Err(format!(
                            "can't tell whether the word after `{flag}` is its value or the package. \
                             Write `{flag}=VALUE`, or put `--` before the package"
                        ));
                    }
                    Arity::Unknown => {}
                },
            }
        }
        let own = named.first().copied().or_else(|| words.next());
        let own = own.ok_or("the command names no package")?;
        words.next_if_eq(&"--");
        let rest = words.map(str::to_owned).collect();
        let source = match Source::in_git(ecosystem, own) {
            Some(source) => source?,
            None if own.starts_with(['.', '/']) || is_archive(Path::new(own)) => {
                Source::at(&folder.join(own))?.ok_or(format!("{own} holds no package"))?
            }
            None => Source::in_registry(ecosystem, own)?,
        };
        let beside = named.iter().skip(1).chain(&beside);
        Ok(Self {
            beside: beside
                .map(|it| Source::in_registry(ecosystem, it))
                .collect::<Result<_, _>>()?,
            source,
            selection,
            words: if named.is_empty() { Words::Arguments(rest) } else { Words::Command(rest) },
        })
    }

    /// The command that asks for the same on any machine.
    pub fn to_command(&self) -> Vec<String> {
        let [runner, own, other] = match self.source.ecosystem {
            Ecosystem::Npm => ["npx", "--package", "--package"],
            Ecosystem::Pypi => ["uvx", "--from", "--with"],
        };
        let beside = self.beside.iter().flat_map(|it| [other.to_owned(), it.to_string()]);
        let source = self.source.to_string();
        let front: Vec<String> = match self.words {
            Words::Command(_) => [own.to_owned(), source].into_iter().chain(beside).collect(),
            _ => beside.chain([source]).collect(),
        };
        [
            &[runner.to_owned()],
            &self.selection.flags(self.source.ecosystem)[..],
            &front[..],
            self.words.all(),
        ]
        .concat()
    }

    /// What `command` needs installed. npx prefers a program that the project has, such as `tsx`:
    /// then the command becomes that program's.
    pub fn unless_installed(
        command: &mut Vec<String>,
        folder: &Path,
    ) -> Result<Option<Self>, String> {
        let request = Self::from_command(command, folder).transpose()?;
        let Some(installed) = request.as_ref().and_then(|it| it.as_installed_near(folder)) else {
            return Ok(request);
        };
        *command = installed;
        Ok(None)
    }

    fn as_installed_near(&self, folder: &Path) -> Option<Vec<String>> {
        let Source { ecosystem: Ecosystem::Npm, origin: Origin::Registry(wanted), name, .. } =
            &self.source
        else {
            return None;
        };
        let Words::Arguments(arguments) = &self.words else { return None };
        let places = folder.ancestors().map(|folder| folder.join("node_modules/.bin").join(name));
        let program = places.filter(|_| wanted.is_empty()).find(|program| program.is_file())?;
        Some([&[program.to_str()?.to_owned()], &arguments[..]].concat())
    }
}

/// A comma parts two requirements, unless it is among one's extras or versions.
fn requirements_in(list: &str) -> impl Iterator<Item = &str> {
    let ends = list.match_indices(',').map(|(at, _)| at).filter(|at| {
        let (before, after) = (&list[..*at], list[at + 1..].trim_start());
        before.rfind('[') <= before.rfind(']') && after.starts_with(char::is_alphanumeric)
    });
    ends.chain([list.len()])
        .scan(0, |start, end| Some(&list[std::mem::replace(start, end + 1)..end]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Option<Result<Request, String>> {
        Request::from_command(&line.split(' ').collect::<Vec<_>>(), Path::new("/"))
    }

    #[test]
    fn each_runner_s_command_is_understood_and_written_back() {
        for (line, plain) in [
            ("npx -y @a/b@1.2.3 --port 1", "npx @a/b@1.2.3 --port 1"),
            ("/usr/bin/npx --yes -p a --package=b serve x", "npx --package a --package b serve x"),
            ("npm exec --yes a -- --fast", "npx a --fast"),
            ("pnpm dlx a@latest", "npx a@latest"),
            (
                "uvx -p 3.12 --with mcp<2 My_Server@1.0 -v",
                "uvx --python 3.12 --with mcp<2 my-server==1.0 -v",
            ),
            ("uvx --with a[x,y]>1,<2,b c", "uvx --with a[x,y]>1,<2 --with b c"),
            (
                "uvx --exclude-newer=2025-01-31 --prerelease=allow a",
                "uvx --prerelease allow --exclude-newer 2025-01-31 a",
            ),
            (
                "npx --registry=https://npm.example.com a",
                "npx --registry https://npm.example.com a",
            ),
            ("uv tool run --from a[cli]==1 serve", "uvx --from a[cli]==1 serve"),
            ("npx -y git+https://git.example/a#v1 x", "npx git+https://git.example/a#v1 x"),
            (
                "uvx --from git+https://git.example/a@v1#egg=a&subdirectory=b serve",
                "uvx --from git+https://git.example/a@v1#subdirectory=b serve",
            ),
            ("pipx run --spec a serve", "uvx --from a serve"),
        ] {
            let request = read(line).unwrap().unwrap();
            assert_eq!(request.to_command().join(" "), plain);
            assert_eq!(read(plain).unwrap().unwrap(), request);
        }
        assert!(read("npm start").is_none() && read("uv run serve").is_none());
    }

    #[test]
    fn a_flag_s_value_never_becomes_the_package() {
        let package = |line: String| read(&line).unwrap().map(|it| it.source.name);
        for (runner, _) in RUNNERS {
            let runner = runner.join(" ");
            for flag in ["--made-up", "--no-made-up-package", "-Z"] {
                let refused = package(format!("{runner} {flag} value server")).unwrap_err();
                assert!(refused.contains(flag), "{refused}");
                for clear in ["=value", " --", " --quiet"] {
                    assert_eq!(
                        package(format!("{runner} {flag}{clear} server")).unwrap(),
                        "server"
                    );
                }
            }
        }
        for line in [
            "uvx --index-strategy first-index server",
            "uvx -qq --no-cache --isolated --no-build-package other server",
            "uvx --keyring-provider disabled --from server serve",
            "pipx run --no-cache server",
            "npx -yq --no-update-notifier --workspace other server",
            "npm exec --yes true -- server",
            "bunx --bun server",
        ] {
            assert_eq!(package(line.into()).unwrap(), "server", "{line}");
        }
    }

    #[test]
    fn a_flag_that_would_give_another_release_is_followed_or_refused() {
        let refused = read("uvx --resolution lowest a").unwrap().unwrap_err();
        assert!(refused.contains("`--resolution`"), "{refused}");
    }
}
