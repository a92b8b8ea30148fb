//! A server that the user asked to have scanned.

use std::path::{Path, PathBuf};

use crate::targets::Target;
use agentsan_evidence::Limits;
use agentsan_sanitizers::secret::MadeUp;
use agentsan_servers::source::{Origin, Remote, Request};

use agentsan_harness::Subject;
use agentsan_packages::Installer;

pub struct ListedServer {
    pub name: String,
    pub subject: Subject,
    pub request: Option<Request>,
    pub remote: Option<Remote>,
    /// Its command is a `docker run`.
    pub is_image: bool,
    pub(crate) file: Option<PathBuf>,
    pub(crate) refusal: Option<String>,
    /// It is a client's entry.
    pub(crate) is_live: bool,
}

impl ListedServer {
    pub fn of(
        Target { name, mut server, mut request, mut container, remote, file, is_live, refusal }: Target,
        limits: Limits,
    ) -> Self {
        if is_live {
            let made_up = MadeUp::for_launch(&server.command, &server.env);
            server.command = made_up.command(&server.command);
            server.env.iter_mut().for_each(|(name, value)| *value = made_up.setting(name, value));
            server.headers.values_mut().for_each(|value| *value = made_up.text(value));
            if let Some(words) = request.as_mut().map(|request| request.words.all_mut()) {
                *words = made_up.command(words);
            }
            container.iter_mut().for_each(|it| it.arguments = made_up.command(&it.arguments));
        }
        if let Some(request) = &request {
            server.command = request.to_command();
        }
        if let Some(container) = &container {
            server.command = container.to_command();
        }
        server.command.extend(remote.as_ref().and_then(Remote::shown));
        let (subject, is_image) = (Subject::of(server, limits), container.is_some());
        Self { name, subject, request, remote, is_image, file, refusal, is_live }
    }

    pub(crate) fn release(&self) -> Option<String> {
        let source = &self.request.as_ref()?.source;
        matches!(source.origin, Origin::Registry(_) | Origin::Git(_)).then(|| source.to_string())
    }

    /// Changes when the server's code does.
    pub(crate) fn code(&self, installer: &Installer) -> Option<String> {
        if let Some(request) = &self.request {
            return installer.content(&request.source).ok();
        }
        // Only its registry, or the server itself, can tell.
        if self.is_image || self.remote.is_some() {
            return None;
        }
        let launch = &self.subject.launch;
        let files = launch.command.iter().filter_map(|it| launch.folder.join(it).metadata().ok());
        let times: Vec<_> = files.filter(|it| it.is_file()).map(|it| it.modified().ok()).collect();
        Some(format!("{times:?}"))
    }

    /// Makes a path in the package relative to the working folder, if the file is in there.
    pub(crate) fn locate(&self, file: &str) -> Option<String> {
        if Path::new(file).is_absolute() {
            return from_working_folder(Path::new(file));
        }
        let project = match self.request.as_ref().map(|request| &request.source.origin) {
            Some(Origin::Folder(project)) => project,
            Some(_) => return None,
            None => &self.subject.launch.folder,
        };
        let folders = [project.clone(), project.join("src"), self.subject.launch.folder.clone()];
        folders.iter().find_map(|folder| from_working_folder(&folder.join(file)))
    }
}

pub(crate) fn from_working_folder(path: &Path) -> Option<String> {
    let (real, here) = (path.canonicalize().ok()?, std::env::current_dir().ok()?);
    Some(real.strip_prefix(here).ok()?.to_str()?.to_owned())
}
