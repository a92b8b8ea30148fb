//! The top level of a message that is too large or too odd to parse: enough to learn its id.

/// Far more than an envelope needs.
const MOST_BYTES: usize = 4096;

/// Copies a JSON object as it streams by, leaving out whatever its members nest.
#[derive(Default)]
pub struct Outline {
    kept: Vec<u8>,
    depth: usize,
    in_string: bool,
    escaped: bool,
}

impl Outline {
    pub fn push(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            let depth_before = self.depth;
            match byte {
                _ if self.escaped => self.escaped = false,
                b'"' => self.in_string = !self.in_string,
                b'\\' if self.in_string => self.escaped = true,
                _ if self.in_string => {}
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' => self.depth = self.depth.saturating_sub(1),
                b' ' | b'\t' | b'\r' | b'\n' => continue,
                _ => {}
            }
            if self.depth.min(depth_before) <= 1 && self.kept.len() < MOST_BYTES {
                self.kept.push(byte);
            }
        }
    }

    pub fn finish(self) -> String {
        String::from_utf8_lossy(&self.kept).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_after_a_nested_one_and_after_brackets_in_text_is_found() {
        let mut outline = Outline::default();
        for byte in br#"{"result": {"id": NaN, "text": ["}\"]\\"]}, "id": "a b"}"# {
            outline.push(&[*byte]);
        }
        assert_eq!(outline.finish(), r#"{"result":{},"id":"a b"}"#);
    }
}
