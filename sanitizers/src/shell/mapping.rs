//! Which arguments are whole commands, and which are identifiers.

use agentsan_evidence::Source;

use crate::Role;
use crate::mapping::Field;
use crate::words::Words;

/// Nouns that name a thing the way a machine does.
const IDENTIFIER_NOUNS: Words = Words(
    "id uid uuid guid sha hash digest slug arn identifier branch ref revision rev commit remote \
     repo repository owner org namespace pod container deployment cluster package pkg module \
     crate version username login region bucket timezone udid serial",
);
/// Things whose `name` is an identifier; a person's or a chart's is not.
const NAMED_BY_MACHINES: Words = Words(
    "branch tag ref remote repo repository namespace pod container deployment cluster context \
     node service resource release chart image volume network package module crate bucket user \
     host process function queue topic secret job stack instance interface unit",
);
const ABOUT_INFRASTRUCTURE: &str = "kubernetes, kubectl, k8s, helm, docker, container, pod, git, \
    branch, repository, npm, pip, package, systemd, terraform, adb";

pub(super) fn recognize(field: &Field) -> Option<(Role, Source)> {
    if field.is(Words("command cmd commandline cmdline"))
        || field.is(Words("line")) && field.is_qualified_by(Words("command"))
    {
        return Some((Role::Command, Source::Name));
    }
    if field.is_described_as(Words("command")) && !field.is_named_as_text() {
        return Some((Role::Command, Source::Description));
    }
    identifier_source(field).map(|source| (Role::Identifier, source))
}

fn identifier_source(field: &Field) -> Option<Source> {
    if field.format == "uuid" {
        return Some(Source::Schema);
    }
    let is_infrastructure = || field.tool.about.says(ABOUT_INFRASTRUCTURE);
    let is_named = field.is(IDENTIFIER_NOUNS)
        || field.is(Words("name type key")) && field.is_qualified_by(NAMED_BY_MACHINES)
        || field.is(Words("key")) && field.is_qualified_by(Words("file project issue space"))
        || field.parent.is_empty()
            && (field.is_just(Words("name target base head")) || field.is(NAMED_BY_MACHINES))
            && is_infrastructure();
    if is_named {
        return Some(Source::Name);
    }
    let is_described = !field.is_named_as_text() && field.is_described_as(IDENTIFIER_NOUNS);
    is_described.then_some(Source::Description)
}
