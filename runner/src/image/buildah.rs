//! Drives the `buildah` program, in a build_root and with a store that lasts for one build.

use std::collections::BTreeMap;
use std::env;
use std::fs::{self, File, Permissions};
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::{PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use agentsan_evidence::text::{clipped, printable};
use agentsan_evidence::world::{Node, Planted};
use agentsan_sandbox::protocol::{Program, Spec};
use agentsan_sandbox::view::View;
use agentsan_sandbox::{BuildRoot, host_identity};
use serde::Deserialize;

use super::base::Base;
use super::error::Error;
use super::recipe::{APT_SETTINGS, Config, Plan};
use super::tree;

const WORK_FOLDER: &str = BuildRoot::WORK_FOLDER;
const BUILT: &str = "localhost/built";
/// Where buildah looks, given its `XDG_RUNTIME_DIR`.
const LOGINS: &str = "/run/containers/auth.json";
const PROXIES: [&str; 6] =
    ["http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"];
const MOST_OUTPUT_BYTES: u64 = 16 << 20;
const SHOWN_LINES: usize = 15;

pub struct Buildah<'a> {
    program: PathBuf,
    build_root: BuildRoot,
    owner: (u32, u32),
    timeout: Duration,
    deadline: Instant,
    interrupted: &'a AtomicBool,
}

/// A command that did not succeed.
enum Stop {
    /// With the end of all that it wrote.
    Failed(String),
    TimedOut(String),
    Other(Error),
}

impl<E: Into<Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Other(error.into())
    }
}

impl<'a> Buildah<'a> {
    pub fn new(
        work_folder: &Path,
        timeout: Duration,
        interrupted: &'a AtomicBool,
    ) -> Result<Self, Error> {
        let program = which::which("buildah").map_err(|_| Error::NoBuildah)?;
        let owner = host_identity()?;
        for folder in [work_folder, &work_folder.join("tmp")] {
            fs::create_dir(folder)?;
            chown(folder, Some(owner.0), Some(owner.1))?;
        }
        let mut view = View::new();
        view.add_program(&program);
        let (visible, mut planted) = view.plan();
        planted.push(Planted::text(APT_SETTINGS.0, APT_SETTINGS.1));
        // Often a link into /run, which is not shown.
        planted.extend(copy_of(Path::new("/etc/resolv.conf"), "/etc/resolv.conf"));
        let build_root = BuildRoot {
            spec: Spec { visible, planted, ..Spec::default() },
            work_folder: work_folder.into(),
        };
        Ok(Self {
            program,
            build_root,
            owner,
            timeout,
            deadline: Instant::now() + timeout,
            interrupted,
        })
    }

    /// Leaves the root file system at `root`.
    pub fn build(mut self, plan: &Plan, root: &Path) -> Result<Config, Error> {
        let mut names = BTreeMap::new();
        let shown = self.build_root.spec.planted.len();
        self.build_root.spec.planted.extend(registry_settings());
        for (index, (reference, (line, base))) in plan.bases.iter().enumerate() {
            let name = self.fetch(base, index).map_err(|stop| {
                let advice = match base {
                    Base::Registry(_) => {
                        " (`[image.bases]` in the kind can put a local base in its place)"
                    }
                    _ => "",
                };
                self.refusal(plan, *line, &format!("fetching {reference}{advice}"), stop)
            })?;
            names.insert(reference.as_str(), name);
        }
        // From here on the task's own commands run, and must not see the user's logins.
        self.build_root.spec.planted.truncate(shown);

        let work_folder = &self.build_root.work_folder;
        match &plan.recipe.context {
            Some(context) => tree::copy(context, &work_folder.join("context"), self.owner)?,
            None => fs::create_dir(work_folder.join("context"))?,
        }
        let text = plan.dockerfile.render(|reference| names[reference].clone());
        self.build_root.spec.planted.push(Planted::text("/.sandbox/Dockerfile", text));
        let apt = format!("--volume={0}:{0}:ro", APT_SETTINGS.0);
        let build =
            ["build", "--pull-never", "--format=docker", "--network=host", &apt, "--tag", BUILT];
        let outcome = self
            .run(&[&build[..], &["--file=/.sandbox/Dockerfile", "context"]].concat())
            .and_then(|_| self.take_out(root));
        outcome.map_err(|stop| {
            let (Stop::Failed(log) | Stop::TimedOut(log)) = &stop else {
                return self.refusal(plan, 1, "", stop);
            };
            match log.lines().rev().find_map(|line| plan.dockerfile.step_of(line)) {
                Some(step) => {
                    let what = format!("`{}`", clipped(&step.text(), 120));
                    self.refusal(plan, step.line, &what, stop)
                }
                None => self.refusal(plan, 1, "the build", stop),
            }
        })
    }

    /// The digest of the manifest that a registry has for this machine. `name` is for an error.
    pub fn digest(mut self, base: &Base, name: &str) -> Result<String, Error> {
        self.build_root.spec.planted.extend(registry_settings());
        // Adding it to a list is buildah's one way to read only its manifest.
        let added = (self.run(&["manifest", "create", BUILT]))
            .and_then(|_| self.run_on_registry(&["manifest", "add", BUILT], base));
        let added = added.map_err(|stop| self.stopped(printable(name), "looking it up", stop))?;
        let digest = added.split_whitespace().last().filter(|it| it.starts_with("sha"));
        Ok(digest.ok_or(io::Error::other("buildah gave no digest"))?.to_owned())
    }

    /// Leaves the root file system at `root`. No container is made: that would run its `ONBUILD`.
    pub fn pull(mut self, base: &Base, name: &str, root: &Path) -> Result<Config, Error> {
        #[derive(Deserialize)]
        struct Stored {
            layer: Option<String>,
        }
        self.build_root.spec.planted.extend(registry_settings());
        let pulled = self.fetch(base, 0).and_then(|name| {
            let config = self.config_of(&name)?;
            // In this kind of store, the top layer is a plain folder with all the files.
            let list = fs::read(self.build_root.work_folder.join("store/vfs-images/images.json"))?;
            let images: Vec<Stored> = serde_json::from_slice(&list).map_err(io::Error::from)?;
            let layer = images.into_iter().find_map(|it| it.layer);
            let layer = layer.ok_or(io::Error::other("it has no files"))?;
            self.move_out(&Path::new("store/vfs/dir").join(layer), root)?;
            Ok(config)
        });
        pulled.map_err(|stop| self.stopped(printable(name), "pulling it", stop))
    }

    fn run_on_registry(&self, command: &[&str], base: &Base) -> Result<String, Stop> {
        let Base::Registry(name) = base else {
            return Err(io::Error::other("it is in no registry").into());
        };
        let plain = base.is_on_loopback().then_some("--tls-verify=false");
        let (source, (verb, rest)) = (format!("docker://{name}"), command.split_at(2));
        self.run(&[verb, plain.as_slice(), rest, &[&source]].concat())
    }

    /// Brings an image into the store, and gives its name there.
    fn fetch(&self, base: &Base, index: usize) -> Result<String, Stop> {
        let copy = |path| {
            let name = format!("base-{index}");
            tree::copy(path, &self.build_root.work_folder.join(&name), self.owner).map(|()| name)
        };
        let id = match base {
            Base::Registry(_) => self.run_on_registry(&["pull", "--quiet"], base)?,
            Base::Saved { transport, path } => {
                self.run(&["pull", "--quiet", &format!("{transport}:{}", copy(path)?)])?
            }
            Base::Files(path) => {
                let container = self.run(&["from", "scratch"])?;
                self.run(&["add", "--quiet", &container, &copy(path)?, "/"])?;
                self.run(&["commit", "--quiet", "--rm", &container])?
            }
        };
        let name = format!("localhost/base-{index}");
        self.run(&["tag", &id, &name])?;
        Ok(name)
    }

    fn config_of(&self, image: &str) -> Result<Config, Stop> {
        #[derive(Deserialize)]
        struct Inspected {
            #[serde(rename = "OCIv1")]
            image: Described,
        }
        #[derive(Deserialize)]
        struct Described {
            config: Config,
        }
        let inspected: Inspected =
            serde_json::from_str(&self.run(&["inspect", "--type=image", image])?)
                .map_err(io::Error::from)?;
        Ok(inspected.image.config)
    }

    /// In this kind of store, a container is a plain folder that can be moved out.
    fn take_out(&self, root: &Path) -> Result<Config, Stop> {
        let config = self.config_of(BUILT)?;
        let container = self.run(&["from", "--pull-never", BUILT])?;
        let mounted = self.run(&["mount", &container])?;
        let within = Path::new(&mounted).strip_prefix(WORK_FOLDER).map_err(io::Error::other)?;
        self.move_out(within, root)?;
        Ok(config)
    }

    fn move_out(&self, within: &Path, root: &Path) -> io::Result<()> {
        // A task's commands may have tampered with the store.
        let folder = agentsan_sandbox::resolve_in(&self.build_root.work_folder, within)?;
        fs::set_permissions(&folder, Permissions::from_mode(0o755))?;
        fs::rename(folder, root)
    }

    /// Gives what the command printed.
    fn run(&self, arguments: &[&str]) -> Result<String, Stop> {
        let store = [format!("--root={WORK_FOLDER}/store"), format!("--runroot={WORK_FOLDER}/run")];
        let command =
            [&*self.program.to_string_lossy(), &store[0], &store[1], "--storage-driver=vfs"]
                .iter()
                .chain(arguments)
                .map(|word| word.to_string())
                .collect();
        let program = Program { command, env: self.environment(), folder: WORK_FOLDER.into() };
        let (printed, mut log) = (tempfile::tempfile()?, tempfile::tempfile()?);
        // A build's progress and its errors make sense only in their order.
        let stdout =
            if arguments[0] == "build" { log.try_clone()? } else { printed.try_clone()? };
        let is_interrupted = || self.interrupted.load(Ordering::Relaxed);
        let should_stop = || is_interrupted() || Instant::now() >= self.deadline;
        match self.build_root.run(&program, &stdout, &log, should_stop)? {
            Some(0) => Ok(end_of(&mut { printed })?.trim().to_owned()),
            Some(_) => Err(Stop::Failed(end_of(&mut log)?)),
            None if is_interrupted() => Err(Error::Interrupted.into()),
            None => Err(Stop::TimedOut(end_of(&mut log)?)),
        }
    }

    fn environment(&self) -> BTreeMap<String, String> {
        let temporary = format!("{WORK_FOLDER}/tmp");
        let fixed = [
            ("PATH", super::recipe::DEFAULT_PATH),
            ("TMPDIR", &temporary),
            ("XDG_RUNTIME_DIR", "/run"),
            ("HOME", agentsan_evidence::world::HOME),
            ("BUILDAH_ISOLATION", "chroot"),
            // How buildah is told that it has its user namespace already.
            ("_CONTAINERS_USERNS_CONFIGURED", "done"),
            // Any user but root will do, if it has an account in the build_root.
            ("_CONTAINERS_ROOTLESS_UID", "65534"),
        ];
        let proxies =
            PROXIES.iter().filter_map(|name| Some((name.to_string(), env::var(name).ok()?)));
        fixed
            .iter()
            .map(|(name, value)| (name.to_string(), value.to_string()))
            .chain(proxies)
            .collect()
    }

    fn refusal(&self, plan: &Plan, line: usize, what: &str, stop: Stop) -> Error {
        self.stopped(plan.recipe.place(line), what, stop)
    }

    fn stopped(&self, place: String, what: &str, stop: Stop) -> Error {
        let (how, log) = match stop {
            Stop::Failed(log) => ("failed".to_owned(), log),
            Stop::TimedOut(log) => (
                format!("was ended at the build's timeout of {} s", self.timeout.as_secs_f64()),
                log,
            ),
            Stop::Other(error) => return error,
        };
        let lines: Vec<_> = log.lines().filter(|line| !line.trim().is_empty()).collect();
        let last = lines[lines.len().saturating_sub(SHOWN_LINES)..].iter();
        let last: String =
            last.map(|line| format!("\n    {}", printable(&clipped(line, 400)))).collect();
        Error::Refused { place, reason: format!("{} {how}{last}", printable(what)) }
    }
}

fn copy_of(file: &Path, inside: &str) -> Option<Planted> {
    Some(Planted::new(inside, Node::Bytes(fs::read(file).ok()?)))
}

/// The user's mirrors and logins, from where buildah keeps them.
fn registry_settings() -> impl Iterator<Item = Planted> {
    let named = |variable: &str, rest: &str| {
        env::var_os(variable).map(|it| Path::new(&it).join(rest).components().collect::<PathBuf>())
    };
    let first = |files: &[Option<PathBuf>], inside: &str| {
        files.iter().flatten().find_map(|file| copy_of(file, inside))
    };
    let mirrors = ".config/containers/registries.conf";
    let inside = format!("{}/{mirrors}", agentsan_evidence::world::HOME);
    let mirrors =
        first(&[named("CONTAINERS_REGISTRIES_CONF", ""), named("HOME", mirrors)], &inside);
    let logins =
        [named("REGISTRY_AUTH_FILE", ""), named("XDG_RUNTIME_DIR", "containers/auth.json")];
    mirrors.into_iter().chain(first(&logins, LOGINS))
}

fn end_of(file: &mut File) -> io::Result<String> {
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(MOST_OUTPUT_BYTES)))?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
