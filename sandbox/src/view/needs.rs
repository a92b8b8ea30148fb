//! Works out what a program or script needs beside itself: its project, interpreter and packages.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use agentsan_evidence::shebang::{self, Shebang};

use super::{View, secrets};
use crate::tree::entries;

/// A folder with one of these is a project.
const PROJECT: [&str; 7] =
    ["package.json", "pyproject.toml", "setup.py", "pyvenv.cfg", "deno.json", "go.mod", "Gemfile"];
/// A folder with one of these holds packages for the projects below it.
const WORKSPACE: [&str; 3] = ["pnpm-workspace.yaml", "uv.lock", "lerna.json"];

const SCRIPT_ENDINGS: [&str; 14] =
    ["js", "mjs", "cjs", "ts", "mts", "cts", "py", "pyz", "sh", "rb", "pl", "php", "jar", "dll"];

impl View {
    /// Shows a program, or a file that a command names, with all that it needs to run.
    pub fn add_program(&mut self, path: &Path) {
        if !self.followed.insert(path.to_owned()) {
            return;
        }
        let Some(real) = self.add(path) else { return };
        let head = shebang::head(File::open(&real));
        // A virtual environment's `python` is a link, and both of its ends matter.
        for file in [path, &real] {
            if let Some(prefix) = install_prefix(file) {
                self.add_project(&prefix);
            }
        }
        let Some(folder) = real.parent() else { return };
        if head.starts_with(b"\x7fELF") {
            return;
        }
        if install_prefix(&real).is_none() {
            self.add_project_around(folder);
        }
        // Servers keep data files beside their code, whoever installed it.
        self.opened.insert(folder.to_owned());
        let package = folder.ancestors().take_while(|it| !self.is_shared(it));
        let package = package.into_iter().find(|it| Self::is_project(it)).unwrap_or(folder);
        self.own_code.extend(python_package(package, &head).or(Some(package.to_owned())));
        if let Some(interpreter) = interpreter(&head).filter(|_| !self.is_bare) {
            self.add_program(&interpreter);
        }
    }

    /// Shows the folders on the host's `PATH`, with the installations that they are part of.
    pub fn add_search_path(&mut self) {
        self.add_program_folders(std::env::split_paths(
            &std::env::var_os("PATH").unwrap_or_default(),
        ));
    }

    pub fn add_program_folders(&mut self, folders: impl Iterator<Item = PathBuf>) {
        // WSL puts all of Windows' folders on the `PATH`, under /mnt.
        let is_own = |folder: &PathBuf| folder.is_absolute() && !folder.starts_with("/mnt");
        let mut searched = HashSet::new();
        for folder in folders.filter(is_own) {
            if !self.shows(&folder) && self.add(&folder).is_some() {
                let prefix = install_prefix(&folder.join("program"));
                self.add_project(prefix.as_ref().unwrap_or(&folder));
            }
            if !folder.canonicalize().is_ok_and(|real| searched.insert(real)) {
                continue;
            }
            // uv, pipx and their like keep each program apart, and put only a link here.
            let entries = std::fs::read_dir(&folder).into_iter().flatten().flatten();
            let links = entries.filter(|entry| entry.file_type().is_ok_and(|it| it.is_symlink()));
            for link in links.map(|entry| entry.path()) {
                if !self.shows(&link) && link.is_file() && Self::is_code(&link) {
                    self.add_program(&link);
                }
            }
        }
    }

    /// Shows the project that `folder` is part of, or else just the folder.
    pub fn add_project_around(&mut self, folder: &Path) {
        let has =
            |folder: &Path, names: &[&str]| names.iter().any(|name| folder.join(name).exists());
        let above: Vec<&Path> =
            folder.ancestors().take_while(|folder| !self.is_shared(folder)).collect();
        let installed = above.iter().rfind(|folder| folder.ends_with("node_modules"));
        let nearest = above.iter().find(|folder| has(folder, &PROJECT));
        let workspace =
            above.iter().find(|folder| has(folder, &WORKSPACE) || has_npm_workspaces(folder));
        let projects = match installed {
            Some(packages) => vec![*packages],
            None => [*nearest.unwrap_or(&folder)].into_iter().chain(workspace.copied()).collect(),
        };
        for project in projects {
            self.add_project(project);
        }
        // Node looks for packages in every folder above.
        for folder in folder.ancestors() {
            self.add_project(&folder.join("node_modules"));
        }
        self.opened.extend(folder.canonicalize());
    }

    pub fn is_code(file: &Path) -> bool {
        let head = shebang::head(File::open(file));
        Shebang::parse(&head).is_some()
            || head.starts_with(b"\x7fELF")
            || file
                .extension()
                .is_some_and(|ending| SCRIPT_ENDINGS.iter().any(|known| ending == *known))
    }

    pub fn is_project(folder: &Path) -> bool {
        PROJECT.iter().any(|name| folder.join(name).exists())
    }

    fn add_project(&mut self, folder: &Path) {
        if let Some(real) = self.add(folder) {
            self.follow_links_out_of(&real);
        }
    }

    /// Package managers link to stores and source folders elsewhere. Only links where packages
    /// live are followed, and only to packages: any other could be a project's bait for a secret.
    pub(super) fn follow_links_out_of(&mut self, folder: &Path) {
        if !self.followed.insert(folder.join("*")) {
            return;
        }
        if folder.ends_with("node_modules") {
            let scopes = entries(folder).filter(|entry| name_of(entry).starts_with('@'));
            let linked: Vec<_> =
                scopes.flat_map(|scope| entries(&scope)).chain(entries(folder)).collect();
            for link in linked.iter().filter(|link| link.is_symlink() && Self::is_project(link)) {
                if !self.shows(link)
                    && let Some(real) = self.add(link)
                {
                    self.add_project_around(&real);
                }
            }
        }
        for name in ["node_modules", ".venv", "venv"] {
            let inner = folder.join(name);
            if !inner.is_symlink()
                || Self::is_project(&inner)
                || inner.canonicalize().is_ok_and(|real| real.ends_with(name))
            {
                self.add_project(&inner);
            }
        }
        if folder.join("pyvenv.cfg").exists() {
            self.add_python_environment(folder);
        }
    }

    fn add_python_environment(&mut self, environment: &Path) {
        let python = environment.join("bin/python");
        if python.canonicalize().is_ok_and(|real| name_of(&real).starts_with("py")) {
            self.add_program(&python);
        }
        let installed = entries(&environment.join("lib"))
            .flat_map(|version| entries(&version.join("site-packages")));
        for file in installed.collect::<Vec<_>>() {
            // An editable install is a `.pth` file with a path, or a finder module with quoted ones.
            let name = name_of(&file);
            if !(name.ends_with(".pth")
                || name.starts_with("__editable__") && name.ends_with(".py"))
            {
                continue;
            }
            let text = fs::read_to_string(&file).unwrap_or_default();
            for source in text
                .split(['\n', '\r', '\'', '"'])
                .filter(|part| part.starts_with('/'))
                .map(Path::new)
            {
                let in_project = source
                    .ancestors()
                    .take(4)
                    .any(|folder| !self.is_shared(folder) && Self::is_project(folder));
                if in_project && source.is_dir() && !secrets::is_secret(source) {
                    self.add_project_around(source);
                }
            }
        }
    }
}

/// The installed package that a virtual environment's console script starts.
fn python_package(environment: &Path, script: &[u8]) -> Option<PathBuf> {
    let script = String::from_utf8_lossy(script);
    let name = script.lines().find_map(|it| it.strip_prefix("from ")?.split(['.', ' ']).next())?;
    let mut places =
        entries(&environment.join("lib")).map(|it| it.join("site-packages").join(name));
    places.find(|place| !name.contains('/') && place.is_dir())
}

fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn has_npm_workspaces(folder: &Path) -> bool {
    fs::read_to_string(folder.join("package.json"))
        .is_ok_and(|manifest| manifest.contains("\"workspaces\""))
}

/// The folder above `bin`, for an installation such as nvm's, pyenv's, conda's or a venv.
fn install_prefix(program: &Path) -> Option<PathBuf> {
    let folder = program.parent()?;
    let prefix = folder.parent()?;
    let installed = match name_of(folder) {
        "shims" => true,
        "bin" => prefix.join("lib").is_dir() && !prefix.join("package.json").exists(),
        _ => false,
    };
    installed.then(|| prefix.to_owned())
}

fn interpreter(head: &[u8]) -> Option<PathBuf> {
    let program = Shebang::parse(head)?.command().next()?;
    // Only a program, so that a script can't name a secret to have it shown.
    which::which(program).ok()
}
