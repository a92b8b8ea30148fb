//! What a package's README and code say of how it is meant to be started.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Read;
use std::path::PathBuf;
use std::sync::LazyLock;

use regex::Regex;

use super::Installed;

const MOST_CODE_BYTES: u64 = 32 << 20;

#[derive(Debug, Default)]
pub struct Hints {
    /// From each sample config that starts this package: what follows its name.
    pub arguments: Vec<Vec<String>>,
    /// From each sample config: its variables, with their sample values.
    pub settings: Vec<Vec<(String, String)>>,
    /// The variables that its code looks up.
    pub looked_up: BTreeSet<String>,
    /// The variables and the flags that its README names.
    pub documented: BTreeSet<String>,
}

pub(super) fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

// A README's JSON has comments, gaps and stray commas, so no parser takes it.
static ARGS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?:"command"\s*:\s*"(?:[^"\n]*/)?([^"\n]*)",\s*)?"args"\s*:\s*\[((?:[^\]"]|"[^"\n]*")*)\]"#,
    )
});
static ENV: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#""env"\s*:\s*\{((?:[^}"]|"(?:[^"\\\n]|\\.)*")*)\}"#));
static STRING: LazyLock<Regex> = LazyLock::new(|| pattern(r#""((?:[^"\\\n]|\\.)*)""#));
static PAIR: LazyLock<Regex> = LazyLock::new(|| pattern(r#""(\w+)"\s*:\s*"((?:[^"\\\n]|\\.)*)""#));
pub(super) static NAME: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+|--[a-z][\w-]+"));
pub(super) static LOOKUP: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r#"(?-u)(?:\benv\??\.|(?i:env)\w*(?:\.get)?[\[(]\s*["'])([A-Z][A-Z0-9_]{2,})"#)
});

/// What these files of code hold, up to a limit for all of them.
pub fn texts_of<'a>(files: impl IntoIterator<Item = &'a PathBuf>) -> impl Iterator<Item = String> {
    let mut room = MOST_CODE_BYTES;
    files.into_iter().filter_map(|file| File::open(file).ok()).map(move |file| {
        let mut code = Vec::new();
        room -= file.take(room).read_to_end(&mut code).unwrap_or(0) as u64;
        String::from_utf8_lossy(&code).into_owned()
    })
}

impl Hints {
    pub fn of(package: &Installed) -> Self {
        let mut looked_up = BTreeSet::new();
        for code in texts_of(&package.sources) {
            looked_up.extend(LOOKUP.captures_iter(&code).map(|it| it[1].to_owned()));
        }
        Self { looked_up, ..Self::of_readme(&package.readme, &package.name) }
    }

    pub fn of_readme(readme: &str, name: &str) -> Self {
        let plain = |text: &str| text.to_lowercase().replace(['_', '.'], "-");
        let is_own = |word: &String| {
            let rest = plain(word).strip_prefix(&plain(name)).map(str::to_owned);
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['@', '=', '[']))
        };
        let arguments = ARGS.captures_iter(readme).filter_map(|list| {
            let program = list.get(1).map(|it| it.as_str().to_owned());
            let arguments = STRING.captures_iter(&list[2]).map(|it| it[1].to_owned());
            let words: Vec<String> = program.into_iter().chain(arguments).collect();
            Some(words[words.iter().rposition(is_own)? + 1..].to_vec())
        });
        let settings = ENV.captures_iter(readme).map(|table| {
            PAIR.captures_iter(&table[1])
                .map(|it| (it[1].to_owned(), it[2].replace("\\\"", "\"")))
                .collect()
        });
        Self {
            arguments: arguments.filter(|it| !it.is_empty()).collect(),
            settings: settings.filter(|it: &Vec<_>| !it.is_empty()).collect(),
            looked_up: BTreeSet::new(),
            documented: NAME.find_iter(readme).map(|it| it.as_str().to_owned()).collect(),
        }
    }

    pub fn sample_of(&self, variable: &str) -> &str {
        let mut all = self.settings.iter().flatten();
        all.find(|(name, _)| name == variable).map_or("", |(_, value)| value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_config_is_read_though_it_is_no_json() {
        let readme = r#"{"args": ["-y", "@a/shop@latest", "--db", "x"], // mine
            "env": {"SHOP_KEY": "${input:key}", ... "MODE": "fast",}}"#;
        let hints = Hints::of_readme(readme, "@a/shop");
        assert_eq!(hints.arguments, [["--db", "x"]]);
        assert_eq!(
            (hints.sample_of("SHOP_KEY"), hints.sample_of("MODE")),
            ("${input:key}", "fast")
        );
    }
}
