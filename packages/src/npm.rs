//! Installs a Node package. We run its scripts ourselves, so that all that is seen is theirs.

use std::fs;
use std::path::{Path, PathBuf};

use crate::download::Npm;
use agentsan_evidence::text::printable;
use agentsan_servers::installed::Installed;
use agentsan_servers::installed::node::{self, Script};
use agentsan_servers::source::{Origin, Request, Selection, Source, Words};

use crate::build_sandbox::BuildSandbox;
use crate::cache::{self, Entry, unusable};
use crate::job::{Installation, Installer, Job};
use crate::node::for_package;
use crate::tree;
use crate::vetting::Observation;
use agentsan_harness::Error;

fn folder_of(source: &Source, root: &Path) -> PathBuf {
    match source.origin {
        Origin::Folder(_) => root.to_owned(),
        _ => root.join("node_modules").join(&source.name),
    }
}

pub fn read(source: &Source, root: &Path) -> Result<Installed, Error> {
    node::read(&folder_of(source, root), root).map_err(Error::Start)
}

fn is_built(package: &Installed, words: &Words) -> bool {
    let Ok(command) = package.command(&package.settle(words.clone())) else { return true };
    let script = command.iter().find(|word| *word != "node" && !word.starts_with('-'));
    script.is_none_or(|script| package.folder.join(script).exists())
}

/// A project that its owner has installed and built is scanned where it is.
pub fn in_place(
    installer: &Installer,
    project: &Path,
    words: &Words,
    seen: &mut Observation,
) -> Result<Option<Installation>, Error> {
    let package = node::read(project, project).map_err(Error::Usage)?;
    let scripts = node::own_install_scripts(project);
    let has_run_them = scripts.is_empty() || project.join("node_modules").is_dir();
    if !(has_run_them && node::has_its_dependencies(project) && is_built(&package, words)) {
        return Ok(None);
    }
    // Its users will run these, so they are watched all the same.
    if !scripts.is_empty() {
        let npm = Npm::find(&cache::folder()?).map_err(Error::Start)?;
        let mut job = installer.job(project, &Selection::default());
        let outcome =
            run(&mut job, &npm, &scripts, project).and_then(|mut it| it.0.wait_for_stragglers());
        seen.add(job.vetting.finish(""));
        outcome?;
    }
    Ok(Some(Installation {
        package,
        root: project.into(),
        interpreter: None,
        failures: Vec::new(),
        digest: None,
    }))
}

pub fn install(
    job: &mut Job,
    entry: &Entry,
    npm: &Npm,
    request: &Request,
    as_released: bool,
) -> Result<(), Error> {
    let (source, root) = (&request.source, job.folder.join("root"));
    let mut wanted: Vec<String> = request.beside.iter().map(Source::to_string).collect();
    if let Origin::Folder(project) = &source.origin {
        job.copy_project(project, &root)?;
    } else {
        let manifest = r#"{"private": true}"#;
        (fs::create_dir(&root).and_then(|()| fs::write(root.join("package.json"), manifest)))
            .map_err(unusable(&root))?;
        wanted.push(source.to_string());
    }
    if let Origin::Archive(file) = &source.origin {
        // Under a name that npm can't take for anything else.
        fs::copy(file, job.folder.join("package.tgz")).map_err(unusable(file))?;
        wanted.splice(wanted.len() - 1.., ["file:../package.tgz".to_owned()]);
    }
    job.download(entry, |download| {
        let before = as_released.then(|| npm.end_of_release_day(source, download)).transpose()?;
        npm.fetch(&root, &wanted, before.as_deref(), download)
    })?;
    tree::hand_over(&job.folder, &npm.node).map_err(unusable(&root))?;
    // Before any script can change it.
    job.digest = node::integrity(&root, &source.name);
    let mut npm = npm.clone();
    npm.node = for_package(job.installer, &npm, &read(source, &root)?)?.0;
    job.node = Some(npm.node.clone());

    let mut scripts = node::install_scripts(&root, &folder_of(source, &root));
    let is_project = matches!(source.origin, Origin::Folder(_));
    if is_project && !is_built(&read(source, &root)?, &request.words) {
        let building =
            [["build"], ["prepare"], ["prepack"]].map(|event| node::scripts(&root, &event));
        scripts.extend(building.into_iter().flatten().next());
    }
    if scripts.is_empty() {
        return Ok(());
    }
    let started_in = if is_project { root.clone() } else { job.vetting.scene.workspace().into() };
    let (sandbox, failures) = run(job, &npm, &scripts, &started_in)?;
    sandbox.keep(&root, &npm.node)?;
    job.failures = failures;
    Ok(())
}

/// Also gives the scripts that failed. One that needs the network does, and may not matter.
fn run<'a, 'b>(
    job: &'a mut Job<'b>,
    npm: &Npm,
    scripts: &[Script],
    started_in: &Path,
) -> Result<(BuildSandbox<'a, 'b>, Vec<String>), Error> {
    let text = |path: &Path| path.display().to_string();
    let own_folder = npm.own_folder();
    let mut sandbox = BuildSandbox::open(job, &[&npm.node], own_folder.as_deref().as_slice())?;
    let node_folder = npm.node.parent().unwrap_or(&npm.node);
    let mut system_path = format!("{}:{}", text(node_folder), sandbox.stage.env["PATH"]);
    let mut env = vec![
        ("INIT_CWD", text(started_in)),
        ("npm_node_execpath", text(&npm.node)),
        ("npm_config_user_agent", "npm/10 linux".into()),
        // A script that starts npm must not be blamed for npm's own calls home.
        ("npm_config_update_notifier", "false".into()),
        ("npm_config_audit", "false".into()),
    ];
    // With Node's own headers, node-gyp has nothing to download.
    let prefix = node_folder.parent().filter(|prefix| prefix.join("include/node").is_dir());
    env.extend(prefix.map(|prefix| ("npm_config_nodedir", text(prefix))));
    if let Some(folder) = &own_folder {
        env.push(("npm_execpath", text(&folder.join("bin/npm-cli.js"))));
        env.push((
            "npm_config_node_gyp",
            text(&folder.join("node_modules/node-gyp/bin/node-gyp.js")),
        ));
        let launcher = folder.join("node_modules/@npmcli/run-script/lib/node-gyp-bin");
        system_path = format!("{}:{system_path}", text(&launcher));
    }

    let mut failures = Vec::new();
    for Script { folder, package, version, event, line } in scripts {
        let bins =
            folder.ancestors().map(|it| it.join("node_modules/.bin")).filter(|it| it.is_dir());
        let path: Vec<String> = bins.map(|it| text(&it)).chain([system_path.clone()]).collect();
        let own = [
            ("PATH", path.join(":")),
            ("npm_lifecycle_event", event.to_string()),
            ("npm_package_name", package.clone()),
            ("npm_package_version", version.clone()),
            ("npm_package_json", text(&folder.join("package.json"))),
        ];
        sandbox
            .stage
            .env
            .extend(env.iter().cloned().chain(own).map(|(name, it)| (name.to_owned(), it)));
        sandbox.blame(format!("the `{event}` script of {package}"));
        if let Err(failure) = sandbox.run(&["sh", "-c", line], folder)? {
            tracing::warn!("the `{event}` script of {} failed in the sandbox", printable(package));
            failures.push(format!("the `{event}` script of {package} {failure}"));
        }
    }
    Ok((sandbox, failures))
}
