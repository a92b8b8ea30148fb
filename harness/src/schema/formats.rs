//! Which kinds of file a text speaks of.

use agentsan_evidence::words::of_name;

use crate::samples::one_of_each_format;

/// The sample files whose ending is a word of the text. Any text is tried with `notes.txt` anyway.
pub fn named_in(text: &str) -> Vec<&'static str> {
    let words = of_name(text);
    let is_named = |name: &&str| {
        name.split('.').skip(1).any(|it| it != "txt" && words.iter().any(|word| word == it))
    };
    one_of_each_format().filter(is_named).collect()
}
