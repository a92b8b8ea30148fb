//! `agentsan init`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use agentsan_evidence::input::WORKSPACE;
use agentsan_evidence::text::printable;
use agentsan_servers::Config;
use agentsan_servers::config::FILE_NAME;
use agentsan_servers::project::{
    self, Change, FuzzPackage, HARNESS_FOLDER, NewServer, WORKFLOW_FILE,
};
use anyhow::{Context, anyhow};

use crate::exit::Failure;

#[derive(clap::Args)]
pub struct Flags {
    /// A checkout of agentsan, for the fuzz package to depend on [default: it drives the installed agentsan]
    #[arg(long, value_name = "DIR")]
    source: Option<PathBuf>,
    /// Also write a GitHub workflow that scans the servers
    #[arg(long)]
    ci: bool,
    /// A name for the server that COMMAND starts [default: server]
    #[arg(requires = "command")]
    name: Option<String>,
    /// A server to add [default: those of agentsan.toml, or else of the project's manifest]
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<String>,
}

pub fn run(flags: Flags, config: Option<&Path>) -> Result<ExitCode, Failure> {
    let path =
        std::path::absolute(config.unwrap_or(Path::new(FILE_NAME))).map_err(Failure::usage)?;
    let folder = path.parent().unwrap_or(&path);
    let harness = flags.source.map(|checkout| {
        (checkout.join("harness").canonicalize())
            .with_context(|| format!("{} is no checkout of agentsan", checkout.display()))
    });
    let harness = harness.transpose().map_err(Failure::usage)?;
    let known = path
        .exists()
        .then(|| Config::read(&path, &agentsan_analysis::suppressible_rules()))
        .transpose()
        .map_err(Failure::usage)?;
    let known = known.unwrap_or_default().servers;
    let mut names: Vec<&str> = known
        .iter()
        .filter(|(_, server)| !server.command.is_empty())
        .map(|(name, _)| name.as_str())
        .collect();

    let added = match flags.command {
        command if !command.is_empty() => {
            vec![NewServer::new(flags.name.unwrap_or_else(|| "server".into()), command)]
        }
        _ if names.is_empty() => project::new_servers_in(folder).map_err(Failure::usage)?,
        _ => Vec::new(),
    };
    if let Some(NewServer { name, .. }) = added.iter().find(|it| known.contains_key(&it.name)) {
        return Err(Failure::usage(anyhow!("{} has a [server.{name}] already", path.display())));
    }
    names.extend(added.iter().map(|it| it.name.as_str()));
    let Some(first) = names.first() else {
        return Err(Failure::usage(anyhow!(
            "found no server here; name one with `agentsan init NAME -- COMMAND...`"
        )));
    };

    let program = std::env::current_exe().map_err(Failure::unable)?;
    let FuzzPackage { mut changes, harness } =
        project::fuzz_package(folder, &names, &program, harness.as_deref())
            .map_err(Failure::usage)?;
    if !added.is_empty() {
        changes.insert(0, project::add_servers(&path, &added).map_err(Failure::usage)?);
    }
    let lacks_workflow = !folder.join(WORKFLOW_FILE).exists();
    changes.extend((flags.ci && lacks_workflow).then(|| project::workflow(folder, &names)));
    let mut report = String::new();
    if let Some(files) = harness {
        replace_folder(&folder.join(HARNESS_FOLDER), files)
            .with_context(|| format!("can't write {}", folder.join(HARNESS_FOLDER).display()))
            .map_err(Failure::unable)?;
        report += &format!("wrote {HARNESS_FOLDER}/\n");
    }
    for change in &changes {
        write(change)
            .with_context(|| format!("can't write {}", change.path.display()))
            .map_err(Failure::unable)?;
        report += &format!(
            "wrote {}\n",
            printable(&change.path.strip_prefix(folder).unwrap_or(&change.path).to_string_lossy())
        );
    }
    for NewServer { name, command, env } in &added {
        if command.iter().chain(env.iter().map(|it| &it.1)).any(|it| it.contains(WORKSPACE)) {
            report +=
                &format!("{name} gets {WORKSPACE}, a folder of samples that it must stay in\n");
        }
    }
    if lacks_workflow {
        report += match flags.ci {
            true => "in the workflow, replace OWNER and COMMIT by those of your copy of agentsan\n",
            false => "for a GitHub workflow that scans each pull request: agentsan init --ci\n",
        };
    }
    let mut files =
        added.iter().flat_map(|it| it.command.iter().take(2)).filter(|it| it.contains('/'));
    if files.any(|it| !folder.join(it).exists()) {
        report.extend(project::build_line(folder).map(|it| format!("build it first: {it}\n")));
    }
    crate::exit::print(&format!(
        "{report}try: agentsan scan {first}\n or: cargo fuzz run -s none {first}\n"
    ))?;
    Ok(ExitCode::SUCCESS)
}

fn write(Change { path, text }: &Change) -> anyhow::Result<()> {
    // A new file gets a project's usual permissions, which the atomic write then keeps.
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    fs::File::options().create(true).append(true).open(path)?;
    Ok(agentsan_state::write_atomically(path, text.as_bytes())?)
}

/// An older release's files must not stay beside this one's.
fn replace_folder(folder: &Path, files: &[(&str, &str)]) -> std::io::Result<()> {
    if folder.exists() {
        fs::remove_dir_all(folder)?;
    }
    fs::create_dir_all(folder)?;
    files.iter().try_for_each(|(name, text)| fs::write(folder.join(name), text))
}
