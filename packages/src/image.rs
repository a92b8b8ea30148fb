//! From an image's name to a launch inside it.

use std::path::Path;
use std::time::Duration;

use agentsan_evidence::Launch;
use agentsan_evidence::launch::LaunchImage;
use agentsan_evidence::proof::Package;
use agentsan_harness::{Error, Subject};
use agentsan_runner::{ImageError, Pull};
use agentsan_servers::source::Container;

use crate::job::Installer;

/// Pulls the image that the subject's command runs, and gives the subject that starts in it.
/// `None` if the command runs no container.
pub fn in_image(given: &Subject, installer: &Installer) -> Result<Option<Subject>, Error> {
    let container = Container::from_command(&given.launch.command, &given.launch.folder);
    let Some(mut container) = container.transpose().map_err(Error::Usage)? else {
        return Ok(None);
    };
    let timeout = Duration::from_secs(installer.limits.install_seconds);
    let pull = Pull { name: &container.name, timeout, interrupted: installer.stop };
    let digest = match &container.digest {
        Some(digest) => digest.clone(),
        None => pull.digest_of(container.tag.get_or_insert("latest".into())).map_err(unpulled)?,
    };
    let workdir = container.workdir.as_deref().map(Path::new);
    let image = pull.image(&digest, container.user.as_deref(), workdir).map_err(unpulled)?;
    container.digest = Some(digest);

    let entrypoint = match container.entrypoint.as_deref() {
        Some("") => Vec::new(),
        // Podman also takes a list.
        Some(text) => serde_json::from_str(text).unwrap_or_else(|_| vec![text.to_owned()]),
        None => image.entrypoint.clone(),
    };
    // Spelled out, so that a mode's arguments come after them in a reproducer too.
    if container.arguments.is_empty() && container.entrypoint.is_none() {
        container.arguments.clone_from(&image.command);
    }
    let command = [entrypoint, container.arguments.clone()].concat();
    let Some(program) = command.first() else {
        return Err(Error::Usage(format!(
            "{} has no entrypoint and no command: give its command after `--`",
            container.name
        )));
    };
    if !given.launch.env.contains_key("PATH") && !image.has_program(program) {
        return Err(Error::Start(format!("the image has no program `{program}`")));
    }
    if !given.launch.setup.is_empty() && !image.has_program("/bin/sh") {
        return Err(Error::Usage("`setup` needs /bin/sh, which the image does not have".into()));
    }

    let mut portable = given.launch.clone();
    portable.command = container.to_command();
    // A target's command has none of these left, but one that is given to `replay` may.
    portable.env.extend(container.variables(&given.launch.env));
    portable.roots.extend(container.roots());
    let launch = Launch {
        command,
        folder: image.workdir,
        mounts: portable.mounts.iter().map(|it| portable.folder.join(it)).collect(),
        image: Some(LaunchImage {
            package: Package { name: container.label(), version: Some(container.version()) },
            root: image.root,
            user: image.user.id,
            group: image.user.group,
            env: image.env,
        }),
        ..portable.clone()
    };
    Ok(Some(Subject { launch, portable: Some(portable), ..given.clone() }))
}

fn unpulled(error: ImageError) -> Error {
    match error {
        ImageError::Interrupted => Error::Interrupted,
        ImageError::Sandbox(error) => Error::Sandbox(error),
        other => Error::Start(other.to_string()),
    }
}
