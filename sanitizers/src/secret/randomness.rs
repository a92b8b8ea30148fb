//! Tells a real key from a word, and from the samples in manuals.

/// Long, and changing between letters and digits more often than names and words do.
pub(crate) fn is_key_like(text: &[u8]) -> bool {
    let changes = text.windows(2).filter(|pair| {
        pair.iter().all(u8::is_ascii_alphanumeric)
            && pair[0].is_ascii_digit() != pair[1].is_ascii_digit()
    });
    text.len() >= 16 && changes.count() >= 3 && !is_sample(text)
}

/// Manuals are full of made-up keys, which agents copy from one server to another.
pub(super) fn is_sample(text: &[u8]) -> bool {
    // The last is the subject of the signed token that most manuals show.
    let marks = [
        &b"example"[..],
        b"xxxxxx",
        b"your_",
        b"your-",
        b"placeholder",
        b"redacted",
        b"0000000000",
        b"eyJzdWIiOiIxMjM0NTY3ODkw",
    ];
    marks
        .iter()
        .any(|mark| text.windows(mark.len()).any(|window| window.eq_ignore_ascii_case(mark)))
}
