//! Which kinds of file a text speaks of.

use agentsan_evidence::words::of_name;
use agentsan_sanitizers::fuzzing::Scene;

/// The sample files whose ending is a word of the text. Any text is tried with `notes.txt` anyway.
pub fn named_in(text: &str) -> Vec<&'static str> {
    let words = of_name(text);
    let is_named = |name: &&str| {
        name.split('.').skip(1).any(|it| it != "txt" && words.iter().any(|word| word == it))
    };
    Scene::formats().filter(is_named).collect()
}
