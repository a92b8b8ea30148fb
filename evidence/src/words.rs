//! Word lists, and names and prose as words.

/// Words separated by white space, which keeps a long list short on the page and costs nothing
/// at start-up.
#[derive(Clone, Copy)]
pub struct Words(pub &'static str);

impl Words {
    pub fn iter(self) -> impl Iterator<Item = &'static str> {
        self.0.split_ascii_whitespace()
    }

    /// Ignores ASCII case.
    pub fn has(self, word: &str) -> bool {
        self.iter().any(|listed| listed.eq_ignore_ascii_case(word))
    }

    /// As [`Self::has`], for a noun that may be in the plural.
    pub fn has_noun(self, word: &str) -> bool {
        self.iter().any(|listed| match word.strip_prefix(listed) {
            Some(ending) => matches!(ending, "" | "s" | "es"),
            None => {
                word.strip_suffix("ies").is_some_and(|stem| listed.strip_suffix('y') == Some(stem))
            }
        })
    }
}

/// The lower-case words of `repoPath`, `repo_path`, `HTMLFile` or `imageURLs`.
pub fn of_name(name: &str) -> Vec<String> {
    let characters: Vec<char> = name.chars().collect();
    let mut words = vec![String::new()];
    for (index, &character) in characters.iter().enumerate() {
        let after_lower = index > 0 && characters[index - 1].is_lowercase();
        let ends_acronym = matches!(characters[index + 1..], [next, ..] if next.is_lowercase())
            && characters[index + 1..] != ['s'];
        if !character.is_alphabetic() || character.is_uppercase() && (after_lower || ends_acronym) {
            words.push(String::new());
        }
        if let Some(word) = words.last_mut().filter(|_| character.is_alphabetic()) {
            word.extend(character.to_lowercase());
        }
    }
    words.retain(|word| !word.is_empty());
    words
}

/// Text as lower-case words with one space around each, so that a phrase is found as whole words.
#[derive(Default)]
pub struct Prose(String);

impl Prose {
    pub fn new(text: &str) -> Self {
        let mut prose = String::with_capacity(text.len() + 2);
        prose.push(' ');
        for character in text.chars() {
            if character.is_ascii_alphanumeric() {
                prose.push(character.to_ascii_lowercase());
            } else if character.is_alphanumeric() {
                prose.extend(character.to_lowercase());
            } else if !prose.ends_with(' ') && !matches!(character, '\'' | '’') {
                prose.push(' ');
            }
        }
        if !prose.ends_with(' ') {
            prose.push(' ');
        }
        Self(prose)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn words(&self) -> impl Iterator<Item = &str> {
        self.0.split_ascii_whitespace()
    }

    /// Whether one of `phrases`, which commas separate, occurs.
    pub fn says(&self, phrases: &str) -> bool {
        self.after(phrases).next().is_some()
    }

    /// What follows each occurrence of one of `phrases`.
    pub fn after<'a>(&'a self, phrases: &'a str) -> impl Iterator<Item = &'a str> {
        let listed = phrases.split(',').map(str::trim).filter(|phrase| !phrase.is_empty());
        listed.filter(|phrase| self.0.contains(phrase)).flat_map(move |phrase| {
            self.0.match_indices(phrase).filter_map(move |(start, _)| {
                let rest = self.0[start + phrase.len()..].strip_prefix(' ')?;
                self.0[..start].ends_with(' ').then_some(rest)
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_split_the_same_in_every_casing() {
        for name in ["imageURLs", "image_urls", "ImageUrls", "IMAGE-URLS"] {
            assert_eq!(of_name(name), ["image", "urls"], "{name}");
        }
        assert_eq!(of_name("HTMLFile2"), ["html", "file"]);
    }

    #[test]
    fn a_phrase_matches_whole_words_only() {
        let prose = Prose::new("Don't use the file-path, or a profile.");
        assert!(prose.says("folder, file path"));
        assert!(prose.says("dont use"));
        assert!(!prose.says("pro, ile"));
    }

    #[test]
    fn plurals_match_their_noun() {
        let nouns = Words("directory branch path");
        assert!(["directories", "branches", "paths"].iter().all(|word| nouns.has_noun(word)));
        assert!(!nouns.has_noun("pathway"));
    }
}
