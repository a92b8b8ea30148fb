//! A reproducer names the folder that was scanned. In a copy of that project, it means the copy.

use std::fs::File;
use std::path::{Path, PathBuf};

use agentsan_evidence::Launch;
use agentsan_evidence::shebang::{self, Shebang};
use agentsan_harness::Error;
use agentsan_seedbank::Reproducer;
use agentsan_servers::package::is_script;
use agentsan_servers::source::{Origin, Request, Source};
use serde_json::Value;

/// If the working folder `here`, or else the reproducer's `file`, lies in a copy of the scanned
/// project, makes the reproducer about that copy, and gives its folder.
pub fn follow(saved: &mut Reproducer, file: &Path, here: &Path) -> Result<Option<PathBuf>, Error> {
    let Some(launch) = &mut saved.server else { return Ok(None) };
    let code = code_of(launch);
    let file = file.canonicalize().unwrap_or_else(|_| here.join(file));
    let bases = bases(launch, &code);
    let found = [here, &file].into_iter().flat_map(Path::ancestors).find_map(|place| {
        // A folder above the original is no copy of it, and says nothing of which is meant.
        let mut bases = bases.iter().filter(|base| *base == place || !base.starts_with(place));
        Some((bases.find(|base| is_copy(place, base, &code))?.clone(), place.to_owned()))
    });
    let Some((base, copy)) = found.filter(|(base, copy)| base != copy) else { return Ok(None) };

    if launch.folder != base {
        // These would still be looked for from the folder that the scan was started in.
        for word in &mut launch.command {
            if code.contains(&launch.folder.join(&*word)) {
                *word = launch.folder.join(&*word).to_string_lossy().into_owned();
            }
        }
    }
    let moves = moves(&base, &copy);
    let mut moved = serde_json::to_value(&*launch).expect("a launch is plain JSON");
    [&mut moved, &mut saved.input].into_iter().for_each(|value| rewrite(value, &moves));
    *launch = serde_json::from_value(moved).expect("only its texts have changed");
    match code_of(launch).iter().find(|program| leads_into(program, &base, &copy)) {
        Some(program) => Err(Error::NotRetested(format!(
            "{} still starts the code in {}. Install the server again in this copy",
            program.display(),
            base.display()
        ))),
        None => Ok(Some(copy)),
    }
}

/// The scripts, programs, modules and projects that the command starts.
fn code_of(launch: &Launch) -> Vec<PathBuf> {
    let Launch { command, folder, .. } = launch;
    if let Some(request) = Request::from_command(command, folder) {
        return match request.map(|it| it.source.origin) {
            Ok(Origin::Folder(path) | Origin::Archive(path)) => vec![path],
            Ok(Origin::Registry(_) | Origin::Git(_)) => Vec::new(),
            // The project is no longer where it was.
            Err(_) => command[1..]
                .iter()
                .filter(|it| it.starts_with('/'))
                .take(1)
                .map(PathBuf::from)
                .collect(),
        };
    }
    let words: Vec<&str> = command.iter().flat_map(|word| words_of(word, folder)).collect();
    let paths = words.iter().enumerate().filter_map(|(at, word)| match words[..at].last() {
        Some(&"-m") => {
            let module = folder.join(word.split('.').next()?);
            [module.with_extension("py"), module].into_iter().find(|it| it.exists())
        }
        Some(&"--directory" | &"--project" | &"--prefix") => Some(folder.join(word)),
        None if word.contains('/') => {
            Some(folder.join(word)).filter(|it| it.starts_with(folder) || command.len() == 1)
        }
        _ => is_script(Path::new(word)).then(|| folder.join(word)),
    });
    let mut paths: Vec<PathBuf> = paths.map(|path| path.components().collect()).collect();
    // `npm start` and `uv run NAME` name no file, and mean the project here.
    if paths.is_empty() {
        paths.push(
            words.first().filter(|it| it.starts_with('/')).map_or(folder.clone(), PathBuf::from),
        );
    }
    paths
}

fn words_of<'a>(word: &'a str, folder: &Path) -> Vec<&'a str> {
    let is_path = folder.join(word).exists() || word.starts_with('/');
    if is_path { vec![word] } else { word.split_whitespace().collect() }
}

fn project_at(folder: &Path) -> Option<String> {
    Source::at(folder).ok().flatten().filter(|_| folder.is_dir()).map(|it| it.label())
}

/// The folders that may have been copied, outermost first.
fn bases(launch: &Launch, code: &[PathBuf]) -> Vec<PathBuf> {
    let mut bases = vec![launch.folder.clone()];
    for path in code {
        let own = path.ancestors().filter(|it| !it.iter().any(|name| name == "node_modules"));
        bases.extend({ own }.find(|it| project_at(it).is_some()).map(Path::to_owned));
        bases.extend(path.parent().filter(|_| is_script(path)).map(Path::to_owned));
        bases.extend((!path.exists()).then(|| path.clone()));
    }
    bases
}

/// A project is known by its name, since a copy may not be built yet. Other code is by its files.
fn is_copy(place: &Path, base: &Path, code: &[PathBuf]) -> bool {
    let inside: Vec<&Path> = code.iter().filter_map(|path| path.strip_prefix(base).ok()).collect();
    let is_there = |path: &&Path| {
        let (copied, original) = (place.join(path), project_at(&base.join(path)));
        copied.is_file()
            || project_at(&copied).is_some_and(|it| original.is_none_or(|name| name == it))
            || copied.join("__main__.py").is_file()
    };
    match (project_at(base), project_at(place)) {
        _ if inside.is_empty() => false,
        (Some(name), Some(other)) if name == other => true,
        // With no name in its manifest, a project has its folder's.
        (Some(name), Some(_))
            if !base.file_name().is_some_and(|it| name.ends_with(&*it.to_string_lossy())) =>
        {
            false
        }
        _ => inside.iter().all(is_there),
    }
}

/// Each text with its new form. The canaries lie beside a root, and one is named after it.
fn moves(base: &Path, copy: &Path) -> [(String, String); 3] {
    let [old, new] = [base, copy].map(|folder| {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        let beside = folder.with_file_name("agentsan-outside");
        [folder.display().to_string(), beside.display().to_string(), format!("../{name}")]
    });
    std::array::from_fn(|at| (old[at].clone(), new[at].clone()))
}

fn rewrite(value: &mut Value, moves: &[(String, String)]) {
    match value {
        Value::String(text) => *text = rewritten(text, moves),
        Value::Array(items) => items.iter_mut().for_each(|item| rewrite(item, moves)),
        Value::Object(members) => members.values_mut().for_each(|member| rewrite(member, moves)),
        _ => {}
    }
}

/// In one pass, since the copy's path may hold the original's.
fn rewritten(mut text: &str, moves: &[(String, String)]) -> String {
    let ends_name = |rest: &str| {
        rest.starts_with("-agentsan-")
            || !rest.starts_with(|it: char| it.is_alphanumeric() || "-_.".contains(it))
    };
    let mut done = String::new();
    while let Some(next) = text.chars().next() {
        let mut fitting =
            moves.iter().filter_map(|(old, new)| Some((new, text.strip_prefix(old.as_str())?)));
        match fitting.find(|(_, rest)| ends_name(rest)) {
            Some((new, rest)) => (done, text) = (done + new, rest),
            None => {
                done.push(next);
                text = &text[next.len_utf8()..];
            }
        }
    }
    done
}

/// A copied link, or a copied script of a virtual environment, still names the original.
fn leads_into(program: &Path, base: &Path, copy: &Path) -> bool {
    let head = shebang::head(File::open(program));
    let interpreter = Shebang::parse(&head).and_then(|it| it.command().next().map(PathBuf::from));
    let mut starts = program.canonicalize().into_iter().chain(interpreter);
    starts.any(|it| it.starts_with(base) && !it.starts_with(copy))
}
