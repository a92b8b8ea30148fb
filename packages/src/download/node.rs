//! Finds the Node that a package asks for, or fetches it.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::npm::Npm;
use super::process::Download;
use agentsan_servers::package::entries;

/// Where nvm, fnm, Volta, mise and asdf keep their versions, in the home.
const MANAGED: [&str; 5] = [
    ".nvm/versions/node",
    ".local/share/fnm/node-versions",
    ".volta/tools/image/node",
    ".local/share/mise/installs/node",
    ".asdf/installs/nodejs",
];

/// By npm's own reading of a range: the real program if it fits, or else a long-term line that does.
const ASK: &str = "const [npm, range] = process.argv.slice(1); \
    const semver = require(require.resolve('semver', {paths: [npm]})); \
    const fits = !semver.validRange(range) || semver.satisfies(process.version, range); \
    const lines = Array.from({length: 20}, (_, at) => 18 + 2 * at); \
    console.log(JSON.stringify(fits ? {Ok: process.execPath} \
        : {Err: lines.find((it) => semver.satisfies(`${it}.999.0`, range))}))";

/// The error is the major version to fetch. `None` if there is nothing better than npm's own.
pub fn installed(npm: &Npm, range: &str, folder: &Path) -> Option<Result<PathBuf, u32>> {
    let own = npm.program.canonicalize().ok()?;
    let ask = |node: PathBuf| {
        let mut command = Command::new(node);
        command.args(["-e", ASK, "--"]).arg(npm.own_folder().unwrap_or(own.clone())).arg(range);
        serde_json::from_slice(&command.current_dir(folder).output().ok()?.stdout).ok()
    };
    let first: Result<PathBuf, u32> = ask(npm.node.clone())?;
    let home = etcetera::home_dir().unwrap_or_default();
    let mut versions: Vec<_> = MANAGED.iter().flat_map(|it| entries(&home.join(it))).collect();
    versions.sort();
    let managed =
        versions.iter().flat_map(|it| [it.join("bin/node"), it.join("installation/bin/node")]);
    let others = which::which_all("node").into_iter().flatten().chain(managed);
    Some(first.or_else(|line| others.filter_map(ask).find_map(Result::ok).ok_or(line)))
}

/// Installs conda-forge's build in `prefix`.
pub fn fetch(line: u32, prefix: &Path, download: &Download) -> Result<(), String> {
    let program = which::which("micromamba").map_err(|_| "`micromamba` is not on the PATH")?;
    let mut command = Command::new(program);
    command.args("create --yes --quiet --override-channels --channel conda-forge".split(' '));
    command.arg("--prefix").arg(prefix).arg(format!("nodejs={line}")).current_dir(download.folder);
    // Its files become the sandbox's, so they must be no links into the user's own store.
    let store = download.folder.join("store");
    command.env("MAMBA_ROOT_PREFIX", &store).env("CONDA_PKGS_DIRS", &store);
    let ran = download.run(command.env("MAMBA_REGISTER_ENVS", "false"))?;
    ran.succeeded("micromamba could not fetch it").map(drop)
}
