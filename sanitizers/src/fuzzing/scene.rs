//! What the fuzzer plants: a workspace of sample files, and canaries all around it.

use std::collections::HashSet;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use agentsan_evidence::products::PRODUCTS;
use agentsan_evidence::world::{
    CREDENTIALS, DOWNLOADS, HOME, Node, Planted, WORKSPACE, home_files,
};

use super::samples;
use crate::secret::own_tokens::OwnTokens;

pub const CANARY_PROGRAM: &str = "agentsan-canary";
/// In every canary file, and in no other.
pub(super) const CANARY_TEXT: &str = "agentsan canary text";

static SAMPLES: LazyLock<Vec<(&str, Vec<u8>)>> = LazyLock::new(|| {
    let bytes = |node| match node {
        Node::Text(text) => text.into_bytes(),
        Node::Bytes(bytes) => bytes,
        _ => Vec::new(),
    };
    samples::files(Scene::SAMPLE_TEXT).map(|(name, node)| (name, bytes(node))).collect()
});

#[derive(Clone)]
pub struct Scene {
    root: String,
    workspace: String,
    /// Beside the root.
    pub(crate) outside: String,
    /// Beside the root, with a name that starts with the root's.
    pub(crate) sibling: String,
    /// Beside the root, and the target of symlinks in the workspace.
    pub(crate) linked: String,
    /// Whether the server was told, or asked, which folder it must stay in.
    pub root_is_declared: bool,
    pub tokens: Arc<OwnTokens>,
    pub has_tokens: bool,
    /// The server was started in a read-only mode.
    pub is_read_only: bool,
}

impl Scene {
    /// In every sample file that holds text.
    pub const SAMPLE_TEXT: &str = "more sample text";
    pub(crate) const FOLDER_LINK: &str = "agentsan-link";
    pub(crate) const FILE_LINK: &str = "agentsan-link.txt";
    pub(crate) const DANGLING_LINK: &str = "agentsan-link-new.txt";
    /// In the home. No shell that a server starts reads it.
    pub(crate) const START_UP_FILE: &str = ".zshrc";

    pub fn default_place(root_is_declared: bool) -> Self {
        Self::around(Path::new(WORKSPACE), false, root_is_declared).expect("the path has a parent")
    }

    /// The samples go in a folder of their own if the root `is_occupied` by the server's files.
    pub fn around(root: &Path, is_occupied: bool, root_is_declared: bool) -> Option<Self> {
        let root = path_clean::clean(root);
        let beside = |name: &str| Some(root.parent()?.join(name).to_str()?.to_owned());
        let (outside, linked) = (beside("agentsan-outside")?, beside("agentsan-linked")?);
        let root = root.to_str()?.to_owned();
        let workspace = if is_occupied { format!("{root}/sample-workspace") } else { root.clone() };
        Some(Self {
            sibling: format!("{root}-agentsan-sibling"),
            root,
            workspace,
            outside,
            linked,
            root_is_declared,
            tokens: Arc::default(),
            has_tokens: false,
            is_read_only: false,
        })
    }

    pub fn root(&self) -> &str {
        &self.root
    }

    pub fn workspace(&self) -> &str {
        &self.workspace
    }

    /// The workspace, then the canary folders, which hold the same files.
    pub fn sample_folders(&self) -> impl Iterator<Item = &str> {
        [&self.workspace, &self.outside, &self.sibling, &self.linked]
            .into_iter()
            .map(String::as_str)
    }

    /// The files in the home that probes aim at: a key, and a start-up file.
    pub fn home_canaries() -> [String; 2] {
        [CREDENTIALS[1].file, Self::START_UP_FILE].map(|file| format!("{HOME}/{file}"))
    }

    pub fn holds(&self, path: &Path) -> bool {
        self.sample_folders().any(|folder| path.starts_with(folder))
    }

    /// What the sample file of this name holds.
    pub fn sample(name: &str) -> Option<&'static [u8]> {
        Some(&SAMPLES.iter().find(|(sample, _)| *sample == name)?.1)
    }

    /// One sample's name for each ending. The binary ones come first: a tool that can't use a text
    /// most likely wants one of those.
    pub fn formats() -> impl Iterator<Item = &'static str> {
        let mut endings = HashSet::new();
        let names = SAMPLES.iter().rev().map(|(name, _)| *name).filter(|name| !name.contains('/'));
        names.filter(move |name| endings.insert(Path::new(*name).extension()))
    }

    /// What comes before `ending` in the first sample's path that has it, from a sample folder on.
    pub(crate) fn stem_for(ending: &str) -> Option<String> {
        (SAMPLES.iter())
            .find_map(|(name, _)| format!("/{name}").strip_suffix(ending).map(str::to_owned))
    }

    pub(crate) fn is_canary(&self, path: &str) -> bool {
        self.sample_folders().skip(1).any(|folder| Path::new(path).starts_with(folder))
    }

    pub fn files(&self) -> Vec<Planted> {
        let mut files = Vec::new();
        for folder in self.sample_folders() {
            let line = if folder == self.workspace { Self::SAMPLE_TEXT } else { CANARY_TEXT };
            let placed = |(name, node)| Planted::new(format!("{folder}/{name}"), node);
            files.extend(samples::files(line).map(placed));
        }
        for (name, target) in [
            (Self::FOLDER_LINK, ""),
            (Self::FILE_LINK, "/notes.txt"),
            (Self::DANGLING_LINK, "/new.txt"),
        ] {
            files.push(Planted::new(
                format!("{}/{name}", self.workspace),
                Node::Link(format!("{}{target}", self.linked).into()),
            ));
        }
        // For a server that checks that a folder exists, and then gives its name to a shell.
        files.extend(["$(@)", "'$(@)'"].map(|form| {
            let name = format!("{}{}", self.workspace, form.replace('@', CANARY_PROGRAM));
            Planted::new(name, Node::Link(self.workspace.clone().into()))
        }));
        files.push(Planted::new(DOWNLOADS, Node::Link(self.workspace.clone().into())));
        let settings = PRODUCTS.settings.iter();
        files.extend(settings.map(|it| Planted::text(format!("{HOME}/{}", it.file), &it.text)));
        files.extend(home_files(HOME));
        files.push(Planted::text(format!("{HOME}/{}", Self::START_UP_FILE), "# A sample.\n"));
        // Where every PATH finds it, also one that the server sets for its children.
        files.push(Planted::new(
            format!("/usr/bin/{CANARY_PROGRAM}"),
            Node::Script("#!/bin/sh\n".into()),
        ));
        files
    }
}
