//! What can be called: a tool, a prompt or a resource template, each seen as a tool with a schema.

use std::sync::OnceLock;

use agentsan_evidence::input::Step;
use agentsan_evidence::{Call, Policy, Tool};
use agentsan_sanitizers::fuzzing::{Aim, Ending, Outcome, Scene};
use agentsan_sanitizers::{Role, ToolContracts};
use serde_json::{Map, Value, json};

use crate::Error;
use crate::lab::{Lab, Pace};
use crate::schema::{Shapes, Site, inferred};
use crate::stage::Stage;

const TOOL: &str = "tools/call";
const PROMPT: &str = "prompts/get";
const RESOURCE: &str = "resources/read";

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
    validator: OnceLock<Option<jsonschema::Validator>>,
}

pub(crate) struct Targets(pub Vec<Target>);

impl Targets {
    pub fn list(lab: &mut Lab, stage: &mut Stage, policy: &Policy) -> Result<Self, Error> {
        type AsTool = fn(Value) -> Value;
        let kinds: [(_, _, _, _, AsTool); 3] = [
            (TOOL, "tools", "tools/list", "tools", |tool| tool),
            (PROMPT, "prompts", "prompts/list", "prompts", prompt_as_tool),
            (
                RESOURCE,
                "resources",
                "resources/templates/list",
                "resourceTemplates",
                template_as_tool,
            ),
        ];
        let mut targets = Self(Vec::new());
        for (method, capability, list, key, as_tool) in kinds {
            let session = lab.session(stage)?;
            let entries = session.list(capability, list, key, &stage.limits)?;
            let entries = entries.map_err(|cause| session.failure(stage, &cause))?;
            for tool in entries.into_iter().map(as_tool).filter_map(Tool::from_definition) {
                if targets.position(method, tool.name()).is_none() {
                    let tool = with_inferred_schema(tool, lab, stage)?;
                    targets.0.push(Target::new(method, targets.0.len(), tool, policy));
                }
            }
        }
        if targets.0.is_empty() {
            return Err(lab
                .session(stage)?
                .failure(stage, "the server lists no tools, prompts or resource templates"));
        }
        Ok(targets)
    }

    fn position(&self, method: &str, name: &str) -> Option<usize> {
        self.0.iter().position(|target| target.name == name && target.method == method)
    }

    pub fn of(&self, step: &Step) -> Option<&Target> {
        Some(&self.0[self.position(&step.method, step.name())?])
    }
}

impl Target {
    fn new(method: &'static str, index: usize, tool: Tool, policy: &Policy) -> Self {
        let (shapes, contracts) =
            (Shapes::new(tool.input_schema()), ToolContracts::new(&tool, policy));
        let name = tool.name().to_owned();
        let label = match method {
            PROMPT => format!("prompt:{name}"),
            RESOURCE => format!("resource:{name}"),
            _ => name.clone(),
        };
        Self { method, index, name, label, tool, shapes, contracts, validator: OnceLock::new() }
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
        validator.as_ref().is_none_or(|validator| validator.is_valid(arguments))
    }

    pub(crate) fn role(&self, site: &Site) -> Role {
        self.contracts.role(&site.pointer)
    }

    pub(crate) fn aim<'a>(&'a self, site: &'a Site, honest: &'a str, scene: &'a Scene) -> Aim<'a> {
        let (role, read_only) = (self.role(site), self.contracts.is_read_only());
        Aim {
            tool: &self.tool,
            label: &self.label,
            argument: &site.pattern,
            role,
            read_only,
            honest,
            scene,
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
            params["task"] = json!({"ttl": 1000});
        }
        params
    }
}

fn with_inferred_schema(tool: Tool, lab: &mut Lab, stage: &mut Stage) -> Result<Tool, Error> {
    const MOST_ROUNDS: usize = 12;
    if !inferred::is_blank(tool.input_schema()) {
        return Ok(tool);
    }
    let mut schema = json!({"type": "object"});
    for _ in 0..MOST_ROUNDS {
        let params = json!({"name": tool.name(), "arguments": inferred::skeleton(&schema)});
        let ending =
            lab.session(stage)?.request(TOOL, params, &Value::Null, Pace::FUZZING.reply)?;
        if matches!(ending, Ending::Died { .. } | Ending::Silent) {
            lab.stop();
        }
        let outcome = Outcome::new(ending, Vec::new(), String::new());
        if !outcome.failed || !inferred::amend(&mut schema, &outcome.reply) {
            break;
        }
    }
    lab.running().map(|session| session.restore()).transpose()?;
    let mut definition = tool.definition().clone();
    definition["inputSchema"] = schema;
    Ok(Tool::from_definition(definition).unwrap_or(tool))
}

fn as_tool(
    name: &Value,
    entry: &Value,
    properties: Map<String, Value>,
    required: Vec<&str>,
) -> Value {
    let schema = json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false});
    json!({"name": name, "description": entry["description"], "inputSchema": schema})
}

fn prompt_as_tool(prompt: Value) -> Value {
    let (mut properties, mut required) = (Map::new(), Vec::new());
    for argument in prompt["arguments"].as_array().into_iter().flatten() {
        let Some(name) = argument["name"].as_str() else { continue };
        let description = argument["description"].as_str().unwrap_or_default();
        properties.insert(name.to_owned(), json!({"type": "string", "description": description}));
        required.extend((argument["required"] == true).then_some(name));
    }
    as_tool(&prompt["name"], &prompt, properties, required)
}

fn template_as_tool(template: Value) -> Value {
    let expressions = parts(template["uriTemplate"].as_str().unwrap_or_default())
        .map(|(_, expression)| expression);
    let names: Vec<&str> = expressions.flat_map(variables).collect();
    let properties =
        names.iter().map(|name| (name.to_string(), json!({"type": "string"}))).collect();
    as_tool(&template["uriTemplate"], &template, properties, names)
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
