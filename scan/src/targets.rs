//! From what follows `agentsan scan` to the servers that it means.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use agentsan_evidence::text::clipped;

use agentsan_clients::{self as clients, ClientConfig};
use agentsan_servers::config::{self, Config, Server};
use agentsan_servers::source::{
    Container, Origin, Remote, Request, Selection, Source, Words, is_archive,
};
use agentsan_servers::{package, project, server_json, text_file};

/// Lists may name lists, this deep.
const MOST_DEPTH: usize = 8;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Target {
    pub name: String,
    pub server: Server,
    /// A package to install, whose program then takes the place of the server's command.
    pub request: Option<Request>,
    /// An image to pull, which `server.command` runs.
    pub container: Option<Container>,
    /// With one, nothing is started.
    pub remote: Option<Remote>,
    /// The file that stands for the server in a report.
    pub file: Option<PathBuf>,
    /// Its settings are a client's, so its secrets are real.
    pub is_live: bool,
    /// Why it can't be scanned. The rest of a client's servers still can.
    pub refusal: Option<String>,
}

/// Gathers targets. Nothing is run or fetched.
pub struct Targets<'a> {
    config: &'a Config,
    /// The names that a suppression may use.
    rules: &'a [&'a str],
    found: Vec<Target>,
    /// The names of entries that have neither a command nor a URL.
    pub left_out: Vec<String>,
}

impl<'a> Targets<'a> {
    pub fn new(config: &'a Config, rules: &'a [&'a str]) -> Self {
        Self { config, rules, found: Vec::new(), left_out: Vec::new() }
    }

    /// Each has a name of its own, which depends on nothing but the list.
    pub fn finish(mut self) -> Vec<Target> {
        let mut counts: HashMap<String, usize> = HashMap::new();
        self.found.iter().for_each(|it| *counts.entry(it.name.clone()).or_default() += 1);
        let mut taken: HashMap<String, usize> = HashMap::new();
        for target in &mut self.found {
            if let Some(Request { source, .. }) = &target.request
                && counts[&target.name] > 1
                && target.name == source.label()
                && matches!(source.origin, Origin::Registry(_))
            {
                target.name = format!("{}:{source}", source.ecosystem);
            }
            let times = taken.entry(target.name.clone()).or_default();
            *times += 1;
            if *times > 1 {
                target.name += &format!(" ({times})");
            }
        }
        self.found
    }

    /// `words` came after `--`, or after the target on its line. Paths start from `folder`.
    pub fn add(&mut self, text: &str, words: &[String], folder: &Path) -> Result<(), String> {
        self.add_at_depth(text, words, folder, 0)
    }

    pub fn add_command(&mut self, command: &[String], folder: &Path) -> Result<(), String> {
        let server = Server { command: command.into(), folder: folder.into(), ..Server::default() };
        self.add_server(Target { server, ..Target::default() })
    }

    /// Adds the first server of this name in these clients' configs, if there is one.
    pub fn add_of_clients(&mut self, name: &str, files: &[clients::File]) -> Result<bool, String> {
        for file in files {
            let mut servers = file.config.servers(&file.found.path);
            servers.retain(|(known, _)| known == name);
            servers.truncate(1);
            if !servers.is_empty() {
                return self.add_named(servers, &file.found.path, true).map(|()| true);
            }
        }
        Ok(false)
    }

    fn add_at_depth(
        &mut self,
        text: &str,
        words: &[String],
        folder: &Path,
        depth: usize,
    ) -> Result<(), String> {
        let (path, prefixed) = (folder.join(text), Source::prefixed(text));
        let image = text.strip_prefix(Container::PREFIX);
        let is_plain = prefixed.is_none() && image.is_none() && !Remote::is_url(text);
        let configured = self.config.servers.get(text).filter(|server| {
            !server.command.is_empty() || is_plain && (!words.is_empty() || !path.exists())
        });
        if let Some(server) = configured {
            let mut server = server.clone();
            if !words.is_empty() {
                (server.command, server.folder) = (words.into(), folder.into());
            }
            let file = self.config.path.clone();
            return self.add_server(Target {
                name: text.into(),
                server,
                file,
                ..Target::default()
            });
        }
        if let Some(source) = prefixed {
            self.add_package(source?, words, folder);
            return Ok(());
        }
        if let Some(image) = image {
            let mut container = Container::of_image(image)?;
            container.arguments = words.into();
            return self.add_command(&container.to_command(), folder);
        }
        if Remote::is_url(text) {
            return self.add_url(text, words);
        }
        if !path.exists() {
            let lacking = match &self.config.path {
                Some(config) => format!("{} has no [server.{text}]", config.display()),
                None => format!("no agentsan.toml names a server `{text}`"),
            };
            return Err(format!(
                "{}, and there is no such file. For a package, write npm:NAME, pypi:NAME or oci:IMAGE. \
                 To scan a command, put `--` before it",
                clipped(&lacking, 300)
            ));
        }
        let before = self.found.len();
        match path.is_dir() || is_archive(&path) {
            true => self.add_local(&path, words, folder)?,
            false if words.is_empty() => self.add_file(&path, depth)?,
            false => {
                return Err(format!("{text} says itself how its servers start: give no command"));
            }
        }
        match self.found.len() > before {
            true => Ok(()),
            false => {
                Err(format!("found no server in {text}. To scan a command, put `--` before it"))
            }
        }
    }

    /// One without a name gets its package's, and the config's settings for that.
    fn add_server(&mut self, mut target: Target) -> Result<(), String> {
        let Server { command, folder, url, .. } = &mut target.server;
        if let Some(url) = url.as_ref().filter(|_| command.is_empty()) {
            self.found.push(Target { remote: Some(Remote::at(url)), ..target });
            return Ok(());
        }
        if let Some(container) = Container::from_command(command, folder) {
            self.add_container(container?, target);
            return Ok(());
        }
        target.request = Request::unless_installed(command, folder)?;
        if target.name.is_empty() {
            target.name = match &target.request {
                Some(request) => request.source.label(),
                None => package::identify(command, folder).name,
            };
            let mut files = command.iter().map(|word| folder.join(word));
            target.file = files.find(|file| file.is_file() && package::is_script(file));
            let (command, folder) = (command.clone(), folder.clone());
            target.server = Server { command, folder, ..self.config.server(&target.name).clone() };
        }
        self.found.push(target);
        Ok(())
    }

    /// One without a name gets its image's, and the config's settings for that.
    fn add_container(&mut self, container: Container, mut target: Target) -> &mut Target {
        if target.name.is_empty() {
            target.name = container.label();
            let folder = target.server.folder;
            target.server = Server { folder, ..self.config.server(&target.name).clone() };
        }
        let server = &mut target.server;
        // A client's variables are the engine's, and only those that the command names get inside.
        let meant =
            if target.is_live { &self.config.server(&target.name).env } else { &server.env };
        server.env = container.variables(&server.env).into_iter().chain(meant.clone()).collect();
        server.policy.roots.extend(container.roots());
        server.command = container.to_command();
        self.found.push_mut(Target { container: Some(container), ..target })
    }

    /// Under the name that the config has for it, if any.
    fn add_url(&mut self, text: &str, words: &[String]) -> Result<(), String> {
        if !words.is_empty() {
            return Err("a remote server takes no command. For one that a command starts, use \
                        `--url URL -- COMMAND`"
                .into());
        }
        let remote = Remote::at(text);
        remote.url.as_ref().map_err(|cause| format!("can't scan the remote server: {cause}"))?;
        let is_it = |name: &str, server: &Server| {
            let url = server.url.as_deref().unwrap_or(name);
            server.command.is_empty() && Remote::at(url) == remote
        };
        let known = self.config.servers.iter().find(|(name, server)| is_it(name, server));
        let server = known.map_or(&self.config.every_server, |(_, server)| server).clone();
        let name = known.map(|(name, _)| name.clone()).filter(|name| !Remote::is_url(name));
        let name = name.or(remote.shown()).unwrap_or_default();
        self.found.push(Target { name, server, remote: Some(remote), ..Target::default() });
        Ok(())
    }

    /// With the settings of the config's `[server."npm:NAME"]`.
    fn add_package(&mut self, source: Source, words: &[String], folder: &Path) -> &mut Target {
        let name = source.label();
        let settings = self.config.server(&name).clone();
        let file = match &source.origin {
            Origin::Registry(_) | Origin::Git(_) => None,
            Origin::Archive(path) => Some(path.clone()),
            Origin::Folder(path) => {
                agentsan_servers::installed::manifest_of(path, source.ecosystem)
            }
        };
        let request = Request { words: Words::Either(words.into()), ..Request::new(source) };
        let server = Server { folder: folder.into(), command: Vec::new(), ..settings };
        self.found.push_mut(Target {
            name,
            server,
            request: Some(request),
            file,
            ..Target::default()
        })
    }

    fn add_local(&mut self, path: &Path, words: &[String], folder: &Path) -> Result<(), String> {
        if let Some(source) = Source::at(path)? {
            self.add_package(source, words, folder);
            return Ok(());
        }
        if !words.is_empty() {
            return self.add_command(words, path);
        }
        let built = project::servers_in(path).map_err(|cause| cause.to_string())?;
        let listings = path.join(server_json::FILE_NAME);
        if built.is_empty() && listings.exists() {
            return self.add_listing(&listings);
        }
        built.iter().try_for_each(|(_, command)| self.add_command(command, path))
    }

    fn add_listing(&mut self, path: &Path) -> Result<(), String> {
        let Some(listing) = server_json::read(path)?.into_iter().next() else {
            return self.add_listed_image(path);
        };
        let target = self.add_package(listing.source, &[], path.parent().unwrap_or(path));
        if let Some(request) = &mut target.request {
            request.words = Words::Arguments(listing.arguments);
            request.selection.registry =
                listing.registry.map(Selection::checked_registry).transpose()?;
        }
        target.server.env = listing.env.into_iter().chain(target.server.env.clone()).collect();
        target.server.url = target.server.url.take().or(listing.url);
        target.file = Some(path.to_owned());
        Ok(())
    }

    fn add_listed_image(&mut self, path: &Path) -> Result<(), String> {
        let (container, listed) = server_json::image(path)?.ok_or_else(|| {
            format!(
                "{} lists no package whose `registryType` is `npm`, `pypi` or `oci`. \
                 To scan a command, put `--` before it",
                path.display()
            )
        })?;
        let server = Server { folder: path.parent().unwrap_or(path).into(), ..Server::default() };
        let target = Target { server, file: Some(path.to_owned()), ..Target::default() };
        let server = &mut self.add_container(container, target).server;
        server.env = listed.env.into_iter().chain(server.env.clone()).collect();
        server.url = server.url.take().or(listed.url);
        Ok(())
    }

    fn add_file(&mut self, path: &Path, depth: usize) -> Result<(), String> {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        let folder = path.parent().unwrap_or(path);
        if name == server_json::FILE_NAME {
            self.add_listing(path)
        } else if ["package.json", "pyproject.toml"].contains(&name.as_str()) {
            self.add_local(folder, &[], folder)
        } else if name == config::FILE_NAME {
            let config = Config::read(path, self.rules).map_err(|cause| cause.to_string())?;
            let servers = config.servers.into_iter().filter(|(name, server)| {
                !server.command.is_empty() || server.url.is_some() && !name.contains(':')
            });
            self.add_named(
                servers.map(|(name, server)| (name, Ok(Some(server)))).collect(),
                path,
                false,
            )
        } else if [".json", ".jsonc", ".toml"].iter().any(|ending| name.ends_with(ending)) {
            let client = ClientConfig::read(path).map_err(|cause| cause.to_string())?;
            self.add_named(client.servers(path), path, true)
        } else if package::is_script(path) {
            Err(format!("{name} is a script. To scan a command, put `--` before it"))
        } else {
            self.add_list(path, depth)
        }
    }

    fn add_named(
        &mut self,
        servers: Vec<(String, Result<Option<Server>, String>)>,
        path: &Path,
        is_live: bool,
    ) -> Result<(), String> {
        let before = self.found.len();
        for (name, server) in servers {
            let in_file = |cause| format!("{}, server `{name}`: {cause}", path.display());
            let Some(mut server) = server.map_err(in_file)? else {
                self.left_out.push(name);
                continue;
            };
            // The config has the decisions about a client's server, under the same name.
            if is_live {
                let settings = self.config.server(&name).clone();
                let Server { command, folder, mut env, url, .. } = server;
                env.extend(settings.env);
                server = Server { command, folder, env, url: url.or(settings.url), ..settings };
            }
            let file = Some(path.to_owned());
            let target = Target { name, server, file, is_live, ..Target::default() };
            if let Err(cause) = self.add_server(target.clone()) {
                self.found.push(Target { refusal: Some(cause), ..target });
            }
        }
        let added = &mut self.found[before..];
        let has_local = added.iter().any(|target| target.remote.is_none());
        added
            .iter_mut()
            .flat_map(|it| &mut it.remote)
            .for_each(|it| it.is_beside_local = has_local);
        Ok(())
    }

    fn add_list(&mut self, path: &Path, depth: usize) -> Result<(), String> {
        if depth >= MOST_DEPTH {
            return Err("lists name each other in a circle".into());
        }
        let text =
            text_file::read(path).map_err(|it| format!("can't read {}: {it}", path.display()))?;
        let text = text.replace("\r\n", "\n");
        for (index, line) in text.split(['\n', '\r']).enumerate() {
            let before = self.found.len();
            self.add_line(line, path.parent().unwrap_or(path), depth + 1)
                .map_err(|cause| format!("{}, line {}: {cause}", path.display(), index + 1))?;
            for target in &mut self.found[before..] {
                target.file.get_or_insert_with(|| path.to_owned());
            }
        }
        Ok(())
    }

    /// `[NAME=VALUE]... TARGET [WORD]...`, or a command.
    fn add_line(&mut self, line: &str, folder: &Path, depth: usize) -> Result<(), String> {
        let words = shlex::split(line.trim()).ok_or("a quote is not closed")?;
        let variable = |word: &String| {
            let (name, value) = word.split_once('=')?;
            let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            (is_name && !value.starts_with('=')).then(|| (name.to_owned(), value.to_owned()))
        };
        let env: Vec<_> = words.iter().map_while(variable).collect();
        let (words, before) = (&words[env.len()..], self.found.len());
        match words {
            [] if env.is_empty() => {}
            [] => return Err("no target follows the variables".into()),
            [dashes, command @ ..] if dashes == "--" => self.add_command(command, folder)?,
            _ if Request::from_command(words, folder).is_some()
                || Container::from_command(words, folder).is_some() =>
            {
                self.add_command(words, folder)?
            }
            [text, rest @ ..] => {
                if let Some(other) = rest.iter().find(|word| Source::prefixed(word).is_some()) {
                    return Err(format!("`{}` needs a line of its own", clipped(other, 100)));
                }
                let rest = rest.strip_prefix(&["--".to_owned()]).unwrap_or(rest);
                self.add_at_depth(text, rest, folder, depth)?;
            }
        }
        let env = BTreeMap::from_iter(env);
        self.found[before..].iter_mut().for_each(|target| target.server.env.extend(env.clone()));
        Ok(())
    }
}
