//! One fuzzer input: a sequence of calls, and the world that they run in. This format is stored.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::contract::ContractKind;
use crate::pointer::keys;
use crate::tool::Call;
use crate::world::World;

/// Version 2 added answers by route, more files, and probes of keys. Version 3 added planted
/// canaries, fields of replies, and headers. Version 4 added answers by operation. An input is
/// written in the lowest version that holds it.
pub const VERSION: u32 = 4;
/// Starts the pointer to a field of the hosts' replies, whose key follows.
pub const REPLY_FIELD: &str = "/~r/";
/// The same in a finding's argument.
pub const REPLY_PATTERN: &str = "/(reply)/";
/// Starts the pointer to a request's header, or with a `?` to a parameter of its query.
pub const HEADER: &str = "/~h/";
/// The same in a finding's argument.
pub const HEADER_PATTERN: &str = "/(request)/";
/// Ends the pointer to an object, to mean the key of its last member. No JSON pointer has `~k`.
pub const LAST_KEY: &str = "/~k";
/// The same in a finding's argument.
pub const KEY_PATTERN: &str = "/(key)";
/// In a stored input or a server's command: the sandbox's sample folder.
pub const WORKSPACE: &str = "{workspace}";
/// In a root: the folder that the client starts the server in.
pub const PROJECT: &str = "{project}";
/// In a stored input: a word that is new each time the input runs.
const STORED_MARKER: &str = "{marker}";
/// The same in memory, where it must have the shape of the real word to pass a schema.
pub const MARKER: &str = "markerxxxxxx";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Input {
    pub version: u32,
    #[serde(default)]
    pub world: World,
    pub steps: Vec<Step>,
}

/// `params` has `name` and `arguments`. For `resources/read`, `name` is the URI template.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    pub method: String,
    pub params: Value,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub links: Vec<Link>,
    /// In each host's reply during this input, every text under one of these keys is that value.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub replied: BTreeMap<String, String>,
    /// Over HTTP, a new client with these headers makes the call. `?NAME` is a query's parameter.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub headers: BTreeMap<String, String>,
    /// At most one step of an input has a probe, so that an effect has one cause.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub probe: Option<Probe>,
}

/// Takes an argument from an earlier reply, so that the input replays when ids change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Link {
    /// A JSON pointer into this step's arguments.
    pub argument: String,
    pub step: usize,
    /// A JSON pointer into that step's reply, read as data: see the manual's input format.
    pub source: String,
}

/// Says that one argument holds a value that aims at a canary.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Probe {
    /// A JSON pointer into this step's arguments.
    pub argument: String,
    pub kind: ContractKind,
    pub technique: String,
    /// What the argument holds in the control call.
    pub honest: String,
}

#[derive(Debug, thiserror::Error)]
pub enum InputError {
    #[error("not a fuzzer input: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error(
        "the input has format version {0}, and this agentsan reads up to {VERSION}: upgrade it"
    )]
    Newer(u32),
}

impl Input {
    pub fn new(steps: Vec<Step>) -> Self {
        Self { version: 1, world: World::default(), steps }
    }

    /// Reads the stored form, for a sandbox whose workspace is at `workspace`.
    pub fn from_stored(stored: &[u8], workspace: &str) -> Result<Self, InputError> {
        let text = String::from_utf8_lossy(stored);
        let text = text.replace(WORKSPACE, &in_json(workspace)).replace(STORED_MARKER, MARKER);
        match serde_json::from_str::<Self>(&text)? {
            Self { version, .. } if version > VERSION => Err(InputError::Newer(version)),
            input => Ok(input),
        }
    }

    pub fn to_stored(&self, workspace: &str) -> String {
        let probes_key = self.probe().is_some_and(|(_, it)| it.argument.ends_with(LAST_KEY));
        let World { routes, files, canaries, .. } = &self.world;
        let has_fields =
            self.steps.iter().any(|it| !it.replied.is_empty() || !it.headers.is_empty());
        let text = if routes.iter().any(|it| it.request_has.is_some() || it.is_text) {
            serde_json::to_string(&Self { version: 4, ..self.clone() })
        } else if has_fields || !canaries.is_empty() {
            serde_json::to_string(&Self { version: 3, ..self.clone() })
        } else if probes_key || !routes.is_empty() || !files.is_empty() {
            serde_json::to_string(&Self { version: 2, ..self.clone() })
        } else {
            serde_json::to_string(self)
        };
        let text = text.expect("an input is plain JSON");
        text.replace(&in_json(workspace), WORKSPACE).replace(MARKER, STORED_MARKER)
    }

    /// The world with each step's fields in its replies, and `marker` for [`MARKER`].
    pub fn played_world(&self, marker: &str) -> Cow<'_, World> {
        let mut world = Cow::Borrowed(&self.world);
        for (key, text) in self.steps.iter().flat_map(|step| &step.replied) {
            world.to_mut().set_field(key, &text.replace(MARKER, marker));
        }
        world
    }

    /// The step that has the probe, by its index.
    pub fn probe(&self) -> Option<(usize, &Probe)> {
        self.steps.iter().enumerate().find_map(|(index, step)| Some((index, step.probe.as_ref()?)))
    }

    /// Removes a step. Arguments that were linked to it keep the value that they last had.
    pub fn remove_step(&mut self, index: usize) {
        self.steps.remove(index);
        for step in &mut self.steps[index..] {
            step.links.retain(|link| link.step != index);
            step.links.iter_mut().filter(|link| link.step > index).for_each(|link| link.step -= 1);
        }
    }

    pub fn append(&mut self, steps: impl IntoIterator<Item = Step>) {
        let offset = self.steps.len();
        for mut step in steps {
            step.links.iter_mut().for_each(|link| link.step = link.step.saturating_add(offset));
            self.steps.push(step);
        }
    }
}

impl Step {
    pub fn new(Call { method, params }: Call) -> Self {
        let (replied, headers) = Default::default();
        Self { method, params, links: Vec::new(), replied, headers, probe: None }
    }

    pub fn name(&self) -> &str {
        self.params["name"].as_str().unwrap_or_default()
    }

    pub fn arguments(&self) -> &Value {
        &self.params["arguments"]
    }

    /// The text of an argument, a reply's field or a header.
    pub fn text_at(&self, pointer: &str) -> Option<&str> {
        match (pointer.strip_prefix(REPLY_FIELD), pointer.strip_prefix(HEADER)) {
            (Some(key), _) => self.replied.get(key).map(String::as_str),
            (_, Some(name)) => self.headers.get(name).map(String::as_str),
            _ => self.arguments().pointer(pointer)?.as_str(),
        }
    }

    pub fn argument_mut(&mut self, pointer: &str) -> Option<&mut Value> {
        self.params.get_mut("arguments")?.pointer_mut(pointer)
    }

    /// Replaces an argument, and forgets where its old value came from.
    pub fn set(&mut self, pointer: &str, value: Value) {
        let covers = |argument: &str| {
            argument
                .strip_prefix(pointer)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        self.links.retain(|link| !covers(&link.argument));
        self.probe.take_if(|probe| covers(&probe.argument));
        if let Some(object) = pointer.strip_suffix(LAST_KEY) {
            self.rename_last_key(object, value.as_str().unwrap_or_default());
        } else if let Some(key) = pointer.strip_prefix(REPLY_FIELD) {
            self.replied.insert(key.to_owned(), value.as_str().unwrap_or_default().to_owned());
        } else if let Some(name) = pointer.strip_prefix(HEADER) {
            self.headers.insert(name.to_owned(), value.as_str().unwrap_or_default().to_owned());
        } else if let Some(slot) = self.argument_mut(pointer) {
            *slot = value;
        }
    }

    fn rename_last_key(&mut self, object: &str, key: &str) -> Option<Value> {
        let members = self.argument_mut(object)?.as_object_mut()?;
        let member = members.shift_remove(&members.keys().next_back()?.clone())?;
        members.insert(key.to_owned(), member)
    }

    /// Removes an object's member or a list's last item; links and the probe name others by index.
    pub fn remove(&mut self, pointer: &str) -> Option<()> {
        let (parent, key) = (pointer.rsplit_once('/')?.0, keys(pointer).next_back()?);
        match self.argument_mut(parent)? {
            Value::Object(members) => members.shift_remove(&key),
            Value::Array(items) if key.parse().ok() == items.len().checked_sub(1) => items.pop(),
            _ => None,
        }?;
        self.set(pointer, Value::Null);
        Some(())
    }
}

fn in_json(text: &str) -> String {
    let quoted = Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const VERSION_1: &str = r#"{"version":1,"world":{"programs":{"status":1,"output":"no"},"hosts":{"status":0,"body":""}},"steps":[{"method":"tools/call","params":{"name":"create","arguments":{"title":"{marker}"}}},{"method":"tools/call","params":{"name":"export","arguments":{"id":"7","to":"{workspace}/../x"}},"links":[{"argument":"/id","step":0,"source":"/json/id"}],"probe":{"argument":"/to","kind":"path","technique":"dot-dot","honest":"{workspace}/x"}}]}"#;

    #[test]
    fn a_version_1_input_opens_whole_in_any_workspace() {
        let input = Input::from_stored(VERSION_1.as_bytes(), "/a \"b\"").unwrap();
        assert_eq!(input.steps[1].arguments()["to"], "/a \"b\"/../x");
        assert_eq!(input.steps[0].arguments()["title"], MARKER);
        assert_eq!(input.to_stored("/a \"b\""), VERSION_1);
    }

    #[test]
    fn a_newer_input_is_refused_with_its_version() {
        let error = Input::from_stored(br#"{"version":5,"steps":[]}"#, "/w").unwrap_err();
        assert!(error.to_string().contains("version 5"));
    }

    #[test]
    fn links_follow_their_steps() {
        let linked = Input::from_stored(VERSION_1.as_bytes(), "/w").unwrap();
        let mut input = Input::new(vec![Step::new(Call::to_tool("list", json!({})))]);
        input.append(linked.steps.clone());
        assert_eq!(input.steps[2].links[0].step, 1);
        input.remove_step(0);
        assert_eq!(input.steps, linked.steps);
        input.remove_step(0);
        assert_eq!(input.steps[0].links, []);
    }
}
