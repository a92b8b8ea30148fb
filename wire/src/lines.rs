//! Splits a byte stream into lines, losing no byte and holding no more than the limit.

use bytes::{Bytes, BytesMut};

/// A buffer that grew past this for one message is given back afterwards.
const KEPT_CAPACITY: usize = 256 << 10;

#[derive(Debug, PartialEq)]
pub enum Line {
    /// A line with its line ending.
    Whole(Bytes),
    /// A piece of a line that is past the limit. The `last` piece ends that line.
    Oversized { piece: Bytes, last: bool },
}

pub struct LineSplitter {
    buffer: BytesMut,
    /// How much of the buffer is known to hold no line feed.
    searched: usize,
    limit: usize,
    in_oversized: bool,
}

impl LineSplitter {
    /// `limit` counts the bytes before the line feed.
    pub fn new(limit: usize) -> Self {
        Self { buffer: BytesMut::new(), searched: 0, limit, in_oversized: false }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.buffer.extend_from_slice(bytes);
    }

    pub fn pop(&mut self) -> Option<Line> {
        match memchr::memchr(b'\n', &self.buffer[self.searched..]) {
            Some(offset) => Some(self.take(self.searched + offset, 1, true)),
            None if self.buffer.is_empty() => None,
            None if self.in_oversized || self.buffer.len() > self.limit => {
                Some(self.take(self.buffer.len(), 0, false))
            }
            None => {
                self.searched = self.buffer.len();
                None
            }
        }
    }

    /// At the end of the stream, once `pop` gives nothing: the line that had no line ending.
    pub fn finish(&mut self) -> Option<Line> {
        (self.in_oversized || !self.buffer.is_empty())
            .then(|| self.take(self.buffer.len(), 0, true))
    }

    fn take(&mut self, content: usize, ending: usize, last: bool) -> Line {
        let piece = take_front(&mut self.buffer, content + ending);
        let oversized = self.in_oversized || content > self.limit;
        self.searched = 0;
        self.in_oversized = !last;
        if oversized { Line::Oversized { piece, last } } else { Line::Whole(piece) }
    }
}

/// Takes the first `length` bytes without copying them.
pub(crate) fn take_front(buffer: &mut BytesMut, length: usize) -> Bytes {
    let front = buffer.split_to(length).freeze();
    if length > KEPT_CAPACITY {
        *buffer = BytesMut::from(&buffer[..]);
    }
    front
}

/// A JSON text as one line. JSON allows a raw line break only where it allows a space.
pub fn as_line(json: &[u8]) -> Vec<u8> {
    let json = json.trim_ascii_end();
    let mut line = Vec::with_capacity(json.len() + 1);
    line.extend(json.iter().map(|&byte| if matches!(byte, b'\r' | b'\n') { b' ' } else { byte }));
    line.push(b'\n');
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(limit: usize, chunks: &[&str]) -> Vec<Line> {
        let mut splitter = LineSplitter::new(limit);
        let mut lines = Vec::new();
        for chunk in chunks {
            splitter.push(chunk.as_bytes());
            lines.extend(std::iter::from_fn(|| splitter.pop()));
        }
        lines.extend(splitter.finish());
        lines
    }

    fn whole(line: &'static str) -> Line {
        Line::Whole(line.into())
    }

    fn piece(piece: &'static str, last: bool) -> Line {
        Line::Oversized { piece: piece.into(), last }
    }

    #[test]
    fn lines_keep_their_endings_wherever_the_chunks_break() {
        assert_eq!(
            split(9, &["a\r", "\n\nb", "c\nd"]),
            [whole("a\r\n"), whole("\n"), whole("bc\n"), whole("d")]
        );
    }

    #[test]
    fn a_line_past_the_limit_comes_in_pieces_and_the_next_is_whole() {
        assert_eq!(
            split(3, &["abc\nab", "cd", "e", "f\ng\n"]),
            [
                whole("abc\n"),
                piece("abcd", false),
                piece("e", false),
                piece("f\n", true),
                whole("g\n")
            ]
        );
        assert_eq!(split(3, &["abcd\n"]), [piece("abcd\n", true)]);
        assert_eq!(split(3, &["abcd"]), [piece("abcd", false), piece("", true)]);
    }

    #[test]
    fn indented_json_becomes_one_line() {
        assert_eq!(as_line(b"{\r\n \"a\": \"\\n\"\n}\n"), b"{   \"a\": \"\\n\" }\n");
    }
}
