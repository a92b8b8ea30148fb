//! What a run sees of the host, when no image takes the host's place.

use std::path::{Path, PathBuf};

use agentsan_evidence::Launch;
use agentsan_evidence::world::{HOME, Node};
use agentsan_sandbox::protocol::Spec;
use agentsan_sandbox::view::{View, find_program};

use super::ground::Ground;
use super::repository::Repository;
use crate::assignment::Assignment;
use crate::error::Error;
use crate::job::Job;
use crate::kind::Kind;
use agentsan_evidence::world::WORKSPACE;
use agentsan_sandbox::Stage;

/// Shows the system, the programs on the `PATH`, and what the kind's command names.
pub fn ground(
    job: &Job,
    assignment: &Assignment,
    spec: &mut Spec,
) -> Result<Ground<'static>, Error> {
    let kind = &job.kind;
    let mut view = View::new();
    view.add_search_path();
    view.add_program(&std::env::current_exe().unwrap_or_default());
    add_mounts(kind, &mut view)?;

    let mut command = anchored(&kind.command, &kind.folder, assignment.workspace.as_deref());
    let folder = assignment.workspace.clone().unwrap_or_else(|| WORKSPACE.into());
    let setup = kind.hooks.iter().map(|hook| hook.run.clone()).collect();
    let launch = Launch { command: command.clone(), folder, setup, ..Launch::default() };
    let repository = assignment.workspace.as_deref().and_then(Repository::around);
    let workspace = repository.as_ref().map_or(WORKSPACE.into(), Repository::workspace_inside);
    let workspace = workspace.to_string_lossy().into_owned();
    let mut installation = Vec::new();
    // A program that is not found may yet be installed by a hook.
    if let Ok(program) = find_program(&launch) {
        view.add_program(&program);
        if kind.describes_agent() {
            // An agent that is installed in the workspace runs from the copy.
            let inside = |path: String| match Path::new(&path).strip_prefix(&launch.folder) {
                Ok(rest) => format!("{workspace}/{}", rest.display()),
                Err(_) => path,
            };
            installation.extend(installed_in(&program).map(inside));
        }
        if !command[0].contains('/') {
            command[0] = program.to_string_lossy().into_owned();
        }
    }
    if !command.is_empty() {
        view.show_named_files(&launch);
    }
    let Stage { spec: shown, mut env } = Stage::of(&view);
    (spec.visible, spec.planted) = (shown.visible, shown.planted);
    if view.shows(&job.out) {
        spec.cover(&job.out.canonicalize().unwrap_or_default(), Node::Text(String::new()));
    }
    // Where `agentsan` itself is, for a server that runs behind the proxy.
    env.entry("PATH".into()).or_default().push_str(":/.sandbox");
    Ok(Ground {
        folder: workspace.clone(),
        workspace,
        repository,
        home: HOME.into(),
        user_id: 1000,
        env,
        command,
        installation,
        image: None,
    })
}

pub fn add_mounts(kind: &Kind, view: &mut View) -> Result<(), Error> {
    kind.mounts.iter().try_for_each(|mount| view.mount(mount).map_err(Error::Usage))
}

/// The command runs in the workspace, so a script that is only in `folder` needs its whole path.
pub fn anchored(command: &[String], folder: &Path, workspace: Option<&Path>) -> Vec<String> {
    let anchor = |(index, word): (usize, &String)| {
        let is_looked_up = index == 0 && !word.contains('/');
        // Nothing lies beside the workspace's copy.
        let leads_out = path_clean::clean(word).starts_with("..");
        let in_workspace = !leads_out && workspace.is_some_and(|it| it.join(word).exists());
        let path = if leads_out { path_clean::clean(folder.join(word)) } else { folder.join(word) };
        match !is_looked_up && !in_workspace && path.is_file() && View::is_code(&path) {
            true => std::path::absolute(&path).unwrap_or(path).to_string_lossy().into_owned(),
            false => word.clone(),
        }
    };
    command.iter().enumerate().map(anchor).collect()
}

/// The program, or the npm package that it is part of, with the packages beside it.
pub fn installed_in(program: &Path) -> Option<String> {
    let real: PathBuf = program.canonicalize().ok()?;
    let package =
        real.ancestors().filter(|it| it.parent().is_some_and(|it| it.ends_with("node_modules")));
    Some(package.last().unwrap_or(&real).to_str()?.to_owned())
}
