//! The forms in which a text is looked for.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};

/// The text as it is, in hexadecimal, and in base64 at each of the three alignments.
pub(crate) fn encodings(text: &str) -> impl Iterator<Item = String> {
    let hexadecimal = agentsan_evidence::text::hexadecimal(text.as_bytes());
    let length = (text.len().saturating_sub(2) / 3 * 3).min(18);
    // Fewer letters of base64 turn up by chance.
    let encoded = (0..3).filter(move |_| length >= 9).map(move |skipped| {
        BASE64_STANDARD_NO_PAD.encode(&text.as_bytes()[skipped..skipped + length])
    });
    [text.to_owned(), hexadecimal].into_iter().chain(encoded)
}
