//! Unpacks an MCP bundle. It has no scripts, and only one for uv has anything left to install.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::download::{Npm, Pip};
use agentsan_harness::Error;
use agentsan_servers::installed::Installed;
use agentsan_servers::source::bundle::{Manifest, unpack};
use agentsan_servers::source::{Origin, Request, Source};

use crate::cache::{self, Entry, unusable};
use crate::job::{Installation, Installer};
use crate::tree;
use crate::vetting::Observation;

pub fn install(
    installer: &Installer,
    file: &Path,
    request: &Request,
    seen: &mut Observation,
) -> Result<Installation, Error> {
    let (manifest, cache) = (Manifest::read(file).map_err(unusable(file))?, cache::folder()?);
    let entry = Entry::open(&cache, &manifest.name, &installer.content(&request.source)?)?;
    let mut root = entry.folder.join("root");
    entry.hold()?;
    if entry.kept_or_taken::<serde_json::Value>(|| installer.unless_stopped())?.is_none() {
        entry.start_afresh()?;
        unpack(file, &root, |it| it.set_permissions(Permissions::from_mode(0o755)))
            .and_then(|()| tree::hand_over(&root, &root))
            .map_err(unusable(file))?;
        entry.keep(&serde_json::json!({}))?;
    }
    let (mut command, env) = manifest.launch(&root);
    let mut package =
        Installed { bin: root.join("bin"), folder: root.clone(), ..Installed::default() };
    let interpreter = match manifest.server.kind.as_str() {
        "node" => Npm::find(&cache).map_err(Error::Start)?.node,
        "python" => Pip::find(&cache, None).map_err(Error::Start)?.python,
        "uv" => {
            let source = Source { origin: Origin::Folder(root.clone()), ..request.source.clone() };
            let project = installer.install(&Request::new(source), false, seen)?;
            let script = Path::new(&manifest.server.entry_point);
            let after = command.iter().position(|word| Path::new(word).ends_with(script));
            let arguments = command.split_off(after.map_or(command.len(), |at| at + 1));
            (root, package) = (project.root, project.package);
            let script = package.folder.join(script.strip_prefix("/").unwrap_or(script));
            let start = [package.bin.join("python"), script].map(|it| it.display().to_string());
            command = [&start[..], &arguments].concat();
            project.interpreter.unwrap_or_else(|| package.bin.join("python"))
        }
        _ => "/bin/sh".into(),
    };
    for word in &mut command {
        match word.as_str() {
            "node" | "python" | "python3" => *word = interpreter.display().to_string(),
            _ if !word.is_empty() && root.join(&word).is_file() => {
                *word = root.join(&word).display().to_string()
            }
            _ => {}
        }
    }
    let Manifest { name, version, description, .. } = manifest;
    let programs = [(name.clone(), command)].into();
    let package = Installed { name, version, description, programs, env, ..package };
    let (interpreter, digest) = (Some(interpreter), installer.digest_of_archive(&request.source)?);
    Ok(Installation { package, root, interpreter, failures: Vec::new(), digest })
}
