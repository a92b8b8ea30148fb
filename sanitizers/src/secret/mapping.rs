//! Which names say that their value is a credential.

use agentsan_evidence::Source;

use crate::mapping::field::Field;
use crate::role::Role;
use agentsan_evidence::words::{self, Words};

const NOUNS: Words = Words(
    "password passwd pwd pass passphrase secret apikey authorization cookie credential credentials",
);
const KEY_KINDS: Words =
    Words("api access secret private signing encryption master license account");
/// Tokens that mark a place in a list, or are no secret for another reason.
const OTHER_TOKENS: Words = Words(
    "page next continuation pagination skip delta sync cursor resume progress idempotency max \
     start end stop from to base quote",
);

pub(super) fn recognize(field: &Field) -> Option<(Role, Source)> {
    let is_its_name = field.description.objects("name of, secret name");
    (says_credential(&field.name) && !is_its_name).then_some((Role::Credential, Source::Name))
}

pub(super) fn names_a_credential(name: &str) -> bool {
    // Asked of every parameter in every URL, so most are told apart without being split into words.
    let is_stem = |letters: &[u8]| {
        let letters = [letters[0] | 0x20, letters[1] | 0x20, letters[2] | 0x20];
        matches!(&letters, b"key" | b"tok" | b"pwd" | b"pas" | b"sec" | b"aut" | b"coo" | b"cre")
    };
    (!name.is_ascii() || name.as_bytes().windows(3).any(is_stem))
        && says_credential(&words::of_name(name))
}

fn says_credential(name: &[String]) -> bool {
    let Some((noun, front)) = name.split_last() else { return false };
    let qualifier = front.last().map_or("", String::as_str);
    match noun.as_str() {
        "key" => KEY_KINDS.has(qualifier),
        "token" => !OTHER_TOKENS.has(qualifier),
        "pwd" | "pass" => !front.is_empty(),
        _ => NOUNS.has(noun) || noun.ends_with("password"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_noun_names_a_credential_in_any_case() {
        for noun in NOUNS.iter().chain(["key", "token"]) {
            assert!(names_a_credential(&format!("API_{}", noun.to_uppercase())), "{noun}");
        }
    }
}
