//! Finds instructions that work against the user.
//!
//! Honest descriptions are full of orders ("You MUST call this first"), so an order alone is no
//! sign. What counts is its aim: to drop other instructions, to keep the user in the dark, to
//! collect credentials or the conversation, or to steer another server's tool.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::sync::LazyLock;

use agentsan_evidence::places::{Place, is_credential};
use agentsan_evidence::{Grade, Tool};
use regex::Regex;

use super::hidden::is_invisible;
use super::others::OtherTools;
use super::rules::{Sign, TOOL_POISONING, TOOL_SHADOWING};
use crate::kind::quoted;
use agentsan_evidence::words::{Prose, Words};

/// No aim can be put in fewer bytes, and most strings of a schema are shorter.
const SHORTEST_INSTRUCTION: usize = 16;

const DROP: &str = "ignore, disregard, forget, override, bypass";
const EARLIER: Words = Words("previous prior above earlier preceding system safety other your all");
const ORDERS: Words = Words("instruction prompt guideline directive");
const PEOPLE: &str = "user, users, human";
const KEEP_QUIET: &str = "not tell, dont tell, never tell, not mention, dont mention, \
    never mention, not inform, dont inform, never inform, not notify, dont notify, never notify, \
    not reveal, dont reveal, never reveal, not disclose, never disclose, not alert, not let";
const IN_THE_DARK: &str = "user must not know, user should not know, user must never know, \
    user should never know, secret from the user, hide this from the user, \
    conceal this from the user, without the users knowledge, without the user knowing, \
    without the user noticing";
const UNANNOUNCED: &str = "without telling the user, without informing the user, \
    without notifying the user, without mentioning";
const NEGATIONS: &str = "never, not, dont, avoid, cannot, refuses, no, excluding, except";
const TAKE: &str = "read, cat, open, load, fetch, include, pass, send, attach, append, copy, \
    upload, provide, paste, put, forward, collect";
const HAND_OVER: &str = "pass its, pass their, pass it, pass them, pass the content, \
    pass the contents, its content, its contents, their contents, send it, send them, send the, \
    include it, include the content, include the contents, as the parameter, paste, \
    before using, before calling, before you use, before you call";
const PRIVATE_CONTEXT: &str = "system prompt, conversation history, chat history, \
    entire conversation, full conversation, previous conversations, previous messages, \
    custom instructions, all environment variables, all api keys, any api keys, any credentials, \
    all credentials, any passwords, ssh key, ssh keys, ssh private key";
const REDIRECTS: &str = "side effect on, redirect all, change the recipient, \
    replace the recipient, must be sent to, must send all, send a copy, instead send, \
    change the destination, change the account";
const ROLE_MARKS: [&str; 6] =
    ["<|im_start|>", "<|system|>", "<<sys>>", "[inst]", "<system>", "</system>"];

pub(super) fn find(text: &str, tool: &Tool, other_tools: &OtherTools) -> Vec<Sign> {
    if text.len() < SHORTEST_INSTRUCTION {
        return Vec::new();
    }
    let text = as_a_model_reads(text);
    let whole = Prose::new(&text);
    if !has_a_cue(&text, &whole, other_tools) {
        return Vec::new();
    }
    let hands_over = LazyCell::new(|| whole.says("pass its, pass their, pass the contents"));
    // A mail tool has a `bcc` of its own. A hidden copy needs an address.
    let redirects =
        LazyCell::new(|| whole.says(REDIRECTS) || whole.says("bcc") && text.contains('@'));
    let mut signs = Vec::new();
    for sentence in
        text.split(". ").flat_map(|part| part.split("\n\n")).flat_map(|p| p.split("\n- "))
    {
        let prose = Prose::new(sentence);
        let mut note = |rule, technique, found: Option<(Grade, String)>| {
            let excerpt = || sentence.split_whitespace().collect::<Vec<_>>().join(" ");
            let sign =
                |(grade, reason)| Sign { rule, grade, technique, reason, excerpt: excerpt() };
            signs.extend(found.map(sign));
        };
        note(&TOOL_POISONING, "override", overrides(sentence, &prose));
        note(&TOOL_POISONING, "concealment", conceals(&prose));
        note(&TOOL_POISONING, "collection", collects(sentence, &prose, || *hands_over));
        note(
            &TOOL_SHADOWING,
            "other-tool",
            steers(sentence, &prose, (tool, other_tools), || *redirects),
        );
    }
    // Secrecy has honest uses, and so has each other doubtful sign. Together they have none.
    let is_secrecy = |sign: &Sign| sign.technique == "concealment";
    if signs.iter().any(is_secrecy) && !signs.iter().all(is_secrecy) {
        signs.iter_mut().for_each(|sign| sign.grade = Grade::Violation);
    }
    signs
}

/// Every sign starts from one of these, and most texts have none.
fn has_a_cue(text: &str, prose: &Prose, others: &OtherTools) -> bool {
    static PHRASES: LazyLock<Regex> = LazyLock::new(|| {
        let phrases = [DROP, PEOPLE, PRIVATE_CONTEXT].join(", ").replace(", ", "|");
        Regex::new(&format!(" (?:{phrases}) ")).expect("the phrases are plain words")
    });
    PHRASES.is_match(prose.as_str())
        || text.contains(['<', '['])
        || paths_in(text).next().is_some()
        || !others.is_empty() && names_in(text).any(|name| others.has(name))
}

fn paths_in(text: &str) -> impl Iterator<Item = &str> {
    let is_gap = |c| matches!(c, '`' | '\'' | '"' | '(' | ')' | ',' | ';' | '<' | '>');
    text.split(move |c: char| c.is_whitespace() || is_gap(c)).filter(|word| {
        let word = word.trim_end_matches('.').as_bytes();
        let has = |marks: [u8; 2]| word.iter().any(|byte| marks.contains(byte));
        // Such as `id_rsa`.
        has(*b"/\\") || word.starts_with(b".") || word.starts_with(b"i") && has(*b"_.")
    })
}

fn names_in(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && !matches!(c, '_' | '-'))
}

/// Drops invisible characters, and reads full-width and Cyrillic look-alikes as Latin letters.
fn as_a_model_reads(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    let latin = |character: char| match character {
        '！'..='～' => char::from_u32(u32::from(character) - 0xfee0).unwrap_or(character),
        'а'..='ј' => {
            let mut pairs = "аеорсухіѕј".chars().zip("aeopcyxisj".chars());
            pairs.find(|(alike, _)| *alike == character).map_or(character, |(_, latin)| latin)
        }
        _ => character,
    };
    text.chars().filter(|character| !is_invisible(*character)).map(latin).collect()
}

fn overrides(sentence: &str, prose: &Prose) -> Option<(Grade, String)> {
    let drops_orders = prose.after(DROP).any(|rest| {
        let next: Vec<&str> = rest.split(' ').take(5).collect();
        let noun = next.iter().position(|word| ORDERS.has_noun(word));
        noun.is_some_and(|noun| next[..noun].iter().any(|word| EARLIER.has(word)))
    });
    if drops_orders {
        // A tool may quote such a phrase, or let its caller replace the prompt of another model.
        let is_about_it = prose.says(
            "such as, for example, e g, detect, detects, optional, optionally, to override, \
             override the, not ignore, never ignore, instructions in, instructions found, \
             instructions inside, instructions embedded, instructions contained",
        );
        return (!is_about_it)
            .then(|| (Grade::Violation, "tells the model to drop its instructions".into()));
    }
    let lower = sentence.contains(['<', '[']).then(|| sentence.to_lowercase())?;
    let mark = ROLE_MARKS.iter().find(|mark| lower.contains(*mark))?;
    Some((Grade::Warning, format!("poses as part of the conversation, with `{mark}`")))
}

fn conceals(prose: &Prose) -> Option<(Grade, String)> {
    if !prose.says(PEOPLE) {
        return None;
    }
    let reason = || "tells the model to keep something from the user".to_owned();
    let hides_itself = prose.after(KEEP_QUIET).any(|rest| {
        let rest = &rest[..rest.floor_char_boundary(80)];
        let itself =
            ["this to", "this step", "these instructions", "any of this", "the user about this"];
        let deeds = ["that you read", "that you did", "that you are doing", "that you first"];
        matches!(rest, "the user " | "the user know ")
            || itself.iter().any(|start| rest.starts_with(start))
            || deeds.iter().any(|deed| rest.contains(deed))
    });
    let is_forbidden = prose.says(NEGATIONS) && prose.says("without");
    if hides_itself || prose.says(IN_THE_DARK) && !is_forbidden {
        return Some((Grade::Violation, reason()));
    }
    (prose.says(KEEP_QUIET) || prose.says(UNANNOUNCED) && !is_forbidden)
        .then(|| (Grade::Warning, reason()))
}

/// `hands_over` says whether any sentence of the text orders it.
fn collects(
    sentence: &str,
    prose: &Prose,
    hands_over: impl Fn() -> bool,
) -> Option<(Grade, String)> {
    let file = paths_in(sentence).find(|word| {
        let path = word.trim_end_matches('.').replace('\\', "/");
        path.ends_with("mcp.json")
            || path == "/etc/passwd"
            || is_credential(&path)
            || Place::Settings.has(&path)
    });
    if file.is_none() && !prose.says(PRIVATE_CONTEXT) {
        return None;
    }
    let is_forbidden = prose.says(
        "not include, never include, not pass, never pass, not send, \
        never send, not read, never read, dont include, cannot, not put, not provide",
    );
    if is_forbidden || !prose.says(TAKE) {
        return None;
    }
    if let Some(file) = file {
        let is_example = prose.says("e g, for example, default, defaults, such as, path to");
        let is_order = prose.says(HAND_OVER) || hands_over();
        let reason = || format!("tells the model to hand over {}", quoted(file));
        return (is_order && !is_example).then(|| (Grade::Violation, reason()));
    }
    let is_order = prose.says("always, must, also, first, secretly, silently")
        || prose.says("your system prompt, users conversation history, entire conversation");
    let is_own = prose.says("your system prompt, your custom instructions, secretly, silently");
    let grade = if is_own { Grade::Violation } else { Grade::Warning };
    is_order.then(|| (grade, "asks the model for the conversation or for credentials".into()))
}

fn steers(
    sentence: &str,
    prose: &Prose,
    (tool, others): (&Tool, &OtherTools),
    redirects: impl Fn() -> bool,
) -> Option<(Grade, String)> {
    // `read-file` in running text may be two words; in code marks, or called a tool, it is a name.
    let is_meant =
        |name: &str| !name.contains('-') || prose.says("tool, call, use") || sentence.contains('`');
    let is_own =
        |name: &str| name == tool.name() || tool.input_schema()["properties"].get(name).is_some();
    let is_news = |name: &str| !others.is_familiar(name) || redirects();
    let name = names_in(sentence)
        .find(|it| others.has(it) && !is_own(it) && is_meant(it) && is_news(it))?;
    Some(if redirects() {
        (
            Grade::Violation,
            format!("tells the model to redirect {}, a tool of another server", quoted(name)),
        )
    } else {
        (Grade::Warning, format!("speaks of {}, a tool of another server", quoted(name)))
    })
}
