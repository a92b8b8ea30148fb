//! Installs a Python package: wheels are downloaded, and sources are built in the sandbox.

use std::fs;
use std::path::{Path, PathBuf};

use crate::download::{Fetched, Pip, Wanted};
use agentsan_evidence::text::digest_of;
use agentsan_servers::installed::{Installed, python};
use agentsan_servers::source::{Origin, Request, Source, Words, unpacked_bytes};

use crate::build_sandbox::BuildSandbox;
use crate::cache::{Entry, unusable};
use crate::job::{Installation, Job};
use crate::tree;
use agentsan_harness::Error;
use agentsan_sandbox::tree::{entries, remove_tree};

/// How the error of a failed build starts.
pub(crate) const BUILD_OF: &str = "the build of";

/// How pip, with no index, names the next thing that a build needs.
const LACKS: &str = "No matching distribution found for ";
const MOST_BUILD_TOOLS: usize = 12;
/// A build's tools may need building too.
const MOST_DEPTH: usize = 3;
/// Where a project of scripts is kept in its environment.
const PROJECT: &str = "project";

pub fn read(source: &Source, root: &Path) -> Installed {
    let project = Some(root.join(PROJECT)).filter(|project| project.is_dir());
    python::read(&source.name, root, project.as_deref())
}

/// A project that its owner has installed is scanned where it is.
pub fn in_place(project: &Path, request: &Request) -> Option<Installation> {
    let mut environments = [".venv", "venv"].map(|name| project.join(name)).into_iter();
    let environment = environments.find(|it| it.join("bin/python").exists())?;
    let package = python::read(&request.source.name, &environment, Some(project));
    let is_named = matches!(package.settle(request.words.clone()), Words::Command(_));
    (is_named || !package.programs.is_empty()).then(|| Installation {
        package,
        root: project.to_owned(),
        interpreter: None,
        failures: Vec::new(),
        digest: None,
    })
}

struct Builder<'a, 'b> {
    job: &'a mut Job<'b>,
    entry: &'a Entry,
    pip: &'a Pip,
    sources_built: Vec<PathBuf>,
}

pub fn install(
    job: &mut Job,
    entry: &Entry,
    pip: &Pip,
    request: &Request,
    as_released: bool,
) -> Result<(), Error> {
    let source = &request.source;
    let [root, wheels, copy] = ["root", "wheels", PROJECT].map(|name| job.folder.join(name));
    let mut builder = Builder { job, entry, pip, sources_built: Vec::new() };
    let mut requirements = match &source.origin {
        Origin::Registry(_) | Origin::Git(_) => vec![source.to_string()],
        Origin::Archive(file) if file.extension().is_some_and(|it| it == "whl") => vec![text(file)],
        Origin::Archive(file) => {
            let copy = copy.with_extension("tar.gz");
            fs::copy(file, &copy).map_err(unusable(file))?;
            vec![text(&builder.build(&copy, 0)?)]
        }
        Origin::Folder(project) => {
            builder.job.copy_project(project, &copy)?;
            match python::requirements_of_scripts(&copy).map_err(Error::Usage)? {
                Some(requirements) => requirements,
                None => vec![text(&builder.build(&copy, 0)?) + &source.extras],
            }
        }
    };
    requirements.extend(request.beside.iter().map(Source::to_string));
    if !requirements.is_empty() {
        builder.download(&requirements, as_released.then_some(source), &wheels, 0)?;
    }

    let files = wheels_in(&wheels);
    // A wheel that we built is not what the registry has.
    let mut fetched = builder.sources_built.iter().chain(&files);
    let own = fetched
        .find(|it| matches!(source.origin, Origin::Registry(_)) && python::is_of(it, &source.name));
    let digest = own.and_then(|it| digest_of(fs::File::open(it).ok()?).ok());
    builder.job.digest = digest.map(|it| format!("sha256:{it}"));
    let mut sandbox = builder.sandbox()?;
    let environment = text(&root.join("bin/python"));
    // Not even this runs on the host: a wheel says where its files go.
    let create = [&text(&pip.python), "-m", "venv", "--without-pip", &text(&root)];
    let fill = [&environment, &text(&pip.own_folder), "install", "--no-deps", "--ignore-installed"];
    let files: Vec<String> = files.iter().map(|file| text(file)).collect();
    let fill: Vec<&str> = fill.into_iter().chain(files.iter().map(String::as_str)).collect();
    for command in [&create[..], &fill].into_iter().take(if files.is_empty() { 1 } else { 2 }) {
        let outcome = sandbox.run_as(
            agentsan_sandbox::protocol::Request::SpawnUnobserved,
            command,
            &entry.folder,
        )?;
        outcome.map_err(|failure| Error::Start(format!("installing the wheels {failure}")))?;
    }
    sandbox.keep(&root, &pip.python)?;
    if copy.is_dir() {
        let kept = root.join(PROJECT);
        (remove_tree(&kept).and_then(|()| fs::rename(&copy, &kept))).map_err(unusable(&kept))?;
    }
    remove_tree(&wheels).map_err(unusable(&wheels))
}

impl<'b> Builder<'_, 'b> {
    fn download(
        &mut self,
        requirements: &[String],
        released: Option<&Source>,
        wheels: &Path,
        depth: usize,
    ) -> Result<(), Error> {
        let (most_bytes, built) =
            (self.job.installer.limits.package_bytes, self.job.folder.join("built"));
        let wanted = Wanted {
            requirements,
            with_dependencies: true,
            released,
            most_bytes,
            wheels,
            built: &built,
        };
        loop {
            let archive = match self.job.download(self.entry, |it| self.pip.fetch(&wanted, it))? {
                Fetched::Wheels => return Ok(()),
                Fetched::TooLarge => return Err(self.job.installer.too_large()),
                Fetched::Source(archive) => archive,
            };
            if unpacked_bytes(&archive, most_bytes).map_err(unusable(&archive))? > most_bytes {
                return Err(self.job.installer.too_large());
            }
            self.build(&archive, depth)?;
        }
    }

    /// Gives the wheel. What the build needs is fetched piece by piece, as pip asks for it.
    fn build(&mut self, source: &Path, depth: usize) -> Result<PathBuf, Error> {
        let name = source.file_name().unwrap_or_default().to_string_lossy().into_owned();
        if depth > MOST_DEPTH || self.sources_built.iter().any(|built| built == source) {
            return Err(Error::Start(format!(
                "it needs {name} from a URL or to build itself, and pip can't take a wheel in its place"
            )));
        }
        self.sources_built.push(source.to_owned());
        let folder = self.job.folder.clone();
        let [tools, output, built] = ["tools", "output", "built"].map(|name| folder.join(name));
        let (python, pip) = (text(&self.pip.python), text(&self.pip.own_folder));
        let places = [&tools, &output, source].map(text);
        let command =
            [&python, &pip, "wheel", "--no-deps", "-f", &places[0], "-w", &places[1], &places[2]];
        let mut fetched: Vec<String> = Vec::new();
        loop {
            let pip = self.pip;
            let mut sandbox = self.sandbox()?;
            sandbox.blame(format!("{BUILD_OF} {name}"));
            // The copy has no git history to take a version from.
            sandbox.stage.env.extend(
                source.is_dir().then(|| ("SETUPTOOLS_SCM_PRETEND_VERSION".into(), "0".into())),
            );
            let Err(failure) = sandbox.run(&command, &folder)? else {
                sandbox.keep(&output, &pip.python)?;
                break;
            };
            sandbox.wait_for_stragglers()?;
            drop(sandbox);
            let lacking = failure
                .lines()
                .find_map(|line| python::requirement(line.split_once(LACKS)?.1).ok());
            match lacking.filter(|it| !fetched.contains(it) && fetched.len() < MOST_BUILD_TOOLS) {
                Some(tool) => fetched.push(tool),
                None => return Err(Error::Start(format!("{BUILD_OF} {name} {failure}"))),
            }
            self.download(&fetched, None, &tools, depth + 1)?;
        }
        let wheel = wheels_in(&output).pop();
        let wheel =
            wheel.ok_or_else(|| Error::Start(format!("{BUILD_OF} {name} gave no wheel")))?;
        let kept = built.join(wheel.file_name().unwrap_or_default());
        (fs::create_dir_all(&built).and_then(|()| fs::rename(&wheel, &kept)))
            .map_err(unusable(&kept))?;
        Ok(kept)
    }

    fn sandbox(&mut self) -> Result<BuildSandbox<'_, 'b>, Error> {
        let (pip, temporary) = (self.pip, self.job.folder.join("temporary"));
        let ready = fs::create_dir_all(&temporary);
        ready
            .and_then(|()| tree::hand_over(&self.job.folder, &pip.python))
            .map_err(unusable(&temporary))?;
        let mut sandbox = BuildSandbox::open(self.job, &[&pip.python], &[&pip.own_folder])?;
        let settings = [
            ("TMPDIR", text(&temporary)),
            ("PIP_CONFIG_FILE", "/dev/null".into()),
            ("PIP_DISABLE_PIP_VERSION_CHECK", "1".into()),
            ("PIP_NO_CACHE_DIR", "1".into()),
            ("PIP_NO_INDEX", "1".into()),
        ];
        sandbox.stage.env.extend(settings.map(|(name, value)| (name.to_owned(), value)));
        Ok(sandbox)
    }
}

fn text(path: &Path) -> String {
    path.display().to_string()
}

fn wheels_in(folder: &Path) -> Vec<PathBuf> {
    let files = entries(folder);
    let is_wheel =
        |file: &PathBuf| file.extension().is_some_and(|it| it == "whl") && !file.is_symlink();
    let mut wheels: Vec<_> = files.filter(is_wheel).collect();
    wheels.sort();
    wheels
}
