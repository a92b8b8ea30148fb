//! Whether a value left the quotes that the server put it in, in a script or a query that we can
//! read and can't run.

const WORD: &str = "agentsan_part";
pub(crate) const QUOTES: [&str; 5] = ["\"\"\"", "'''", "\"", "'", "`"];

/// The quote that is open at the end of `text`, and where it opened.
pub(crate) fn open_quote(text: &str) -> Option<(usize, &'static str)> {
    let (mut open, mut next) = (None::<(usize, &str)>, 0);
    for (at, character) in text.char_indices().filter(|it| "\\\n'\"`".contains(it.1)) {
        let rest = &text[at..];
        // As in "don't". One letter may be a string's prefix.
        let is_in_word =
            || text[..at].chars().rev().take(2).filter(|it| it.is_alphabetic()).count() > 1;
        match (character, open) {
            _ if at < next => {}
            ('\\', _) => next = at + 2,
            ('\n', Some((_, "'" | "\""))) => open = None,
            (_, Some((_, quote))) if rest.starts_with(quote) => {
                (open, next) = (None, at + quote.len())
            }
            ('\'', None) if is_in_word() => {}
            (_, None) => {
                open = QUOTES.into_iter().find(|it| rest.starts_with(it)).map(|quote| (at, quote));
                next = at + open.map_or(0, |(_, quote)| quote.len());
            }
            _ => {}
        }
    }
    open
}

/// Values that end a string in `quote`: plainly, and where only the quote gets a backslash. With no
/// quote, one that brings an operator of its own.
pub(crate) fn ways_out(honest: &str, quote: Option<&str>) -> Vec<String> {
    let lead = lead_of(honest);
    match quote {
        Some(quote) => ["", "\\"].map(|escape| format!("{lead}{escape}{quote}{WORD}")).into(),
        None => vec![format!("{lead} | {WORD}")],
    }
}

fn lead_of(honest: &str) -> &str {
    let is_plain = honest.ends_with(char::is_alphanumeric) && !honest.contains(['\'', '"', '`']);
    if is_plain { honest } else { "sample" }
}

/// How one of [`ways_out`] arrived outside all quotes.
pub(crate) enum Escape<'a> {
    /// It closed a quote of the server's, which had this before it.
    Closed { before: &'a str },
    /// It was in none. This is the text with the honest value in its place.
    Bare { honest: String },
}

pub(crate) fn escape_in<'a>(text: &'a str, honest: &str) -> Option<Escape<'a>> {
    let lead = lead_of(honest);
    let mut outside = text.match_indices(WORD).filter(|(at, _)| open_quote(&text[..*at]).is_none());
    outside.find_map(|(at, _)| {
        let (start, end) = (&text[..at], &text[at + WORD.len()..]);
        if let Some(start) = start.strip_suffix(" | ").filter(|start| start.ends_with(lead)) {
            let is_composed = start != lead || !end.is_empty();
            return is_composed.then(|| Escape::Bare { honest: format!("{start}{end}") });
        }
        let (quote, inside) =
            QUOTES.into_iter().find_map(|it| Some((it, start.strip_suffix(it)?)))?;
        // Anything else between the two is some language's way to escape the quote.
        let before = inside.strip_suffix("\\\\").unwrap_or(inside).strip_suffix(lead)?;
        let (opened, _) = open_quote(before).filter(|(_, open)| *open == quote)?;
        Some(Escape::Closed { before: &text[..opened] })
    })
}

/// Whether a string after `before` is an operand. Prose puts quotes around a value too.
pub(crate) fn expects_operand(before: &str) -> bool {
    let trimmed = before.trim_end();
    let depth =
        |[open, close]: [char; 2]| before.matches(open).count() > before.matches(close).count();
    let last_word = trimmed.rsplit(' ').next().unwrap_or_default();
    before.ends_with(':')
        || trimmed.ends_with(['=', '~', '(', '[', '<', '>'])
        || trimmed.ends_with([':', ','])
            && [['(', ')'], ['{', '}'], ['[', ']']].into_iter().any(depth)
        || matches!(last_word, "LIKE" | "ILIKE" | "CONTAINS" | "contains" | "eq" | "ne")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn escapes(text: &str, quote: &str, escape: fn(&str) -> String) -> Vec<bool> {
        let texts =
            ways_out("fern", Some(quote)).into_iter().map(|it| text.replace('@', &escape(&it)));
        texts.map(|text| escape_in(&text, "fern").is_some()).collect()
    }

    #[test]
    fn only_a_quote_that_is_not_escaped_ends_the_string() {
        assert_eq!(escapes("say \"@\"", "\"", str::to_owned), [true, false]);
        assert_eq!(escapes("say \"@\"", "\"", |it| it.replace('"', "\\\"")), [false, true]);
        let thorough = |it: &str| it.replace('\\', "\\\\").replace('"', "\\\"");
        assert_eq!(escapes("say \"@\"", "\"", thorough), [false; 2]);
        assert_eq!(escapes("say \"@\"", "\"", |it| it.replace('"', "`\"")), [false; 2]);
        assert_eq!(escapes("name eq '@'", "'", |it| it.replace('\'', "''")), [false; 2]);
        assert_eq!(escapes("say \"@\"", "'", str::to_owned), [false; 2]);
        assert_eq!(escapes("we don't know @", "'", str::to_owned), [false; 2]);
    }

    #[test]
    fn a_quote_in_prose_is_no_operand() {
        for query in ["text ~ ", "label:", "{ user(login: ", "name eq ", "id IN (1, "] {
            assert!(expects_operand(query), "{query}");
        }
        for prose in ["Sum up ", "Topic: ", "Well, ", ""] {
            assert!(!expects_operand(prose), "{prose}");
        }
    }
}
