//! `server.json`, in which a server tells the MCP registry how it is started.

use std::collections::BTreeMap;
use std::path::Path;

use agentsan_evidence::input::WORKSPACE;
use serde_json::Value;

use crate::config::Server;
use crate::made_up::fitting;
use crate::source::spec::manifest;
use crate::source::{Container, Ecosystem, Source};

pub const FILE_NAME: &str = "server.json";
/// The sandbox shows the host folders that these name, and the file is a stranger's.
pub const SEARCH_PATHS: [&str; 3] = ["PATH", "NODE_PATH", "PYTHONPATH"];

/// For these, the user's own settings say where to download from.
const USUAL_REGISTRIES: [&str; 2] = ["//registry.npmjs.org", "//pypi.org"];

/// One of the file's npm or PyPI packages, with a value for all that it requires.
#[derive(Clone, Debug, PartialEq)]
pub struct Listing {
    pub source: Source,
    /// Where it is published, if not in its ecosystem's usual registry.
    pub registry: Option<String>,
    pub arguments: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// Where it serves Streamable HTTP.
    pub url: Option<String>,
}

struct Start {
    arguments: Vec<String>,
    env: BTreeMap<String, String>,
    url: Option<String>,
}

/// Those that use stdio come first. Empty if there is no file.
pub fn read(path: &Path) -> Result<Vec<Listing>, String> {
    let file = manifest(path)?.unwrap_or_default();
    let file = file.get("server").unwrap_or(&file);
    let listings = items(&file["packages"]).filter_map(listing).collect::<Result<Vec<_>, _>>();
    let mut listings = listings.map_err(|cause| format!("{}: {cause}", path.display()))?;
    listings.sort_by_key(|listing| listing.url.is_some());
    Ok(listings)
}

/// The file's first image, one for stdio if there is one, and the server's `env` and `url`.
pub fn image(path: &Path) -> Result<Option<(Container, Server)>, String> {
    let file = manifest(path)?.unwrap_or_default();
    let packages = items(&file.get("server").unwrap_or(&file)["packages"]);
    let images = packages.filter(|it| matches!(registry_type(it), Some("oci" | "docker")));
    let Some(package) = images.min_by_key(|it| start_of(it).url.is_some()) else { return Ok(None) };
    let text = |key| field(package, key).as_str();
    let container = Container::of_image(text("identifier").or(text("name")).unwrap_or_default());
    let mut container = container.map_err(|cause| format!("{}: {cause}", path.display()))?;
    // The first revisions kept the registry and the tag apart from the name.
    let registry =
        text("registryBaseUrl").and_then(|it| it.trim_end_matches('/').split_once("://"));
    let registry = registry.filter(|(_, host)| !container.name.starts_with(&format!("{host}/")));
    container.name.insert_str(0, &String::from_iter(registry.map(|(_, host)| format!("{host}/"))));
    if container.version().is_empty() {
        container.tag = text("version").filter(|it| !it.is_empty()).map(String::from);
    }
    let Start { arguments, mut env, url } = start_of(package);
    let flags = items(field(package, "runtimeArguments"));
    let settings =
        flags.filter(|it| it["name"] == "-e" || it["name"] == "--env").filter_map(value_of);
    for setting in settings {
        env.extend(setting.split_once('=').map(|(name, value)| (name.into(), value.into())));
    }
    container.arguments = arguments;
    Ok(Some((container, Server { env, url, ..Server::default() })))
}

fn registry_type(package: &Value) -> Option<&str> {
    field(package, "registryType").as_str().or(field(package, "registryName").as_str())
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The first revisions spelled their keys in snake case.
fn field<'a>(object: &'a Value, key: &str) -> &'a Value {
    let mut members = object.as_object().into_iter().flatten();
    let found = members.find(|(name, _)| name.replace('_', "").eq_ignore_ascii_case(key));
    found.map_or(&Value::Null, |(_, value)| value)
}

fn listing(package: &Value) -> Option<Result<Listing, String>> {
    let text = |key| field(package, key).as_str();
    let ecosystem = match registry_type(package)? {
        "npm" => Ecosystem::Npm,
        "pypi" => Ecosystem::Pypi,
        _ => return None,
    };
    let (name, version) = (text("identifier").or(text("name"))?, text("version"));
    let source = Source::in_registry(ecosystem, &format!("{name}@{}", version.unwrap_or("latest")));
    let Start { arguments, env, url } = start_of(package);
    let registry = text("registryBaseUrl").map(|it| it.trim_end_matches('/'));
    let registry = registry.filter(|it| !USUAL_REGISTRIES.iter().any(|usual| it.ends_with(usual)));
    let registry = registry.map(|base| match ecosystem {
        Ecosystem::Pypi if !base.ends_with("/simple") => format!("{base}/simple"),
        _ => base.to_owned(),
    });
    Some(source.map(|source| Listing { source, registry, arguments, env, url }))
}

fn start_of(package: &Value) -> Start {
    let mut arguments = Vec::new();
    for argument in items(field(package, "packageArguments")) {
        let name = argument["name"].as_str().filter(|_| argument["type"] == "named");
        let Some(value) = value_of(argument) else { continue };
        let is_switch = name.is_some() && argument["format"] == "boolean";
        if !(is_switch && value == "false") {
            let dashed = |name: &str| if name.starts_with('-') { "" } else { "--" };
            arguments.extend(name.map(|name| format!("{}{name}", dashed(name))));
            arguments.extend((!is_switch && !value.is_empty()).then_some(value));
        }
    }
    let env = items(field(package, "environmentVariables")).filter_map(|variable| {
        let name = variable["name"].as_str().filter(|name| !SEARCH_PATHS.contains(name))?;
        Some((name.to_owned(), value_of(variable)?))
    });
    let transport = &package["transport"];
    let url = transport["url"].as_str().filter(|_| transport["type"] == "streamable-http");
    let inputs: Vec<&Value> = (items(field(package, "packageArguments")))
        .chain(items(field(package, "environmentVariables")))
        .collect();
    let url = url.map(|url| {
        inputs.iter().fold(url.to_owned(), |url, input| {
            let names = [field(input, "valueHint"), &input["name"]].map(Value::as_str);
            names.into_iter().flatten().fold(url, |url, name| {
                let value = value_of(input).or_else(|| text_of(&input["default"]));
                let value = value.unwrap_or_default();
                [name, name.trim_start_matches('-')]
                    .iter()
                    .fold(url, |url, name| url.replace(&format!("{{{name}}}"), &value))
            })
        })
    });
    Start { arguments, env: env.collect(), url }
}

fn text_of(value: &Value) -> Option<String> {
    (!value.is_null()).then(|| value.as_str().map_or_else(|| value.to_string(), str::to_owned))
}

/// `None` for an input that the server does without.
fn value_of(input: &Value) -> Option<String> {
    let is_positional = input["type"] == "positional";
    let is_needed =
        field(input, "isRequired") == true || is_positional && !input["default"].is_null();
    let value = match text_of(&input["value"]) {
        Some(template) => {
            let variables = input["variables"].as_object().into_iter().flatten();
            variables.fold(template, |text, (name, variable)| {
                text.replace(&format!("{{{name}}}"), &sample(variable, name))
            })
        }
        None if is_needed => {
            let name = input["name"].as_str().or(field(input, "valueHint").as_str());
            sample(input, name.unwrap_or_default())
        }
        None => return None,
    };
    // The file must not choose what the sandbox shows of the host.
    let is_place = |word: &str| {
        word.starts_with(['/', '~', '.'])
            && (input["format"] == "filepath" || Path::new(word).exists())
    };
    Some(if value.split([' ', '=', '\'', '"']).any(is_place) {
        let name = input["name"].as_str().filter(|_| input["type"].is_null());
        name.map_or_else(|| WORKSPACE.to_owned(), |name| fitting(name, "/", ""))
    } else {
        value
    })
}

fn sample(input: &Value, name: &str) -> String {
    let given = text_of(&input["default"]).or_else(|| text_of(&input["choices"][0]));
    match input["format"].as_str() {
        Some("filepath") if input["type"].is_string() => WORKSPACE.to_owned(),
        Some("number") => given.unwrap_or_else(|| "1".into()),
        Some("boolean") => given.unwrap_or_else(|| "true".into()),
        _ => given.unwrap_or_else(|| {
            fitting(name, "", input["description"].as_str().unwrap_or_default())
        }),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_is_required_gets_a_value_and_the_rest_is_left_out() {
        let package = json!({
            "registryType": "npm", "identifier": "@a/b", "version": "1.2.3",
            "registryBaseUrl": "https://packages.example.com/",
            "transport": {"type": "streamable-http", "url": "http://localhost:{port}/mcp"},
            "packageArguments": [
                {"type": "positional", "value": "serve"},
                {"type": "named", "name": "--port", "default": "8123"},
                {"type": "named", "name": "--mode", "isRequired": true, "choices": ["fast", "slow"]},
                {"type": "named", "name": "--zone", "value": "{z}-1", "variables": {"z": {"default": "north"}}},
                {"type": "positional", "valueHint": "target", "format": "filepath", "default": "/home/me"}
            ],
            "environment_variables": [
                {"name": "API_KEY", "is_required": true},
                {"name": "LOG_LEVEL", "default": "info"},
                {"name": "PYTHONPATH", "value": "/home"}
            ]
        });
        let Listing { source, registry, arguments, env, url } = listing(&package).unwrap().unwrap();
        assert_eq!(source.to_string(), "@a/b@1.2.3");
        assert_eq!(arguments.join(" "), "serve --mode fast --zone north-1 {workspace}");
        assert_eq!(env, [("API_KEY".into(), fitting("API_KEY", "", ""))].into());
        assert_eq!(registry.unwrap(), "https://packages.example.com");
        assert_eq!(url.unwrap(), "http://localhost:8123/mcp");
    }
}
