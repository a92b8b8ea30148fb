//! Tells the server's own files of code from those of its libraries, among all that it has loaded.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use agentsan_evidence::launch::LaunchImage;
use agentsan_evidence::{Action, Event};
use agentsan_servers::package::is_script;
use regex::Regex;

use super::image::on_host;

static COMPILED: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"/__pycache__/([^./]+)\..*pyc$").expect("the pattern is valid"));
static LIBRARY: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"^.*/(node_modules/(@[^/]+/)?|(site|dist)-packages/)(?<name>[^/.]+)|/lib/python3|^/\.sandbox/";
    Regex::new(pattern).expect("the pattern is valid")
});
static ENTRY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)^from (\w+)").expect("the pattern is valid"));

/// By their paths on the host.
pub fn own_code(
    command: &[String],
    events: &[Event],
    image: Option<&LaunchImage>,
) -> BTreeSet<PathBuf> {
    let mut own = BTreeSet::new();
    for (at, word) in command.iter().enumerate() {
        let file = on_host(image, Path::new(word)).unwrap_or_default();
        let package = LIBRARY.captures(file.to_str().unwrap_or_default());
        own.extend(package.and_then(|it| Some(it.name("name")?.as_str().to_owned())));
        // An installer's script only imports the package.
        if file.metadata().is_ok_and(|it| it.is_file() && it.len() < 1024) {
            let script = std::fs::read_to_string(&file).unwrap_or_default();
            own.extend(ENTRY.captures(&script).map(|it| it[1].to_owned()));
        }
        if at > 0 && command[at - 1] == "-m" {
            own.extend(word.split('.').next().map(str::to_owned));
        }
    }
    let read = events.iter().filter(|it| it.action == Action::Read);
    let files = read.map(|it| COMPILED.replace(&it.resource, "/$1.py"));
    let is_own = |file: &str| {
        LIBRARY
            .captures(file)
            .is_none_or(|it| it.name("name").is_some_and(|it| own.contains(it.as_str())))
    };
    let files = files.filter(|it| is_script(Path::new(&**it)) && is_own(it));
    files.filter_map(|it| on_host(image, Path::new(&*it))).filter(|it| it.is_file()).collect()
}
