//! Gives an argument its role.

use agentsan_evidence::Source;

use super::field::Field;
use crate::registry::KINDS;
use crate::role::Role;
use crate::shell;
use agentsan_evidence::words::Words;

const PATTERN_NOUNS: Words =
    Words("pattern glob regex regexp selector xpath jsonpath jq cron crontab schedule filter jql");

/// Formats whose values are data of a fixed shape, whatever the argument is called.
const DATA_FORMATS: Words = Words("date date-time time duration email byte binary base64");

pub(crate) fn role_of(field: &Field) -> (Role, Source) {
    let recognized = || KINDS.iter().find_map(|kind| (kind.recognize)(field));
    unchecked_role(field).or_else(recognized).unwrap_or((Role::Text, Source::Name))
}

/// The roles that a description speaks for, besides the one that the names give. All of them
/// count, so that a word for one does not push another out.
pub(super) fn suggested_roles(wary: &Field, named: Role) -> Vec<(Role, Source)> {
    if named == Role::Credential || unchecked_role(wary).is_some() {
        return Vec::new();
    }
    let recognized = KINDS.iter().filter_map(|kind| (kind.recognize)(wary));
    let fits = |&(role, source): &(Role, Source)| match role {
        _ if role == named => false,
        Role::Identifier => named == Role::Text,
        _ => source != Source::Description || matches!(named, Role::Text | Role::Identifier),
    };
    recognized.chain(shell::as_identifier(wary)).filter(fits).collect()
}

fn unchecked_role(field: &Field) -> Option<(Role, Source)> {
    if DATA_FORMATS.has(field.format) {
        return Some((Role::Text, Source::Schema));
    }
    if field.format == "regex" {
        return Some((Role::Pattern, Source::Schema));
    }
    if field.is(PATTERN_NOUNS) {
        return Some((Role::Pattern, Source::Name));
    }
    if field.description.objects_it_is(PATTERN_NOUNS)
        && field.description.objects("regex, regular expression")
    {
        return Some((Role::Pattern, Source::Description));
    }
    // `isRevision` is a yes or a no, even where a string may spell it.
    let is_yes_or_no = field.name.len() > 1 && Words("is has needs should").has(&field.name[0]);
    is_yes_or_no.then_some((Role::Text, Source::Name))
}
