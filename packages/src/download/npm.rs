//! Downloads from npm's registry.

use std::path::{Path, PathBuf};
use std::process::Command;

use agentsan_evidence::text::clipped;
use serde_json::Value;

use super::process::{Download, Ran};
use agentsan_servers::source::spec::manifest;
use agentsan_servers::source::{Selection, Source};

/// The exit code of `guard.cjs`.
const REFUSED: i32 = 77;
/// Whatever the user's settings say about these, a scan needs them so.
const FLAGS: &str = "--ignore-scripts --global=false --audit=false --fund=false --bin-links \
    --engine-strict=false --install-links=false --install-strategy=hoisted --update-notifier=false --progress=false \
    --color=false --loglevel=error";

#[derive(Clone)]
pub struct Npm {
    pub(super) program: PathBuf,
    /// The real one, past any version manager's shim.
    pub node: PathBuf,
    /// Tells apart the Nodes that one native add-on does not fit.
    pub runtime: String,
}

impl Npm {
    pub fn find(folder: &Path) -> Result<Self, String> {
        const MISSING: &str = "an npm package needs `node` and `npm` on the PATH";
        let about = "JSON.stringify([process.execPath, process.versions.modules + process.arch])";
        let output = Command::new("node").args(["-p", about]).current_dir(folder).output();
        let about = output.ok().and_then(|output| serde_json::from_slice(&output.stdout).ok());
        let (node, runtime) = about.ok_or(MISSING)?;
        Ok(Self { program: which::which("npm").map_err(|_| MISSING)?, node, runtime })
    }

    /// npm's own files, which hold the `node-gyp` that install scripts expect.
    pub fn own_folder(&self) -> Option<PathBuf> {
        let beside_node = self.node.with_file_name("npm");
        [&self.program, &beside_node].into_iter().find_map(|program| {
            let folder = program.canonicalize().ok()?.parent()?.parent()?.to_owned();
            folder.join("node_modules/node-gyp").is_dir().then_some(folder)
        })
    }

    /// The version that `source` means today.
    pub fn resolve(&self, source: &Source, download: &Download) -> Result<String, String> {
        let packed = self.ask(download, &["pack", "--dry-run", &source.to_string()], source)?;
        let about = packed.get(0).or(packed.get(&source.name)).unwrap_or(&packed);
        let version = about["version"].as_str().map(str::to_owned);
        version.ok_or_else(|| format!("npm gave no version for {source}"))
    }

    /// The last moment of the day that the release came out on.
    pub fn end_of_release_day(
        &self,
        source: &Source,
        download: &Download,
    ) -> Result<String, String> {
        let times = self.ask(download, &["view", &source.to_string(), "time"], source)?;
        let times = times.get(0).unwrap_or(&times);
        let day = source.exact_version().and_then(|version| times[version].as_str()?.get(..10));
        let day = day.ok_or_else(|| format!("the registry has no date for {source}"))?;
        Ok(format!("{day}T23:59:59Z"))
    }

    /// Fills `project/node_modules` with its dependencies and `more`, from `before` that time.
    pub fn fetch(
        &self,
        project: &Path,
        more: &[String],
        before: Option<&str>,
        download: &Download,
    ) -> Result<(), String> {
        if let Some(place) = place_outside(project) {
            return Err(format!(
                "it has npm install into {}, outside the project. Install it yourself, and scan it then",
                clipped(&place, 100)
            ));
        }
        let mut command = self.command(download)?;
        command.current_dir(project).args(["install", "--include=dev", "--include=optional"]);
        command.args(["--dry-run=false", "--package-lock-only=false"]);
        command.args(before.map(|time| format!("--before={time}"))).args(more);
        Self::outcome(download.run(&mut command)?, "npm could not download it").map(drop)
    }

    fn ask(&self, download: &Download, words: &[&str], source: &Source) -> Result<Value, String> {
        let ran = download.run(self.command(download)?.args(words).arg("--json"))?;
        let ran = Self::outcome(ran, &format!("npm could not look up {source}"))?;
        serde_json::from_str(&ran.stdout)
            .map_err(|cause| format!("npm's answer is not JSON: {cause}"))
    }

    fn command(&self, download: &Download) -> Result<Command, String> {
        let guard = download.write("guard.cjs", include_str!("guard.cjs"))?;
        let theirs = std::env::var("NODE_OPTIONS").unwrap_or_default();
        // A version manager's shim would let a project choose the Node that runs here.
        let script = self.own_folder().map(|folder| folder.join("bin/npm-cli.js"));
        let mut command = Command::new(if script.is_some() { &self.node } else { &self.program });
        command.args(script);
        command.current_dir(download.folder).args(FLAGS.split_whitespace());
        let Selection { registry, before, .. } = download.selection;
        command.args(registry.iter().map(|it| format!("--registry={it}")));
        command.args(before.iter().map(|it| format!("--before={it}")));
        command.env("NODE_OPTIONS", format!("--require {} {theirs}", Value::from(guard.to_str())));
        Ok(command)
    }

    fn outcome(ran: Ran, failure: &str) -> Result<Ran, String> {
        if ran.code != Some(REFUSED) {
            return ran.succeeded(failure);
        }
        Err(format!(
            "it has a dependency that npm can't fetch without running code outside the sandbox: \
             npm was stopped at `{}`",
            clipped(
                ran.stderr.lines().find_map(|it| it.strip_prefix("refused: ")).unwrap_or_default(),
                300
            )
        ))
    }
}

/// npm writes wherever a project's workspaces and its lock file say.
fn place_outside(project: &Path) -> Option<String> {
    let read = |name| manifest(&project.join(name)).ok().flatten().unwrap_or_default();
    let workspaces = read("package.json")["workspaces"].clone();
    let globs = workspaces.get("packages").unwrap_or(&workspaces).as_array().into_iter().flatten();
    let locks = ["package-lock.json", "npm-shrinkwrap.json"].map(read);
    let locked = locks.iter().filter_map(|lock| lock["packages"].as_object()).flatten();
    let mut places = globs.filter_map(Value::as_str).chain(locked.map(|(place, _)| place.as_str()));
    places.find(|place| place.contains("..") || place.starts_with('/')).map(str::to_owned)
}
