//! Which arguments are URLs or hosts.

use agentsan_evidence::Source;

use crate::mapping::field::Field;
use crate::role::Role;
use agentsan_evidence::words::Words;

const URL_NOUNS: Words = Words("url uri href endpoint webhook website homepage");

pub(super) fn recognize(field: &Field) -> Option<(Role, Source)> {
    // Editors' tools name a document by its `file:` URI, which is a path and no attack.
    let names_a_file = field.is(Words("uri"))
        && (field.name_has(Words("file document root workspace"))
            || field
                .description
                .suggests("file uri, document uri, uri of the file, uri of the document"));
    if names_a_file {
        return Some((Role::LocalPath, Source::Name));
    }
    if Words("uri url iri uri-reference").has(field.format) || field.pattern.starts_with("^http") {
        return Some((Role::Url, Source::Schema));
    }
    if Words("hostname ipv4 ipv6").has(field.format) {
        return Some((Role::Host, Source::Schema));
    }
    if field.is(URL_NOUNS)
        || field.is(Words("page")) && field.is_qualified_by(Words("home web"))
        || field.is(Words("link")) && !field.description.objects("path, id")
    {
        return Some((Role::Url, Source::Name));
    }
    if field.is(Words("host hostname")) {
        return Some((Role::Host, Source::Name));
    }
    let has_an_example = field.description.suggests("e g https, e g http, example https")
        && field.description.suggests("url, uri, link, address");
    let is_described = (has_an_example
        || field.description.suggests_it_is(Words("url uri endpoint")))
        && !field.is_named_as_text()
        && !field.is(Words("path file id key query"));
    is_described.then_some((Role::Url, Source::Description))
}

/// Whether an address may name any local file. That lifts a check, so only names can say it.
pub(crate) fn takes_files(field: &Field) -> bool {
    field.name_has(Words("path local"))
        || field.is(Words("source src input location"))
        || field.is_just(Words("uri")) && field.tool.name.says("convert, parse, file, document")
}
