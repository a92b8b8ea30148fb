//! Makes a program of the host's, such as the agent, usable inside an image.
//!
//! Its files are shown at their own paths where the image has nothing there, and under
//! [`DISPLACED`] otherwise. It gets the image's interpreter and libraries if those will do, and
//! the host's if not. A launcher hides the difference.

use std::collections::BTreeSet;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use agentsan_evidence::shebang::{self, Shebang};
use agentsan_evidence::world::{Node, Planted};
use agentsan_sandbox::Linkage;
use agentsan_sandbox::protocol::{Mount, Spec};
use agentsan_sandbox::view::View;

use super::built::Image;

const DISPLACED: &str = "/.sandbox/host";
/// The kernel's own bound on scripts that interpret scripts.
const MOST_INTERPRETERS: u32 = 4;

pub struct Carried {
    /// In [`Self::LAUNCHERS`], under the program's name.
    pub launcher: Option<PathBuf>,
    /// All that was brought in, by its path inside.
    pub installation: Vec<PathBuf>,
}

impl Carried {
    pub const LAUNCHERS: &str = "/.sandbox/programs";
}

enum Word {
    Text(String),
    /// Real paths of the host's, which a colon joins.
    Paths(Vec<PathBuf>),
}

impl Image {
    /// `view` has what else a command needs, such as the scripts that it names. The host's folders
    /// in `hidden` stay out of sight, even where they lie beside those.
    pub fn carry(
        &self,
        spec: &mut Spec,
        program: Option<&Path>,
        mut view: View,
        hidden: &[&Path],
    ) -> io::Result<Carried> {
        let words = program.map(|it| self.command_for(it, &mut view, MOST_INTERPRETERS));
        let words = words.transpose()?.unwrap_or_default();
        let needed: Vec<&PathBuf> = (words.iter())
            .flat_map(|word| if let Word::Paths(paths) = word { &paths[..] } else { &[] })
            .collect();
        let (shown, mut over_them) = view.plan();
        for folder in hidden {
            let is_needed = |it: &Planted| it.node == Node::Folder && it.path.starts_with(folder);
            if view.shows(folder) && !over_them.iter().any(is_needed) {
                over_them.retain(|it| !it.path.starts_with(folder));
                over_them.push(Planted::text(folder, ""));
            }
        }
        let (displaced, kept): (Vec<_>, Vec<_>) = shown.into_iter().partition(|it| self.holds(it));
        let place = |path: &Path| match displaced.iter().any(|folder| path.starts_with(folder)) {
            true => Path::new(DISPLACED).join(path.strip_prefix("/").unwrap_or(path)),
            false => path.to_owned(),
        };
        let is_needed = |folder: &&PathBuf| needed.iter().any(|path| path.starts_with(folder));
        let sources: Vec<_> = displaced.iter().filter(is_needed).chain(&kept).collect();
        let mut installation: Vec<_> = sources.iter().map(|source| place(source)).collect();
        spec.mounts.extend(sources.iter().map(|it| Mount { source: it.into(), target: place(it) }));
        for Planted { path, node } in over_them {
            let is_on_the_way = || place(&path) == path && !self.holds(&path);
            if sources.iter().any(|source| path.starts_with(source)) || is_on_the_way() {
                spec.planted.push(Planted::new(place(&path), node));
            }
        }

        let Some(program) = program else { return Ok(Carried { launcher: None, installation }) };
        let words: Vec<String> = (words.iter())
            .map(|word| match word {
                Word::Text(text) => text.clone(),
                Word::Paths(paths) => paths
                    .iter()
                    .map(|it| place(it).display().to_string())
                    .collect::<Vec<_>>()
                    .join(":"),
            })
            .collect();
        let line = shlex::try_join(words.iter().map(String::as_str)).map_err(io::Error::other)?;
        let launcher = Path::new(Carried::LAUNCHERS).join(program.file_name().unwrap_or_default());
        spec.planted.push(Planted::new(
            &launcher,
            Node::Script(format!("#!/bin/sh\nexec {line} \"$@\"\n")),
        ));
        installation.push(launcher.clone());
        Ok(Carried { launcher: Some(launcher), installation })
    }

    fn command_for(&self, program: &Path, view: &mut View, depth: u32) -> io::Result<Vec<Word>> {
        view.add_program(program);
        let real = program.canonicalize()?;
        let mut words = Vec::new();
        if let Some(shebang) = Shebang::parse(&shebang::head(File::open(&real))) {
            let mut line = shebang.command();
            let interpreter = line.next().unwrap_or("/bin/sh");
            if self.has_program(interpreter) || depth == 0 {
                words.push(Word::Text(interpreter.to_owned()));
            } else {
                let found = which::which(interpreter).map_err(|_| {
                    io::Error::other(format!(
                        "{} needs `{interpreter}`, which is missing",
                        real.display()
                    ))
                })?;
                words = self.command_for(&found, view, depth - 1)?;
            }
            words.extend(line.map(|word| Word::Text(word.to_owned())));
        } else if let Some(linkage) = Linkage::of(&real)?.filter(|it| !it.is_met_by(&self.root)) {
            let folders: BTreeSet<PathBuf> = (linkage.libraries.iter())
                .filter_map(|library| library.parent()?.canonicalize().ok())
                .collect();
            let loader = linkage.loader.canonicalize()?;
            folders
                .iter()
                .chain([&loader])
                .try_for_each(|path| view.mount(path))
                .map_err(io::Error::other)?;
            let option = Word::Text("--library-path".into());
            words = vec![Word::Paths(vec![loader]), option, Word::Paths(Vec::from_iter(folders))];
        }
        words.push(Word::Paths(vec![real]));
        Ok(words)
    }
}
