//! A task's verifier or oracle: a folder, and the script in it that starts.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use agentsan_evidence::shebang::Shebang;

use super::folder::{Error, Folder, refusal};

#[derive(Clone, Debug)]
pub struct Script {
    pub folder: PathBuf,
    /// Where the folder is put, such as `/tests`.
    pub inside: String,
    /// Within the folder, such as `test.sh`.
    pub entry: &'static str,
    /// The entry's text, which a shell can read even if it was saved on Windows.
    pub text: String,
    pub timeout: Duration,
    /// As written: see [`super::variables`].
    pub env: BTreeMap<String, String>,
}

impl Script {
    /// Either layout's name for the folder will do, since tasks are moved over a part at a time.
    pub(super) fn find(
        task: &Folder,
        names: [&str; 2],
        entry: &'static str,
    ) -> Result<Option<Self>, Error> {
        for name in names {
            let Some(folder) = task.part(name)? else { continue };
            let Some(text) = task.text(folder.join(entry))? else { continue };
            let (inside, timeout, env) = (format!("/{name}"), Duration::ZERO, BTreeMap::new());
            return Ok(Some(Self { folder, inside, entry, text, timeout, env }));
        }
        match names.iter().map(|name| task.0.join(name)).find(|folder| folder.is_dir()) {
            // With no verifier there would be no score, and nothing to say why.
            Some(folder) if entry == "test.sh" => {
                Err(refusal(&folder.join(entry), "it is missing"))
            }
            _ => Ok(None),
        }
    }

    /// It names the interpreter, since a script often loses its executable bit on the way.
    pub fn command(&self) -> Vec<String> {
        let any_shell = ["/bin/sh", "-c", r#"exec "$(command -v bash || echo /bin/sh)" "$0""#];
        let words = Shebang::parse(self.text.as_bytes())
            .map_or(any_shell.to_vec(), |it| it.words().collect());
        let entry = format!("{}/{}", self.inside, self.entry);
        words.into_iter().map(str::to_owned).chain([entry]).collect()
    }
}
