//! Decides what each argument of a tool is.

mod field;
mod tree;

use agentsan_evidence::Source;

pub(crate) use field::{Field, ToolFacts};
pub(crate) use tree::{ArgumentTree, Binding, escape_key};

use crate::KINDS;
use crate::words::Words;

/// What an argument holds. Its contracts follow from this.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// A file or folder on the machine where the server runs.
    LocalPath,
    /// A path in a container, a remote repository, a drive or an API.
    RemotePath,
    Url,
    /// A host name or address, with or without a port.
    Host,
    /// A machine's name for something: a branch, a pod, a package, an id.
    Identifier,
    /// The name of a table, column or database.
    SqlName,
    /// Part of a statement, such as a `WHERE` clause.
    SqlFragment,
    SqlStatement,
    /// A whole command line.
    Command,
    /// One word, or the flags, of a command that the caller composes.
    CommandArgument,
    /// A whole program or expression.
    Code,
    /// Text in a small language of its own: a glob, a selector, a cron line.
    Pattern,
    /// A password or token that the tool asks for.
    Credential,
    /// One of the values that the schema lists.
    Choice,
    /// Free text, or nothing is known.
    Text,
}

const PATTERN_NOUNS: Words =
    Words("pattern glob regex regexp selector xpath jsonpath jq cron crontab schedule filter jql");

/// Formats whose values are data of a fixed shape, whatever the argument is called.
const DATA_FORMATS: Words = Words("date date-time time duration email byte binary base64");

fn role_of(field: &Field) -> (Role, Source) {
    if DATA_FORMATS.has(field.format) {
        return (Role::Text, Source::Schema);
    }
    if field.format == "regex" {
        return (Role::Pattern, Source::Schema);
    }
    if field.is(PATTERN_NOUNS) {
        return (Role::Pattern, Source::Name);
    }
    if field.is_described_as(PATTERN_NOUNS) && field.description.says("regex, regular expression") {
        return (Role::Pattern, Source::Description);
    }
    // `isRevision` is a yes or a no, even where a string may spell it.
    if field.name.len() > 1 && Words("is has needs should").has(&field.name[0]) {
        return (Role::Text, Source::Name);
    }
    KINDS.iter().find_map(|kind| (kind.recognize)(field)).unwrap_or((Role::Text, Source::Name))
}
