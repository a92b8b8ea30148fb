use std::os::unix::fs::symlink;

use super::*;

struct Tree(tempfile::TempDir);

impl Tree {
    fn with(files: &[&str]) -> Self {
        let tree = Self(tempfile::tempdir().unwrap());
        for file in files {
            fs::create_dir_all(tree.at(file).parent().unwrap()).unwrap();
            fs::write(tree.at(file), "").unwrap();
        }
        tree
    }

    fn at(&self, path: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join(path)
    }

    fn view_of(&self, program: &str) -> View {
        let mut view = View::with_home(Some(self.at("home")));
        view.add_program(&self.at(program));
        view
    }

    fn masks(&self, view: &View) -> Vec<String> {
        let masks = view.plan().1.into_iter().filter(|file| file.node == Node::Text(String::new()));
        masks
            .filter_map(|file| {
                Some(file.path.strip_prefix(self.at("")).ok()?.display().to_string())
            })
            .collect()
    }
}

#[test]
fn a_script_brings_its_project_with_the_secrets_masked() {
    let tree = Tree::with(&[
        "home/app/package.json",
        "home/app/src/index.js",
        "home/app/src/credentials/index.js",
        "home/app/.env",
        "home/app/.env.example",
        "home/diary.txt",
    ]);
    let view = tree.view_of("home/app/src/index.js");
    assert!(view.shows(&tree.at("home/app/package.json")));
    assert!(!view.shows(&tree.at("home/diary.txt")));
    assert_eq!(tree.masks(&view), ["home/app/.env"]);
}

#[test]
fn a_script_in_the_home_folder_brings_only_itself() {
    let tree = Tree::with(&["home/server.js", "home/package.json", "home/diary.txt"]);
    let view = tree.view_of("home/server.js");
    assert!(view.shows(&tree.at("home/server.js")));
    assert!(!view.shows(&tree.at("home/diary.txt")));
}

#[test]
fn a_home_inside_the_project_is_masked() {
    let tree = Tree::with(&["server.js", "home/diary.txt"]);
    assert_eq!(tree.masks(&tree.view_of("server.js")), ["home/diary.txt"]);
}

#[test]
fn a_linked_package_is_followed_and_a_link_to_private_files_is_not() {
    let tree = Tree::with(&[
        "home/app/index.js",
        "home/app/node_modules/.keep",
        "home/library/package.json",
        "home/letters/one.txt",
    ]);
    symlink(tree.at("home/library"), tree.at("home/app/node_modules/library")).unwrap();
    symlink(tree.at("home/letters"), tree.at("home/app/node_modules/bait")).unwrap();
    let view = tree.view_of("home/app/index.js");
    assert!(view.shows(&tree.at("home/library/package.json")));
    assert!(!view.shows(&tree.at("home/letters/one.txt")));
}

#[test]
fn an_editable_install_brings_its_source() {
    let path_file = "home/env/lib/python3.12/site-packages/app.pth";
    let tree = Tree::with(&[
        "home/env/pyvenv.cfg",
        "home/env/bin/app",
        path_file,
        "home/app/pyproject.toml",
        "home/app/src/app.py",
    ]);
    fs::write(tree.at(path_file), tree.at("home/app/src").to_str().unwrap()).unwrap();
    assert!(tree.view_of("home/env/bin/app").shows(&tree.at("home/app/src/app.py")));
}
