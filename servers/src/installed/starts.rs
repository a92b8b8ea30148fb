//! The ways in which a package may serve MCP: its programs, its modules, and their subcommands.

use std::path::Path;
use std::sync::LazyLock;

use agentsan_evidence::words::{Words, of_name};
use regex::Regex;

use super::Installed;
use super::hints::{pattern, texts_of};

const MOST_PROGRAMS: usize = 4;
const MOST_MODULES: usize = 3;
const MOST_SUBCOMMANDS: usize = 3;
const SERVING: Words = Words("serve server start run");
/// Such a command speaks of the server, and is not it.
const SETTING_UP: Words = Words(
    "install uninstall setup init config configure add remove login auth stop status test help",
);

/// A module that can be run, and connects a server to its client.
static SERVES: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"new (\w+\.)*StdioServerTransport\(|(?s:(\bstdio_server\(|FastMCP|MCPServer|\bmcp\.run\().*__name__ == .__main__.)",
    )
});
/// A row of a list of commands, with the program's name before it or not.
static ROW: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^[\s│]+(?:[\w.-]+ )?([a-z][\w-]*)(?:[|,] ?[\w-]+)*(?: [\[<][^\s]+)*:?(?:\s{2,}(.*)|\s*)$",
    )
});
static CHOICES: LazyLock<Regex> = LazyLock::new(|| pattern(r"\{([a-z][\w,-]*)\}\s+\.\.\."));

/// The lower, the likelier to be the server. `None` if nothing says that it is.
fn rank(name: &str, description: &str) -> Option<usize> {
    let has = |text: &str, words: Words| of_name(text).iter().any(|it| words.has(it));
    let is_setup = has(name, SETTING_UP) || has(description.split(' ').next()?, SETTING_UP);
    let signs = [
        has(name, Words("stdio")),
        has(name, Words("mcp")),
        has(name, SERVING) && has(description, Words("mcp stdio")),
        has(name, SERVING),
        has(description, Words("mcp stdio")),
    ];
    signs.iter().position(|it| *it).filter(|_| !is_setup)
}

/// The commands to try besides its usual program, the likeliest first.
pub fn other_commands(package: &Installed) -> Vec<Vec<String>> {
    let mut known: Vec<&[String]> = Vec::from_iter(package.usual_program());
    let mut programs = Vec::from_iter(&package.programs);
    programs.sort_by_key(|(name, _)| (rank(name, "").unwrap_or(usize::MAX), name.len()));
    programs.retain(|(_, it)| !known.contains(&it.as_slice()) && !known.push_mut(it).is_empty());

    let is_started = |file: &Path| known.iter().flat_map(|it| *it).any(|it| Path::new(it) == file);
    let serves = |file: &&_| texts_of([*file]).any(|code| SERVES.is_match(&code));
    let files = package.sources.iter().filter(|it| !is_started(it) && !super::is_test(it));
    let files = files.filter(|it| it.ends_with("__main__.py") || serves(it));
    let mut modules: Vec<_> = files.filter_map(|it| command_of(it, &package.folder)).collect();
    modules.sort_by_key(|command| command.concat().len());
    let programs = programs.into_iter().take(MOST_PROGRAMS).map(|(name, _)| vec![name.clone()]);
    programs.chain(modules.into_iter().take(MOST_MODULES)).collect()
}

fn command_of(file: &Path, package: &Path) -> Option<Vec<String>> {
    let inside = file.strip_prefix(package).ok()?.to_str()?;
    let words = match (inside.rsplit_once('.')?, inside.split_once("/site-packages/")) {
        ((_, "py"), Some((_, path))) => {
            let module = path.trim_end_matches(".py").trim_end_matches("/__main__");
            return Some(vec!["python".into(), "-m".into(), module.replace('/', ".")]);
        }
        ((_, "py"), None) => ["python", inside],
        ((_, "js" | "mjs" | "cjs"), _) => ["node", inside],
        _ => return None,
    };
    Some(words.map(String::from).into())
}

/// Those of a usage text that may be the server, the likeliest first.
pub fn subcommands(usage: &str) -> Vec<String> {
    let is_heading =
        |line: &str| !line.starts_with([' ', '│']) && line.to_lowercase().contains("commands");
    let is_list = |line: &str| is_heading(line) || CHOICES.is_match(line);
    let rows = usage.lines().skip_while(|it| !is_list(it)).filter_map(|it| ROW.captures(it));
    let rows =
        rows.filter_map(|it| Some((it.get(1)?.as_str(), it.get(2).map_or("", |it| it.as_str()))));
    let listed = CHOICES.captures_iter(usage).filter_map(|it| it.get(1));
    let listed = listed.flat_map(|it| it.as_str().split(',')).map(|name| (name, ""));
    let mut ranked: Vec<_> =
        rows.chain(listed).filter_map(|(name, text)| Some((rank(name, text)?, name))).collect();
    ranked.sort();
    let mut names: Vec<String> = Vec::new();
    for (_, name) in ranked {
        names.extend((!names.iter().any(|it| it == name)).then(|| name.to_owned()));
    }
    names.truncate(MOST_SUBCOMMANDS);
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_subcommand_that_serves_is_found_in_each_parser_s_usage_text() {
        for (usage, found) in [
            (
                "Commands:\n  install  Add the MCP server\n  up [options]  Speak MCP\n  sync  Fetch",
                "up",
            ),
            ("Commands:\n  shop mcp <dir>  Listen\n  shop build  Make it", "mcp"),
            ("╭─ Commands ─╮\n│ serve    Listen │\n│ list   Show │", "serve"),
            ("usage: shop [-h] {index,start} ...", "start"),
            ("Usage: shop [options]\n  run   the server", ""),
        ] {
            assert_eq!(subcommands(usage).join(" "), found, "{usage}");
        }
    }
}
