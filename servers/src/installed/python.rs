//! A Python distribution in a virtual environment, or a project.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{Installed, within};
use crate::package::entries;
use crate::source::names::python_name;
use crate::source::spec::manifest;
use crate::source::{Ecosystem, Source};
use crate::text_file;

const MAIN_SCRIPTS: [&str; 2] = ["server.py", "main.py"];

/// `project` is the source's folder, where there is one.
pub fn read(name: &str, environment: &Path, project: Option<&Path>) -> Installed {
    let python = environment.join("bin/python").display().to_string();
    let mut installed = Installed {
        name: name.to_owned(),
        bin: environment.join("bin"),
        folder: project.unwrap_or(environment).to_owned(),
        readme: project.map(super::readme_in).unwrap_or_default(),
        sources: project.map(super::sources_in).unwrap_or_default(),
        ..Installed::default()
    };
    if let Some(about) = distribution(name, environment) {
        let text = |name| text_file::read(&about.join(name)).unwrap_or_default();
        let (metadata, record) = (text("METADATA"), text("RECORD"));
        let header = |key| metadata.lines().find_map(|line| Some(line.strip_prefix(key)?.trim()));
        installed.version = header("Version:").map(str::to_owned);
        installed.description =
            ["Summary:", "Keywords:"].map(|it| header(it).unwrap_or_default()).join(" ");
        let files = || record.lines().filter_map(|line| line.split(',').next());
        let scripts = files().filter_map(|file| {
            let name = file.strip_prefix("../../../bin/").filter(|name| !name.contains('/'))?;
            Some((name.to_owned(), vec![within(&installed.bin, name)?.display().to_string()]))
        });
        let mut programs: BTreeMap<_, _> = scripts.collect();
        if programs.is_empty() {
            let modules = files().filter_map(|file| file.strip_suffix("/__main__.py"));
            let command =
                |module: String| (module.clone(), vec![python.clone(), "-m".into(), module]);
            programs.extend(modules.map(|module| command(module.replace('/', "."))));
        }
        installed.programs = programs;
        let site = about.parent().unwrap_or(&about);
        installed.sources =
            files().filter(|it| it.ends_with(".py")).filter_map(|it| within(site, it)).collect();
        // The README follows the headers.
        installed.readme = metadata.clone();
    }
    if let Some(script) = project.and_then(main_script).filter(|_| installed.programs.is_empty()) {
        installed.programs.insert(name.to_owned(), vec![python, script.display().to_string()]);
    }
    installed
}

fn distribution(name: &str, environment: &Path) -> Option<PathBuf> {
    let mut all =
        entries(&environment.join("lib")).flat_map(|it| entries(&it.join("site-packages")));
    all.find(|folder| {
        let stem = folder.file_name().and_then(|it| it.to_str()?.strip_suffix(".dist-info"));
        stem.and_then(|stem| stem.rsplit_once('-')).is_some_and(|it| python_name(it.0) == name)
    })
}

/// Whether this wheel or source archive is a release of `name`.
pub fn is_of(file: &Path, name: &str) -> bool {
    let file = python_name(&file.file_name().unwrap_or_default().to_string_lossy());
    let version = file.strip_prefix(name).and_then(|rest| rest.strip_prefix('-'));
    version.is_some_and(|it| it.starts_with(|first: char| first.is_ascii_digit()))
}

fn main_script(project: &Path) -> Option<PathBuf> {
    MAIN_SCRIPTS.iter().map(|name| project.join(name)).find(|script| script.is_file())
}

/// What a project needs, if it is scripts to run where they are. `None` if it is a package to build.
pub fn requirements_of_scripts(project: &Path) -> Result<Option<Vec<String>>, String> {
    let about = manifest(&project.join("pyproject.toml"))?.unwrap_or_default();
    let is_package = project.join("setup.py").is_file()
        || about["project"].get("scripts").is_some()
        || about.get("build-system").is_some();
    if is_package {
        return Ok(None);
    }
    let list = project.join("requirements.txt");
    let text = list.is_file().then(|| text_file::read(&list)).transpose();
    let text = text.map_err(|cause| format!("can't read {}: {cause}", list.display()))?;
    let text = text.unwrap_or_default();
    let lines = text.lines().map(|line| {
        line.split(['#', '\\'])
            .next()
            .unwrap_or_default()
            .split("--hash")
            .next()
            .unwrap_or_default()
    });
    let declared = about["project"]["dependencies"].as_array().into_iter().flatten();
    let all = declared.filter_map(|it| it.as_str()).chain(lines).filter(|it| !it.trim().is_empty());
    all.map(requirement).collect::<Result<_, _>>().map(Some)
}

/// A requirement that names a registry's package, with its condition.
pub fn requirement(text: &str) -> Result<String, String> {
    let (wanted, condition) = text.split_at(text.find(';').unwrap_or(text.len()));
    Ok(format!("{}{condition}", Source::in_registry(Ecosystem::Pypi, wanted)?))
}
