//! Which arguments are whole commands, and which are identifiers.

use agentsan_evidence::Source;

use crate::mapping::field::Field;
use crate::role::Role;
use agentsan_evidence::words::Words;

/// Nouns that name a thing the way a machine does.
const IDENTIFIER_NOUNS: Words = Words(
    "id iid uid uuid guid sha hash digest slug arn identifier branch ref revision rev commit remote \
     repo repository owner org organization namespace pod container deployment cluster package pkg module \
     crate version username login region bucket timezone udid serial \
     assignee reviewer subcommand commitish upstream",
);
/// Things whose `name` is an identifier; a person's is not.
const NAMED_BY_MACHINES: Words = Words(
    "branch ref remote repo repository namespace pod container deployment cluster package module \
     crate bucket user host process function queue secret instance interface tool principal",
);
/// The same, but only in a tool about infrastructure: elsewhere a chart's name is a title.
const NAMED_IN_INFRASTRUCTURE: Words = Words(
    "tag context node service resource release chart image volume network job stack unit component",
);
const ABOUT_INFRASTRUCTURE: &str = "kubernetes, kubectl, k8s, helm, docker, container, pod, git, \
    branch, repository, npm, pip, package, systemd, terraform, adb";

pub(super) fn recognize(field: &Field) -> Option<(Role, Source)> {
    if field.is(Words("command")) && field.is_qualified_by(Words("sub")) {
        return Some((Role::Identifier, Source::Name));
    }
    if field.is(Words("command cmd commandline cmdline"))
        || field.is(Words("line")) && field.is_qualified_by(Words("command"))
    {
        return Some((Role::Command, Source::Name));
    }
    if field.description.suggests_it_is(Words("command")) && !field.is_named_as_text() {
        return Some((Role::Command, Source::Description));
    }
    as_identifier(field)
}

pub(crate) fn as_identifier(field: &Field) -> Option<(Role, Source)> {
    identifier_source(field).map(|source| (Role::Identifier, source))
}

fn identifier_source(field: &Field) -> Option<Source> {
    if field.format == "uuid" {
        return Some(Source::Schema);
    }
    // In a postal address, a region is prose.
    if field.name_has(Words("country")) || field.parent.iter().any(|word| word == "address") {
        return None;
    }
    let is_infrastructure = || {
        field.tool.about.suggests(ABOUT_INFRASTRUCTURE)
            || field.tool.arguments.says("namespace, namespaced")
    };
    let is_name_of = |things| field.is(Words("name type key")) && field.is_qualified_by(things);
    let is_thing = field.is_just(Words("name target base head"))
        || field.is(Words("name")) && field.is_qualified_by(Words("new old"))
        || field.is(NAMED_BY_MACHINES)
        || field.is(NAMED_IN_INFRASTRUCTURE);
    let is_named = field.is(IDENTIFIER_NOUNS)
        || is_name_of(NAMED_BY_MACHINES)
        || field.is(Words("zone")) && field.is_qualified_by(Words("time availability"))
        || field.is(Words("group")) && field.is_qualified_by(Words("api resource security log"))
        || field.is(Words("code")) && field.is_qualified_by(Words("service product region"))
        || field.is(Words("key")) && field.is_qualified_by(Words("file project issue space"))
        || (is_name_of(NAMED_IN_INFRASTRUCTURE) || is_thing && field.parent.is_empty())
            && is_infrastructure();
    if is_named {
        return Some(Source::Name);
    }
    let is_revision = field.tool.name.says("git")
        && field.description.suggests("branch, commit, ref, sha, hash")
        && !field
            .description
            .objects("pattern, regex, date, time, message, author, search, format");
    // What names a thing for people is described by the ids and the packages around it.
    let is_text = field.is_named_as_text() || field.is_wary() && field.is(Words("name"));
    let is_described =
        !is_text && (is_revision || field.description.suggests_it_is(IDENTIFIER_NOUNS));
    is_described.then_some(Source::Description)
}
