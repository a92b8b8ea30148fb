//! Where a compiled line was written.

use std::path::{Path, PathBuf};

use oxc_sourcemap::SourceMap;

use crate::client::Client;

/// What the source map beside a file says. Empty if there is none.
#[derive(Default)]
pub struct Origins {
    sources: Vec<PathBuf>,
    /// In order: a line and a column of the file, a source, and a line of that. All count from 0.
    tokens: Vec<[u32; 4]>,
}

impl Origins {
    pub fn beside(file: &Path, client: &mut Client) -> Self {
        // A sandbox that has failed shows itself at the next input.
        let text = client.session.read_file(&file.with_added_extension("map"), 0);
        Self::of(file, &String::from_utf8_lossy(&text.unwrap_or_default()))
    }

    fn of(file: &Path, map: &str) -> Self {
        let Ok(map) = SourceMap::from_json_string(map) else { return Self::default() };
        let folder = file.with_file_name(map.get_source_root().unwrap_or_default());
        let sources = map
            .get_sources()
            .map(|source| path_clean::clean(folder.join(source.unwrap_or_default())));
        let tokens = map.get_tokens().filter_map(|it| {
            Some([it.get_dst_line(), it.get_dst_col(), it.get_source_id()?, it.get_src_line()])
        });
        Self { sources: sources.collect(), tokens: tokens.collect() }
    }

    pub fn of_line(&self, line: u32, column: Option<u32>) -> Option<(&Path, u32)> {
        let line = line.checked_sub(1)?;
        let start = self.tokens.partition_point(|token| token[0] < line);
        let end =
            self.tokens.partition_point(|token| token[..2] <= [line, column.unwrap_or(0)][..]);
        let [_, _, source, written] =
            *self.tokens.get(end.saturating_sub(1).max(start)).filter(|token| token[0] == line)?;
        Some((self.sources.get(source as usize)?, written.checked_add(1)?))
    }

    /// Whether the line came from a package that `file`'s own package depends on.
    pub fn is_foreign(&self, file: &str, line: u32, column: Option<u32>) -> bool {
        let source = self.of_line(line, column).map(|(source, _)| source.to_string_lossy());
        source.is_some_and(|it| package_of(&it).is_some_and(|it| Some(it) != package_of(file)))
    }
}

/// The installed npm package that holds a file, and the rest of its path.
fn in_package(path: &str) -> Option<(&str, &str)> {
    let (_, inside) = path.rsplit_once("/node_modules/")?;
    let (end, _) = inside.match_indices('/').nth(usize::from(inside.starts_with('@')))?;
    Some((&inside[..end], &inside[end + 1..]))
}

fn package_of(path: &str) -> Option<&str> {
    Some(in_package(path)?.0)
}

/// Relative to its package or its project.
pub fn shown(file: &Path, folder: &Path) -> String {
    let text = file.to_string_lossy();
    let in_python_package = text.rsplit_once("-packages/").map(|(_, rest)| rest);
    let in_project = file.strip_prefix(folder).ok().and_then(Path::to_str);
    in_package(&text)
        .map(|it| it.1)
        .or(in_python_package)
        .or(in_project)
        .unwrap_or(&text)
        .to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_map_leads_back_to_the_line_that_was_written_or_to_a_library() {
        let file = "/app/node_modules/@team/server/dist/log.js";
        let map = r#"{"version":3,"names":[],"sources":["../src/log.ts","../node_modules/a/a.js"],
            "mappings":";EAYA,UAEA,UCAA"}"#;
        let origins = Origins::of(Path::new(file), map);
        let written = |column| {
            let (file, line) = origins.of_line(2, column).unwrap();
            format!("{}:{line}", shown(file, Path::new("/app")))
        };
        assert_eq!([written(None), written(Some(14))], ["src/log.ts:13", "src/log.ts:15"]);
        assert!(!origins.is_foreign(file, 2, Some(14)) && origins.is_foreign(file, 2, Some(30)));
        assert!(origins.of_line(1, None).is_none());
    }
}
