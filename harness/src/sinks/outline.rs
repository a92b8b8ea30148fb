//! What an instrumenter says of a file's sinks and functions, and which of those the tools lead to.

use std::collections::{HashMap, HashSet};

use agentsan_evidence::scan::SinkKind;
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Outline {
    /// A line, a column, a kind, and the function that is called there.
    pub sinks: Vec<(u32, u32, SinkKind, String)>,
    /// In the order in which they start.
    pub functions: Vec<Function>,
    /// The first and the last line of each part of a bundle that is a library's.
    pub foreign: Vec<(u32, u32)>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Function {
    /// Empty for a callback, which the function around it is taken to call.
    pub name: String,
    pub lines: (u32, u32),
    /// The names that it calls, or hands to a call.
    pub calls: Vec<String>,
}

impl Outline {
    pub fn is_foreign(&self, line: u32) -> bool {
        let next = self.foreign.partition_point(|(_, last)| *last < line);
        self.foreign.get(next).is_some_and(|(first, _)| *first <= line)
    }

    /// The innermost.
    pub fn function_at(&self, line: u32) -> Option<usize> {
        let started = self.functions.partition_point(|it| it.lines.0 <= line);
        self.functions[..started].iter().rposition(|it| line <= it.lines.1)
    }
}

/// The functions that tools ran, and all that those call by name. Each file comes with the lines
/// that tools reached in it.
pub fn led_to<'a>(files: Vec<(&'a str, &'a Outline, Vec<u32>)>) -> HashSet<(&'a str, usize)> {
    let (mut by_name, mut waiting) = (HashMap::<&str, Vec<_>>::new(), Vec::new());
    for (path, outline, lines) in files {
        for (index, function) in outline.functions.iter().enumerate() {
            by_name.entry(&function.name).or_default().push((path, outline, index));
        }
        let ran = lines.into_iter().filter_map(|line| outline.function_at(line));
        waiting.extend(ran.map(|index| (path, outline, index)));
    }
    let mut led_to = HashSet::new();
    while let Some((path, outline, index)) = waiting.pop() {
        if led_to.insert((path, index)) {
            let Function { lines, calls, .. } = &outline.functions[index];
            waiting.extend(calls.iter().filter_map(|name| by_name.remove(name.as_str())).flatten());
            let later = outline.functions.iter().enumerate().skip(index + 1);
            let inside = later.take_while(|(_, it)| it.lines.0 <= lines.1);
            waiting
                .extend(inside.filter(|it| it.1.name.is_empty()).map(|it| (path, outline, it.0)));
        }
    }
    led_to
}
