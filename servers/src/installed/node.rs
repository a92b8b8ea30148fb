//! A Node package, or a project.

use std::fs::File;
use std::path::{Path, PathBuf};

use agentsan_evidence::shebang::{self, Shebang};
use serde_json::Value;

use super::{Installed, within};
use crate::package::entries;
use crate::source::spec::manifest;

/// A line of shell that npm would run in `folder`.
#[derive(Debug, PartialEq)]
pub struct Script {
    pub folder: PathBuf,
    pub package: String,
    pub version: String,
    pub event: &'static str,
    pub line: String,
}

/// `root` holds the `node_modules` that the package in `folder` uses.
pub fn read(folder: &Path, root: &Path) -> Result<Installed, String> {
    let about = manifest(&folder.join("package.json"))?;
    let about = about.ok_or_else(|| format!("{} has no package.json", folder.display()))?;
    let name = about["name"].as_str().unwrap_or("server");
    let own_name = name.rsplit('/').next().unwrap_or(name);
    let main = about["main"].as_str().or(folder.join("index.js").is_file().then_some("index.js"));
    let scripts: Vec<(&str, Option<&str>)> = match &about["bin"] {
        Value::Object(all) => all.iter().map(|(name, it)| (name.as_str(), it.as_str())).collect(),
        only => vec![(own_name, only.as_str().or(main))],
    };
    let mut programs: std::collections::BTreeMap<_, _> = (scripts.into_iter())
        .filter_map(|(name, script)| Some((name.to_owned(), command(&within(folder, script?)?))))
        .collect();
    if programs.is_empty()
        && let Some(start) = about["scripts"]["start"].as_str().and_then(shlex::split)
        && let [node, script] = &start[..]
        && let Some(script) = within(folder, script).filter(|_| node == "node")
    {
        programs.insert(own_name.to_owned(), command(&script));
    }
    Ok(Installed {
        name: name.to_owned(),
        version: about["version"].as_str().map(str::to_owned),
        description: format!("{} {}", about["description"], about["keywords"]),
        programs,
        engine: about["engines"]["node"].as_str().map(str::to_owned),
        bin: root.join("node_modules/.bin"),
        folder: folder.to_owned(),
        readme: super::readme_in(folder),
        sources: super::sources_in(folder),
        ..Installed::default()
    })
}

/// A script in a checkout need not be executable, so Node is named wherever it is meant.
fn command(script: &Path) -> Vec<String> {
    // A script that is not built yet will be Node's.
    let head = shebang::head(File::open(script));
    let is_for_node = |it: Shebang| it.command().last().is_some_and(|it| it.ends_with("node"));
    let runs_itself =
        head.starts_with(b"\x7fELF") || Shebang::parse(&head).is_some_and(|it| !is_for_node(it));
    let node = (!runs_itself).then(|| "node".to_owned());
    node.into_iter().chain([script.display().to_string()]).collect()
}

/// The digest that npm checked the package's archive against.
pub fn integrity(root: &Path, name: &str) -> Option<String> {
    let lock = manifest(&root.join("node_modules/.package-lock.json")).ok()??;
    lock["packages"][format!("node_modules/{name}")]["integrity"].as_str().map(str::to_owned)
}

/// Whether Node would find all that the project in `folder` depends on.
pub fn has_its_dependencies(folder: &Path) -> bool {
    let about = manifest(&folder.join("package.json")).ok().flatten().unwrap_or_default();
    let mut names = about["dependencies"].as_object().into_iter().flatten();
    names.all(|(name, _)| folder.ancestors().any(|it| it.join("node_modules").join(name).exists()))
}

/// Those of every package under `root`, and then its own; `last` comes after the other packages.
/// They are read from the files, since what a registry says of a package may differ from them.
pub fn install_scripts(root: &Path, last: &Path) -> Vec<Script> {
    let mut packages = Vec::new();
    let mut waiting = vec![root.to_owned()];
    while let Some(folder) = waiting.pop() {
        let is_scope =
            |it: &Path| it.file_name().is_some_and(|it| it.as_encoded_bytes()[0] == b'@');
        let inner = entries(&folder.join("node_modules"))
            .flat_map(|it| if is_scope(&it) { entries(&it).collect() } else { vec![it] });
        waiting.extend(inner.filter(|it| !it.is_symlink()));
        packages.push(folder);
    }
    let depth = |folder: &Path| folder.iter().filter(|part| *part == "node_modules").count();
    packages.sort_by_cached_key(|it| (std::cmp::Reverse(depth(it)), it == last, it.clone()));
    packages.iter().flat_map(|folder| own_install_scripts(folder)).collect()
}

pub fn own_install_scripts(folder: &Path) -> Vec<Script> {
    scripts(folder, &["preinstall", "install", "postinstall"])
}

pub fn scripts(folder: &Path, events: &[&'static str]) -> Vec<Script> {
    let Ok(Some(about)) = manifest(&folder.join("package.json")) else { return Vec::new() };
    let line = |event: &str| about["scripts"][event].as_str();
    let builds_add_on = folder.join("binding.gyp").is_file()
        && about["gypfile"] != false
        && line("preinstall").is_none();
    let script = |&event: &&'static str| {
        let implied = (event == "install" && builds_add_on).then_some("node-gyp rebuild");
        Some(Script {
            folder: folder.to_owned(),
            package: about["name"].as_str().unwrap_or_default().to_owned(),
            version: about["version"].as_str().unwrap_or_default().to_owned(),
            event,
            line: line(event).or(implied)?.to_owned(),
        })
    };
    events.iter().filter_map(script).collect()
}
