//! Reads a script's `#!` line.

use std::io::{self, Read};

/// The kernel reads no more of a script's first line.
const LINE_BYTES: u64 = 256;

/// As the kernel splits it.
pub struct Shebang<'a> {
    pub program: &'a [u8],
    /// All the rest of the line.
    pub argument: Option<&'a [u8]>,
}

/// The start of a file. Empty if it can't be read, since it then can't run as a script either.
pub fn head(file: io::Result<impl Read>) -> Vec<u8> {
    let mut head = Vec::new();
    let _ = file.and_then(|file| file.take(LINE_BYTES).read_to_end(&mut head));
    head
}

impl<'a> Shebang<'a> {
    pub fn parse(script: &'a [u8]) -> Option<Self> {
        let line = script.strip_prefix(b"#!")?.split(|byte| *byte == b'\n').next()?.trim_ascii();
        let mut parts = line.splitn(2, |byte| b" \t".contains(byte));
        let program = parts.next().filter(|it| !it.is_empty())?;
        Some(Self { program, argument: parts.next().map(<[u8]>::trim_ascii) })
    }

    pub fn words(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let parts = [Some(self.program), self.argument].into_iter().flatten();
        parts.flat_map(str::from_utf8).flat_map(str::split_whitespace)
    }

    /// The words from the interpreter on: past `env`, and the flags and variables that it takes.
    pub fn command(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.words()
            .skip_while(|it| it.ends_with("/env") || it.starts_with('-') || it.contains('='))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interpreter_is_found_behind_env() {
        for line in ["#!/usr/bin/env -S A=1 node --flag\r\nrest", "#! node  --flag"] {
            let shebang = Shebang::parse(line.as_bytes()).unwrap();
            assert_eq!(Vec::from_iter(shebang.command()), ["node", "--flag"]);
        }
        assert!(Shebang::parse(b"#! \nnode").is_none() && Shebang::parse(b" #!sh").is_none());
    }
}
