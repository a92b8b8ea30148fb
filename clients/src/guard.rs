//! The command line that a wrapped entry starts.

use std::path::{Path, PathBuf};
use std::{env, io};

use crate::edit::quoted;
use crate::entry::{Entry, Launch};
use agentsan_servers::config::{Config, Mode};

pub(crate) const CONFINE: &str = "--confine";
const KEEP_ENV: &str = "--keep-env";

#[derive(Clone, Debug, Default)]
pub struct Guard {
    /// The absolute path of agentsan.
    pub program: String,
    pub mode: Option<Mode>,
    /// For a new entry, when no mode is given.
    pub usual_mode: Option<Mode>,
    pub config: Option<PathBuf>,
    pub state: Option<PathBuf>,
    /// The entries that get `--confine`.
    pub confined: Vec<EntryName>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct EntryName {
    pub file: PathBuf,
    pub project: Option<String>,
    pub name: String,
    /// The variables that it keeps once it is confined.
    pub kept: Vec<String>,
}

impl Guard {
    /// Prefers a link in `PATH` to the file behind it: package managers keep the file in a folder
    /// named after its version, and move the link at each upgrade.
    pub fn of_this_program() -> io::Result<Self> {
        let running = env::current_exe()?;
        let file = running.canonicalize()?;
        let name = format!("agentsan{}", env::consts::EXE_SUFFIX);
        let search_path = env::var_os("PATH").unwrap_or_default();
        let in_path = env::split_paths(&search_path).map(|folder| folder.join(&name));
        let as_typed = env::args_os().next().map(PathBuf::from);
        let stable = in_path.chain(as_typed.filter(|typed| typed.ends_with(&name))).find(|link| {
            link.is_absolute() && link.canonicalize().is_ok_and(|target| target == file)
        });
        let program = stable.unwrap_or(running).into_os_string().into_string();
        let program = program.map_err(|_| io::Error::other("the path of agentsan is not UTF-8"))?;
        Ok(Self { program, ..Self::default() })
    }

    /// Clients start servers with a nearly empty environment, so the proxy must be told of a
    /// folder that a variable of the user's shell has moved.
    pub fn with_places(self, given_config: Option<&Path>, config: &Config, state: &Path) -> Self {
        let moved = |path: &&Path, usual: &str| {
            !cfg!(windows)
                && !etcetera::home_dir().is_ok_and(|home| path.starts_with(home.join(usual)))
        };
        let config = config.path.as_deref();
        let config =
            config.filter(|path| given_config.is_some() || moved(path, ".config/agentsan"));
        let state = Some(state).filter(|path| moved(path, ".local/state/agentsan"));
        Self { config: config.map(Path::to_owned), state: state.map(Path::to_owned), ..self }
    }

    /// In a build or temporary folder, from which it will vanish one day.
    pub fn program_is_short_lived(&self) -> bool {
        self.program_is_a_build() || Path::new(&self.program).starts_with(env::temp_dir())
    }

    pub fn program_is_a_build(&self) -> bool {
        Path::new(&self.program).with_file_name(".cargo-lock").exists()
    }

    /// Fetched for one run by `npx`, `pnpm dlx`, `uvx` or `pipx run`, which delete it when they like.
    pub fn program_is_cached(&self) -> bool {
        let is_cache = |folder: &Path| {
            // uv tags every environment, also those that it keeps.
            let tagged =
                folder.join("CACHEDIR.TAG").exists() && !folder.join("pyvenv.cfg").exists();
            tagged || folder.ends_with("_npx") || folder.ends_with("dlx")
        };
        !self.program_is_a_build() && Path::new(&self.program).ancestors().any(is_cache)
    }

    pub(crate) fn flags(&self) -> impl Iterator<Item = (&'static str, String)> {
        let shown = |path: &Option<PathBuf>| path.as_ref().map(|path| path.display().to_string());
        let mode = self.mode.map(|mode| mode.to_string());
        [("--mode", mode), ("--config", shown(&self.config)), ("--state", shown(&self.state))]
            .into_iter()
            .filter_map(|(flag, value)| Some((flag, value?)))
    }

    /// The flags that confine an entry of this file, less those that it has.
    pub(crate) fn confining(&self, entry: &Entry, launch: Option<&Launch>) -> Vec<String> {
        let mut all = self.confined.iter();
        let own = all.find(|it| it.name == entry.name && it.project.as_deref() == entry.project);
        let Some(own) = own else { return Vec::new() };
        let known = launch.map(|it| it.values(KEEP_ENV)).unwrap_or_default();
        let kept = own.kept.iter().filter(|name| known.iter().all(|(it, _)| it != name));
        let confine = launch.is_none_or(|it| !it.has(CONFINE)).then_some(CONFINE);
        confine.into_iter().chain(kept.flat_map(|name| [KEEP_ENV, name])).map(quoted).collect()
    }

    /// The program and the proxy's own flags, quoted.
    pub(crate) fn literals(&self, server: &str) -> Vec<String> {
        let mut words = vec![self.program.clone(), "proxy".into()];
        if server.starts_with('-') {
            words.push(format!("--name={server}"));
        } else {
            words.extend(["--name".into(), server.into()]);
        }
        let guard = Self { mode: self.mode.or(self.usual_mode), ..self.clone() };
        words.extend(guard.flags().flat_map(|(flag, value)| [flag.into(), value]));
        words.iter().map(|word| quoted(word)).collect()
    }
}
