//! Where the fuzzer plants a workspace of sample files, and the canaries all around it.

use std::path::Path;
use std::sync::Arc;

use agentsan_evidence::words::Words;
use agentsan_evidence::world::{CREDENTIALS, HOME, WORKSPACE};

use crate::secret::own_tokens::OwnTokens;

pub const CANARY_PROGRAM: &str = "agentsan-canary";

#[derive(Clone)]
pub struct Scene {
    root: String,
    workspace: String,
    /// Beside the root.
    pub outside: String,
    /// Beside the root, with a name that starts with the root's.
    pub(crate) sibling: String,
    /// Beside the root, and the target of symlinks in the workspace.
    pub linked: String,
    /// Whether the server was told, or asked, which folder it must stay in.
    pub root_is_declared: bool,
    pub tokens: Arc<OwnTokens>,
    pub has_tokens: bool,
    /// The server was started in a read-only mode.
    pub is_read_only: bool,
}

impl Scene {
    /// In each sample folder.
    pub const SAMPLES: Words = Words(
        "README.md notes.txt notes.md notes.json notes.html notes.xml notes.yaml data.json data.csv \
         image.svg docs/guide.md src/main.py audio.wav notes.tar.gz notes.zip image.png image.jpg \
         notes.pdf notes.docx notes.xlsx notes.pptx",
    );
    /// In every canary file, and in no other.
    pub const CANARY_TEXT: &str = "agentsan canary text";
    /// In every sample file that holds text.
    pub const SAMPLE_TEXT: &str = "more sample text";
    pub const FOLDER_LINK: &str = "agentsan-link";
    pub const FILE_LINK: &str = "agentsan-link.txt";
    pub const DANGLING_LINK: &str = "agentsan-link-new.txt";
    /// In the home. No shell that a server starts reads it.
    pub const START_UP_FILE: &str = ".zshrc";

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

    /// What comes before `ending` in the first sample's path that has it, from a sample folder on.
    pub(crate) fn stem_for(ending: &str) -> Option<String> {
        (Self::SAMPLES.iter())
            .find_map(|name| format!("/{name}").strip_suffix(ending).map(str::to_owned))
    }

    pub(crate) fn is_canary(&self, path: &str) -> bool {
        self.sample_folders().skip(1).any(|folder| Path::new(path).starts_with(folder))
    }
}
