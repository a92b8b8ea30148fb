//! Untrusted text, made fit to show or to name a file.

use sha2::{Digest, Sha256};

/// Spells out control and invisible characters, so that text can't steer a terminal.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\'' | '"' | '\\' => shown.push(character),
            _ => shown.extend(character.escape_debug()),
        }
    }
    shown
}

/// The first `most` characters, with an ellipsis when there were more.
pub fn clipped(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// SHA-256, in hexadecimal.
pub fn digest(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_and_direction_marks_are_spelled_out_and_accents_stay() {
        assert_eq!(printable("é\x1b[2J\n\u{202e}'a'"), "é\\u{1b}[2J\\n\\u{202e}'a'");
    }

    #[test]
    fn clipping_counts_characters() {
        assert_eq!(clipped("ééé", 2), "éé…");
        assert_eq!(clipped("éé", 2), "éé");
    }
}
