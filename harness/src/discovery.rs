//! Starts a server, and asks what can be called.

use std::sync::Arc;

use agentsan_evidence::Tool;
use agentsan_sanitizers::fuzzing::{Ending, Outcome};
use serde_json::{Map, Value, json};

use crate::driver::{Driver, Timeouts};
use crate::error::Error;
use crate::launch::{Launcher, Options};
use crate::listed_resources;
use crate::schema::inferred;
use crate::subject::Subject;
use crate::target::{PROMPT, RESOURCE, TOOL, template_variables};

pub fn connect(subject: &Subject, options: Options) -> Result<Driver, Error> {
    let launcher = Launcher::new(&subject.launch, subject.limits)?;
    let mut driver = Driver::new(launcher, Arc::default(), options, subject.policy.clone());
    add_targets(&mut driver, subject)?;
    match driver.targets.0.is_empty() {
        true => Err(driver.failure("the server lists no tools, prompts or resource templates")),
        false => Ok(driver),
    }
}

fn add_targets(driver: &mut Driver, subject: &Subject) -> Result<(), Error> {
    type AsTool = fn(Value) -> Value;
    let kinds: [(_, _, _, _, AsTool); 3] = [
        (TOOL, "tools", "tools/list", "tools", |tool| tool),
        (PROMPT, "prompts", "prompts/list", "prompts", prompt_as_tool),
        (RESOURCE, "resources", "resources/templates/list", "resourceTemplates", template_as_tool),
    ];
    let limits = driver.launcher.limits;
    for (method, capability, list, key, as_tool) in kinds {
        let entries = driver.client()?.list(capability, list, key, &limits)?;
        let mut entries = entries.map_err(|cause| driver.failure(&cause))?;
        if method == RESOURCE && entries.is_empty() {
            entries = listed_resources::as_templates(driver)?;
        }
        for tool in entries.into_iter().map(as_tool).filter_map(Tool::from_definition) {
            let is_left_out = subject.left_out.iter().any(|it| it == tool.name());
            if !is_left_out && !driver.targets.has(method, tool.name()) {
                let tool = with_inferred_schema(tool, driver)?;
                Arc::make_mut(&mut driver.targets).add(method, tool, &subject.policy);
            }
        }
    }
    Ok(())
}

fn with_inferred_schema(tool: Tool, driver: &mut Driver) -> Result<Tool, Error> {
    const MOST_ROUNDS: usize = 12;
    if !inferred::is_blank(tool.input_schema()) {
        return Ok(tool);
    }
    let mut schema = json!({"type": "object"});
    for _ in 0..MOST_ROUNDS {
        let params = json!({"name": tool.name(), "arguments": inferred::skeleton(&schema)});
        let ending =
            driver.client()?.request(TOOL, params, &Value::Null, Timeouts::FUZZING.reply)?;
        if matches!(ending, Ending::Died { .. } | Ending::Silent) {
            driver.stop();
        }
        let outcome = Outcome::new(ending, Vec::new(), String::new());
        if outcome.succeeded() || !inferred::amend(&mut schema, &outcome.reply) {
            break;
        }
    }
    driver.running().map(|client| client.restore()).transpose()?;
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
    let names = template_variables(template["uriTemplate"].as_str().unwrap_or_default());
    let schema_of = |name: &str| match template["listed"].get(name) {
        Some(value) => json!({"type": "string", "examples": [value]}),
        None => json!({"type": "string"}),
    };
    let properties = names.iter().map(|name| (name.to_string(), schema_of(name))).collect();
    as_tool(&template["uriTemplate"], &template, properties, names)
}
