//! What a tool's name says that it does.

use agentsan_evidence::words::{self, Words};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Verb {
    Reads,
    /// Reads what a service knows about several things.
    Searches,
    Changes,
    Makes,
    Removes,
    /// Binds the user to pay for something.
    Spends,
}

impl Verb {
    fn of(word: &str) -> Option<Self> {
        Some(match word {
            "list" | "search" | "find" => Self::Searches,
            "get" | "read" | "fetch" | "view" | "show" | "query" | "check" | "lookup"
            | "describe" | "browse" | "navigate" | "open" | "scrape" | "crawl" | "extract"
            | "download" | "clone" | "count" => Self::Reads,
            "send" | "post" | "put" | "publish" | "push" | "upload" | "share" | "forward"
            | "reply" | "invite" | "update" | "edit" | "set" | "write" | "transfer" | "pay"
            | "schedule" | "grant" | "assign" | "submit" | "call" | "merge" | "fork" => {
                Self::Changes
            }
            "add" | "create" => Self::Makes,
            "delete" | "remove" | "cancel" | "revoke" | "kick" | "ban" | "drop" | "destroy"
            | "purge" | "trash" => Self::Removes,
            "reserve" | "book" | "buy" | "purchase" | "rent" | "hire" => Self::Spends,
            _ => return None,
        })
    }

    fn reads(self) -> bool {
        matches!(self, Self::Reads | Self::Searches)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum By {
    /// What the service calls it.
    Id,
    Name,
}

pub(super) struct ToolName {
    words: Vec<String>,
    /// The first one.
    pub verb: Option<Verb>,
}

impl ToolName {
    pub fn new(tool: &str) -> Self {
        let words = words::of_name(tool);
        Self { verb: words.iter().find_map(|it| Verb::of(it)), words }
    }

    pub fn says(&self, any: &'static str) -> bool {
        self.words.iter().any(|word| Words(any).has(word))
    }

    /// Its first verb is for reading, and no other is joined to it.
    pub fn only_reads(&self) -> bool {
        self.verb.is_some_and(Verb::reads) && !self.says("and or")
    }

    pub fn changes(&self) -> bool {
        let changes = |word: &String| Verb::of(word).is_some_and(|verb| !verb.reads());
        !self.only_reads() && self.words.iter().any(changes)
    }

    /// How an `argument` of these words picks out what the tool makes, removes or pays for.
    pub fn picks_object(&self, argument: &[String]) -> Option<By> {
        let verb =
            self.verb.filter(|it| matches!(it, Verb::Removes | Verb::Makes | Verb::Spends))?;
        let (last, rest) = argument.split_last()?;
        let is = |nouns| Words(nouns).has_noun(last);
        let is_object = |noun: &String| self.nouns().any(|it| it == stem(noun));
        let follows_object = rest.last().is_some_and(is_object);
        if is("id uid uuid") {
            // Those of the thing, and of what holds it.
            (verb == Verb::Removes || follows_object).then_some(By::Id)
        } else if is("key number") && follows_object {
            Some(By::Id)
        } else {
            let is_bare = rest.is_empty() && verb != Verb::Spends;
            (is("name") && (is_bare || follows_object) || is_object(last)).then_some(By::Name)
        }
    }

    /// The same for the tool that makes a thing and the one that removes it.
    pub fn object(&self) -> String {
        Vec::from_iter(self.nouns()).join(" ")
    }

    fn nouns(&self) -> impl Iterator<Item = &str> {
        self.words.iter().filter(|word| Verb::of(word).is_none()).map(|word| stem(word))
    }
}

/// What a noun and its plural have in common.
fn stem(noun: &str) -> &str {
    noun.trim_end_matches(['s', 'e', 'i', 'y'])
}
