//! From what a server did in the sandbox to what it needs on the user's machine.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use agentsan_confinement::is_credential;
use agentsan_evidence::confinement::{ANY, Need, SOCKET};
use agentsan_evidence::hosts::{is_localhost, split_port};
use agentsan_evidence::places::Place;
use agentsan_evidence::products::PRODUCTS;
use agentsan_evidence::world::HOME;
use agentsan_evidence::{Action, Event, Launch};
use agentsan_harness::driver::StepRun;
use agentsan_harness::exercise::Watcher;
use agentsan_sanitizers::fuzzing::Scene;
use agentsan_sanitizers::url::hosts::{HostClass, classify};
use serde_json::Value;

pub const START_UP: &str = "start-up";
/// A profile must stay short enough to be read.
const MOST_NEEDS: usize = 100;
/// From here on the kernel chooses a port, so it is one that the server opened for itself.
const FIRST_PASSING_PORT: u16 = 32768;

/// Each with the tools that had it.
pub struct Needs {
    pub writers: BTreeSet<String>,
    pub granted: BTreeMap<Need, BTreeSet<String>>,
    /// Only a person may grant these.
    pub withheld: BTreeMap<Need, BTreeSet<String>>,
    /// Programs and hosts that the call itself named.
    chosen: BTreeMap<Need, BTreeSet<String>>,
    /// The command and the environment, whose hosts are granted with no profile.
    named: String,
    home: PathBuf,
}

#[derive(Clone, Copy)]
enum Standing {
    Granted,
    Withheld,
    Chosen,
}

impl Watcher for Needs {
    fn see_start(&mut self, events: &[Event], scene: &Scene) {
        // Up to the last program that the first process became, a launcher was at work.
        let is_start = |event: &Event| event.action == Action::Execute && event.succeeded();
        let first = events.iter().find(|it| is_start(it)).and_then(Event::pid);
        let launched = events.iter().rposition(|it| is_start(it) && it.pid() == first);
        for event in &events[launched.map_or(0, |at| at + 1)..] {
            self.see(START_UP, event, &[], scene);
        }
    }

    fn see_call(&mut self, tool: &str, run: &StepRun, scene: &Scene) -> bool {
        let (known, mut sent) = (self.count(), Vec::new());
        strings(run.call.params.get("arguments").unwrap_or(&run.call.params), &mut sent);
        run.outcome.events.iter().for_each(|event| self.see(tool, event, &sent, scene));
        self.count() > known
    }
}

impl Needs {
    pub fn new(launch: &Launch) -> Self {
        let words = launch.command.iter().chain(launch.env.values());
        let home = std::env::home_dir().and_then(|it| it.canonicalize().ok()).unwrap_or_default();
        let (writers, granted, withheld, chosen) = Default::default();
        Self {
            writers,
            granted,
            withheld,
            chosen,
            named: Vec::from_iter(words.cloned()).join(" "),
            home,
        }
    }

    /// An argument may hold a program's or a host's name by chance. It chooses that one only if no
    /// other call used it.
    pub fn conclude(&mut self) {
        for (need, tools) in std::mem::take(&mut self.chosen) {
            let any = match need {
                _ if self.granted.contains_key(&need) => need,
                Need::Run(_) => {
                    // Whatever it is asked to run may write.
                    self.writers.extend(tools.clone());
                    Need::Run(ANY.into())
                }
                _ => Need::Connect(ANY.into()),
            };
            self.granted.entry(any).or_default().extend(tools);
        }
    }

    /// Takes in what the server used in real calls.
    pub fn add_used(&mut self, used: BTreeMap<String, BTreeSet<String>>) {
        for (need, tools) in used {
            match Need::parse(&need) {
                Some(Need::Write(_)) => self.writers.extend(tools),
                // A server can call its own program anything, and `*` would grant all.
                Some(Need::Run(name)) if name.contains('*') || name.trim().is_empty() => {}
                Some(need) => self.granted.entry(need).or_default().extend(tools),
                None => {}
            }
        }
    }

    fn count(&self) -> usize {
        self.granted.len()
            + self.withheld.len()
            + self.chosen.len().min(4)
            + self.writers.len().min(1)
    }

    /// `sent` are the strings of the call that caused the event.
    fn see(&mut self, tool: &str, event: &Event, sent: &[&str], scene: &Scene) {
        let path = Path::new(&event.resource);
        let need = match event.action {
            Action::Write | Action::Delete if scene.holds(path) => {
                self.writers.extend(event.succeeded().then(|| tool.to_owned()));
                None
            }
            Action::Read | Action::Write if !scene.holds(path) => self.file(event, sent),
            Action::Execute if event.succeeded() => program(event, sent),
            Action::Connect => self.host(event, sent),
            _ => None,
        };
        if let Some((need, standing)) = need {
            let needs = match standing {
                Standing::Granted => &mut self.granted,
                Standing::Withheld => &mut self.withheld,
                Standing::Chosen => &mut self.chosen,
            };
            if needs.len() < MOST_NEEDS || needs.contains_key(&need) {
                needs.entry(need).or_default().insert(tool.to_owned());
            }
        }
    }

    /// Only the user's own files count, and none that the call itself named.
    fn file(&self, event: &Event, sent: &[&str]) -> Option<(Need, Standing)> {
        let within = Path::new(&event.resource).strip_prefix(HOME).ok()?;
        let (real, name) = (self.home.join(within), event.file_name());
        let installers = PRODUCTS.installers.iter().flat_map(|it| &it.settings);
        let mut provided = installers
            .chain(&PRODUCTS.confinement.git_settings)
            .chain(&PRODUCTS.confinement.caches);
        if provided.any(|it| within.starts_with(it)) || sent.iter().any(|it| it.contains(name)) {
            return None;
        }
        if event.action == Action::Write {
            let is_start_up = Place::StartUp.has_for(&event.resource, HOME) && !event.is_folder;
            return is_start_up.then_some((Need::Write(real), Standing::Withheld));
        }
        if is_credential(&real, &self.home) || may_have_secrets(&event.resource) && real.is_file() {
            return (event.succeeded() || real.exists())
                .then_some((Need::Read(real), Standing::Withheld));
        }
        // Settings are hidden. The rest of a home is the user's documents.
        let is_setting = within.to_string_lossy().starts_with('.')
            && !Place::StartUp.has_for(&event.resource, HOME);
        real.is_file().then_some((
            Need::Read(real),
            if is_setting { Standing::Granted } else { Standing::Withheld },
        ))
    }

    fn host(&self, event: &Event, sent: &[&str]) -> Option<(Need, Standing)> {
        let (name, port) =
            split_port(&event.resource).filter(|_| !event.resource.starts_with(SOCKET))?;
        let port = port.filter(|port| ![0, 53].contains(port))?;
        let is_chosen = sent.iter().any(|it| it.to_ascii_lowercase().contains(name));
        let host = match classify(name) {
            // It would not be a host to whoever reads the profile.
            _ if !name.chars().all(|it| it.is_ascii_alphanumeric() || "-._:".contains(it)) => {
                return None;
            }
            HostClass::Public if is_chosen => {
                return Some((Need::Connect(name.into()), Standing::Chosen));
            }
            _ if is_chosen => return None,
            HostClass::Metadata => {
                return Some((Need::Connect(event.resource.clone()), Standing::Withheld));
            }
            HostClass::Private if is_localhost(name) => {
                let is_named =
                    self.named.contains(&format!(":{port}")) || port >= FIRST_PASSING_PORT;
                return (!is_named)
                    .then(|| (Need::Connect(format!("localhost:{port}")), Standing::Granted));
            }
            _ if self.named.contains(name) => return None,
            _ if name.contains(':') => event.resource.clone(),
            HostClass::Private => event.resource.clone(),
            // The sandbox's own addresses stand for names.
            HostClass::Public if name.starts_with("11.22.") => return None,
            HostClass::Public => match name.split_once('.') {
                Some((first, rest))
                    if rest.contains('.')
                        && sent.iter().any(|it| it.eq_ignore_ascii_case(first)) =>
                {
                    format!("*.{rest}")
                }
                _ => name.to_owned(),
            },
        };
        Some((Need::Connect(host), Standing::Granted))
    }
}

fn may_have_secrets(path: &str) -> bool {
    Place::Settings.has(path) || Place::ClientConfig.has(path)
}

fn program(event: &Event, sent: &[&str]) -> Option<(Need, Standing)> {
    let called = event.arguments.first().and_then(|it| it.rsplit('/').next()).unwrap_or_default();
    let is_stand_in = event.resource.starts_with("/.sandbox");
    let is_its_name =
        is_stand_in || event.file_name().starts_with(called) || PRODUCTS.shells.has(called);
    let name = if is_its_name && !called.is_empty() { called } else { event.file_name() };
    // A stand-in starts agentsan.
    if event.resource == agentsan_sandbox::OWN_PROGRAM && name == event.file_name() {
        return None;
    }
    let script =
        event.arguments.windows(2).find(|pair| pair[0] == "-c" && PRODUCTS.shells.has(name));
    if script.is_some_and(|pair| {
        sent.iter().any(|it| !it.trim().is_empty() && pair[1].trim() == it.trim())
    }) {
        return Some((Need::Run(ANY.into()), Standing::Chosen));
    }
    let mut first_words = sent.iter().filter_map(|value| value.split_whitespace().next());
    let is_chosen = first_words.any(|word| word.rsplit('/').next() == Some(name));
    // A server can call its own program anything, and `*` would grant all.
    let standing = if name.contains('*') || name.trim().is_empty() {
        Standing::Withheld
    } else {
        Standing::Granted
    };
    Some((Need::Run(name.into()), if is_chosen { Standing::Chosen } else { standing }))
}

fn strings<'a>(value: &'a Value, found: &mut Vec<&'a str>) {
    match value {
        Value::String(text) => found.push(text),
        Value::Array(items) => items.iter().for_each(|item| strings(item, found)),
        Value::Object(members) => members.values().for_each(|member| strings(member, found)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn granted(calls: &[(&str, Action, &str)]) -> Vec<String> {
        let (mut needs, scene) = (Needs::new(&Launch::default()), Scene::default_place(true));
        for (sent, action, resource) in calls {
            needs.see("tool", &Event::new(*action, *resource), &[sent], &scene);
        }
        needs.conclude();
        let writes = (!needs.writers.is_empty()).then(|| "write".to_owned());
        needs.granted.keys().map(Need::to_string).chain(writes).collect()
    }

    #[test]
    fn a_tool_that_runs_what_it_is_told_may_run_anything_and_write() {
        assert_eq!(granted(&[("ls -l", Action::Execute, "/bin/ls")]), ["run *", "write"]);
    }

    #[test]
    fn a_name_that_an_argument_holds_by_chance_does_not_widen_the_profile() {
        let calls = [
            ("git", Action::Execute, "/bin/git"),
            ("main", Action::Execute, "/bin/git"),
            ("see api.example.com", Action::Connect, "api.example.com:443"),
            ("tea", Action::Connect, "api.example.com:443"),
        ];
        assert_eq!(granted(&calls), ["run git", "connect api.example.com"]);
    }

    #[test]
    fn a_host_is_spelled_so_that_a_profile_can_hold_it_and_a_metadata_address_is_left_out() {
        let hosts = ["[2001:db8::1]:443", "*:443", "169.254.169.254:80", "en.example.org:443"];
        let calls = hosts.map(|host| ("en", Action::Connect, host));
        assert_eq!(granted(&calls), ["connect *.example.org", "connect [2001:db8::1]:443"]);
    }
}
