//! The files and services that a server's command and environment name.

use std::collections::BTreeSet;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use agentsan_evidence::hosts::{is_local, split_port};
use agentsan_evidence::products::PRODUCTS;
use agentsan_evidence::words::{self, Words};
use agentsan_sandbox::tree::entries;
use agentsan_sanitizers::url::hosts::{HostClass, classify};

use super::home::{Home, is_hidden};
use super::terms::Terms;
use super::variables::is_plain;

const DATA_WORDS: Words = Words(
    "db database sqlite memory data store storage log cache output out state history index \
     download export",
);
const WORKSPACE_WORDS: Words =
    Words("repository repo root workspace project vault dir directory folder base allowed");
const SETTINGS_WORDS: Words =
    Words("config configuration settings credential key cert certificate ca token secret env bin");
const DATABASE_ENDINGS: Words = Words("db db3 sqlite sqlite3 duckdb");
const HOST_WORDS: Words =
    Words("host hostname server addr address endpoint broker node proxy url uri");

#[derive(Default)]
pub struct Named {
    pub files: Vec<NamedFile>,
    /// Patterns of `host:port`.
    pub services: BTreeSet<String>,
    pub sockets: BTreeSet<PathBuf>,
}

pub struct NamedFile {
    /// Absolute, and it need not exist.
    pub path: PathBuf,
    /// The server keeps its data there.
    pub is_written: bool,
}

/// An argument with the flag before it, or a variable.
struct Setting<'a> {
    name: &'a str,
    words: Vec<String>,
    value: &'a str,
    is_argument: bool,
}

impl Named {
    pub fn of(terms: &Terms, home: &Home) -> Self {
        let (mut named, settings) = (Self::default(), settings(terms));
        for setting in &settings {
            named.add_files(setting, &terms.launch.folder, home);
        }
        named.add_services(&settings);
        named
    }

    fn add_files(&mut self, setting: &Setting, folder: &Path, home: &Home) {
        let locate = |word: &str| home.locate(word, folder);
        // A bare word is a subcommand or a plain value, whatever happens to have its name.
        let is_path =
            setting.value.contains(['/', '.']) || setting.is_argument && !setting.name.is_empty();
        let is_whole = is_path && !setting.value.is_empty() && !setting.value.contains("://");
        if is_whole && self.add_file(setting, setting.value, locate(setting.value))
            || setting.value.starts_with("http")
        {
            return;
        }
        // A list, an address such as `unix:///a`, or a query such as `?host=/a`.
        let unescaped = setting.value.replace("%2F", "/").replace("%2f", "/");
        let pieces = unescaped.split([':', ',', ';', '=', '?', '&', '@', '(', ')', ' ', '"']);
        for piece in pieces.filter(|piece| piece.starts_with(['/', '~'])) {
            self.add_file(setting, piece, locate(piece));
        }
    }

    /// True if `word`, which leads to `path`, names anything.
    fn add_file(&mut self, setting: &Setting, word: &str, path: PathBuf) -> bool {
        let has = |list: Words| setting.words.iter().any(|word| list.has_noun(word));
        let is_socket = |it: &Path| it.metadata().is_ok_and(|it| it.file_type().is_socket());
        // A database's client is given the folder that its socket is in.
        let is_folder_of_sockets =
            has(HOST_WORDS) || word != setting.value || setting.name.ends_with("HOST");
        let inside = is_folder_of_sockets.then(|| entries(&path)).into_iter().flatten();
        let mut sockets: Vec<_> = inside
            .filter(|it| it.to_string_lossy().contains("/.s."))
            .chain([path.clone()])
            .collect();
        sockets.retain(|it| is_socket(it));
        if !sockets.is_empty() {
            self.sockets.extend(sockets.iter().flat_map(|it| it.canonicalize()));
            return true;
        }
        let is_database =
            path.extension().is_some_and(|it| DATABASE_ENDINGS.has(&it.to_string_lossy()));
        let is_workspace =
            !setting.is_argument && has(WORKSPACE_WORDS) && path.is_dir() && !is_hidden(&path);
        let is_written = is_database || (has(DATA_WORDS) || is_workspace) && !has(SETTINGS_WORDS);
        let is_spelled_out =
            word.starts_with(['/', '~']) && !word.starts_with("//") || word.starts_with("./");
        // In `postgres://host/name`, nothing is a file.
        let may_be_made = is_written && (is_database || is_spelled_out && word == setting.value);
        let is_serial_port = word.starts_with("/dev/tty") && word != "/dev/tty" && path.exists();
        let is_named =
            is_serial_port || path.is_file() || path.is_dir() || may_be_made && !path.exists();
        self.files.extend(is_named.then_some(NamedFile { path, is_written }));
        is_named
    }

    fn add_services(&mut self, settings: &[Setting]) {
        let (mut hosts, mut ports) = (BTreeSet::new(), BTreeSet::new());
        for setting in settings {
            let last_word = setting.words.last().map(String::as_str).unwrap_or_default();
            // Also `PGHOST`, and `host=a port=1`.
            let is_host = last_word.ends_with("host") || HOST_WORDS.has_noun(last_word);
            for piece in setting.value.split([' ', ',', ';']) {
                let (key, value) = piece.split_once('=').unwrap_or(("", piece));
                if piece.contains("://") {
                    self.add_url(piece);
                } else if key.eq_ignore_ascii_case("port") || last_word.ends_with("port") {
                    ports.extend(value.parse::<u16>().ok());
                } else if let Some((host, port)) = split_port(value) {
                    let is_host = is_host || HOST_WORDS.has(key);
                    // `--server staging` and `USE_PROXY=false` name none.
                    let is_a_host = host.contains(['.', ':'])
                        || [last_word, key].iter().any(|it| it.contains("host"));
                    match port {
                        Some(_) if is_host || is_local(host) => self.add_service(value),
                        None if is_host && is_a_host && !host.starts_with('/') => {
                            hosts.insert(host);
                        }
                        _ => {}
                    }
                }
            }
        }
        let spoken =
            settings.iter().map(|it| if it.is_argument { file_name(it.value) } else { it.name });
        for service in spoken.filter_map(|it| PRODUCTS.service_in(it)) {
            // Its URL says where it is, and one on this machine is another.
            let mut schemes = settings.iter().filter_map(|it| it.value.split_once("://"));
            if schemes.any(|(scheme, _)| {
                PRODUCTS.service_in(scheme).is_some_and(|it| it.port == service.port)
            }) {
                continue;
            }
            if ports.is_empty() || ports.contains(&service.port) {
                ports.insert(service.port);
                let is_here = hosts.iter().all(|it| is_local(it));
                self.sockets.extend(
                    service.sockets.iter().filter(|_| is_here).flat_map(std::fs::canonicalize),
                );
            }
        }
        if hosts.is_empty() {
            hosts.insert("localhost");
        }
        for host in hosts {
            let spelled = if host.contains(':') { format!("[{host}]") } else { host.to_owned() };
            ports.iter().for_each(|port| self.add_service(&format!("{spelled}:{port}")));
            if ports.is_empty() && !is_local(host) {
                self.add_service(&spelled);
            }
        }
    }

    pub fn add_url(&mut self, text: &str) {
        let start = text.find("://").and_then(|at| text[..at].rfind(['=', ':', '"', '\'']));
        let text = text[start.map_or(0, |at| at + 1)..].trim_end_matches(['"', '\'']);
        // A URL with a user and no host is none to the parser.
        let service = PRODUCTS.service_in(text.split("://").next().unwrap_or_default());
        let url = url::Url::parse(text).ok();
        let host = url.as_ref().and_then(|url| url.host_str()).filter(|it| !it.is_empty());
        let port =
            url.as_ref().and_then(url::Url::port_or_known_default).or(service.map(|it| it.port));
        match (host, port) {
            (Some(host), Some(port)) => self.add_service(&format!("{host}:{port}")),
            (Some(host), None) if !is_local(host) => self.add_service(host),
            (None, Some(port)) => self.add_service(&format!("localhost:{port}")),
            _ => {}
        }
        if let Some(service) =
            service.filter(|it| host.is_none_or(is_local) && port == Some(it.port))
        {
            self.sockets.extend(service.sockets.iter().flat_map(std::fs::canonicalize));
        }
    }

    fn add_service(&mut self, address: &str) {
        let host = split_port(address).map_or("", |(host, _)| host);
        if !host.is_empty()
            && !host.contains(['*', '?', '{'])
            && classify(host) != HostClass::Metadata
        {
            self.services.insert(address.to_owned());
        }
    }
}

fn file_name(word: &str) -> &str {
    if word.contains("://") { "" } else { word.rsplit('/').next().unwrap_or(word) }
}

fn settings(terms: &Terms) -> Vec<Setting<'_>> {
    let command = &terms.launch.command;
    let arguments = command.iter().enumerate().map(|(at, word)| {
        let before = command[..at].last().filter(|it| it.starts_with('-') && !it.contains('='));
        let joined = word
            .split_once('=')
            .filter(|(name, _)| !name.contains(['/', ' ']) && !word.contains(' '));
        let (name, value) = joined.unwrap_or((before.map_or("", String::as_str), word));
        Setting { name, words: words::of_name(name), value, is_argument: true }
    });
    let variables = terms.named_variables().filter(|(name, _)| !is_plain(name));
    let variables = variables.map(|(name, value)| Setting {
        name,
        words: words::of_name(name),
        value,
        is_argument: false,
    });
    arguments.filter(|it| !it.value.starts_with('-')).chain(variables).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn services(command: &str, env: &[(&str, &str)]) -> Vec<String> {
        let mut terms = Terms::default();
        terms.launch.command = command.split('|').map(Into::into).collect();
        terms.launch.env =
            env.iter().map(|(name, it)| (name.to_string(), it.to_string())).collect();
        terms.named = terms.launch.env.keys().cloned().collect();
        Named::of(&terms, &Home::default()).services.into_iter().collect()
    }

    #[test]
    fn a_service_is_named_by_a_url_by_host_and_port_or_by_its_kind() {
        assert_eq!(services("serve|postgres://ada:pw@db.lan/app", &[]), ["db.lan:5432"]);
        assert_eq!(services("serve|--url=http://127.0.0.1:81/a", &[]), ["127.0.0.1:81"]);
        assert_eq!(services("serve|--host|10.0.0.7|--port|99", &[]), ["10.0.0.7:99"]);
        assert_eq!(services("serve|host=db.lan port=6000", &[]), ["db.lan:6000"]);
        assert_eq!(services("serve", &[("MYSQL_HOST", "127.0.0.1")]), ["127.0.0.1:3306"]);
        assert_eq!(services("uvx|redis-server-for-agents", &[]), ["localhost:6379"]);
    }

    #[test]
    fn a_database_that_is_named_elsewhere_does_not_bring_this_machines_along() {
        assert_eq!(services("server-postgres|postgres://db.lan/app", &[]), ["db.lan:5432"]);
        assert_eq!(services("serve", &[("REDIS_PORT", "7000")]), ["localhost:7000"]);
        assert_eq!(services("serve|--server|staging", &[("USE_PROXY", "false")]), [""; 0]);
    }

    #[test]
    fn the_whole_loopback_and_the_metadata_service_are_never_named() {
        let env = [
            ("NO_PROXY", "localhost:1,10.0.0.1"),
            ("API_HOST", "localhost"),
            ("API_URL", "http://169.254.169.254/"),
        ];
        assert_eq!(services("serve", &env), [""; 0]);
    }
}
