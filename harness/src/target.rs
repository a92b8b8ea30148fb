//! What can be called: a tool, a prompt or a resource template, each seen as a tool with a schema.

use std::sync::{Arc, OnceLock};

use agentsan_evidence::input::Step;
use agentsan_evidence::scan::ToolReach;
use agentsan_evidence::{Call, Policy, Tool};
use agentsan_sanitizers::fuzzing::{Aim, Scene};
use agentsan_sanitizers::{Role, ToolContracts};
use serde_json::{Value, json};

use crate::schema::{Shape, Shapes, Site, formats};

pub const TOOL: &str = "tools/call";
pub const PROMPT: &str = "prompts/get";
pub const RESOURCE: &str = "resources/read";

pub struct Target {
    pub method: &'static str,
    /// Its place in [`Targets`].
    pub index: usize,
    name: String,
    /// The name in reports, where a prompt must not be taken for a tool.
    pub label: String,
    pub tool: Tool,
    pub(crate) shapes: Shapes,
    pub contracts: ToolContracts,
    /// Only listed after some call.
    pub(crate) is_late: bool,
    /// The sample files of the formats that it speaks of.
    pub(crate) formats: Vec<&'static str>,
    validator: OnceLock<Option<jsonschema::Validator>>,
}

#[derive(Clone, Default)]
pub struct Targets(pub Vec<Arc<Target>>);

impl Targets {
    pub fn has(&self, method: &str, name: &str) -> bool {
        self.position(method, name).is_some()
    }

    fn position(&self, method: &str, name: &str) -> Option<usize> {
        self.0.iter().position(|target| target.name == name && target.method == method)
    }

    pub fn of(&self, step: &Step) -> Option<&Target> {
        Some(&self.0[self.position(&step.method, step.name())?])
    }

    /// The step's strings that may hold any text.
    pub(crate) fn strings<'a>(&self, step: &'a Step) -> Vec<(Site, &'a str)> {
        let Some(target) = self.of(step) else { return Vec::new() };
        let sites = target.shapes.sites(step.arguments()).into_iter();
        let strings = sites.filter_map(|(site, value)| Some((site, value.as_str()?)));
        strings.filter(|(site, _)| target.role(site) != Role::Choice).collect()
    }

    /// Those strings, and the last key of each object whose keys the caller chooses.
    pub(crate) fn caller_strings<'a>(&self, step: &'a Step) -> Vec<(Site, &'a str)> {
        let Some(Target { shapes, .. }) = self.of(step) else { return Vec::new() };
        let keys = shapes.sites(step.arguments()).into_iter().filter_map(|(site, value)| {
            let key = value.as_object()?.keys().next_back()?;
            let shape = &shapes[shapes.branch_of(site.shape, value)].shape;
            let is_named = matches!(shape, Shape::Object(it) if it.property(key).is_some());
            (!is_named).then(|| (site.last_key(), key.as_str()))
        });
        self.strings(step).into_iter().chain(keys).collect()
    }

    /// The caller's strings, the step's headers, and the fields that it puts into replies.
    pub(crate) fn probed_strings<'a>(&self, step: &'a Step) -> Vec<(Site, &'a str)> {
        let Some(Target { shapes, .. }) = self.of(step) else { return Vec::new() };
        let fields =
            step.replied.iter().map(|(key, it)| (Site::reply_field(key, shapes.root), &**it));
        let headers =
            step.headers.iter().map(|(name, it)| (Site::header(name, shapes.root), &**it));
        self.caller_strings(step).into_iter().chain(fields).chain(headers).collect()
    }

    pub fn add(&mut self, method: &'static str, tool: Tool, policy: &Policy) {
        self.0.push(Arc::new(Target::new(method, self.0.len(), tool, policy)));
    }

    pub(crate) fn add_late(&mut self, tool: Tool, policy: &Policy) {
        let target = Target::new(TOOL, self.0.len(), tool, policy);
        self.0.push(Arc::new(Target { is_late: true, ..target }));
    }
}

impl Target {
    pub(crate) fn new(method: &'static str, index: usize, tool: Tool, policy: &Policy) -> Self {
        let (shapes, contracts) =
            (Shapes::new(tool.input_schema()), ToolContracts::new(&tool, policy));
        let name = tool.name().to_owned();
        let label = match method {
            PROMPT => [ToolReach::PROMPT, &name].concat(),
            RESOURCE => [ToolReach::RESOURCE, &name].concat(),
            _ => name.clone(),
        };
        let formats = formats::named_in(&format!("{name} {}", tool.description()));
        Self {
            method,
            index,
            name,
            label,
            tool,
            shapes,
            contracts,
            formats,
            is_late: false,
            validator: OnceLock::new(),
        }
    }

    pub fn for_tool(tool: Tool) -> Self {
        Self::new(TOOL, 0, tool, &Policy::default())
    }

    pub fn step(&self, arguments: Value) -> Step {
        Step::new(Call {
            method: self.method.into(),
            params: json!({"name": self.name, "arguments": arguments}),
        })
    }

    /// A schema that can't be compiled forbids nothing.
    pub fn accepts(&self, arguments: &Value) -> bool {
        let validator = self
            .validator
            .get_or_init(|| agentsan_sanitizers::schema::validator(self.tool.input_schema()).ok());
        // Some servers drop a request whose URI is none, which would look like a hang.
        let is_uri = |text: &str| url::Url::parse(text).is_ok();
        let breaks_uri = self.method == RESOURCE
            && is_uri(&parts(&self.name).map(|(literal, _)| literal).collect::<Vec<_>>().join("1"))
            && !is_uri(&expand_template(&self.name, arguments));
        !breaks_uri && validator.as_ref().is_none_or(|validator| validator.is_valid(arguments))
    }

    /// The arguments that may hold any text, at any depth.
    pub(crate) fn text_arguments(&self) -> Vec<String> {
        let takes_text = |site: &Site| {
            matches!(&self.shapes[site.shape].shape, Shape::Text(it) if it.accepts("sample ../;'"))
                && self.role(site) != Role::Choice
        };
        self.shapes.declared().into_iter().filter(takes_text).map(|site| site.pattern).collect()
    }

    pub(crate) fn role(&self, site: &Site) -> Role {
        self.contracts.role(&site.pointer)
    }

    pub(crate) fn aim<'a>(&'a self, site: &'a Site, honest: &'a str, scene: &'a Scene) -> Aim<'a> {
        let (role, read_only) =
            (self.role(site), self.contracts.is_read_only() || scene.is_read_only);
        Aim {
            tool: &self.tool,
            label: &self.label,
            argument: &site.pattern,
            role,
            read_only,
            honest,
            scene,
            flows: &[],
        }
    }

    /// The request's parameters, as they go on the wire.
    pub fn params(&self, arguments: Value) -> Value {
        if self.method == RESOURCE {
            return json!({"uri": expand_template(&self.name, &arguments)});
        }
        let mut params = json!({"name": self.name});
        params["arguments"] = arguments;
        if self.tool.definition()["execution"]["taskSupport"] == "required" {
            params["task"] = json!({"ttl": 60_000});
        }
        params
    }
}

pub(crate) fn template_variables(template: &str) -> Vec<&str> {
    parts(template).flat_map(|(_, expression)| variables(expression)).collect()
}

/// A URI template as pairs of literal text and the expression after it.
fn parts(template: &str) -> impl Iterator<Item = (&str, &str)> {
    template.split_terminator('}').map(|part| part.split_once('{').unwrap_or((part, "")))
}

fn variables(expression: &str) -> impl Iterator<Item = &str> {
    let names = expression.trim_start_matches(['+', '#', '.', '/', ';', '?', '&']).split(',');
    names.filter_map(|name| name.split(['*', ':']).next()).filter(|name| !name.is_empty())
}

/// Values go in as they are: a client is free to skip the encoding, and probes bring their own.
fn expand_template(template: &str, arguments: &Value) -> String {
    let mut uri = String::new();
    for (literal, expression) in parts(template) {
        uri += literal;
        let operator = expression.chars().next().filter(|first| "#./;?&".contains(*first));
        for (index, name) in variables(expression).enumerate() {
            uri.extend(match operator {
                _ if index == 0 => operator,
                Some('?') => Some('&'),
                Some('#') | None => Some(','),
                _ => operator,
            });
            if matches!(operator, Some(';' | '?' | '&')) {
                uri += &format!("{name}=");
            }
            uri += arguments[name].as_str().unwrap_or_default();
        }
    }
    uri
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_template_takes_each_of_its_variables() {
        let arguments = json!({"path": "a/b", "from": "1", "to": "2"});
        assert_eq!(
            expand_template("notes://{+path}.md{?from,to}", &arguments),
            "notes://a/b.md?from=1&to=2"
        );
        assert_eq!(expand_template("notes://x{/path*}/end", &arguments), "notes://x/a/b/end");
    }
}
