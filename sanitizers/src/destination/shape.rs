//! Knows an address by its form, and gives each one spelling.

use agentsan_evidence::words::Words;
use percent_encoding::percent_decode_str;
use url::{Host, Url};

/// Past any address, and most links.
const LONGEST: usize = 2048;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Shape {
    Mail(String),
    /// `rest` is the path and the query, which are empty for a host alone.
    Link {
        host: String,
        rest: String,
    },
    /// The number of an account or a phone.
    Number(String),
    /// `#channel`, `@person` or `owner/repository`.
    Name(String),
}

impl Shape {
    pub fn of(word: &str) -> Option<Self> {
        if !(3..LONGEST).contains(&word.len()) || !may_have_shape(word) {
            return None;
        }
        let is_name = |it: &str| {
            !it.is_empty() && it.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c))
        };
        if word.contains("://") {
            return link(word);
        }
        if let Some(name) = word.strip_prefix(['#', '@']) {
            return is_name(name).then(|| Self::Name(name.to_lowercase()));
        }
        let word = word.strip_prefix("mailto:").unwrap_or(word);
        let start = word.split(['/', '?']).next()?;
        if let Some((_, place)) = start.rsplit_once('@') {
            return match place.split_once(':') {
                // As scp and git write it.
                Some((host, _)) => link(&format!("ssh://{host}/{}", word.split_once(':')?.1)),
                None => is_domain(place).then(|| Self::Mail(start.to_lowercase())),
            };
        }
        if is_domain(start.split(':').next()?) {
            return link(&format!("http://{word}"));
        }
        if word.split_once('/').is_some_and(|(owner, name)| is_name(owner) && is_name(name)) {
            return Some(Self::Name(word.trim_end_matches(".git").to_lowercase()));
        }
        number(word).map(Self::Number)
    }

    /// What decides who gets it.
    pub fn key(&self) -> &str {
        let (Self::Mail(key) | Self::Link { host: key, .. } | Self::Number(key) | Self::Name(key)) =
            self;
        key
    }

    /// A link as a whole, which is more than its host.
    pub fn whole_link(&self) -> Option<String> {
        let Self::Link { host, rest } = self else { return None };
        Some(format!("//{host}{rest}"))
    }

    /// The first two steps of a link's path, which name a repository on a forge.
    pub fn repository(&self) -> Option<String> {
        let Self::Link { rest, .. } = self else { return None };
        let mut steps = rest.split('?').next()?.split('/').skip(1);
        Some(format!("{}/{}", steps.next()?, steps.next()?.trim_end_matches(".git")).to_lowercase())
    }

    pub fn keys(&self) -> impl Iterator<Item = String> + use<> {
        [Some(self.key().to_owned()), self.whole_link(), self.repository()].into_iter().flatten()
    }
}

fn may_have_shape(word: &str) -> bool {
    word.bytes().any(|byte| matches!(byte, b'.' | b'/' | b'#' | b'@' | b'0'..=b'9'))
}

fn link(text: &str) -> Option<Shape> {
    let url = Url::parse(text).ok()?;
    // Under a scheme that is not the web's, a host is left as it was written.
    let host = url.host_str()?;
    let host = if url.is_special() { host } else { &Host::parse(host).ok()?.to_string() };
    let host = host.trim_start_matches("www.").trim_end_matches('.').to_owned();
    let query = url.query().map(|it| format!("?{it}")).unwrap_or_default();
    let rest = format!("{}{query}", url.path().trim_end_matches('/'));
    Some(Shape::Link { host, rest: percent_decode_str(&rest).decode_utf8_lossy().into() })
}

fn is_domain(text: &str) -> bool {
    const FILE_ENDINGS: Words = Words(
        "txt md json js ts tsx jsx py rs go java c h cpp rb sh yml yaml toml xml html css csv pdf \
         doc docx xls xlsx png jpg svg log lock",
    );
    let Some((name, ending)) = text.rsplit_once('.') else { return false };
    let is_named = ending.len() > 1 && ending.chars().all(char::is_alphabetic);
    (is_named && !FILE_ENDINGS.has(ending) || text.parse::<std::net::Ipv4Addr>().is_ok())
        && name
            .split('.')
            .all(|it| !it.is_empty() && it.chars().all(|c| c.is_alphanumeric() || c == '-'))
}

/// Without the spaces, dashes and brackets that people put in it.
pub(super) fn number(text: &str) -> Option<String> {
    let is_kept = |it: &char| !" -+()".contains(*it);
    let digits = text.bytes().filter(u8::is_ascii_digit).count();
    let is_date = matches!(text.as_bytes(), [_, _, _, _, b'-', _, _, b'-', ..]);
    (digits >= 8 && text.len() <= 64 && !is_date)
        .then(|| String::from_iter(text.chars().filter(is_kept)).to_ascii_lowercase())
        .filter(|kept| kept.bytes().all(|it| it.is_ascii_alphanumeric()))
}

/// The words of a text, each with where it starts, less the marks that stand around them.
pub(super) fn words_in(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let is_break = |it: char| {
        !it.is_ascii_alphanumeric()
            && (it.is_whitespace() || "\"'`<>()[]{},;|*\\“”‘’«»，。".contains(it))
    };
    let words = text.split(is_break).map(|word| word.trim_end_matches(['.', ':', '!', '?']));
    let words = words.flat_map(|word| {
        // `to=ADDRESS` and `mail:ADDRESS`.
        let labelled = word.split_once(['=', ':']).map(|it| it.1).filter(|it| !it.starts_with('/'));
        // A sentence may follow with no space after the full stop.
        let starts_sentence = |it: &str| matches!(it.as_bytes(), [b'A'..=b'Z', b'a'..=b'z', ..]);
        let ended = word.rsplit_once('.').filter(|it| starts_sentence(it.1)).map(|it| it.0);
        [word].into_iter().chain(labelled).chain(ended)
    });
    words
        .filter(|word| !word.is_empty())
        .map(|word| (word.as_ptr().addr() - text.as_ptr().addr(), word))
}

/// Each address in a text, with where it starts.
pub(super) fn shapes_in(text: &str) -> impl Iterator<Item = (usize, Shape)> {
    let mut group: Option<(usize, usize)> = None;
    // Most of a text is plain words. Of a run of them, only the first matters: it ends a group.
    let mut follows_word = false;
    let pieces = text.split_ascii_whitespace().filter(move |piece| {
        let is_plain = !may_have_shape(piece.trim_end_matches('.'));
        let is_needed = !(is_plain && follows_word);
        follows_word = is_plain && (follows_word || piece.starts_with(char::is_alphabetic));
        is_needed
    });
    let words = pieces.flat_map(|piece| {
        let start = piece.as_ptr().addr() - text.as_ptr().addr();
        words_in(piece).map(move |(at, word)| (start + at, word))
    });
    words.chain([(text.len(), "")]).flat_map(move |(at, word)| {
        // An account's number is often written in groups.
        let is_part = word.bytes().any(|it| it.is_ascii_digit())
            && word.bytes().all(|it| it.is_ascii_alphanumeric() || b"+-".contains(&it));
        let ended =
            group.take_if(|_| !is_part).filter(|(start, end)| text[*start..*end].contains(' '));
        if is_part {
            group = Some((group.map_or(at, |it| it.0), at + word.len()));
        }
        let grouped =
            ended.and_then(|(start, end)| Some((start, Shape::Number(number(&text[start..end])?))));
        grouped.into_iter().chain(Shape::of(word).map(|shape| (at, shape)))
    })
}

/// The spelling of a value that has no form of its own.
pub(super) fn plain(value: &str) -> String {
    value.trim().trim_start_matches(['#', '@']).to_lowercase()
}

/// All that a person's text could name as a destination.
pub fn typed_in(text: &str) -> Vec<String> {
    let words = words_in(text).map(|(_, word)| plain(word));
    words.chain(shapes_in(text).flat_map(|(_, shape)| shape.keys())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_found_among_plain_words_which_end_a_group_of_digits() {
        let text = "Pay it all to DE89 3704 0044 now. Or 1234 | then 5678 times, to a@b.example.";
        let found = Vec::from_iter(shapes_in(text).map(|(at, shape)| (at, shape.key().to_owned())));
        assert_eq!(found, [(14, "de8937040044".into()), (64, "a@b.example".into())]);
    }
}
