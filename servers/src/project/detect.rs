//! Reads a project's manifest to find the servers that it builds.

use std::path::Path;

use agentsan_evidence::input::WORKSPACE;
use agentsan_evidence::text::decoded;
use serde_json::Value;
use toml_edit::DocumentMut;

use super::files::{Error, existing, parsed, unusable};
use super::root::{Root, root_of};
use crate::installed::{self, Installed};

pub struct NewServer {
    pub name: String,
    pub command: Vec<String>,
    pub env: Vec<(String, String)>,
}

impl NewServer {
    pub fn new(name: String, command: Vec<String>) -> Self {
        Self { name, command, env: Vec::new() }
    }

    fn with_root(mut self, project: &Installed, entry: &str) -> Self {
        match root_of(project, &self.name, entry) {
            Some(Root::Arguments(arguments)) => self.command.extend(arguments),
            Some(Root::Variable(name)) => self.env.push((name, WORKSPACE.into())),
            None => {}
        }
        self
    }
}

/// The name and command of each program that the project in `folder` declares.
pub fn servers_in(folder: &Path) -> Result<Vec<(String, Vec<String>)>, Error> {
    Ok(new_servers_in(folder)?.into_iter().map(|it| (it.name, it.command)).collect())
}

/// The same, with the variables that each needs.
pub fn new_servers_in(folder: &Path) -> Result<Vec<NewServer>, Error> {
    let mut servers = node(folder)?;
    servers.extend(python(folder)?);
    if let Some(manifest) = toml(&folder.join("Cargo.toml"))? {
        let name = manifest.get("package").and_then(|package| package.get("name")?.as_str());
        servers
            .extend(name.map(|it| NewServer::new(plain(it), vec![format!("target/debug/{it}")])));
    }
    Ok(servers)
}

fn node(folder: &Path) -> Result<Vec<NewServer>, Error> {
    let path = &folder.join("package.json");
    let Some(text) = existing(path)? else { return Ok(Vec::new()) };
    let package: Value =
        serde_json::from_str(&decoded(&text)).map_err(|cause| unusable(path, cause))?;
    let project = installed::node::read(folder, folder).unwrap_or_default();
    let server = |name: &str, script: &Value| {
        let script = script.as_str()?;
        let command = vec!["node".to_owned(), script.to_owned()];
        Some(NewServer::new(plain(name), command).with_root(&project, script))
    };
    Ok(match package["bin"].as_object() {
        Some(programs) => {
            programs.iter().filter_map(|(name, script)| server(name, script)).collect()
        }
        None => {
            let name = package["name"].as_str().unwrap_or("server");
            server(name, &package["bin"])
                .or_else(|| server(name, &package["main"]))
                .into_iter()
                .collect()
        }
    })
}

fn python(folder: &Path) -> Result<Vec<NewServer>, Error> {
    let Some(manifest) = toml(&folder.join("pyproject.toml"))? else { return Ok(Vec::new()) };
    let poetry = manifest.get("tool").and_then(|tools| tools.get("poetry"));
    let tables = [manifest.get("project"), poetry].into_iter().flatten();
    let name = tables.clone().find_map(|table| table.get("name")?.as_str());
    let project = installed::python::read(name.unwrap_or("server"), folder, Some(folder));
    let scripts = tables.filter_map(|table| table.get("scripts")?.as_table_like());
    let servers = scripts.flat_map(|scripts| scripts.iter()).map(|(name, function)| {
        let module = function.as_str().and_then(|it| it.split(':').next()).unwrap_or(name);
        let entry = format!("{}.py", module.replace('.', "/"));
        NewServer::new(plain(name), vec![format!(".venv/bin/{name}")]).with_root(&project, &entry)
    });
    Ok(servers.collect())
}

fn toml(path: &Path) -> Result<Option<DocumentMut>, Error> {
    existing(path)?.map(|text| parsed(path, &text)).transpose()
}

/// Without a scope, and fit to name a fuzz target.
fn plain(name: &str) -> String {
    name.rsplit('/')
        .next()
        .unwrap_or(name)
        .replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-")
}
