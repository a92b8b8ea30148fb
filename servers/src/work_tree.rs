//! The project that an agent or a server is started in.

use std::path::Path;

/// The top of the git work tree around `folder`, or else that folder. One that `is_shared` holds
/// too much to be a project.
pub fn project_within(folder: &Path, is_shared: impl Fn(&Path) -> bool) -> Option<&Path> {
    let mut around = folder.ancestors().take_while(|it| !is_shared(it));
    around.find(|it| it.join(".git").exists()).or((!is_shared(folder)).then_some(folder))
}

/// A desktop client starts its servers in the home or above it, and that is no project.
pub fn project_of(folder: &Path) -> Option<&Path> {
    let written = std::env::home_dir().unwrap_or_default();
    let homes = [written.canonicalize().unwrap_or_default(), written];
    project_within(folder, |it| {
        it.parent().is_none() || homes.iter().any(|home| home.starts_with(it))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_project_is_the_work_tree_or_the_folder_and_never_a_shared_one() {
        let home = tempfile::tempdir().unwrap();
        let home = home.path();
        for folder in [".git", "shop/.git", "shop/src", "notes/old"] {
            std::fs::create_dir_all(home.join(folder)).unwrap();
        }
        for (start, project) in
            [("shop/src", Some("shop")), ("notes/old", Some("notes/old")), ("", None)]
        {
            let start = home.join(start);
            let found = project_within(&start, |it| home.starts_with(it));
            assert_eq!(found, project.map(|it| home.join(it)).as_deref());
        }
    }
}
