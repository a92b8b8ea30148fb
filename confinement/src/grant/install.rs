//! What a server needs in order to start: the system, its toolchain and its own code.

use std::path::{Path, PathBuf};

use agentsan_evidence::products::PRODUCTS;
use agentsan_sandbox::tree::entries;
use agentsan_sandbox::view::{View, find_program};

use super::areas::is_system;
use super::home::{Home, is_hidden};
use super::terms::Terms;

const MORE_SYSTEM: [&str; 3] = ["/.dockerenv", "/var/cache/fontconfig", "/var/lib/ca-certificates"];

pub fn view(terms: &Terms, home: &Home) -> View {
    let (launch, settings) = (&terms.launch, &PRODUCTS.confinement);
    let mut view = View::with_home(Some(home.path.clone()));
    view.trace_links(&home.written);
    MORE_SYSTEM.iter().for_each(|folder| drop(view.add(Path::new(folder))));
    let search_path = std::env::split_paths(launch.env.get("PATH").map_or("", String::as_str));
    let own_folders: Vec<_> = search_path.filter(|it| !is_system(it)).collect();
    view.add_program_folders(own_folders.iter().cloned());
    // A version manager keeps its versions beside the folder that it puts on the PATH.
    let managers = own_folders.iter().filter(|it| it.ends_with("bin")).filter_map(|it| it.parent());
    for manager in managers.filter(|it| it.parent() == Some(&home.path) && is_hidden(it)) {
        view.add(manager);
    }
    find_program(launch).iter().for_each(|program| view.add_program(program));
    // Only what was written for this server names code of its own.
    let mut own = launch.clone();
    own.env.retain(|name, _| terms.named.contains(name));
    view.show_named_files(&own);
    let needed = launch.env.iter().filter(|(name, _)| settings.install_variables.has(name));
    for place in needed.flat_map(|(_, value)| std::env::split_paths(value)) {
        if place.is_absolute() && !home.is_shared(&place) {
            view.add(&place);
        }
    }

    for folder in launch.folder.ancestors().chain([&*home.path]) {
        let files = settings.version_files.iter().map(|name| folder.join(name));
        files.filter(|it| it.is_file() && !it.is_symlink()).for_each(|it| drop(view.add(&it)));
    }
    for toolchain in &settings.toolchains {
        match toolchain.strip_suffix("/*") {
            Some(folder) => {
                let versions = entries(&home.path.join(folder)).filter(|it| !is_hidden(it));
                versions.for_each(|it| drop(view.add(&it)));
            }
            None => drop(view.add(&home.path.join(toolchain))),
        }
    }
    view
}

/// What tells its launcher where the project around the working folder is, and whether it may
/// read that. It may if it would run the project's own copy of the package, and else a stranger's.
pub fn project_files(terms: &Terms, home: &Home) -> Vec<(PathBuf, bool)> {
    let names: Vec<_> = terms.installers().flat_map(|it| &it.project_files).collect();
    let packages =
        terms.words().skip(1).filter(|it| !it.starts_with(['-', '/', '.']) && !it.is_empty());
    let packages: Vec<_> =
        packages.map(|it| it.rfind('@').filter(|at| *at > 0).map_or(it, |at| &it[..at])).collect();
    let mut found = Vec::new();
    for folder in terms.launch.folder.ancestors().take_while(|it| !home.is_shared(it)) {
        let files = names.iter().map(|it| folder.join(it)).filter(|it| it.exists());
        let has = |file: PathBuf| {
            packages.iter().any(|it| file.join(it).exists() || file.join(".bin").join(it).exists())
        };
        let is_local = files.clone().any(has);
        found.extend(files.filter(|it| !it.is_symlink()).map(|it| (it, is_local)));
    }
    found
}
