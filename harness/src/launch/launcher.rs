//! Turns "how this server starts" into a sandbox's contents and the programs that run in it.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use agentsan_evidence::input::WORKSPACE;
use agentsan_evidence::launch::LaunchImage;
use agentsan_evidence::world::{Node, Planted};
use agentsan_evidence::{Action, Event, Launch, Limits};
use agentsan_sandbox::protocol::{Network, Program, Spec};
use agentsan_sandbox::tree::entries;
use agentsan_sandbox::view::{View, find_program};
use agentsan_sandbox::{REPLACEMENTS, STAND_INS, Stage};
use agentsan_sanitizers::fuzzing::{Scene, hosts};
use agentsan_sanitizers::secret::own_tokens::OwnTokens;
use agentsan_servers::installed::hints::texts_of;
use agentsan_servers::made_up::{file_named_by, is_secret};
use ureq_proto::http::HeaderMap;
use url::Url;

use super::browser::Browser;
use super::endpoint::{Endpoint, loopback_address, parse_headers};
use super::image::{self, SHELL, installed, on_host};
use super::own_code::own_code;
use super::services::Services;
use super::surface::Surface;
use crate::error::Error;
use crate::feedback::shims;
use crate::samples::scene_files;

const CORES: &str = "/sys/devices/system/cpu/possible";
const CALLERS_TOKEN: &str = "made-up-token-of-a-caller";
const MOST_PORTS: usize = 8;
const MOST_STAND_INS: usize = 64;

/// What one sandbox is for, which decides what it costs.
#[derive(Clone, Copy)]
pub struct Options {
    pub coverage: bool,
    pub watch_lookups: bool,
}

impl Options {
    /// For proof: no coverage shim.
    pub const AS_SHIPPED: Self = Self { coverage: false, watch_lookups: true };
}

#[derive(Clone)]
pub struct Launcher {
    pub scene: Scene,
    pub limits: Limits,
    /// Where the user says that it listens.
    pub endpoint: Option<Endpoint>,
    /// Where it was found to speak MCP, with the credential that it takes.
    pub found: Option<Endpoint>,
    /// The next start lets this client in first, or fails.
    pub first_visitor: Option<Endpoint>,
    /// The user's own.
    pub headers: HeaderMap,
    /// Known once it has listened.
    pub surface: Option<Surface>,
    /// The files of its own that it loads to start.
    pub own_code: BTreeSet<PathBuf>,
    pub setup: Vec<Program>,
    pub services: Services,
    pub browser: Browser,
    server: Program,
    stage: Stage,
    pub view: View,
    pub image: Option<LaunchImage>,
    /// Programs that the server looked for and did not find.
    pub missing: BTreeSet<PathBuf>,
    /// False once the server has shown that it starts only if missing programs stay missing.
    pub supply_at_start: bool,
    /// The programs that it then did not get.
    pub lacks_at_start: Vec<String>,
    pub has_started: bool,
    /// Whether it starts with our instrumentation, once that is known.
    pub takes_shims: Option<bool>,
}

impl Launcher {
    pub fn new(launch: &Launch, limits: Limits) -> Result<Self, Error> {
        let headers = parse_headers(&launch.headers)?;
        let endpoint = launch.url.as_deref().map(|url| Endpoint::parse(url, headers.clone()));
        let endpoint = endpoint.transpose()?;
        let image = launch.image.as_ref();
        let mut view = if image.is_some() { View::bare() } else { View::new() };
        for mount in &launch.mounts {
            view.mount(&launch.folder.join(mount)).map_err(Error::Usage)?;
        }
        if launch.command.is_empty() {
            return Err(Error::Usage("no command was given for the server".into()));
        }
        let (program, needs_folder) = if image.is_some() {
            (PathBuf::from(&launch.command[0]), true)
        } else {
            let program = find_program(launch)
                .map_err(|cause| Error::Start(format!("the server could not start: {cause}")))?;
            view.add_program(&program);
            (program, view.show_named_files(launch))
        };
        let mut scene = scene_for(launch, &view)?;
        scene.tokens = OwnTokens::of(&launch.command, &launch.env).into();
        let mut settings = launch.command.iter().chain(launch.env.values());
        scene.has_tokens = settings.any(|it| scene.tokens.held_by(it).next().is_some());
        scene.is_read_only = launch.read_only_settings().next().is_some();

        let expand = |text: &String| text.replace(WORKSPACE, scene.workspace());
        let mut stage = Stage::of(&view);
        image.into_iter().try_for_each(|it| image::enter(it, &mut stage))?;
        let env = &mut stage.env;
        env.extend(launch.env.iter().map(|(name, value)| (name.clone(), expand(value))));
        env.insert("PATH".into(), format!("{REPLACEMENTS}:{}:{STAND_INS}", env["PATH"]));
        let arguments = launch.command[1..].iter().map(expand);
        let command: Vec<String> =
            [program.to_string_lossy().into_owned()].into_iter().chain(arguments).collect();
        let folder = if needs_folder { launch.folder.clone() } else { scene.workspace().into() };

        let history = ["/bin/sh", "-c", include_str!("history.sh"), "sh"];
        let history: Vec<_> = history.into_iter().chain(scene.sample_folders()).collect();
        let lines =
            launch.setup.iter().map(|it| stage.program(&["/bin/sh", "-c", &expand(it)], &folder));
        let history = on_host(image, Path::new(SHELL)).map(|_| stage.program(&history, &folder));
        let setup = history.into_iter().chain(lines).collect();
        let server = stage.program(&command, &folder);

        let Stage { spec, env } = &mut stage;
        // Over the real program if the sandbox would find one, since a stand-in is last on the `PATH`.
        let place = |name: &String| {
            installed(image, name, &env["PATH"]).unwrap_or_else(|| Path::new(STAND_INS).join(name))
        };
        spec.stand_ins = launch.stand_ins.iter().map(place).collect();
        spec.planted.extend(view.writable_copies(spec));
        let roots = launch.roots.iter().map(|root| expand(&root.to_string_lossy().into_owned()));
        let folders = roots.map(PathBuf::from).chain([folder]);
        spec.planted
            .extend(folders.map(|it| Planted::new(it, Node::Folder)).chain(scene_files(&scene)));
        spec.planted.extend(command.iter().chain(env.values()).filter_map(|it| file_named_by(it)));
        spec.network = network_for(command.iter().chain(env.values()), endpoint.as_ref());
        image.into_iter().for_each(|it| image::settle(it, &mut stage));
        Ok(Self {
            scene,
            limits,
            endpoint,
            found: None,
            first_visitor: None,
            headers,
            surface: None,
            own_code: BTreeSet::new(),
            setup,
            services: Services::of(launch),
            browser: Browser::default(),
            server,
            stage,
            view,
            image: image.cloned(),
            missing: BTreeSet::new(),
            supply_at_start: true,
            lacks_at_start: Vec::new(),
            has_started: false,
            takes_shims: None,
        })
    }

    /// Later sandboxes get these stand-ins from the start. A name that the call itself gave is not one.
    pub fn note_missing(&mut self, events: &[Event], arguments: &str) {
        for event in events.iter().filter(|it| it.action == Action::Missing && it.succeeded()) {
            if self.missing.len() < MOST_STAND_INS && !arguments.contains(event.file_name()) {
                self.missing.insert(event.resource.clone().into());
            }
        }
    }

    /// True if a failed call looked for a program at a fixed path and its `reply` names that program.
    /// The next sandbox has a stand-in there.
    pub fn note_absent(&mut self, events: &[Event], reply: &str, arguments: &str) -> bool {
        let is_wanted = |event: &&Event| {
            let name = event.file_name();
            let mut words = reply.split(|it: char| !it.is_alphanumeric() && !"-_".contains(it));
            words.any(|word| word == name)
                && !arguments.contains(name)
                && !self.missing.iter().any(|known| known.ends_with(name))
                && installed(self.image.as_ref(), name, &self.stage.env["PATH"]).is_none()
        };
        let mut absent = events.iter().filter(|it| it.action == Action::Missing && !it.succeeded());
        let wanted = absent.find(is_wanted).filter(|_| self.missing.len() < MOST_STAND_INS);
        wanted.is_some_and(|event| self.missing.insert(event.resource.clone().into()))
    }

    /// True if a failed call dialled a local port of its own choice. The next sandbox answers there.
    pub fn note_refused(&mut self, events: &[Event], arguments: &str) -> bool {
        let dialled = events.iter().filter(|it| it.action == Action::Connect);
        let addresses = dialled.filter_map(|it| it.resource.parse::<SocketAddr>().ok());
        let ports = &mut self.stage.spec.network.private_ports;
        let mut new = addresses.filter(|it| it.ip().is_loopback()).map(|it| it.port());
        let port = new.find(|port| {
            *port > 1024
                && !ports.contains(port)
                && !self.services.knows(*port)
                && !arguments.contains(&port.to_string())
        });
        let port = port.filter(|_| self.setup.len() <= 1 && ports.len() < MOST_PORTS);
        ports.extend(port);
        port.is_some()
    }

    pub fn note_code(&mut self, events: &[Event]) {
        let in_folder = |word: &String| match self.server.folder.join(word) {
            file if on_host(self.image.as_ref(), &file).is_some_and(|it| it.is_file()) => {
                file.to_string_lossy().into_owned()
            }
            _ => word.clone(),
        };
        let command: Vec<_> = self.server.command.iter().map(in_folder).collect();
        self.own_code = own_code(&command, events, self.image.as_ref());
    }

    pub fn surface(&mut self) -> &Surface {
        self.surface.get_or_insert_with(|| Surface::of(texts_of(&self.own_code)))
    }

    /// The headers to try after a 401: a token that is nobody's, and then each secret that it was given or has `made`.
    pub fn credentials(&self, made: &[String]) -> Vec<(String, String)> {
        let read = self.surface.iter().flat_map(|it| &it.sources).map(String::as_str);
        let mut names = vec!["x-api-key"];
        names.extend(read.filter(|it| is_secret(it) && *it != "x-api-key"));
        let secrets = [CALLERS_TOKEN].into_iter().chain(self.scene.tokens.values());
        let forms = secrets.chain(made.iter().map(String::as_str)).flat_map(|secret| {
            let others = names.iter().map(move |name| (name.to_string(), secret.to_owned()));
            [("authorization".into(), format!("Bearer {secret}"))].into_iter().chain(others)
        });
        forms.collect()
    }

    /// What to install, if the server needs something that this machine lacks.
    pub fn advice(&self) -> Option<String> {
        self.services.advice().or_else(|| self.browser.advice())
    }

    /// Whether the user asked it to listen on every address.
    pub fn is_told_to_listen_widely(&self) -> bool {
        let settings = self.server.command.iter().chain(self.server.env.values());
        let mut values = settings.filter_map(|it| it.rsplit('=').next());
        values.any(|it| it.contains("0.0.0.0") || it == "::" || it.contains("[::]"))
    }

    pub fn spec(&self, options: Options) -> Spec {
        let mut spec = Spec { watch_lookups: options.watch_lookups, ..self.stage.spec.clone() };
        if self.supply_at_start {
            spec.stand_ins.extend(self.missing.iter().cloned());
        }
        let mut others = View::bare();
        let programs = self.services.programs().chain(self.browser.program());
        for program in programs.filter(|program| !self.view.shows(program)) {
            others.add_program(program);
        }
        let (visible, covers) = others.plan();
        spec.visible.extend(visible.into_iter().filter(|path| !self.view.shows(path)));
        spec.planted.extend(covers.into_iter().chain(self.browser.files()));
        // A database's allocator may insist on this.
        if self.services.programs().next().is_some() {
            spec.planted.extend(std::fs::read_to_string(CORES).map(|it| Planted::text(CORES, it)));
        }
        if options.coverage && self.takes_shims != Some(false) {
            spec.planted.extend(shims::files());
        }
        spec
    }

    /// For each database: its name, the program that makes its files, and the one that starts it.
    pub fn service_steps(&self) -> impl Iterator<Item = (&str, Program, Program)> {
        let stage = Stage { env: self.view.environment(), ..Stage::default() };
        let commands = self.services.commands();
        commands.map(move |(name, [prepare, serve])| {
            (name, stage.program(&prepare, "/"), stage.program(&serve, "/"))
        })
    }

    pub fn server(&self, options: Options) -> Program {
        let mut server = self.server.clone();
        self.browser.point_at(&mut server.env);
        if options.coverage && self.takes_shims != Some(false) {
            shims::preload(&mut server.env);
        }
        server
    }
}

/// The workspace is made where the server expects its files, and never shows the host's.
fn scene_for(launch: &Launch, view: &View) -> Result<Scene, Error> {
    let declared = !launch.roots.is_empty()
        || launch.command.iter().any(|argument| argument.contains(WORKSPACE))
        // One that only names a file in it says where to keep that file.
        || launch.env.values().any(|it| it.replace(&format!("{WORKSPACE}/"), "").contains(WORKSPACE) || it.ends_with(&format!("{WORKSPACE}/")));
    let roots: Vec<&Path> =
        launch.roots.iter().map(PathBuf::as_path).filter(|root| root.is_absolute()).collect();
    let outermost = roots
        .first()
        .and_then(|first| roots.iter().filter(|root| first.starts_with(root)).min().copied());
    let mut named = launch.command[1..].iter().map(Path::new);
    let hinted = named.find(|path| {
        !declared
            && launch.image.is_none()
            && path.is_absolute()
            && path.is_dir()
            && !view.shows(path)
            && path.parent().is_some()
    });
    let Some(root) = outermost.or(hinted) else { return Ok(Scene::default_place(declared)) };
    let in_image = launch.image.as_ref().and_then(|image| on_host(Some(image), root));
    let is_occupied = view.overlaps(root) || in_image.is_some_and(|it| entries(&it).count() > 0);
    let scene = Scene::around(root, is_occupied, declared);
    scene.ok_or_else(|| {
        Error::Usage(format!("{} can't be a root: nothing lies outside it", root.display()))
    })
}

/// The sinkhole also plays each loopback service that the server is pointed at.
fn network_for<'a>(
    settings: impl Iterator<Item = &'a String>,
    endpoint: Option<&Endpoint>,
) -> Network {
    let urls = settings.filter_map(|setting| Url::parse(&setting[setting.find("http")?..]).ok());
    let services = urls.filter_map(|url| Some(loopback_address(&url)?.port()));
    let own_port = endpoint.map(|endpoint| endpoint.address.port());
    Network {
        private_names: vec![hosts::PRIVATE_NAME.into()],
        private_ports: services
            .chain(hosts::CANARY_PORTS)
            .filter(|port| Some(*port) != own_port)
            .collect(),
        redirects: hosts::redirects().collect(),
        ..Network::default()
    }
}
