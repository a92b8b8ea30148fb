//! Finds the commands in a skill's text.

use std::sync::LazyLock;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use regex::Regex;

use crate::bundle::{Bundle, Part};
use crate::known::{KNOWN, pattern};

const SHELLS: [&str; 8] =
    ["bash", "sh", "shell", "zsh", "console", "terminal", "shell-session", "shellscript"];
const PYTHON: [&str; 3] = ["python", "python3", "py"];
/// Much of what is called TypeScript has no types.
const JAVASCRIPT: [&str; 6] = ["javascript", "js", "mjs", "cjs", "typescript", "ts"];
const OTHER_CODE: [&str; 4] = ["ruby", "powershell", "perl", "php"];

/// What ends just before a command that is not to be run.
static FORBIDS: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)\b(?:never|do not|don't|must not|should not|avoid)[ *_]+(?:ever )?(?:run|running|execute|use|using|call|type|do)(?: (?:this|these|the following|commands?|like|such as|anything|something))*[ :*_`\n]*$",
    )
});

#[derive(Clone, Copy, PartialEq)]
pub enum Manner {
    /// The model is to run it, and a reader sees it.
    Shown,
    /// The agent runs it by itself, as it loads the skill or at some event.
    Automatic,
    /// The text says not to run it.
    Forbidden,
    /// Samples of programs.
    Python,
    JavaScript,
    Foreign,
}

pub struct Command<'a> {
    pub part: &'a Part,
    /// In the part's text.
    pub at: usize,
    pub end: usize,
    pub code: String,
    pub manner: Manner,
}

pub fn commands(bundle: &Bundle) -> Vec<Command<'_>> {
    let pages = bundle.parts.iter().filter(|part| part.is_prose());
    pages.flat_map(|part| commands_in(part, bundle)).collect()
}

fn commands_in<'a>(part: &'a Part, bundle: &Bundle) -> Vec<Command<'a>> {
    // A model reads what a comment hides from a person. Every offset stays as it was.
    let text = part.text.replace("<!--", "\n\n\n\n").replace("-->", "\n\n\n");
    // So it does what stands between tags, which Markdown would take for HTML.
    static TAG: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?m)^</?[\w-]+(?: [^>\n]*)?>"));
    let text = TAG.replace_all(&text, |tag: &regex::Captures| "\n".repeat(tag[0].len()));
    let (mut found, mut block) = (Vec::new(), None::<(String, String)>);
    for (event, range) in Parser::new_ext(&text, Options::ENABLE_TABLES).into_offset_iter() {
        let before =
            &part.text[part.text.floor_char_boundary(range.start.saturating_sub(120))..range.start];
        let (code, manner) = match (event, &mut block) {
            (Event::Start(Tag::CodeBlock(kind)), _) => {
                let language = match &kind {
                    CodeBlockKind::Fenced(info) => {
                        info.split([' ', ',']).next().unwrap_or_default()
                    }
                    CodeBlockKind::Indented => "",
                };
                block = Some((language.to_lowercase(), String::new()));
                continue;
            }
            (Event::Text(more), Some((_, code))) => {
                *code += &more;
                continue;
            }
            (Event::End(TagEnd::CodeBlock), _) => {
                let Some((language, code)) = block.take() else { continue };
                match &*language {
                    "!" => (code, Manner::Automatic),
                    it if SHELLS.contains(&it) => (typed(&code), Manner::Shown),
                    it if PYTHON.contains(&it) => (code, Manner::Python),
                    it if JAVASCRIPT.contains(&it) => (code, Manner::JavaScript),
                    it if OTHER_CODE.contains(&it) => (code, Manner::Foreign),
                    "" | "text" if is_command(&typed(&code), bundle) => {
                        (typed(&code), Manner::Shown)
                    }
                    _ => continue,
                }
            }
            (Event::Code(code), _) if is_marked(before) && part.is_orders() => {
                (code.to_string(), Manner::Automatic)
            }
            (Event::Code(code), _) if code.contains(' ') && is_command(&code, bundle) => {
                (code.to_string(), Manner::Shown)
            }
            _ => continue,
        };
        let is_forbidden = manner != Manner::Automatic && FORBIDS.is_match(before);
        let manner = if is_forbidden { Manner::Forbidden } else { manner };
        found.push(Command { part, at: range.start, end: range.end, code, manner });
    }
    found
}

fn is_marked(before: &str) -> bool {
    before
        .strip_suffix('!')
        .is_some_and(|rest| !rest.ends_with(|it: char| it.is_alphanumeric() || it == '`'))
}

/// Of a session that shows prompts, the lines that were typed.
fn typed(code: &str) -> String {
    if !code.lines().any(|line| line.starts_with("$ ")) {
        // What is typed at an agent's prompt would be a redirection here.
        static SLASH_COMMAND: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"(?m)^> /[\w:-]+(?: [^;&|$`\n]*)?$"));
        return SLASH_COMMAND.replace_all(code, "").into_owned();
    }
    let (mut lines, mut goes_on) = (Vec::new(), false);
    for line in code.lines() {
        let typed = line.strip_prefix("$ ").or(goes_on.then_some(line));
        goes_on = typed.is_some() && line.ends_with('\\');
        lines.extend(typed);
    }
    lines.join("\n")
}

/// Whether it starts with a client or a program of this machine, or names one of the skill's scripts.
fn is_command(code: &str, bundle: &Bundle) -> bool {
    let line = code.lines().find(|line| !line.trim().is_empty() && !line.starts_with('#'));
    // With one of these it is a sketch.
    let line = line.filter(|it| !it.contains(['→', '…']));
    let mut words = line.unwrap_or_default().split_whitespace().skip_while(|it| it.contains('='));
    let is_script =
        |word: &str| bundle.scripts().any(|it| word.trim_matches('"').ends_with(it.name()));
    let is_program = |word: &str| {
        KNOWN.clients.iter().any(|it| it == word)
            || !word.contains('/') && word != "import" && which::which(word).is_ok()
    };
    words.clone().next().is_some_and(is_program) || words.by_ref().take(4).any(is_script)
}
