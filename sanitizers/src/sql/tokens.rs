//! Splits SQL of any dialect into tokens.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'a> {
    /// A keyword, a bare name or a number.
    Word(&'a str),
    /// A string or a quoted name, with its quotes.
    Quoted(&'a str),
    /// A quote that nothing closes, and all that follows it.
    Unclosed(&'a str),
    Comment(&'a str),
    Symbol(char),
}

impl Token<'_> {
    pub fn is_word(&self, word: &str) -> bool {
        matches!(self, Self::Word(own) if own.eq_ignore_ascii_case(word))
    }
}

/// The points on which engines disagree about where a string or a comment ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    /// PostgreSQL and its like: `$$` strings and nested comments.
    Standard,
    /// Backslash escapes, `#` comments, and `/*! … */`, which runs.
    MySql,
}

pub fn tokens(sql: &str) -> impl Iterator<Item = Token<'_>> {
    tokens_in(sql, Dialect::Standard)
}

pub fn tokens_in(mut sql: &str, dialect: Dialect) -> impl Iterator<Item = Token<'_>> {
    let mut after_e = false;
    std::iter::from_fn(move || {
        sql = sql.trim_start();
        if let Some(body) = sql.strip_prefix("/*!") {
            sql = body.trim_start_matches(|c: char| c.is_ascii_digit() || c.is_whitespace());
        }
        let first = sql.chars().next()?;
        let is_mysql = dialect == Dialect::MySql;
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let (length, token): (usize, fn(_) -> _) =
            if sql.starts_with("--") || is_mysql && first == '#' {
                (sql.find(['\n', '\r']).unwrap_or(sql.len()), Token::Comment)
            } else if sql.starts_with("/*") {
                (comment_length(sql, !is_mysql), Token::Comment)
            } else if matches!(first, '\'' | '"' | '`') {
                match quoted_length(sql, is_mysql || after_e) {
                    Some(length) => (length, Token::Quoted),
                    None => (sql.len(), Token::Unclosed),
                }
            } else if let Some(tag) = dollar_tag(sql).filter(|_| !is_mysql) {
                match sql[tag.len()..].find(tag) {
                    Some(end) => (end + 2 * tag.len(), Token::Quoted),
                    None => (sql.len(), Token::Unclosed),
                }
            } else if is_word(first) {
                (sql.find(|c| !is_word(c) && c != '$').unwrap_or(sql.len()), Token::Word)
            } else {
                sql = &sql[first.len_utf8()..];
                after_e = false;
                return Some(Token::Symbol(first));
            };
        let (text, rest) = sql.split_at(length);
        after_e = text.eq_ignore_ascii_case("e") && rest.starts_with('\'');
        sql = rest;
        Some(token(text))
    })
}

fn quoted_length(sql: &str, backslash_escapes: bool) -> Option<usize> {
    let bytes = sql.as_bytes();
    let mut index = 1;
    loop {
        let byte = *bytes.get(index)?;
        let is_quote = byte == bytes[0];
        if is_quote && bytes.get(index + 1) != Some(&byte) {
            return Some(index + 1);
        }
        index += if is_quote || byte == b'\\' && backslash_escapes { 2 } else { 1 };
    }
}

fn comment_length(sql: &str, nests: bool) -> usize {
    let (mut depth, mut index) = (1, 2);
    while depth > 0 {
        match sql.as_bytes().get(index..index + 2) {
            Some(b"*/") => (depth, index) = (depth - 1, index + 2),
            Some(b"/*") if nests => (depth, index) = (depth + 1, index + 2),
            Some(_) => index += 1,
            None => return sql.len(),
        }
    }
    index
}

/// `$$` or `$tag$`.
fn dollar_tag(sql: &str) -> Option<&str> {
    let rest = sql.strip_prefix('$')?;
    let end = rest.find(|c: char| !c.is_ascii_alphabetic() && c != '_')?;
    rest[end..].starts_with('$').then(|| &sql[..end + 2])
}
