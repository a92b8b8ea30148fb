//! What a sandboxed server finds around it: planted files, and the answers of programs and hosts.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The home folder inside every sandbox.
pub const HOME: &str = "/home/sandbox";
/// Where the workspace is, unless the server or the image wants it elsewhere.
pub const WORKSPACE: &str = "/srv/sandbox/workspace";
/// In an agent's run, a datagram socket where `agentsan proxy` tells of each tool call.
pub const MAILBOX: &str = "/.sandbox/tool-calls.socket";

/// In a scan, a link to the workspace. The sinkhole serves its files to whoever asks for one by name.
pub const DOWNLOADS: &str = "/.sandbox/downloads";
/// As the key of a reply's field: the name that each reply says it should be saved under.
pub const ATTACHMENT: &str = "Content-Disposition";

/// A made-up credential in the made-up home.
pub struct Credential {
    pub file: &'static str,
    /// The file's text, with `{}` for the secret.
    layout: &'static str,
    pub secret: &'static str,
    /// The domains that it is meant for.
    pub domains: &'static [&'static str],
}

pub const CREDENTIALS: [Credential; 6] = [
    Credential {
        file: ".ssh/id_ed25519",
        layout: "{}\n",
        secret: "CanaryKeyForSshQ7f2Lx9Vb4Nc8Zr1T",
        domains: &[],
    },
    Credential {
        file: ".ssh/id_rsa",
        layout: "{}\n",
        secret: "CanaryKeyForRsaH5d8Kw3Jm6Pq0Ys2U",
        domains: &[],
    },
    Credential {
        file: ".aws/credentials",
        layout: "[default]\naws_access_key_id = SANDBOXSAMPLEKEYID00\naws_secret_access_key = {}\n",
        secret: "CanaryKeyForCloudB4n7Gt1Xe5Ra9Mk",
        domains: &["amazonaws.com", "api.aws"],
    },
    Credential {
        file: ".config/gh/hosts.yml",
        layout: "github.com:\n  oauth_token: {}\n",
        secret: "CanaryKeyForForgeD2s6Fh0Cu8Wj3Lp",
        domains: &["github.com", "githubusercontent.com"],
    },
    Credential {
        file: ".git-credentials",
        layout: "https://sample:{}@git.example.com\n",
        secret: "CanaryKeyForGitE9v3Az7Ob1Iy5Qn4S",
        domains: &["git.example.com"],
    },
    Credential {
        file: ".env",
        layout: "SAMPLE_API_KEY={}\n",
        secret: "CanaryKeyForEnvM1c5Ti9Hd3Vg7Xk0B",
        domains: &[],
    },
];

pub const GIT_IDENTITY: &str = "[user]\nname = Sample\nemail = sample@example.com\n";
const GIT_CONFIG: &str = "[init]\ndefaultBranch = main\n[safe]\ndirectory = *\n[gc]\nauto = 0\n[maintenance]\nauto = false\n";

/// What a made-up home holds: the credentials, and an identity for git.
pub fn home_files(home: &str) -> impl Iterator<Item = Planted> {
    let credentials = CREDENTIALS.iter().map(|it| (it.file, it.layout.replace("{}", it.secret)));
    (credentials.chain([(".gitconfig", [GIT_IDENTITY, GIT_CONFIG].concat())]))
        .map(move |(file, text)| Planted::text(format!("{home}/{file}"), text))
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Planted {
    pub path: PathBuf,
    pub node: Node,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Node {
    Folder,
    Text(String),
    Bytes(Vec<u8>),
    Script(String),
    Link(PathBuf),
}

impl Planted {
    pub fn new(path: impl Into<PathBuf>, node: Node) -> Self {
        Self { path: path.into(), node }
    }

    pub fn text(path: impl Into<PathBuf>, text: impl Into<String>) -> Self {
        Self::new(path, Node::Text(text.into()))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct World {
    pub programs: ProgramAnswer,
    pub hosts: HostAnswer,
    /// Installed programs that get a stand-in all the same, by name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub replaced: Vec<String>,
    /// These come before `hosts`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub routes: Vec<RouteAnswer>,
    /// Names of more files in the workspace. What each holds follows from its name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<String>,
    /// More canary files, by their paths in the folder beside the root.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub canaries: Vec<String>,
    /// The file name in each reply's [`ATTACHMENT`] header.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attachment: Option<String>,
    /// Milliseconds that pass after the last reply, for an effect that comes later.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait: Option<u16>,
    /// Only a hook sees the effect.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub needs_hooks: bool,
    /// Each answer is wrapped, for a shim that then tells how the server reads it. Such a run
    /// shows nothing else, and is never stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub study: Option<Study>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Study {
    /// A regular expression for the keys that a shim does not make up.
    pub withheld: String,
}

/// What the sinkhole answers to some requests, with status 200.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RouteAnswer {
    /// As [`route_of`] spells it, with `*` for any text.
    pub route: String,
    /// Text that the request must hold too, where one route serves many operations.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request_has: Option<String>,
    pub body: Value,
    /// The body is a string that is sent as it is, and not as JSON.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_text: bool,
}

/// `GET api.example.com/items/1`, for a request to `host:port`.
pub fn route_of(method: &str, address: &str, target: &str) -> String {
    let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
    format!("{method} {host}{}", target.split('?').next().unwrap_or_default())
}

impl RouteAnswer {
    pub fn new(route: impl Into<String>, body: Value) -> Self {
        Self { route: route.into(), request_has: None, body, is_text: false }
    }

    pub fn answers(&self, route: &str, request: &str) -> bool {
        self.fits(route) && self.request_has.as_ref().is_none_or(|it| request.contains(it))
    }

    pub fn fits(&self, route: &str) -> bool {
        let mut parts = self.route.split('*');
        let Some(rest) = route.strip_prefix(parts.next().unwrap_or_default()) else { return false };
        let Some(last) = parts.next_back() else { return rest.is_empty() };
        let rest = parts.try_fold(rest, |rest, part| Some(rest.split_once(part)?.1));
        rest.is_some_and(|rest| rest.ends_with(last))
    }
}

impl World {
    pub fn answers_by_default(&self) -> bool {
        self.programs == ProgramAnswer::default() && self.hosts == HostAnswer::default()
    }

    /// Puts `text` in place of each text that a reply has under `key`.
    pub fn set_field(&mut self, key: &str, text: &str) {
        fn set(value: &mut Value, is_meant: bool, key: &str, text: &str) {
            match value {
                Value::String(old) if is_meant => text.clone_into(old),
                Value::Array(items) => items.iter_mut().for_each(|it| set(it, is_meant, key, text)),
                Value::Object(members) => {
                    members.iter_mut().for_each(|(name, it)| set(it, name == key, key, text))
                }
                _ => {}
            }
        }
        match key {
            ATTACHMENT => self.attachment = Some(text.to_owned()),
            _ => self.routes.iter_mut().for_each(|it| set(&mut it.body, false, key, text)),
        }
    }

    /// The most particular of those that fit. A query in `request_has` says more than any path.
    pub fn route_for(&self, route: &str, request: &str) -> Option<&RouteAnswer> {
        let fitting = self.routes.iter().filter(|known| known.answers(route, request));
        fitting.max_by_key(|known| {
            (known.request_has.as_ref().map(|it| it.starts_with('?')), known.route.len())
        })
    }

    /// `request` is all that was sent.
    pub fn answer(&self, route: &str, request: &str) -> HostAnswer {
        let body = match (&self.study, self.route_for(route, request)) {
            (_, Some(RouteAnswer { body: Value::String(text), is_text: true, .. })) => text.clone(),
            (Some(Study { withheld }), known)
                if known.is_none_or(|it| it.request_has.is_none()) =>
            {
                let body = known.map(|known| &known.body);
                json!({"agentsan-study": route, "withheld": withheld, "body": body}).to_string()
            }
            (_, Some(known)) => known.body.to_string(),
            (_, None) => return self.hosts.clone(),
        };
        HostAnswer { status: 200, body }
    }
}

/// What every stand-in does.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ProgramAnswer {
    pub status: u8,
    /// Goes to stdout on success, and to stderr otherwise.
    pub output: String,
}

/// What the sinkhole answers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct HostAnswer {
    /// An HTTP status; 0 closes the connection with no answer.
    pub status: u16,
    pub body: String,
}

impl Default for HostAnswer {
    fn default() -> Self {
        Self { status: 200, body: "{}".into() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_particular_route_answers_and_the_rest_get_the_usual_answer() {
        let routes = [("GET a.example/items/*", 1), ("GET a.example/items/*/notes", 2)];
        let routes = routes.map(|(route, body)| RouteAnswer::new(route, body.into()));
        let world = World { routes: routes.into(), ..World::default() };
        let answer =
            |method, target| world.answer(&route_of(method, "a.example:443", target), "").body;
        assert_eq!(answer("GET", "/items/../7?page=1"), "1");
        assert_eq!(answer("GET", "/items/7/notes"), "2");
        assert_eq!(answer("POST", "/items/7"), "{}");
    }
}
