//! Splits a command line into words, well enough to find the literal ones in any shell.

use std::mem::take;

use crate::words::Words;

pub(super) const SHELLS: Words = Words("sh bash zsh dash cmd powershell pwsh eval");

/// The words of each simple command, without their quotes. A redirection is the word `>`.
pub(super) fn simple_commands(line: &str) -> Vec<Vec<String>> {
    let mut commands = Vec::new();
    let mut words = Vec::new();
    let mut word = String::new();
    let mut quote = None;
    // Each open `$(` that interrupted a double-quoted string.
    let mut interruptions = 0_usize;
    let line = without_here_documents(line);
    let mut characters = line.chars().peekable();
    while let Some(character) = characters.next() {
        match (quote, character) {
            (Some(open), _) if character == open => quote = None,
            // Any other backslash is kept, as it may be part of a Windows path.
            (None | Some('"'), '\\') if characters.peek().is_some_and(|c| " \"'$".contains(*c)) => {
                word.extend(characters.next());
            }
            (Some('"'), '$') if characters.peek() == Some(&'(') => {
                quote = None;
                interruptions += 1;
            }
            (Some(_), _) => word.push(character),
            (None, '\'' | '"') => quote = Some(character),
            (None, ' ' | '\t' | '<' | '>' | ';' | '|' | '&' | '(' | ')' | '`' | '\n' | '\r') => {
                if !word.is_empty() {
                    words.push(take(&mut word));
                }
                if matches!(character, '<' | '>') {
                    words.push(">".to_owned());
                } else if !matches!(character, ' ' | '\t') && !words.is_empty() {
                    commands.push(take(&mut words));
                }
                if character == ')' && interruptions > 0 {
                    quote = Some('"');
                    interruptions -= 1;
                }
            }
            (None, _) => word.push(character),
        }
    }
    commands
}

/// A here-document is data, unless a shell reads it.
fn without_here_documents(script: &str) -> String {
    let mut kept = String::new();
    let mut closing = None;
    for line in script.lines() {
        if let Some(word) = closing {
            closing = (line.trim() != word).then_some(word);
            continue;
        }
        kept.push_str(line);
        kept.push('\n');
        let opened = line
            .split_once("<<")
            .filter(|(command, _)| !command.split_whitespace().any(|word| SHELLS.has(word)));
        closing = opened
            .and_then(|(_, rest)| {
                rest.trim_start_matches(['-', ' ', '\'', '"']).split([' ', '\'', '"']).next()
            })
            .filter(|word| word.starts_with(char::is_alphabetic));
    }
    kept
}
