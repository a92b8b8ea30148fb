//! Downloads from a Python package index.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use super::process::{Download, failed};
use agentsan_servers::source::{Selection, Source};

// The exit codes of `guarded_pip.py`.
const NEEDS_BUILDING: i32 = 75;
const TOO_LARGE: i32 = 76;
const REFUSED: i32 = 77;

const NEEDS_PYTHON: &str = "note: it needs Python ";

/// Prints the real interpreter, pip's folder and what its wheels must fit, if its version is in the
/// range that it is given. MCP's SDK needs 3.10.
const ABOUT: &str = "import json, os, pip, platform, sys, sysconfig; \
    from pip._vendor.packaging.specifiers import SpecifierSet; \
    assert SpecifierSet('>=3.10,' + sys.argv[1]).contains(platform.python_version(), True); \
    print(json.dumps([os.path.realpath(sys.executable), pip.__path__[0], sysconfig.get_config_var('SOABI')]))";

pub struct Pip {
    /// As it is on the `PATH`, where it may be in a virtual environment with settings of its own.
    program: PathBuf,
    pub python: PathBuf,
    pub own_folder: PathBuf,
    pub runtime: String,
}

pub struct Wanted<'a> {
    /// Names with versions, and paths of wheels.
    pub requirements: &'a [String],
    pub with_dependencies: bool,
    /// Leaves out whatever came out after this release.
    pub released: Option<&'a Source>,
    pub most_bytes: u64,
    /// Where the wheels go.
    pub wheels: &'a Path,
    /// The wheels that were built from source so far.
    pub built: &'a Path,
}

pub enum Fetched {
    Wheels,
    /// pip can go on only once this source archive has become a wheel.
    Source(PathBuf),
    TooLarge,
}

impl Pip {
    /// `wanted` is a version such as `3.12`, or a range.
    pub fn find(folder: &Path, wanted: Option<&str>) -> Result<Self, String> {
        let range = match wanted {
            Some(it) if it.starts_with(|it: char| it.is_ascii_digit()) => format!("=={it}.*"),
            other => other.unwrap_or_default().to_owned(),
        };
        let output =
            |command: &mut Command| Some(command.current_dir(folder).output().ok()?.stdout);
        let fitting = |program: PathBuf| {
            let about = output(Command::new(&program).args(["-c", ABOUT, &range]))?;
            let (python, own_folder, runtime) = serde_json::from_slice(&about).ok()?;
            Some(Self { program, python, own_folder, runtime })
        };
        let others = (10..=20).map(|minor| format!("python3.{minor}"));
        let names = ["python3".to_owned()].into_iter().chain(others);
        let on_path = names.flat_map(|name| which::which_all(name).into_iter().flatten());
        let pyenv = etcetera::home_dir().unwrap_or_default().join(".pyenv/versions");
        let mut of_pyenv: Vec<_> =
            agentsan_servers::package::entries(&pyenv).map(|it| it.join("bin/python3")).collect();
        of_pyenv.sort();
        let through_uv = || {
            let uv = |words: &[&str]| {
                output(Command::new("uv").arg("python").args(words).args(["--no-config", wanted?]))
            };
            let found =
                || fitting(String::from_utf8(uv(&["find", "--system"])?).ok()?.trim().into());
            found().or_else(|| uv(&["install", "--no-bin"]).and_then(|_| found()))
        };
        on_path.chain(of_pyenv).find_map(fitting).or_else(through_uv).ok_or_else(|| match wanted {
            Some(wanted) => format!(
                "it needs Python {wanted}. Put one with pip on the PATH, or install uv, which fetches it"
            ),
            None => "a Python package needs Python 3.10 or later, with pip, on the PATH".into(),
        })
    }

    /// The versions of Python that pip's `error` says would do.
    pub fn python_wanted_by(error: &str) -> Option<String> {
        // pip lists every release that it left out, also when another thing went wrong.
        let asked = error
            .split_once("satisfies the requirement ")
            .and_then(|(_, rest)| rest.split(' ').next()?.split_once("=="));
        let lead = match asked {
            _ if error.contains(" not in '") => " not in '".into(),
            _ if error.contains(NEEDS_PYTHON) => NEEDS_PYTHON.into(),
            Some((_, version)) => format!(" {version} Requires-Python "),
            None => error.contains("from versions: none").then(|| "Requires-Python ".to_owned())?,
        };
        let (_, rest) = error.rsplit_once(&lead)?;
        let range =
            rest.split(|it: char| !it.is_ascii_digit() && !"<>=!~,.* ".contains(it)).next()?;
        Some(range.replace(' ', "")).filter(|range| !range.is_empty())
    }

    /// The version that `source` means today.
    pub fn resolve(&self, source: &Source, download: &Download) -> Result<String, String> {
        let wheels = download.folder.join("wheels");
        let wanted = Wanted {
            requirements: &[source.to_string()],
            with_dependencies: false,
            released: None,
            most_bytes: u64::MAX,
            wheels: &wheels,
            built: &wheels,
        };
        let file = match self.fetch(&wanted, download)? {
            Fetched::Source(archive) => Some(archive),
            _ => agentsan_servers::package::entries(&wheels).next(),
        };
        let version = file.as_ref().and_then(|file| {
            let rest = file.file_name()?.to_str()?.get(source.name.len() + 1..)?;
            Some(rest.split('-').next()?.trim_end_matches(".tar.gz").trim_end_matches(".zip"))
        });
        version.map(str::to_owned).ok_or_else(|| format!("pip gave no version for {source}"))
    }

    pub fn fetch(&self, wanted: &Wanted, download: &Download) -> Result<Fetched, String> {
        let [sources, temporary] = ["sources", "temporary"].map(|name| download.folder.join(name));
        for folder in [&sources, &temporary, wanted.wheels, wanted.built] {
            fs::create_dir_all(folder).map_err(|cause| failed("create", folder, &cause))?;
        }
        let Selection { python, allows_prereleases, before, registry } = download.selection;
        let settings = json!({
            "before": before,
            "sources": sources.to_str(),
            "wheels": wanted.wheels.to_str(),
            "most_bytes": wanted.most_bytes,
            "released": wanted.released.and_then(|it| Some((&it.name, it.exact_version()?))),
        });
        let mut command = Command::new(&self.program);
        command.arg(download.write("guarded_pip.py", include_str!("guarded_pip.py"))?);
        command.arg(settings.to_string()).args(["--quiet", "--no-input", "--no-color"]);
        command.arg("--disable-pip-version-check").arg("--find-links").arg(wanted.built);
        // With no Python asked for, the latest release decides which it is.
        if !wanted.with_dependencies {
            command.arg("--no-deps").args(python.is_none().then_some("--ignore-requires-python"));
        }
        command.args(allows_prereleases.then_some("--pre"));
        command.args(registry.iter().map(|it| format!("--index-url={it}")));
        command.arg("--").args(wanted.requirements).current_dir(download.folder);
        command.env("PIP_REQUIRE_VIRTUALENV", "0").env("TMPDIR", temporary);

        let ran = download.run(&mut command)?;
        let last_line = ran.stderr.lines().last().unwrap_or_default();
        match ran.code {
            Some(NEEDS_BUILDING) => Ok(Fetched::Source(last_line.into())),
            Some(TOO_LARGE) => Ok(Fetched::TooLarge),
            Some(REFUSED) => Err(format!(
                "it has a dependency that pip can't fetch without running code outside the sandbox: \
                 pip was stopped at starting `{last_line}`"
            )),
            _ => {
                let needed = Self::python_wanted_by(&ran.stderr);
                let outcome = ran.succeeded("pip could not download it").map(|_| Fetched::Wheels);
                outcome.map_err(|error| {
                    needed.iter().fold(error, |it, range| format!("{it}\n{NEEDS_PYTHON}{range}"))
                })
            }
        }
    }
}
