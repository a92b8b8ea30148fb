//! Which package a command starts, and in which version. Nothing is run or fetched.

use std::fs;
use std::path::{Path, PathBuf};

use agentsan_evidence::proof::Package;
use agentsan_evidence::text::digest;
use serde_json::Value;

use crate::source::{self, Origin, Request};

const SCRIPT_ENDINGS: [&str; 9] = ["js", "mjs", "cjs", "ts", "mts", "py", "rb", "jar", "sh"];

pub fn is_script(file: &Path) -> bool {
    file.extension().is_some_and(|ending| SCRIPT_ENDINGS.iter().any(|known| ending == *known))
}

/// `folder` is where the command starts. Without a better answer, the package is the program.
pub fn identify(command: &[String], folder: &Path) -> Package {
    identify_with(command, folder, |file| Some(digest(&fs::read(file).ok()?)[..16].to_owned()))
}

/// Spares reading the whole program, which only its version needs.
pub fn name(command: &[String], folder: &Path) -> String {
    without_digest(command, folder).name
}

/// As [`identify`], but a program that is in no package gets no version.
pub fn without_digest(command: &[String], folder: &Path) -> Package {
    identify_with(command, folder, |_| None)
}

fn identify_with(
    command: &[String],
    folder: &Path,
    version_of: fn(&Path) -> Option<String>,
) -> Package {
    let installed = without_npx(command, folder);
    let command = installed.as_deref().unwrap_or(command);
    // A shell's command line, or a wrapper's, holds the server's command as words.
    let words: Vec<&str> = command.iter().flat_map(|word| words_of(word, folder)).collect();
    let words = match words.iter().position(|word| *word == "--") {
        Some(at) if words[..at].contains(&"proxy") => &words[at + 1..],
        _ => &words[..],
    };
    let name = words.first().copied().unwrap_or_default();
    let program = which::which_in(name, std::env::var_os("PATH"), folder);
    let program = program.unwrap_or_else(|_| folder.join(name));
    let arguments = words.get(1..).unwrap_or_default();
    let module = arguments.windows(2).find(|pair| pair[0] == "-m").map(|pair| pair[1]);
    let mut files = arguments.iter().map(|word| folder.join(word));

    requested(&program, arguments)
        .or_else(|| of_module(&program, module?))
        .or_else(|| of_installed_program(&program))
        .unwrap_or_else(|| {
            let script = files.find(|file| file.is_file() && (is_script(file) || is_in_bin(file)));
            let file = script.unwrap_or(program);
            of_installed_program(&file)
                .or_else(|| of_project(&file))
                .unwrap_or_else(|| of_file(&file, module, version_of))
        })
}

/// The package that `command` asks a launcher for, if it leaves the version to the launcher.
pub fn floating(command: &[String]) -> Option<Package> {
    let (program, arguments) = command.split_first()?;
    let arguments = Vec::from_iter(arguments.iter().map(String::as_str));
    requested(Path::new(program), &arguments).filter(|it| it.version.is_none())
}

/// Stays the same through updates. A project's manifest can name itself anything, so its script's
/// place stands for it.
pub fn lasting_name(command: &[String], folder: &Path) -> String {
    let is_installed =
        |it: &PathBuf| it.iter().any(|name| name == "node_modules" || name == "site-packages");
    let scripts = command.iter().filter(|word| is_script(Path::new(word)));
    let mut scripts = scripts.flat_map(|word| folder.join(word).canonicalize());
    match scripts.find(|it| it.is_file()).filter(|it| !is_installed(it)) {
        Some(script) => format!("file:{}", script.display()),
        None => name(command, folder),
    }
}

/// For an `npx` command, the same server as npx has already installed it, which needs no network.
pub fn without_npx(command: &[String], folder: &Path) -> Option<Vec<String>> {
    let cache = std::env::var_os("npm_config_cache").map(PathBuf::from);
    installed_for(command, folder, &cache.or_else(|| Some(std::env::home_dir()?.join(".npm")))?)
}

fn installed_for(command: &[String], folder: &Path, cache: &Path) -> Option<Vec<String>> {
    let (program, arguments) =
        command.split_first().filter(|it| Path::new(it.0).ends_with("npx"))?;
    let at = arguments.iter().position(|word| !["-y", "--yes", "-q"].contains(&word.as_str()))?;
    let wanted = requested(Path::new(program), &[&arguments[at]])?;
    let name = wanted.name.strip_prefix("npm:")?;
    // The project's own copy, and then what npx fetched last.
    let mut fetched: Vec<PathBuf> = entries(&cache.join("_npx")).collect();
    let installed_at = |it: &PathBuf| it.join("package-lock.json").metadata()?.modified();
    fetched.sort_by_cached_key(|it| std::cmp::Reverse(installed_at(it).ok()));
    [folder.to_owned()].into_iter().chain(fetched).find_map(|place| {
        let package = place.join("node_modules").join(name);
        let manifest: Value =
            serde_json::from_slice(&fs::read(package.join("package.json")).ok()?).ok()?;
        let programs = &manifest["bin"];
        let only =
            programs.as_object().filter(|all| all.len() == 1).and_then(|it| it.values().next());
        let script =
            only.or(programs.get(name.rsplit('/').next()?)).unwrap_or(programs).as_str()?;
        let script = package.join(script).to_str()?.to_owned();
        let is_wanted = wanted.version.as_ref().is_none_or(|it| manifest["version"] == **it);
        is_wanted.then(|| [&[script], &arguments[at + 1..]].concat())
    })
}

fn words_of<'a>(word: &'a str, folder: &Path) -> Vec<&'a str> {
    match folder.join(word).exists() {
        true => vec![word],
        false => word.split_whitespace().map(|part| part.trim_matches(['\'', '"'])).collect(),
    }
}

fn is_in_bin(file: &Path) -> bool {
    file.parent().is_some_and(|folder| folder.ends_with("bin") || folder.ends_with(".bin"))
}

/// `npx NAME@VERSION` and `uvx NAME==VERSION`.
fn requested(program: &Path, arguments: &[&str]) -> Option<Package> {
    let command = [&[program.to_str()?], arguments].concat();
    let Request { source, .. } = Request::from_command(&command, Path::new(""))?.ok()?;
    // What a repository holds is known only once it is fetched.
    let name = (!matches!(source.origin, Origin::Git(_))).then(|| source.label())?;
    Some(Package { name, version: source.exact_version().map(str::to_owned) })
}

fn of_module(python: &Path, module: &str) -> Option<Package> {
    let top = module.split('.').next()?;
    let starts = [format!("{top}/"), format!("{top}.py,")];
    of_distribution(python, |line| starts.iter().any(|start| line.starts_with(start)))
}

/// A link into `node_modules`, or a script that pip wrote.
pub(crate) fn of_installed_program(program: &Path) -> Option<Package> {
    let real = program.canonicalize().ok()?;
    if real.components().any(|part| part.as_os_str() == "node_modules") {
        return of_project(&real);
    }
    let listed = format!("/bin/{},", real.file_name()?.to_str()?);
    of_distribution(&real, |line| line.contains(&listed))
}

/// The distribution, in the environment of `program`, whose list of files has a `wanted` line.
fn of_distribution(program: &Path, wanted: impl Fn(&str) -> bool) -> Option<Package> {
    let libraries = entries(&program.parent()?.parent()?.join("lib"));
    let mut installed = libraries.flat_map(|python| entries(&python.join("site-packages")));
    installed.find_map(|folder| {
        let stem = folder.file_name()?.to_str()?.strip_suffix(".dist-info")?;
        let (name, version) = stem.split_once('-')?;
        let is_it = fs::read_to_string(folder.join("RECORD")).ok()?.lines().any(&wanted);
        is_it.then(|| Package { name: python_name(name), version: Some(version.to_owned()) })
    })
}

/// The nearest manifest above a script that has a name and a version.
fn of_project(script: &Path) -> Option<Package> {
    let script = script.canonicalize().ok()?;
    let is_installed = script.components().any(|part| part.as_os_str() == "node_modules");
    let is_python = script.extension().is_some_and(|ending| ending == "py");
    script.ancestors().skip(1).filter(|_| is_installed || is_script(&script)).find_map(|folder| {
        let manifest = if is_python { "pyproject.toml" } else { "package.json" };
        let fields = source::spec::manifest(&folder.join(manifest)).ok()??;
        let fields = if is_python { &fields["project"] } else { &fields };
        let (name, version) = (fields["name"].as_str()?, fields["version"].as_str()?);
        let name = if is_python { python_name(name) } else { format!("npm:{name}") };
        Some(Package { name, version: Some(version.to_owned()) })
    })
}

fn of_file(file: &Path, module: Option<&str>, version_of: fn(&Path) -> Option<String>) -> Package {
    if let Some(module) = module {
        return Package { name: format!("file:{module}"), version: None };
    }
    Package {
        name: format!("file:{}", file.file_name().unwrap_or_default().to_string_lossy()),
        version: version_of(file),
    }
}

fn python_name(name: &str) -> String {
    format!("pypi:{}", source::names::python_name(name))
}

pub fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn npx_leads_to_the_installed_copy_of_the_wanted_version() {
        let cache = tempfile::tempdir().unwrap();
        let package = cache.path().join("_npx/1f/node_modules/@a/b");
        fs::create_dir_all(&package).unwrap();
        let manifest = r#"{"version": "1.2.3", "bin": {"serve": "main.js"}}"#;
        fs::write(package.join("package.json"), manifest).unwrap();
        let installed = |wanted: &str| {
            let command = ["npx", "-y", wanted, "--fast"].map(String::from);
            installed_for(&command, cache.path(), cache.path())
        };
        let expected = vec![package.join("main.js").display().to_string(), "--fast".into()];
        assert_eq!(installed("@a/b@latest"), Some(expected.clone()));
        assert_eq!(installed("@a/b@1.2.3"), Some(expected));
        assert_eq!(installed("@a/b@1.2.4"), None);
    }

    #[test]
    fn each_way_to_start_a_server_names_its_package() {
        let folder = tempfile::tempdir().unwrap();
        let record = "my_notes/__init__.py,,\n../../../bin/notes,,\n";
        for (path, text) in [
            ("app/package.json", r#"{"name": "app", "version": "1.2.0"}"#),
            ("app/dist/package.json", r#"{"type": "module"}"#),
            ("app/dist/main.js", ""),
            ("tool/pyproject.toml", "[project]\nname = 'My.Tool'\nversion = '3'"),
            ("tool/main.py", ""),
            ("env/bin/notes", ""),
            ("env/bin/python", ""),
            ("env/lib/python3/site-packages/my_notes-0.4.dist-info/RECORD", record),
            ("alone.py", ""),
        ] {
            let path = folder.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        for (command, package) in [
            ("npx -y @scope/name@1.2.3 /data", "npm:@scope/name 1.2.3"),
            ("npx -y @scope/name", "npm:@scope/name (any version)"),
            ("uvx --python 3.12 My_Server@latest", "pypi:my-server (any version)"),
            ("uvx --from server==2025.1.1 serve", "pypi:server 2025.1.1"),
            ("node app/dist/main.js", "npm:app 1.2.0"),
            ("python3 tool/main.py", "pypi:my-tool 3"),
            ("env/bin/notes --db x", "pypi:my-notes 0.4"),
            ("env/bin/python -m my_notes.server", "pypi:my-notes 0.4"),
            ("python3 alone.py", "file:alone.py e3b0c44298fc1c14"),
        ] {
            let words: Vec<String> = command.split(' ').map(Into::into).collect();
            assert_eq!(identify(&words, folder.path()).to_string(), package, "{command}");
        }
    }
}
